"""Jobs on several hosts: running, losing and evacuating them. test_launchers.py has their starts."""

import json
import os
import signal
import subprocess

import pytest

from harness import KEEL, SUSPENDED, is_alive, program, wait_until
from steering import assert_right, close_gate, open_gate, ring, wait_at

HOSTS = ("--hosts", "one:2,two:2", "--checkpoint-every=1h")
FRAIL = (*HOSTS, "--host-timeout=2s")
SPARE = (*FRAIL, "--spare", "spare")
SLOW_LINK = ("tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "burst", "64k", "limit", "256k", "rate")


def run_past_a_checkpoint(cluster, job, folder):
    """For a ring with gates at 5 and 10: leaves it at the second, with a checkpoint at the first."""
    wait_at(job, folder, 5, 0)
    cluster.ask(job, "checkpoint")
    open_gate(folder, 5)
    wait_at(job, folder, 10, 0)


def gated_ring(*orders, **options):
    return ring("0:5:gate", "0:10:gate", *orders, ranks=4, **options)


def finish_ring(job, folder):
    open_gate(folder, 5, 10)
    result = job.finish()
    assert_right(result.stdout, ranks=4)
    return result


@pytest.mark.parametrize("protect", ["replay", "checkpoint", "none"])
def test_undisturbed_job(cluster, tmp_path, protect):
    with cluster.job(tmp_path, *HOSTS, "--spare=spare", "--protect", protect, *ring(ranks=4)) as job:
        result = job.finish()
    assert_right(result.stdout, ranks=4)
    assert result.places == ["one", "one", "two", "two"]
    assert len(result.said) == 1, result.stderr
    cluster.assert_idle()


def test_coordinators_host_takes_ranks_too(cluster, tmp_path):
    with cluster.job(tmp_path, "--hosts=head,one", *ring(ranks=4)) as job:
        result = job.finish()
    assert_right(result.stdout, ranks=4)
    assert result.places == ["head", "one", "head", "one"]


@pytest.mark.parametrize("transport", ["ucx", "ofi"])
def test_killed_rank_is_replayed_alone(cluster, tmp_path, transport):
    with cluster.job(tmp_path, *HOSTS, "--transport", transport, *gated_ring(size=200_000)) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        job.kill(2)
        job.wait_event("recovered", rank=2)
        status = json.loads(cluster.ask(job, "status", "--json").stdout)["ranks"][2]
        assert (status["host"], status["incarnation"], status["pid"]) == ("two", 2, job.pid(2))
        finish_ring(job, tmp_path).assert_replayed(2)


def test_drill_kills_on_another_host(cluster, tmp_path):
    with cluster.job(tmp_path, *HOSTS, "--kill=3@0", "--kill=3@0", *gated_ring()) as job:
        job.wait_event("died", count=2, rank=3)
        finish_ring(job, tmp_path)


def test_hosts_that_choose_different_transports_are_named(cluster, tmp_path):
    script = '[ "$(hostname)" = one ] || export KEEL_UCX_LIBRARY=/missing; exec "$@"'
    with cluster.job(tmp_path, *HOSTS, "sh", "-c", script, "sh", *ring()[2:]) as job:
        assert "give --transport" in job.finish(1).stderr


def test_wrapper_sees_no_death(cluster, tmp_path):
    ranks, command = gated_ring()[:2], gated_ring()[2:]
    with cluster.job(tmp_path, *HOSTS, *ranks, "sh", "-c", '"$@"; echo "after $?"', "sh", *command) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        job.kill(3)
        result = finish_ring(job, tmp_path)
    result.assert_replayed(3)
    assert result.stdout.count("after 0\n") == 4


@pytest.mark.parametrize("fault", ["kill", "evacuate"])
def test_standard_input_is_served_again(cluster, tmp_path, fault):
    lines = [b"%d %s\n" % (step, b"x" * 3900) for step in range(60)]
    (tmp_path / "input").write_bytes(b"".join(lines))
    with subprocess.Popen(["cat", tmp_path / "input"], stdout=subprocess.PIPE) as feeder:
        words = gated_ring("0:each:read", steps=60)
        with cluster.job(tmp_path, *HOSTS, *words, stdin=feeder.stdout) as job:
            run_past_a_checkpoint(cluster, job, tmp_path)
            job.kill(0) if fault == "kill" else cluster.ask(job, "evacuate", "one")
            open_gate(tmp_path, 10)
            assert_right(job.finish().stdout, ranks=4, steps=60, read=lines)


def test_much_output_waits_for_its_reader(cluster, tmp_path):
    line = f"{KEEL} run --launcher {cluster.launcher} --hosts one,two seq 1000000 | (sleep 0.5; wc -l)"
    done = cluster.run("head", "env", f"TMPDIR={cluster.local}", "sh", "-c", line, stdin=subprocess.DEVNULL)
    assert int(done.stdout) == 2_000_000


def test_a_tmpdir_that_only_the_coordinators_host_has(cluster, tmp_path):
    cluster.run("head", "mkdir", cluster.local / "mine")
    with cluster.job(tmp_path, *HOSTS, *ring(ranks=4), env={"TMPDIR": str(cluster.local / "mine")}) as job:
        assert_right(job.finish().stdout, ranks=4)


def test_abort_names_the_host_and_leaves_nothing(cluster, tmp_path):
    with cluster.job(tmp_path, *HOSTS, *ring("3:7:abort=9", ranks=4)) as job:
        assert "rank 3 on two aborted" in job.finish(9).stderr
    cluster.assert_idle()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ranks_end_with_the_coordinator(cluster, tmp_path, number):
    with cluster.job(tmp_path, *HOSTS, *gated_ring()) as job:
        wait_at(job, tmp_path, 5, 0)
        job.process.send_signal(number)
        job.finish(130 if number == signal.SIGINT else -number)
    wait_until(lambda: not cluster.processes("one") + cluster.processes("two"), "the hosts to be idle")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((), ["one", "one", "two", "two"]),
        (("--hosts=two:3,spare:3",), ["two", "two", "spare", "spare"]),
        (("--hosts=localhost:4",), ["head"] * 4),
        (("--hosts=one:4,two", "-ppn", 2), ["one", "one", "two", "two"]),
    ],
)
def test_suspend_and_resume(cluster, tmp_path, words, expected):
    store = cluster.local / "store"
    with cluster.job(tmp_path, *HOSTS, "--store", store, *gated_ring()) as job:
        wait_at(job, tmp_path, 5, 0)
        cluster.ask(job, "suspend")
        before = job.finish(SUSPENDED)
    open_gate(tmp_path, 5, 10)
    with cluster.job(tmp_path, *words, store, command="resume") as job:
        after = job.finish()
    assert_right(before.stdout + after.stdout, ranks=4)
    assert after.places == expected


