"""Jobs whose hosts stay up while something is wrong between them: lost paths, and strangers."""

import contextlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from cluster import Cluster, obstacle
from steering import assert_right, open_gate, ring, wait_at
from test_transports import library_setting

pytestmark = pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))

NAMES = ("head", "one", "two", "spare")
HOSTS = ("--hosts=one,two", "--checkpoint-every=1h")
FRAIL = (*HOSTS, "--host-timeout=2s")
RIFT = r"hosts (one and two|two and one) cannot reach each other: rank \d gets no answer from rank \d"


def severed_hosts_go_on_without_losing_work(cluster, folder, transport):
    words = (*FRAIL, "--spare=spare", "--transport", transport, *ring("0:5:gate", ranks=2))
    with cluster.job(folder, *words) as job:
        wait_at(job, folder, 5, 0)
        cluster.sever("one", "two")
        open_gate(folder, 5)
        result = job.finish()
    assert_right(result.stdout, ranks=2)
    assert re.search(RIFT + "; evacuating two", result.stderr)
    assert len(result.named("unreachable")) == 1 and result.named("moved", to="spare")
    assert not result.named("rollback")


def unprotected_job_ends_if_its_hosts_never_meet(cluster, folder):
    cluster.sever("one", "two")
    with cluster.job(folder, *FRAIL, "--protect=none", *ring(ranks=2)) as job:
        assert re.search(RIFT + ", and the job has --protect none", job.finish(1).stderr)


def rank_that_computes_is_not_taken_for_a_lost_path(cluster, folder):
    """A second job, which is severed and more patient, shows that the time for a verdict has passed."""
    (severed := folder / "severed").mkdir()
    with cluster.job(folder, *FRAIL, *ring("0:5:gate", ranks=2)) as job:
        wait_at(job, folder, 5, 0)
        cluster.sever("one", "spare")
        with cluster.job(severed, "--hosts=one,spare", "--host-timeout=3s", *ring(ranks=2)) as other:
            assert other.finish().named("unreachable")
        open_gate(folder, 5)
        assert not job.finish().named("unreachable")


def host_is_given_up_if_only_its_heartbeats_get_through(cluster, folder):
    with cluster.job(folder, *FRAIL, *ring("0:5:gate", ranks=2)) as job:
        wait_at(job, folder, 5, 0)
        called = set(re.findall(rf"{cluster.address('head')}:(\d+)", cluster.run("two", "ss", "-Htn").stdout))
        (port,) = called - set(listening_ports(cluster, "head"))
        rule = f"rule add to {cluster.address('two')} ipproto tcp sport {port} blackhole"
        if cluster.run("head", "ip", *rule.split(), status=None).returncode:
            pytest.skip("this kernel has no routing rules")
        job.wait_event("host_lost", host="two")
        open_gate(folder, 5)
        assert_right(job.finish().stdout, ranks=2)


SCENARIOS = {
    "severed on ucx": partial(severed_hosts_go_on_without_losing_work, transport="ucx"),
    "severed on ofi": partial(severed_hosts_go_on_without_losing_work, transport="ofi"),
    "unprotected": unprotected_job_ends_if_its_hosts_never_meet,
    "computing": rank_that_computes_is_not_taken_for_a_lost_path,
    "only heartbeats": host_is_given_up_if_only_its_heartbeats_get_through,
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Each scenario mostly waits for a timeout, so all run at once."""

    def play(scenario, folder):
        (folder / "work").mkdir()
        with Cluster(folder, *NAMES) as cluster:
            scenario(cluster, folder / "work")
            cluster.assert_idle()

    with ThreadPoolExecutor(len(SCENARIOS)) as pool:
        yield {
            name: pool.submit(play, scenario, tmp_path_factory.mktemp("path"))
            for name, scenario in SCENARIOS.items()
        }


@pytest.mark.parametrize("name", SCENARIOS)
def test_lost_path(outcomes, name):
    outcomes[name].result()


def listening_ports(cluster, host):
    return re.findall(r":(\d+)", cluster.run(host, "ss", "-Hltn").stdout)


@contextlib.contextmanager
def stranger(cluster, host, *words):
    line = [*cluster.enter(host), sys.executable, Path(__file__).with_name("stranger.py"), *words]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield
    assert process.returncode == 0


@pytest.mark.parametrize("newer", [False, True])
@pytest.mark.parametrize("transport", ["ucx", "ofi"])
def test_garbage_and_another_jobs_packets_change_nothing(tmp_path_factory, tmp_path, transport, newer):
    """The other job has the same ranks, and has got further in its channels with other contents."""
    env, options = library_setting(transport, newer), (*HOSTS, "--transport", transport)
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, *NAMES) as cluster:
        with (
            stranger(cluster, "two", "record", folder / "recording"),
            cluster.job(tmp_path, *options, *ring("all:0:noise", ranks=2), env=env) as job,
        ):
            job.finish()
        with cluster.job(tmp_path, *options, *ring("0:5:gate", "0:10:gate", ranks=2), env=env) as job:
            wait_at(job, tmp_path, 5, 0)
            ports = listening_ports(cluster, "two")
            assert ports
            with stranger(cluster, "spare", "call", folder / "recording", "two", *ports):
                open_gate(tmp_path, 5)
                wait_at(job, tmp_path, 10, 0)
                cluster.ask(job, "checkpoint")
                # The port must still take the new incarnation's call.
                job.kill(0)
                open_gate(tmp_path, 10)
                result = job.finish()
    assert_right(result.stdout, ranks=2)
    result.assert_replayed(0)
    assert "warning" not in result.stderr and not result.named("unreachable")
