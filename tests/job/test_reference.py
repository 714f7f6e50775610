"""The table of settings and the descriptions of the commands, and all that is made from them."""

import re
import shlex

import pytest

from harness import BUILD, ROOT, keel, run
from toolchain import attempt, need, output

REFERENCE = (ROOT / "docs/reference.md").read_text()
COMMANDS = re.findall(r"^### keel (\S+)", REFERENCE, re.MULTILINE)
COMPLETION = BUILD / "share/bash-completion/completions/keel"


def test_the_committed_reference_is_not_stale(tmp_path):
    output(BUILD / "tools/keel-manual", "reference", tmp_path / "fresh.md")
    assert (tmp_path / "fresh.md").read_text() == REFERENCE, "run `make reference`"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_man_page_agree(command):
    said = keel(command, "--help").stdout
    assert said == keel("help", command).stdout and f"\n  {command} " in keel("--help").stdout
    assert f"keel {command}" in said.partition("\nExamples:\n")[2]
    page = BUILD / f"share/man/man1/keel-{command}.1"
    shown = attempt(need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n", page)
    assert shown.returncode == 0 and not shown.stderr
    for word in re.findall(r"--[a-z][-a-z]+|KEEL_\w+", said):
        assert word in shown.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("keel resu", "resume"),
        ("keel run --prot", "--protect"),
        ("keel run -n 4 --protect c", "checkpoint"),
        ("keel run --protect =", "replay checkpoint none"),
        ("keel run --protect = n", "none"),
        ("keel run --kill 2 @ 1s -np 2 --stor", "--store"),
        ("keel run ./program --prot", ""),
        ("keel resume --prot", ""),
        ("keel status job --j", "--json"),
    ],
)
def test_completion(typed, offered):
    script = f"""
        source {shlex.quote(str(COMPLETION))}
        COMP_WORDS=({typed}) COMP_CWORD={len(typed.split()) - 1}
        _keel; echo "${{COMPREPLY[*]}}"
    """
    assert output("bash", "-c", script).strip() == offered


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("rnu", "run"),
        ("stat", "status"),
        ("--verison", "--version"),
        ("help resmue", "resume"),
        ("-n 4 ./a.out", "keel run -n ..."),
        ("run --protcet none true", "--protect"),
        ("run --log_limit=1G true", "--log-limit"),
        ("run -store s true", "--store"),
        ("run --checkpoint 1s true", "--checkpoint-every"),
        ("resume --hots a s", "--hosts"),
        ("status --jsno", "--json"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(typed, meant):
    assert keel(*typed.split(), status=2).stderr.endswith(f"; did you mean {meant}?\n")


@pytest.mark.parametrize("typed", ["fly", "run --colour true", "run -z true", f"run --{'a' * 500} true"])
def test_a_word_like_no_other_gets_none(typed):
    assert keel(*typed.split(), status=2).stderr.endswith(" --help\n")


def test_a_setting_for_the_ranks_is_checked_and_reaches_them(tmp_path):
    show = ("sh", "-c", "echo ${KEEL_RDMA-unset}")
    assert run(tmp_path, *show).stdout == "unset\n"
    assert run(tmp_path, "--rdma", "off", *show, env={"KEEL_RDMA": "on"}).stdout == "off\n"
    assert "auto|on|off" in run(tmp_path, *show, env={"KEEL_RDMA": "maybe"}, status=2).stderr


def test_no_variable_bypasses_the_table():
    """But for those by which Keel's own processes talk."""
    own = {"AGENT", "APPNUM", "FILES", "IMAGE", "INCARNATION", "JOB", "LIBRARIES", "RANK"}
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    named = set(re.findall(r'"KEEL_([A-Z_]+)"', sources))
    assert named - set(re.findall(r"`KEEL_(\w+)", REFERENCE)) == own