def test_ranks_are_dealt_round_the_hosts(cluster, tmp_path):
    with cluster.job(tmp_path, "--hosts=one:4,two:4", "--map-by", "node", *ring()) as job:
        assert job.finish().places == ["one", "two", "one"]


@pytest.mark.parametrize("shared_store", [False, True])
def test_lost_host_is_replaced_by_the_spare(cluster, tmp_path, shared_store):
    store = ("--store", tmp_path / "store") if shared_store else ()
    with cluster.job(tmp_path, *SPARE, *store, *gated_ring(size=200_000)) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        cluster.lose("two")
        result = finish_ring(job, tmp_path)
    assert "rank 2 on two was lost with its host: no heartbeat" in result.stderr
    assert "rolling all ranks back to checkpoint 2" in result.stderr
    assert result.places == ["one", "one", "spare", "spare"]
    assert {event["rank"] for event in result.named("died")} == {2, 3}
    cluster.assert_idle()


def test_second_lost_host_leaves_all_to_the_survivor(cluster, tmp_path):
    with cluster.job(tmp_path, *SPARE, *gated_ring()) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        cluster.lose("two")
        wait_at(job, tmp_path, 10, 0, times=2)
        cluster.lose("one")
        result = finish_ring(job, tmp_path)
    assert [event["host"] for event in result.named("host_lost")] == ["two", "one"]
    assert result.places == ["spare"] * 4


