"""Collectives offloaded to aggregators: results, quotas, deaths, and their place in the job."""

import functools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster import Cluster, obstacle
from harness import BUILD, PATIENCE_SECONDS, SUSPENDED, Job, program, run
from steering import assert_right, open_gate, ring, wait_at

RANKS, LAST, ROUNDS = 5, 4, 3
SHORT, LONG = 3, 100_001
# In each round a rank makes twelve calls that aggregators take, and two with an operation of its own.
TAKEN, OWN = 12 * ROUNDS * RANKS, 2 * ROUNDS * RANKS
GATES = ("round", "operand", "result")
HOSTS = "--hosts=one:3,two:2"


def offloaded(count, *options):
    return ["-n", RANKS, "--checkpoint-every=1h", *options, program("mpich_offloaded"), ROUNDS, count]


@functools.cache
def in_software(count):
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "job")
        folder.mkdir()
        open_gate(folder, *GATES)
        return sorted(run(folder, *offloaded(count)).stdout.splitlines())


def finish(job, folder, count, taken=TAKEN):
    open_gate(folder, *GATES)
    result = job.finish()
    assert sorted(result.stdout.splitlines()) == in_software(count)
    assert result.finished["offloaded"] == taken, result.stderr
    return result


@pytest.fixture
def cluster(tmp_path_factory):
    if reason := obstacle():
        pytest.skip(reason)
    with Cluster(tmp_path_factory.mktemp("cluster"), "head", "one", "two", "hub", "spare") as made:
        yield made


@pytest.mark.parametrize(
    ("count", "aggregators", "protect"), [(SHORT, 1, "none"), (LONG, 2, "checkpoint"), (LONG, 3, "replay")]
)
def test_results_have_the_bits_of_software(tmp_path, count, aggregators, protect):
    with Job(
        tmp_path, *offloaded(count, f"--aggregators=localhost:{aggregators}", "--protect", protect)
    ) as job:
        result = finish(job, tmp_path, count)
    assert len(result.named("started")) == RANKS + aggregators
    assert result.named("collectives")[0]["aggregators"] == {"taken": TAKEN, "operation": OWN}
    assert f": {RANKS} ranks," in result.stderr


@pytest.mark.parametrize("ranks", [1, 2, 7, 17])
def test_every_collective_in_every_form(tmp_path, ranks):
    result = run(tmp_path, "-n", ranks, "--aggregators=localhost:3", program("collectives"))
    assert bool(result.finished["offloaded"]) == (ranks > 1)


def test_bad_arguments_are_errors_as_in_software(tmp_path):
    run(tmp_path, "-n", 3, "--aggregators=localhost", program("collective_errors"))


