"""Adds up JUnit reports: tally.py REPORT...  A report that was never written counts as one failure."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def tally(reports: list[Path]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for report in reports:
        if report.exists():
            counts.update(outcome(case) for case in ElementTree.parse(report).iter("testcase"))
        else:
            print(f"{report} was not written")
            counts["failed"] += 1
    return counts


def summary(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


if __name__ == "__main__":
    total = tally([Path(name) for name in sys.argv[1:]])
    print(summary(total))
    sys.exit(total["failed"] > 0)
