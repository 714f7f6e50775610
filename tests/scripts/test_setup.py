"""scripts/setup, on a pretended machine whose commands only record how they were called."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).resolve().parents[2] / "scripts/setup"


class Machine:
    """Has a shell, a compiler that finds every header, and no cmake."""

    def __init__(self, home):
        self.home = home
        self.log = home / "calls"
        self.log.touch()
        for name in ("bash", "env", "sort"):
            (home / name).symlink_to(shutil.which(name))
        self.add("cc", "while read -r _; do :; done")
        self.add("python3", "")
        self.add("pkg-config", "")
        self.add("id", "echo 0")
        self.record("apt-get")

    def add(self, name, script):
        (self.home / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.home / name).chmod(0o755)

    def record(self, name):
        self.add(name, f'echo {name} "$@" >> {self.log}')

    def calls(self):
        return self.log.read_text().splitlines()

    def setup(self, *arguments):
        environment = {"PATH": str(self.home), "HOME": str(self.home)}
        return subprocess.run([SETUP, *arguments], env=environment, capture_output=True, text=True)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_only_what_is_missing_is_installed(machine):
    assert machine.setup("build").returncode == 0
    assert machine.calls() == ["apt-get update -qq", "apt-get install -y -qq --no-install-recommends cmake"]


def test_nothing_is_done_when_all_is_there(machine):
    machine.add("cmake", "")
    assert machine.setup("build").returncode == 0
    assert machine.calls() == []


def test_a_check_names_what_is_missing_and_installs_nothing(machine):
    machine.add("cc", 'read -r line; [ "$line" != "#include <hwloc.h>" ]')
    done = machine.setup("--check", "build")
    assert done.returncode == 1
    assert "cmake libhwloc-dev\n" in done.stderr
    assert machine.calls() == []


def test_an_ordinary_user_installs_through_sudo(machine):
    machine.add("id", "echo 1000")
    without = machine.setup("build")
    assert without.returncode == 1
    assert "please install: cmake" in without.stderr
    machine.record("sudo")
    assert machine.setup("build").returncode == 0
    assert [call.split()[0] for call in machine.calls()] == ["sudo", "sudo"]


def test_without_micromamba_its_packages_are_a_reported_skip(machine):
    done = machine.setup("ruff", "reference")
    assert done.returncode == 0
    assert "skipped ruff" in done.stderr
    assert "skipped mpich" in done.stderr


def test_an_unknown_group_is_refused(machine):
    assert machine.setup("everything").returncode == 2
