"""keel status, checkpoint, suspend and resume, and checkpoints that fail."""

import json
import os
import shlex
import signal

import pytest

from harness import SUSPENDED, Job, keel, run
from steering import arrivals, assert_right, kill_at_gate, open_gate, ring, wait_at


def test_status(tmp_path):
    with Job(tmp_path, "--store=store", "--checkpoint-every=1h", *ring("all:5:gate")) as job:
        wait_at(job, tmp_path, 5, 0)
        assert keel("checkpoint", tmp_path / "store").stdout.startswith("checkpoint 2: ")
        status = json.loads(keel("status", "--json", tmp_path / "store").stdout)
        assert status["covered"] and status["checkpoint"] == 2 and status["checkpoint_age_seconds"] >= 0
        assert [rank["pid"] for rank in status["ranks"]] == [job.pid(rank) for rank in range(3)]
        assert all(0 < rank["log_bytes"] < rank["log_capacity_bytes"] for rank in status["ranks"])
        text = job.ask("status").stdout
        assert all(word in text for word in ("cover", "number 2, age", "log fill", str(job.pid(2))))
        with Job(tmp_path, *ring("all:5:gate")) as other:
            other.wait_event("started")
            assert "jobs are running" in keel("status", status=2).stderr
    assert "no job" in keel("status", tmp_path / "store", status=1).stderr


def test_unprotected_job_refuses_checkpoints(tmp_path):
    with Job(tmp_path, "--protect=none", *ring("all:5:gate")) as job:
        assert "--protect none" in job.ask("checkpoint", status=1).stderr
        assert "--protect none" in job.ask("suspend", status=1).stderr
        open_gate(tmp_path, 5)
        assert_right(job.finish().stdout)


def test_checkpoints_come_by_themselves(tmp_path):
    with Job(tmp_path, "--log-limit=8M", *ring("all:19:gate", ranks=2, size=1 << 20)) as job:
        job.wait_event("checkpoint", number=2)


@pytest.mark.parametrize("protect", ["replay", "checkpoint"])
@pytest.mark.parametrize("how", ["command", "SIGTERM"])
def test_suspend_and_resume(tmp_path, how, protect):
    lines = [b"%d\n" % step for step in range(20)]
    (tmp_path / "input").write_bytes(b"".join(lines))
    words = ring("0:each:read", "1:8:gate", "1:15:gate")
    with (
        (tmp_path / "input").open("rb") as file,
        Job(tmp_path, "--store=s", "--protect", protect, *words, stdin=file) as job,
    ):
        wait_at(job, tmp_path, 8, 1)
        if how == "command":
            assert "keel resume" in job.ask("suspend").stdout
        else:
            job.process.terminate()
        first = job.finish(SUSPENDED)
    open_gate(tmp_path, 8)
    with Job(tmp_path.parent, tmp_path / "s", command="resume") as job:
        wait_at(job, tmp_path, 15, 1)
        job.kill(0)
        open_gate(tmp_path, 15)
        second = job.finish()
    assert_right(first.stdout + second.stdout, read=lines)
    assert arrivals(tmp_path, 8, 1) == 1
    assert bool(second.named("rollback")) == (protect == "checkpoint")
    assert "already finished" in keel("resume", tmp_path / "s").stderr


def test_the_advice_to_resume_can_be_pasted_into_a_shell(tmp_path):
    store = tmp_path / "Jo's runs; $HOME *"
    with Job(tmp_path, "--store", store, *ring("1:8:gate")) as job:
        wait_at(job, tmp_path, 8, 1)
        for said in (job.ask("suspend").stdout, job.finish(SUSPENDED).stderr):
            advice = said.partition(": keel resume ")[2].splitlines()[0]
            assert shlex.split(advice) == [str(store)]


def test_resume_finds_a_long_input_file_again(tmp_path):
    lines = [b"%04d" % step * 900 + b"\n" for step in range(60)]
    (tmp_path / "input").write_bytes(b"".join(lines))
    words = ring("0:5:gate", "0:each:read", steps=60)
    with (tmp_path / "input").open("rb") as file, Job(tmp_path, "--store=s", *words, stdin=file) as job:
        wait_at(job, tmp_path, 5, 0)
        job.ask("suspend")
        first = job.finish(SUSPENDED)
    open_gate(tmp_path, 5)
    (tmp_path / "input").rename(tmp_path / "away")
    assert "standard input" in run(tmp_path, "s", command="resume", status=1).stderr
    (tmp_path / "away").rename(tmp_path / "input")
    assert_right(first.stdout + run(tmp_path, "s", command="resume").stdout, steps=60, read=lines)


def assert_resumes(folder, ranks=3):
    """Lines after the last checkpoint come again, so only the results are compared."""
    expected = run(folder, *ring(ranks=ranks)).stdout
    resumed = run(folder, "s", command="resume").stdout
    assert {line for line in resumed.splitlines() if "result" in line} == {
        line for line in expected.splitlines() if "result" in line
    }


@pytest.mark.parametrize("coordinator_first", [True, False])
def test_sigterm_to_every_process_suspends(tmp_path, coordinator_first):
    with Job(tmp_path, "--store=s", *ring("1:8:gate")) as job:
        wait_at(job, tmp_path, 8, 1)
        pids = [job.pid(rank) for rank in range(3)]
        job.process.send_signal(signal.SIGSTOP)
        for pid in [job.process.pid, *pids] if coordinator_first else [*pids, job.process.pid]:
            os.kill(pid, signal.SIGTERM)
        job.process.send_signal(signal.SIGCONT)
        job.finish(SUSPENDED)
    open_gate(tmp_path, 8)
    assert_resumes(tmp_path)


@pytest.mark.parametrize("checkpoints", [1, 4, 9])
def test_resume_after_the_coordinator_was_killed(tmp_path, checkpoints):
    with Job(tmp_path, "--store=s", "--checkpoint-every=1ms", *ring("1:8:gate")) as job:
        job.wait_event("checkpoint", number=checkpoints)
    open_gate(tmp_path, 8)
    assert_resumes(tmp_path)


def test_rank_that_cannot_stop_fails_the_checkpoint_alone(tmp_path):
    with Job(tmp_path, "--checkpoint-every=1h", *ring("1:8:gate")) as job:
        wait_at(job, tmp_path, 8, 1)
        os.kill(job.pid(1), signal.SIGSTOP)
        assert "does not stop" in job.ask("checkpoint", status=1).stderr
        os.kill(job.pid(1), signal.SIGCONT)
        job.checkpoint()
        open_gate(tmp_path, 8)
        assert_right(job.finish().stdout)


def test_program_start_stands_in_for_a_failed_first_checkpoint(tmp_path):
    limited = ["-n", 3, "prlimit", "--fsize=4096", "env", "--ignore-signal=XFSZ", *ring("1:8:gate")[2:]]
    with Job(tmp_path, *limited) as job:
        kill_at_gate(job, tmp_path, 8, 1)
        result = job.finish()
    assert_right(result.stdout)
    assert "replaying it alone from the program's start" in result.stderr
    assert "a checkpoint failed" in result.stderr and not result.named("checkpoint")