@pytest.mark.parametrize(
    ("option", "reason", "taken"),
    [
        ("--aggregator-groups=1", "group_quota", TAKEN // 3),
        ("--aggregator-operations=0", "operation_quota", 0),
        ("--aggregator-payload=1K", "payload_quota", TAKEN // 4),
    ],
)
def test_running_out_means_software(tmp_path, option, reason, taken):
    with Job(tmp_path, *offloaded(LONG, "--aggregators=localhost", option)) as job:
        result = finish(job, tmp_path, LONG, taken)
    assert result.named("collectives")[0]["aggregators"][reason] >= TAKEN - taken


@pytest.mark.parametrize("count", [SHORT, LONG])
@pytest.mark.parametrize("victims", [(RANKS,), (RANKS + 2,), (LAST,), (0, RANKS, RANKS + 1, RANKS + 2)])
def test_deaths_in_the_middle_of_an_operation_are_replayed(tmp_path, count, victims):
    with Job(tmp_path, *offloaded(count, "--aggregators=localhost:3")) as job:
        for gate in GATES:
            wait_at(job, tmp_path, gate, LAST)
            if gate == "round":
                job.checkpoint()
            else:
                for victim in victims:
                    job.kill(victim)
            open_gate(tmp_path, gate)
        finish(job, tmp_path, count).assert_replayed(*victims)


def test_a_drill_and_the_status_know_aggregators_as_ranks(tmp_path):
    with Job(tmp_path, *offloaded(SHORT, "--aggregators=localhost", f"--kill={RANKS}@0s")) as job:
        job.wait_event("died", rank=RANKS)
        wait_at(job, tmp_path, "round", LAST)
        assert job.rank_status(RANKS)["state"] == "serving"
        assert f", {RANKS} ranks and 1 aggregator, " in job.ask("status").stdout
        assert f"rank {RANKS} (an aggregator) on " in finish(job, tmp_path, SHORT).stderr


def test_a_job_is_resumed_in_the_middle_of_an_operation(tmp_path):
    """By the store's copy of Keel, since the one that started it has gone."""
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, tmp_path / "keel" / folder, symlinks=True)
    line = [tmp_path / "keel/bin/keel", "run", *offloaded(LONG, "--aggregators=localhost:2", "--store=store")]
    with Job(tmp_path, prefix=("sh", "-c", f"exec {' '.join(map(str, line))}")) as job:
        wait_at(job, tmp_path, "round", LAST)
        job.process.send_signal(signal.SIGTERM)
        assert job.process.wait(PATIENCE_SECONDS) == SUSPENDED, job.stderr
    shutil.rmtree(tmp_path / "keel")
    refused = run(tmp_path, "--aggregators=localhost", "store", command="resume", status=2)
    assert "names 1, but the job had 2" in refused.stderr
    with Job(tmp_path, "store", command="resume") as job:
        finish(job, tmp_path, LONG)


@pytest.mark.parametrize(("script", "status"), [("test $PMI_SIZE$MPI_LOCALNRANKS = 22", 0), ("exit 3", 3)])
def test_aggregators_end_with_a_program_that_never_joins(tmp_path, script, status):
    run(tmp_path, "-n", 2, "--aggregators=localhost:2", "sh", "-c", script, status=status)


def test_signals_are_for_the_program_alone(tmp_path):
    ignoring = ("sh", "-c", 'trap "" USR1; exec "$@"', "sh")
    with Job(tmp_path, "--aggregators=localhost", "-n", 3, *ignoring, *ring("0:init:gate")[2:]) as job:
        wait_at(job, tmp_path, "init", 0)
        job.wait_event("started", count=4)
        job.process.send_signal(signal.SIGUSR1)
        job.ask("status")
        open_gate(tmp_path, "init")
        assert_right(job.finish().stdout)


def test_a_batch_systems_notice_to_every_process_does_not_end_an_aggregator(tmp_path):
    with Job(tmp_path, *offloaded(SHORT, "--aggregators=localhost")) as job:
        wait_at(job, tmp_path, "round", LAST)
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            os.kill(job.pid(RANKS), number)
        finish(job, tmp_path, SHORT).assert_replayed()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--aggregators=a,-b", "--aggregators"),
        ("--aggregators=localhost:0", "--aggregators"),
        ("--aggregators=a --spare=a", "a spare runs nothing"),
        ("--aggregators=localhost --kill=2@1s", "ranks are 0 to 1"),
        ("--aggregators=localhost --aggregator-groups=many", "--aggregator-groups"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, complaint):
    assert complaint in run(tmp_path, *options.split(), "true", status=2).stderr


def test_the_aggregators_program_is_not_for_users():
    done = subprocess.run([BUILD / "lib/keel/keel-aggregator"], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "keel run --aggregators" in done.stderr


def test_aggregators_on_other_hosts_are_replayed(cluster, tmp_path):
    with cluster.job(tmp_path, *offloaded(LONG, HOSTS, "--aggregators=two,hub")) as job:
        open_gate(tmp_path, "round")
        wait_at(job, tmp_path, "operand", LAST)
        job.kill(RANKS)
        job.kill(RANKS + 1)
        result = finish(job, tmp_path, LONG)
    result.assert_replayed(RANKS, RANKS + 1)
    assert result.places == ["one"] * 3 + ["two"] * 3 + ["hub"]
    cluster.assert_idle()


def test_aggregators_move_off_hosts_that_go(cluster, tmp_path):
    """The program's ranks stay on the coordinator's host, where no hosts are named for them."""
    options = ("--aggregators=hub", "--spare=spare", "--host-timeout=2s")
    with cluster.job(tmp_path, *offloaded(SHORT, *options)) as job:
        wait_at(job, tmp_path, "round", LAST)
        assert "go on on spare" in cluster.ask(job, "evacuate", "hub").stdout
        open_gate(tmp_path, "round")
        wait_at(job, tmp_path, "operand", LAST)
        cluster.lose("spare")
        job.wait_event("host_lost")
        assert finish(job, tmp_path, SHORT).places == ["localhost"] * (RANKS + 1)


def test_a_resumed_job_puts_its_aggregators_where_it_is_told(cluster, tmp_path):
    with cluster.job(tmp_path, *offloaded(SHORT, HOSTS, "--aggregators=one", "--store=store")) as job:
        wait_at(job, tmp_path, "round", LAST)
        cluster.ask(job, "suspend")
        job.finish(SUSPENDED)
    with cluster.job(tmp_path, "--hosts=two", "--aggregators=hub", "store", command="resume") as job:
        assert finish(job, tmp_path, SHORT).places == ["two"] * RANKS + ["hub"]