def test_host_lost_together_with_the_spare(cluster, tmp_path):
    with cluster.job(tmp_path, *SPARE, *gated_ring()) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        cluster.lose("two")
        cluster.lose("spare")
        assert finish_ring(job, tmp_path).places == ["one"] * 4


def is_arriving(cluster, store):
    """Whether the store has a piece of an image from the host two, beyond the token."""
    return any(path.stat().st_size > 8 for path in cluster.seen_from("head", store).glob("b.image.[23]"))


@pytest.mark.parametrize("shared_store", [False, True])
def test_images_cross_the_network_only_to_a_store_that_is_out_of_sight(cluster, tmp_path, shared_store):
    store = (tmp_path if shared_store else cluster.local) / "store"
    # Files of the same names in another folder are not the store's.
    cluster.run(
        "two", "sh", "-c", 'mkdir "$0"; cd "$0"; seq 9 | tee a.image.2 >b.image.2', cluster.local / "store"
    )
    with cluster.job(tmp_path, *HOSTS, "--store", store, *gated_ring(size=200_000)) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        (link,) = json.loads(cluster.run("head", "ip", "-json", "-stats", "link", "show", "eth0").stdout)
        image_bytes = sum(event["bytes"] for event in job.named("checkpoint"))
        assert (link["stats64"]["rx"]["bytes"] < image_bytes / 2) == shared_store
        job.kill(2)
        job.wait_event("recovered", rank=2)
        cluster.ask(job, "evacuate", "one")
        finish_ring(job, tmp_path)
    assert cluster.run("two", "cat", cluster.local / "store/b.image.2").stdout.split() == list("123456789")


def test_host_lost_while_it_sends_its_checkpoint(cluster, tmp_path):
    store = cluster.local / "store"
    with cluster.job(tmp_path, *SPARE, "--store", store, *gated_ring("all:3:gate", size=2 << 20)) as job:
        for rank in range(4):
            wait_at(job, tmp_path, 3, rank)
        # Its images would take a quarter of a minute.
        cluster.run("two", *SLOW_LINK, "5mbit")
        line = [*cluster.enter("head"), KEEL, "checkpoint", store]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
            job.wait_until(lambda: is_arriving(cluster, store), "a piece of the checkpoint")
            cluster.lose("two")
            open_gate(tmp_path, 3)
            result = finish_ring(job, tmp_path)
    assert "rolling all ranks back to checkpoint 1" in result.stderr
    assert result.places == ["one", "one", "spare", "spare"]


def test_host_that_shuts_down_while_it_sends_commits_no_part_of_an_image(cluster, tmp_path):
    store = cluster.local / "store"
    with cluster.job(tmp_path, *HOSTS, "--store", store, *gated_ring("all:3:gate", size=1 << 20)) as job:
        for rank in range(4):
            wait_at(job, tmp_path, 3, rank)
        cluster.run("two", *SLOW_LINK, "30mbit")
        (agent,) = set(cluster.processes("two")) - {job.pid(2), job.pid(3)}
        line = [*cluster.enter("head"), KEEL, "checkpoint", store]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
            job.wait_until(lambda: is_arriving(cluster, store), "a piece of an image")
            os.kill(agent, signal.SIGTERM)
            open_gate(tmp_path, 3)
            assert finish_ring(job, tmp_path).places == ["one"] * 4


def test_cut_off_host_fences_itself_and_changes_nothing_on_its_return(cluster, tmp_path):
    with cluster.job(tmp_path, *SPARE, *gated_ring()) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        old = [job.pid(0), job.pid(1)]
        cluster.cut("one")
        job.wait_event("host_lost", host="one")
        assert not any(map(is_alive, old))
        cluster.mend("one")
        result = finish_ring(job, tmp_path)
    assert len(result.named("rollback")) == 1
    assert result.places == ["spare", "spare", "two", "two"]
    cluster.assert_idle()


