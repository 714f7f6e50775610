"""The limits in docs/limits.md: up to one things work, and past it the refusal is clear, quick and cheap."""

import re
import resource
import subprocess

import pytest

from harness import KEEL, Job, program

LIMITS = program("limits")
# Of each process. Processor time does not depend on the machine's load.
CAPS = ("prlimit", f"--as={1 << 30}", "--cpu=10")


def refusal(*words, cwd, caps=CAPS):
    line = [str(word) for word in (*caps, KEEL, "run", *words)]
    done = subprocess.run(
        line, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
    )
    assert done.returncode in (1, 2), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("ranks", "cause"),
    [
        (1_048_577, "1048576"),
        (10**30, "1048576"),
        (1_048_576, "too little memory for 1048576 ranks|open files"),
    ],
)
def test_too_many_ranks(tmp_path, ranks, cause):
    assert re.search(cause, refusal("-n", ranks, program("hello"), cwd=tmp_path))


def test_too_many_ranks_for_the_open_files(tmp_path):
    said = refusal("-n", 100, program("hello"), cwd=tmp_path, caps=(*CAPS, "--nofile=256"))
    assert "the limit is 256; raise ulimit -Hn" in said


def test_too_many_hosts(tmp_path):
    (tmp_path / "hosts").write_text("".join(f"host{i}.invalid\n" for i in range(65537)))
    said = refusal("--hostfile", "hosts", "--launcher", "false", program("hello"), cwd=tmp_path)
    assert "line 65537: too many hosts; a job can have 65536" in said


@pytest.mark.parametrize(
    ("thing", "count", "caps", "cause"),
    [
        ("elements", 1 << 60, CAPS, "refused after 0: .*do not fit in 63 bits"),
        ("depth", 1025, CAPS, "refused after 1024: .*nested more than 1024 deep"),
        ("shared-windows", 4097, CAPS, "refused after 4096: .*a rank can hold 4096 shared windows"),
        (
            "communicators",
            8_000_000,
            ("prlimit", f"--as={256 << 20}", "--cpu=10"),
            r"after \d{6,}: .*no memory",
        ),
        ("receives", 8_000_000, ("prlimit", f"--as={256 << 20}", "--cpu=10"), r"after \d{6,}: .*no memory"),
        ("files", 1000, (*CAPS, "--nofile=128"), r"refused after 1[12]\d: Too many open files"),
    ],
)
def test_what_was_granted_still_works_after_a_refusal(tmp_path, thing, count, caps, cause):
    ranks = 2 if thing == "shared-windows" else 1  # a rank that is alone shares nothing
    with Job(tmp_path, "-n", ranks, "--protect", "none", LIMITS, thing, count, prefix=caps) as job:
        assert re.search(cause + r".*\n(.*\n)*\d+ worked\n", job.finish().stdout)


@pytest.mark.parametrize(
    ("thing", "count"),
    [
        ("communicators", 100_000),
        ("depth", 1024),
        ("sends", 100_000),
        ("files", 600),
        ("mapped-files", 600),
        ("pipes", 4000),
    ],
)
def test_many_survive_a_death(tmp_path, thing, count):
    """The cap on time is several times what these take, and far below that of a search for each."""
    files = {"files": count + 100, "pipes": 2 * count + 100}.get(thing, 256)
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < files:
        pytest.skip(f"it needs {files} open files")
    caps = (*CAPS, f"--nofile={files}")
    with Job(tmp_path, LIMITS, thing, count, prefix=caps, stdin=subprocess.PIPE) as job:
        job.wait_output("holding")
        job.checkpoint()
        job.kill(0)
        job.process.stdin.close()
        assert job.finish().stdout == f"holding\n{count} worked\n"
