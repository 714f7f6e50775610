"""Deadlocks are reported, and live programs are not. A verdict takes seconds, so jobs run side by side."""

import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from cluster import Cluster, obstacle
from harness import PATIENCE_SECONDS, Job, program
from steering import kill_at_gate, open_gate, wait_at

STUCK = program("mpich_stuck")
DEADLOCKED = 70
WORLD = "on MPI_COMM_WORLD)"
PAIR = [
    f"rank 0 waits in MPI_Recv for a message from rank 1 (tag 7 {WORLD}",
    f"rank 1 waits in MPI_Recv for a message from rank 0 (tag 7 {WORLD}",
]
ABSENT = [
    f"rank 2 waits in MPI_Recv for a message from any rank (any tag {WORLD}",
    f"ranks 0-1, 3-5 wait in MPI_Allreduce for rank 2 to take part ({WORLD}",
]
CASES = {
    "-n 2 ring": PAIR,
    "-n 2 --protect=none ring": PAIR,
    "-n 2 funneled": PAIR,
    "-n 6 --protect=checkpoint absent": ABSENT,
    "-n 6 --aggregators=localhost:2 absent": ABSENT,
    "-n 250 --protect=none ring": [
        f"ranks 0-249 wait in MPI_Recv for a message from ranks 0-249 (tag 7 {WORLD}"
        + ": 0 for 1, 1 for 2, 2 for 3, ...",
        "a cycle of 250, each waiting for the next: 0 -> 1 -> 2 -> 3 -> ... -> 246 -> 247 -> 248 -> 249 -> 0",
    ],
    "-n 1 --checkpoint-every=300ms all_threads_wait": [
        f"rank 0 waits in MPI_Probe for a message from rank 0 (tag 7 {WORLD}",
        f"rank 0 waits in MPI_Recv for a message from rank 0 (tag 7 {WORLD}",
    ],
    "-n 3 native": ["rank 1 waits in keel_wait", "ranks 0, 2 wait in keel_finalize for rank 1 to take part"],
    "-n 2 native_absent": [
        "rank 0 waits in keel_drain for rank 1 to take part",
        "rank 1 waits in keel_drain for rank 0 to take part",
    ],
    "-n 7 medley": [
        f"rank 0 waits in MPI_Send for rank 1 to receive a message (tag 7 {WORLD}",
        "rank 1 waits in MPI_Probe for a message from rank 6 (tag 7 on back wards)",
        f"rank 2 waits in MPI_Waitall for a message from ranks 0, 5 (several tags {WORLD}",
        "rank 3 waits in MPI_Wait for rank 2 to take part (on an unnamed communicator)",
        "rank 4 waits in MPI_Win_lock for rank 0 (on a window)",
        "rank 5 waits in MPI_Wait",
        f"rank 6 waits in MPI_Ssend for rank 6 to receive a message (tag 7 {WORLD}",
    ],
}
ALIVE = [
    "-n 3 --aggregators=localhost --checkpoint-every=300ms late_rank",
    "-n 2 late_thread",
    "-n 2 undeclared_thread",
    "-n 2 late_signal",
    "-n 2 late_request",
]


def lines(job):
    return [line.removeprefix("keel:   ") for line in job.stderr.splitlines() if line.startswith("keel:   ")]


def start(stack, parent, case, *gates, make=Job):
    """A job in a folder of its own, which it returns too."""
    folder = parent / f"job-{len(list(parent.iterdir()))}"
    folder.mkdir()
    open_gate(folder, *gates)
    *options, scenario = case.split()
    return stack.enter_context(make(folder, *options, STUCK, scenario)), folder


def outlast_a_verdict(stack, parent):
    """Whatever has stalled by now has had longer to be accused than a job that is only starting."""
    start(stack, parent, "-n 1 ring", "start")[0].finish(DEADLOCKED)


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    with ExitStack() as stack:
        parent = tmp_path_factory.mktemp("stuck")
        yield {case: start(stack, parent, case, "start")[0] for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_a_deadlock_is_explained_and_ends_the_job(stuck, case):
    result = stuck[case].finish(DEADLOCKED)
    assert "keel: the program is deadlocked" in result.stderr
    assert lines(stuck[case]) == CASES[case]
    assert {wait["rank"] for wait in result.named("deadlock")[0]["waits"]} == set(range(int(case.split()[1])))
    assert not list(stuck[case].temporary.iterdir())


def test_live_programs_are_not_accused(tmp_path):
    """Nor is any, with --deadlock ignore."""
    with ExitStack() as stack:
        ignored, _ = start(stack, tmp_path, "-n 1 --deadlock=ignore ring", "start")
        jobs = [start(stack, tmp_path, case) for case in ALIVE]
        for job, _ in jobs:
            job.wait_event("checkpoint")
        outlast_a_verdict(stack, tmp_path)
        for _, folder in jobs:
            open_gate(folder, "late")
        for job, _ in jobs:
            assert "deadlock" not in job.finish().stderr
        assert ignored.process.poll() is None and not ignored.stderr


def test_a_warning_leaves_the_job_and_survives_a_death(tmp_path):
    alone = subprocess.Popen([STUCK, "ring"], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    with alone, Job(tmp_path, "-n", 2, "--deadlock=warn", STUCK, "ring") as job:
        kill_at_gate(job, tmp_path, "start", 1)
        waits = job.wait_event("deadlock")["waits"]
        assert job.named("recovered") and lines(job) == PAIR
        detail = "tag 7 on MPI_COMM_WORLD"
        assert waits[1] == {"rank": 1, "call": "MPI_Recv", "for": "message", "peers": [0], "detail": detail}
        job.checkpoint()
        job.process.send_signal(signal.SIGINT)
        job.finish(128 + signal.SIGINT)
        assert "its only rank waits in MPI_Recv" in alone.communicate(timeout=PATIENCE_SECONDS)[1]
        assert alone.returncode == DEADLOCKED


@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
def test_between_hosts_a_message_on_its_way_is_no_deadlock(tmp_path_factory, tmp_path):
    """Its receiver has said that it is stalled, and cannot take that back."""
    hosts = "-n 6 --hosts=one:1,two:5 --checkpoint-every=1h"
    with Cluster(tmp_path_factory.mktemp("cluster"), "one", "two") as cluster, ExitStack() as stack:
        dead, _ = start(stack, tmp_path, f"{hosts} --aggregators=one absent", make=cluster.job)
        live, folder = start(stack, tmp_path, f"{hosts} late_reader", make=cluster.job)
        wait_at(live, folder, "start", 0)
        outlast_a_verdict(stack, tmp_path)
        os.kill(live.pid(1), signal.SIGSTOP)
        open_gate(folder, "start")
        outlast_a_verdict(stack, tmp_path)
        os.kill(live.pid(1), signal.SIGCONT)
        assert "deadlock" not in live.finish().stderr
        dead.finish(DEADLOCKED)
        assert lines(dead) == ABSENT