def test_frozen_host_is_fenced(cluster, tmp_path):
    with cluster.job(tmp_path, *SPARE, *gated_ring()) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        old = [job.pid(2), job.pid(3)]
        cluster.signal("two", signal.SIGSTOP)
        job.wait_event("host_lost", host="two")
        assert not any(map(is_alive, old))
        cluster.signal("two", signal.SIGCONT)
        assert finish_ring(job, tmp_path).places == ["one", "one", "spare", "spare"]


def test_host_that_shuts_down_says_so(cluster, tmp_path):
    with cluster.job(tmp_path, *HOSTS, "--host-timeout=1h", *gated_ring()) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        (agent,) = set(cluster.processes("two")) - {job.pid(2), job.pid(3)}
        os.kill(agent, signal.SIGTERM)
        assert finish_ring(job, tmp_path).places == ["one"] * 4


def test_job_that_loses_every_host_can_be_resumed(cluster, tmp_path):
    with cluster.job(tmp_path, *FRAIL, "--store", tmp_path / "store", *gated_ring()) as job:
        run_past_a_checkpoint(cluster, job, tmp_path)
        cluster.lose("one")
        cluster.lose("two")
        assert "no host is left" in job.finish(1).stderr
    open_gate(tmp_path, 10)
    with cluster.job(tmp_path, "--hosts=spare:4", tmp_path / "store", command="resume") as job:
        assert "rank 3 result" in job.finish().stdout


def test_unprotected_job_ends_with_its_host(cluster, tmp_path):
    with cluster.job(tmp_path, *SPARE, "--protect=none", *gated_ring()) as job:
        wait_at(job, tmp_path, 5, 0)
        assert "cannot move" in cluster.ask(job, "evacuate", "two", status=1).stderr
        cluster.lose("two")
        assert "rank 2 on two was lost with its host" in job.finish(1).stderr
    cluster.assert_idle()


def test_evacuation_loses_no_work(cluster, tmp_path):
    with cluster.job(tmp_path, *HOSTS, "--spare=spare", *gated_ring("0:7:gate")) as job:
        open_gate(tmp_path, 5, 7)
        wait_at(job, tmp_path, 10, 0)
        close_gate(tmp_path, 7)
        assert "spare       spare" in cluster.ask(job, "status").stdout
        assert "not one of the job's hosts" in cluster.ask(job, "evacuate", "head", status=1).stderr
        assert "go on on spare" in cluster.ask(job, "evacuate", "one").stdout
        wait_until(lambda: not cluster.processes("one"), "the host to be idle")
        cluster.lose("one")
        assert "go on on spare" in cluster.ask(job, "evacuate", "two").stdout
        assert "no other host" in cluster.ask(job, "evacuate", "spare", status=1).stderr
        result = finish_ring(job, tmp_path)
    assert not result.named("rollback") and not result.named("host_lost")
    assert result.places == ["spare"] * 4


def test_evacuation_is_refused_for_files_on_the_hosts_own_disk(cluster, tmp_path):
    """They are newer than the last checkpoint, so only the evacuation's own shows that they are needed."""
    script = f'cd {cluster.local}; touch go.0; exec "$@"'
    with cluster.job(tmp_path, *HOSTS, "--spare=spare", "sh", "-c", script, "sh", program("gated"), 2) as job:
        job.wait_output("at 1")
        assert str(cluster.local) in cluster.ask(job, "evacuate", "two", status=1).stderr
        for host in ("one", "two"):
            cluster.run(host, "touch", cluster.local / "go.1", cluster.local / "go.2")
        assert job.finish().places == ["one", "one", "two", "two"]


def test_shared_windows_move_with_their_ranks(cluster, tmp_path):
    with cluster.job(tmp_path, *HOSTS, "--spare=spare", program("hosts_window"), 4) as job:
        for step, host in enumerate([None, "two", "one", None]):
            job.wait_output(f"at {step}")
            if host:
                cluster.ask(job, "evacuate", host)
            (tmp_path / f"go.{step}").touch()
        lines = sorted(line for line in job.finish().stdout.splitlines() if line.startswith("rank"))
    assert lines == [f"rank {rank} of 2 has {4 * ((rank ^ 1) + 1)}" for rank in range(4)]
