"""For tests that compile programs themselves, with Keel's wrappers or another MPI's."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE_SECONDS, ROOT

PEERS = Path(os.environ.get("KEEL_PEERS", Path.home() / ".cache/keel-peers"))
PROGRAMS = ROOT / "tests/programs"
HELLO = PROGRAMS / "hello.c"


def need(tool):
    """The path of a command or a file. The test is skipped if there is none."""
    found = shutil.which(tool) or (tool if os.path.isabs(tool) and os.path.exists(tool) else None)
    if not found:
        pytest.skip(f"{tool} is not installed")
    return Path(found)


def attempt(*command, cwd=None, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )


def output(*command, cwd=None, **variables):
    done = attempt(*command, cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def on_two_ranks(*command, build=BUILD, cwd=None, **variables):
    """The job's lines of output, sorted."""
    return sorted(output(build / "bin/keel", "run", "-n", 2, *command, cwd=cwd, **variables).splitlines())


def assert_greets(*command, **options):
    """That a build of hello.c, or its like, runs as one job under Keel."""
    assert on_two_ranks(*command, **options) == ["Keel 0 of 2", "Keel 1 of 2"]


def install_in(folder):
    for part in ("bin", "lib", "include"):
        shutil.copytree(BUILD / part, folder / part, symlinks=True)
    return folder
