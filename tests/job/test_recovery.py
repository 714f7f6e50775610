"""Ranks die at chosen places, and the job comes to the right result by the least costly way."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from harness import SELDOM, Job, is_alive, program, run, wait_until
from steering import (
    STEERED,
    STEPS,
    arrivals,
    assert_right,
    close_gate,
    kill_at_gate,
    open_gate,
    ring,
    wait_at,
)

MIB = 1 << 20


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGBUS])
def test_one_rank_replays_alone(tmp_path, number):
    with Job(
        tmp_path,
        *ring("1:10:gate"),
        prefix=("env", "--default-signal", "--block-signal", "prlimit", "--core=0"),
    ) as job:
        wait_at(job, tmp_path, 10, 1)
        job.kill(1, number)
        open_gate(tmp_path, 10)
        result = job.finish()
    assert_right(result.stdout)
    result.assert_replayed(1)
    assert result.named("died", rank=1, cause=number.name)
    assert result.finished["replay_cover"] == 1


def test_all_ranks_die_at_once_and_one_again(tmp_path):
    with Job(tmp_path, *ring("all:5:gate", "0:15:gate")) as job:
        for rank in range(3):
            wait_at(job, tmp_path, 5, rank)
        for pid in [job.pid(rank) for rank in range(3)]:
            os.kill(pid, signal.SIGKILL)
        open_gate(tmp_path, 5)
        kill_at_gate(job, tmp_path, 15, 0)
        result = job.finish()
    assert_right(result.stdout)
    result.assert_replayed(0, 1, 2)


@pytest.mark.parametrize(("victim", "abi"), [(0, "mpich"), (1, "standard")])
def test_short_blocking_calls_replay(tmp_path, victim, abi):
    result = run(tmp_path, SELDOM, "-n", 2, program("catching", abi), victim, tmp_path / "died")
    result.assert_replayed(victim)


def test_death_during_a_replay(tmp_path):
    open_gate(tmp_path, 5)
    with Job(tmp_path, SELDOM, *ring("1:5:gate", "1:15:gate")) as job:
        wait_at(job, tmp_path, 15, 1)
        close_gate(tmp_path, 5)
        job.kill(1)
        wait_at(job, tmp_path, 5, 1, times=2)
        assert not job.named("recovered")
        job.kill(1)
        open_gate(tmp_path, 5, 15)
        result = job.finish()
    assert_right(result.stdout)
    result.assert_replayed(1)
    assert len(result.named("died")) == 2 and len(result.named("recovered")) == 1


def test_death_inside_mpi_init_restarts_all(tmp_path):
    with Job(tmp_path, *ring("2:init:gate")) as job:
        job.wait_event("started", rank=0)
        job.wait_state(0, "running")
        job.kill(0)
        open_gate(tmp_path, "init")
        result = job.finish()
    assert_right(result.stdout)
    assert len(result.named("rollback")) == 1 and len(result.named("started", incarnation=2)) == 3


@pytest.mark.parametrize("place", ["send", "receive"])
@pytest.mark.parametrize("victim", [0, 1])
def test_death_in_the_middle_of_a_long_message(tmp_path, place, victim):
    with Job(tmp_path, SELDOM, *ring(f"1:{place}:gate", ranks=2, steps=2, size=8 * MIB)) as job:
        wait_at(job, tmp_path, place, 1)
        job.kill(victim)
        open_gate(tmp_path, place)
        result = job.finish()
    assert_right(result.stdout, ranks=2, steps=2)
    result.assert_replayed(victim)


@pytest.mark.parametrize("victim", [0, 1], ids=["parked", "still running"])
@pytest.mark.parametrize("checkpoint", [False, True])
def test_death_after_mpi_finalize(tmp_path, victim, checkpoint):
    with Job(tmp_path, *ring("1:final:gate")) as job:
        wait_at(job, tmp_path, "final", 1)
        job.wait_state(0, "finished")
        if checkpoint:
            job.checkpoint()
        job.kill(victim)
        job.wait_event("recovered")
        open_gate(tmp_path, "final")
        result = job.finish()
    assert_right(result.stdout)
    result.assert_replayed(victim)


def test_threads_and_timers_end_with_the_program(tmp_path):
    def await_parking():
        job.wait_state(0, "finished")
        assert len(os.listdir(f"/proc/{job.pid(0)}/task")) == 1
        for number in (signal.SIGALRM, signal.SIGUSR1, signal.SIGRTMIN):
            os.kill(job.pid(0), number)

    with Job(tmp_path, *ring("0:0:linger", "1:final:gate"), stdin=subprocess.PIPE) as job:
        await_parking()
        job.checkpoint()
        job.kill(0)
        job.wait_event("recovered")
        await_parking()
        open_gate(tmp_path, "final")
        result = job.finish()
    assert_right(result.stdout)
    assert len(result.named("died")) == 1


def test_threads_that_keep_writing_let_a_checkpoint_in_and_the_rank_end(tmp_path):
    with Job(tmp_path, SELDOM, *ring(*["0:5:scribble"] * 8, "0:10:gate")) as job:
        wait_at(job, tmp_path, 10, 0)
        job.wait_until(lambda: sum(path.stat().st_size for path in tmp_path.glob("scribble.*")) == 8 * MIB)
        job.checkpoint()
        job.kill(0)
        open_gate(tmp_path, 10)
        result = job.finish()
    assert_right(result.stdout)
    result.assert_replayed(0)


def test_checkpoints_wait_for_short_commands(tmp_path):
    def is_unharmed():
        result = run(tmp_path, "--checkpoint-every=30ms", "--kill=1@250ms", *ring("1:each:command"))
        assert_right(result.stdout)
        return (
            len(result.named("checkpoint")) > 2
            and not result.named("warning")
            and "gave" not in result.stdout
        )

    # A busy machine can make a command outlast Keel's patience.
    assert any(is_unharmed() for _ in range(10))


def test_no_checkpoint_is_awaited_from_a_rank_that_has_left(tmp_path):
    with Job(tmp_path, *ring("0:final:quit=0", "1:final:gate")) as job:
        job.wait_state(0, "ended")
        for request in ("checkpoint", "suspend"):
            assert "it has exited" in job.ask(request, status=1).stderr
        open_gate(tmp_path, "final")
        assert_right(job.finish().stdout)


def test_replay_begins_at_the_last_checkpoint(tmp_path):
    open_gate(tmp_path, 2)
    with Job(tmp_path, *ring("1:2:gate", "1:8:gate", "1:15:gate")) as job:
        wait_at(job, tmp_path, 8, 1)
        job.checkpoint()
        open_gate(tmp_path, 8)
        kill_at_gate(job, tmp_path, 15, 1)
        result = job.finish()
    assert_right(result.stdout)
    result.assert_replayed(1)
    assert arrivals(tmp_path, 2, 1) == 1


def test_divergence_means_rollback(tmp_path):
    with Job(tmp_path, SELDOM, *ring("1:5:noise", "1:10:gate")) as job:
        kill_at_gate(job, tmp_path, 10, 1)
        result = job.finish()
    assert ["diverged" in e["cause"] for e in result.named("rollback")] == [True]
    assert not result.named("recovered")
    assert result.stdout.count("rank 0 step 3\n") == 1


def test_output_that_differs_is_shown_with_a_notice(tmp_path):
    with Job(tmp_path, SELDOM, *ring("1:5:chatter", "1:10:gate")) as job:
        kill_at_gate(job, tmp_path, 10, 1)
        result = job.finish()
    assert result.stderr.count("rank 1 writes other lines") == 1
    assert [result.stdout.count(text) for text in ("rank 1 step 4\n", "process ", "rank 1 step 5\n")] == [
        1,
        2,
        2,
    ]


def test_output_that_ends_sooner_gets_a_notice_and_keeps_its_last_line(tmp_path):
    script = "echo one; if [ -e again ]; then printf end; else echo two; exec sleep 1000; fi"
    with Job(tmp_path, "sh", "-c", script) as job:
        job.wait_output("two")
        (tmp_path / "again").touch()
        job.kill(0)
        result = job.finish()
    assert result.stdout == "one\ntwo\nend"
    assert "rank 0 wrote fewer lines to standard output" in result.stderr and "last 1 shown" in result.stderr


def test_rank_that_leaves_its_process_group_is_still_ended(tmp_path):
    script = """if True:
        import os, time
        os.setpgid(0, os.getpgid(os.getppid()))
        print("left", flush=True)
        time.sleep(1000)"""
    with Job(tmp_path, "-n", 2, "--protect=none", sys.executable, "-c", script) as job:
        job.wait_output("left", 2)
        job.kill(0)
        job.finish(137)


def test_protect_checkpoint_rolls_back(tmp_path):
    with Job(tmp_path, "--protect=checkpoint", *ring("1:8:gate", "1:15:gate")) as job:
        wait_at(job, tmp_path, 8, 1)
        job.checkpoint()
        open_gate(tmp_path, 8)
        wait_at(job, tmp_path, 15, 1)
        job.kill(2)
        open_gate(tmp_path, 15)
        result = job.finish()
    assert_right(result.stdout)
    assert len(result.named("rollback")) == 1 and arrivals(tmp_path, 8, 1) == 1


def test_protect_none_names_the_dead(tmp_path):
    result = run(tmp_path, "--protect=none", "--kill=1@1ms", *ring("all:5:gate"), status=137)
    assert f"rank 1 on {os.uname().nodename} was killed by SIGKILL" in result.stderr


def test_kills_of_a_drill_are_never_too_many(tmp_path):
    with Job(tmp_path, *(f"--kill=1@{10 * i}ms" for i in range(7)), *ring("all:5:gate")) as job:
        job.wait_event("died", count=7, rank=1)
        open_gate(tmp_path, 5)
        assert_right(job.finish().stdout)


def test_five_deaths_without_progress_stop_the_job(tmp_path):
    result = run(tmp_path, SELDOM, *ring("1:5:raise=9"), status=137)
    assert len(result.named("died")) == 5
    assert "5 times in a row" in result.stderr and "keel resume" in result.stderr


def test_rollbacks_do_not_repeat_for_ever(tmp_path):
    result = run(tmp_path, "--protect=checkpoint", SELDOM, *ring("0:5:raise=9", ranks=1), status=1)
    assert "25 rollbacks" in result.stderr


def test_kills_among_constant_checkpoints(tmp_path):
    places = range(100, 1000, 100)
    with Job(tmp_path, "--checkpoint-every=1ms", *ring(*(f"0:{p}:gate" for p in places), steps=1000)) as job:
        for place in places:
            wait_at(job, tmp_path, place, 0)
            job.wait_event("checkpoint", count=len(job.named("checkpoint")) + 1)
            job.kill(place // 100 % 3)
            open_gate(tmp_path, place)
        result = job.finish()
    assert_right(result.stdout, steps=1000)
    result.assert_replayed(0, 1, 2)


@pytest.mark.parametrize("source", ["file", "pipe"])
@pytest.mark.parametrize("protect", ["replay", "checkpoint"])
def test_standard_input_is_served_again(tmp_path, source, protect):
    lines = [b"%04d" % step * 900 + b"\n" for step in range(60)]
    (tmp_path / "input").write_bytes(b"".join(lines))
    words = ring("0:20:gate", "0:55:gate", "0:each:read", steps=60)
    with (tmp_path / "input").open("rb") as file:
        feeder = subprocess.Popen(["cat"], stdin=file, stdout=subprocess.PIPE) if source == "pipe" else None
        with Job(tmp_path, "--protect", protect, *words, stdin=feeder.stdout if feeder else file) as job:
            wait_at(job, tmp_path, 20, 0)
            job.checkpoint()
            open_gate(tmp_path, 20)
            kill_at_gate(job, tmp_path, 55, 0)
            assert_right(job.finish().stdout, steps=60, read=lines)
        if feeder:
            feeder.communicate()


def test_replay_reads_the_spill(tmp_path):
    words = ring("1:45:gate", ranks=2, steps=50, size=MIB)
    with Job(tmp_path, "--log-limit=4M", SELDOM, *words) as job:
        wait_at(job, tmp_path, 45, 1)
        assert job.rank_status(0)["spilt_bytes"] > 32 * MIB
        job.kill(1)
        open_gate(tmp_path, 45)
        result = job.finish()
    assert_right(result.stdout, ranks=2, steps=50)
    result.assert_replayed(1)
    assert result.finished["replay_cover"] == 1 and result.finished["log_peak_bytes"] <= 4 * MIB


def test_message_larger_than_the_log(tmp_path):
    result = run(tmp_path, "--log-limit=1M", *ring(ranks=2, steps=3, size=16 * MIB))
    assert_right(result.stdout, ranks=2, steps=3)
    assert result.finished["replay_cover"] == 1 and result.finished["log_peak_bytes"] <= MIB


@pytest.mark.parametrize("spill", ["0", "4M"])
def test_cover_is_lost_and_regained(tmp_path, spill):
    words = ring("1:15:gate", "1:16:gate", ranks=2, size=MIB)
    with Job(tmp_path, "--log-limit=8M", "--spill-limit", spill, SELDOM, *words) as job:
        wait_at(job, tmp_path, 15, 1)
        job.kill(1)
        wait_at(job, tmp_path, 15, 1, times=2)
        assert ["no cover" in e["cause"] for e in job.named("rollback")] == [True]
        job.checkpoint()
        open_gate(tmp_path, 15)
        kill_at_gate(job, tmp_path, 16, 1)
        result = job.finish()
    assert_right(result.stdout, ranks=2)
    assert "cover is lost" in result.stderr and "cover is regained" in result.stderr
    assert len(result.named("rollback")) == len(result.named("recovered")) == 1
    assert 0 < result.finished["replay_cover"] < 1


def wrapped(script, *orders):
    return ["-n", 3, "sh", "-c", script, "sh", STEERED, STEPS, 64, *orders]


@pytest.mark.parametrize("protect", ["replay", "checkpoint"])
@pytest.mark.parametrize("call", ['"$@"', 'timeout 1000 env A=b "$@"', '"$@" 2>&1 </dev/null'])
def test_wrapper_never_notices_a_death(tmp_path, protect, call):
    script = f"set -e; echo before >> log$KEEL_RANK; {call}; echo after $? >> log$KEEL_RANK; echo done"
    with Job(tmp_path, "--protect", protect, *wrapped(script, "1:10:gate")) as job:
        wait_at(job, tmp_path, 10, 1)
        job.kill(1)
        job.wait_event("started", rank=1, incarnation=2)
        assert (tmp_path / "log1").read_text() == "before\n"
        open_gate(tmp_path, 10)
        result = job.finish()
    assert_right(result.stdout)
    assert result.stdout.count("done\n") == 3
    assert [(tmp_path / f"log{rank}").read_text() for rank in range(3)] == ["before\nafter 0\n"] * 3
    assert [e["incarnation"] for e in result.named("started", rank=1)] == [1, 2]
    if protect == "replay":
        result.assert_replayed(1)


@pytest.mark.parametrize(
    "script", ['"$@" > out$KEEL_RANK; true', 'exec "$@" > out$KEEL_RANK', 'exec "$@" > /dev/null']
)
def test_wrapper_that_redirects(tmp_path, script):
    with Job(tmp_path, *wrapped(script, "1:10:gate")) as job:
        kill_at_gate(job, tmp_path, 10, 1)
        result = job.finish()
    result.assert_replayed(1)
    assert not result.stdout
    if "null" not in script:
        assert_right("".join(path.read_text() for path in tmp_path.glob("out?")))


def test_rank_keeps_the_limits_of_its_wrapper(tmp_path):
    with Job(tmp_path, *wrapped('ulimit -Sn 333; ulimit -St 4444; "$@"; true', "1:10:gate")) as job:
        wait_at(job, tmp_path, 10, 1)
        job.kill(1)
        job.wait_event("recovered")
        assert resource.prlimit(job.pid(1), resource.RLIMIT_NOFILE)[0] == 333
        assert resource.prlimit(job.pid(1), resource.RLIMIT_CPU)[0] == 4444


def test_wrapper_with_a_filter(tmp_path):
    result = run(tmp_path, *wrapped('"$@" | tr r R'))
    assert "Rank" in result.stdout and "passes through another process" in result.stderr
    assert_right(result.stdout.lower())


def test_killing_the_wrapper_kills_the_rank(tmp_path):
    with Job(tmp_path, *wrapped('echo $$ > wrapper$KEEL_RANK; "$@"; true', "1:10:gate")) as job:
        wait_at(job, tmp_path, 10, 1)
        pid = job.pid(1)
        os.kill(int((tmp_path / "wrapper1").read_text()), signal.SIGKILL)
        wait_until(lambda: not is_alive(pid), "the rank's death")
        open_gate(tmp_path, 10)
        result = job.finish()
    assert_right(result.stdout)
    result.assert_replayed(1)
    assert "its wrapper is gone" in result.stderr


@pytest.mark.parametrize("protect", ["replay", "none"])
def test_wrapper_gets_the_status_and_has_the_last_word(tmp_path, protect):
    run(tmp_path, "--protect", protect, *wrapped('"$@"; exit $(($? * 2))', "1:final:exit=3"), status=6)
    crash = run(
        tmp_path, "--protect", protect, *wrapped('ulimit -c 0; "$@"; exit $?', "1:5:raise=11"), status=139
    )
    assert "SIGSEGV" in crash.stderr


def test_second_program_in_one_rank_is_refused(tmp_path):
    assert "its own keel run" in run(tmp_path, *wrapped('"$@"; "$@"'), status=None).stderr
