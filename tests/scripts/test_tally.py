"""The last line of .ci/run."""

import tally


def test_reports_are_added_up_and_a_missing_one_is_a_failure(tmp_path):
    (tmp_path / "a.xml").write_text("<testsuite><testcase/><testcase><failure/></testcase></testsuite>")
    (tmp_path / "b.xml").write_text(
        "<testsuites><testsuite><testcase/><testcase><skipped/></testcase>"
        "<testcase><error/></testcase></testsuite></testsuites>"
    )
    counts = tally.tally([tmp_path / name for name in ("a.xml", "b.xml", "missing.xml")])
    assert tally.summary(counts) == "2 passed, 3 failed, 1 skipped"
