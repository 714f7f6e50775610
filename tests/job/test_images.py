"""Whole processes of every kind go on from their images."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

from harness import BUILD, KEEL, Job, Result, Word, program
from toolchain import PROGRAMS, need, output

SOURCES = Path(__file__).parent / "images"
NOBODY = 65534


def build(folder: Path, wrapper: str, compiler: str, source: str, *options: str) -> Path:
    need(compiler)
    output(BUILD / "bin" / wrapper, f"-I{PROGRAMS}", *options, SOURCES / source, "-o", "program", cwd=folder)
    return folder / "program"


def advance(job: Job, steps: int = 10) -> None:
    job.wait_output("step ", job.stdout.count("step ") + steps)


def assert_each_step_once(text: str) -> None:
    assert text == "".join(f"step {step}\n" for step in range(text.count("\n")))


def survive(folder: Path, *command: Word, **options: Any) -> Result:
    """Kills a rank after each of three checkpoints. The last image is one that a restored process took."""
    with Job(folder, "-n", "2", *command, **options) as job:
        for count, rank in enumerate([1, 0, 1], start=1):
            advance(job)
            if "--checkpoint-every" in command:
                job.wait_event("checkpoint", len(job.named("checkpoint")) + 2)
            else:
                job.checkpoint()
            advance(job)
            job.kill(rank)
            job.wait_event("recovered", count)
        advance(job)
        (folder / "stop").touch()
        result = job.finish()
    result.assert_replayed(0, 1)
    assert_each_step_once(result.stdout)
    lost = [line for line in result.stderr.splitlines() if "no checkpoint can hold" in line]
    assert all("a child process" in line for line in lost), lost  # one program forks at its end
    return result


def assert_files_match(folder: Path, result: Result) -> None:
    assert [(folder / f"steps.{rank}").read_text() for rank in range(2)] == [result.stdout] * 2


def test_threads_locks_late_libraries_and_the_pid(tmp_path: Path) -> None:
    survive(tmp_path, program("image_threads"))


def test_sleeps_notice_nothing(tmp_path: Path) -> None:
    survive(tmp_path, "--checkpoint-every", "30ms", program("image_sleeps"))


@pytest.mark.parametrize(
    ("limit", "name"),
    [("-n 24", "image_addresses"), ("-s unlimited", "image_addresses"), ("-v 200000000", "image_threads")],
)
def test_behind_a_wrapper_that_sets_a_limit(tmp_path: Path, limit: str, name: str) -> None:
    if subprocess.run(["sh", "-c", f"ulimit {limit}"], capture_output=True, check=False).returncode:
        pytest.skip(f"ulimit {limit} is not allowed")
    survive(tmp_path, "sh", "-c", f'ulimit {limit} && env "$0"; exit $?', program(name))


def test_cpp(tmp_path: Path) -> None:
    executable = build(tmp_path, "keelcxx", "g++", "steps.cpp", "-pthread")
    assert_files_match(tmp_path, survive(tmp_path, executable))


def test_fortran(tmp_path: Path) -> None:
    executable = build(tmp_path, "keelfort", "gfortran", "steps.f90")
    assert_files_match(tmp_path, survive(tmp_path, executable))


def test_openmp_in_a_program_at_a_fixed_address(tmp_path: Path) -> None:
    executable = build(tmp_path, "keelcc", "gcc", "openmp.c", "-fopenmp", "-no-pie")
    survive(tmp_path, executable, env={"OMP_WAIT_POLICY": "passive"})


def test_python(tmp_path: Path) -> None:
    result = survive(tmp_path, sys.executable, SOURCES / "steps.py", "libmpi.so.12")
    assert_files_match(tmp_path, result)


@pytest.mark.parametrize("activity", ["compute", "alarms"])
def test_a_rank_outside_mpi_holds_no_checkpoint_up(tmp_path: Path, activity: str) -> None:
    with Job(tmp_path, "-n", "2", "--checkpoint-every", "10ms", program("image_outside"), activity) as job:
        job.wait_output("outside", 2)
        job.wait_event("checkpoint", len(job.named("checkpoint")) + 10)
        job.kill(1)
        job.wait_event("recovered")
        job.checkpoint()
        (tmp_path / "stop").touch()
        job.finish().assert_replayed(1)


def test_what_no_image_can_hold_is_named_once(tmp_path: Path) -> None:
    with Job(tmp_path, "-n", "1", program("image_outside"), "hold") as job:
        job.wait_output("outside")
        job.checkpoint()
        job.checkpoint()
        (tmp_path / "stop").touch()
        said = job.finish().stderr
    assert said.count("a child process") == 1
    assert said.count("a connected socket") == 1


def test_sleeps_end_after_a_resume_with_less_uptime(tmp_path: Path) -> None:
    """As after a reboot: were the deadlines not moved, they would lie a day ahead."""
    older = ("unshare", "--time", "--monotonic", "86400")
    if subprocess.run([*older, "true"], capture_output=True, check=False).returncode:
        pytest.skip("time namespaces are not allowed")
    with Job(tmp_path, "-n", "2", "--store", "store", program("image_sleeps"), prefix=older) as job:
        advance(job)
        job.process.send_signal(signal.SIGTERM)
        job.finish(status=None)
    with Job(tmp_path, "store", command="resume") as job:
        advance(job)
        (tmp_path / "stop").touch()
        assert "step 0\n" not in job.finish().stdout


def test_as_an_ordinary_user() -> None:
    if os.geteuid() != 0:
        pytest.skip("all the other tests have run as one")
    become = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
    if subprocess.run([*become, KEEL, "--version"], capture_output=True, check=False).returncode:
        pytest.skip("the build is out of an ordinary user's reach")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "work"
        folder.mkdir()
        # The harness makes its private folder as root, just before it starts this.
        hand_over = ("sh", "-c", f'chown -R {NOBODY} "$0" && exec "$@"', name)
        survive(folder, "--checkpoint-every", "30ms", program("image_threads"), prefix=(*hand_over, *become))
