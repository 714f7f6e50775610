"""Plain libfabric programs on libkeel-fi.so, with the system's libfabric and with conda-forge's."""

import signal
import subprocess

import pytest

from cluster import Cluster, obstacle
from harness import BUILD, SUSPENDED, Job, program, run
from toolchain import PEERS, need, output

pytestmark = pytest.mark.skipif(not (BUILD / "lib/libkeel-fi.so").exists(), reason="built without libfabric")

SYSTEM = {"FI_PROVIDER_PATH": str(BUILD / "lib")}
SUM = BUILD / "examples/libfabric_sum"
LINGER = (program("fabric_messages"), "linger")
BROADCAST, ALLREDUCE, REDUCE_SCATTER = 1, 3, 5  # as in tests/groups/model.h
NEWER = PEERS / "mpich5/lib/libfabric.so.1"


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    """The variables for conda-forge's libfabric, without the other libraries of its folder."""
    folder = tmp_path_factory.mktemp("libfabric")
    library = need(str(NEWER)).resolve()
    for each in library.parent.glob("*.so.*"):
        if not each.name.startswith("libmpi"):
            (folder / each.name).symlink_to(each)
    assert f"{folder}/libfabric.so.1" in output("ldd", SUM, LD_LIBRARY_PATH=folder)
    return {**SYSTEM, "LD_LIBRARY_PATH": str(folder)}


@pytest.fixture(params=["system", "newer"])
def either(request):
    return SYSTEM if request.param == "system" else request.getfixturevalue("newer")


@pytest.fixture
def quick(request):
    """Where any will do: Debian's keeps a core busy for 0.2 s in each process that loads it."""
    return request.getfixturevalue("newer") if NEWER.exists() else SYSTEM


def test_fi_info_lists_it(either):
    assert "keel:" in output(need("fi_info"), "--list", **either)
    listed = output("fi_info", "--provider=keel", "--caps=FI_COLLECTIVE", "--verbose", **either)
    assert listed.count("prov_name: keel\n") == 1
    assert "FI_EP_RDM" in listed


def test_the_example_runs_alone_and_in_a_job(tmp_path, either):
    assert "libkeel" not in output("ldd", SUM)
    assert output(SUM, 10, **either) == "1 ranks, 10 steps: 45\n"
    result = run(tmp_path, "-n", 3, SUM, 10, env=either)
    assert result.stdout == "3 ranks, 10 steps: 165\n"
    assert not result.named("warning")


def test_collectives_agree_with_the_model_and_the_queries(tmp_path, either):
    run(tmp_path, "-n", 3, program("fabric_model"), env=either).assert_replayed()


@pytest.mark.parametrize("ranks", [6, 17])
def test_collectives_of_more_ranks(tmp_path, quick, ranks):
    run(
        tmp_path, "-n", ranks, program("fabric_model"), env={**quick, "FI_PROVIDER": "keel"}
    ).assert_replayed()


@pytest.mark.parametrize(("kind", "victim"), [(BROADCAST, 2), (REDUCE_SCATTER, 0)])
def test_a_death_within_a_collective_is_replayed(tmp_path, either, kind, victim):
    words = ("-n", 3, program("fabric_model"), kind, victim, tmp_path / "died")
    run(tmp_path, *words, env=either).assert_replayed(victim)


def test_aggregators_take_the_sums(tmp_path):
    result = run(tmp_path, "-n", 3, "--aggregators=localhost", SUM, 10, env=SYSTEM)
    assert result.stdout == "3 ranks, 10 steps: 165\n"
    assert result.finished["offloaded"] == 3 * 10


def test_a_death_is_replayed_with_aggregators(tmp_path):
    words = ("-n", 5, "--aggregators=localhost", program("fabric_model"), ALLREDUCE, 3, tmp_path / "died")
    result = run(tmp_path, *words, env=SYSTEM)
    result.assert_replayed(3)
    assert result.finished["offloaded"] == 5 * 3 * 2 * 4  # ranks, rounds, groups, kinds


def test_objects_refuse_and_close(tmp_path, either):
    run(tmp_path, "-n", 4, program("fabric_objects"), env={**either, "FI_PROVIDER": "keel"}).assert_replayed()


@pytest.mark.parametrize("scenario", ["ring", "vectors", "inject", "errors", "ports", "threads", "leave"])
def test_messages(tmp_path, quick, scenario):
    run(tmp_path, "-n", 3, program("fabric_messages"), scenario, env=quick).assert_replayed()


@pytest.mark.parametrize("scenario", ["ring", "timeouts"])
def test_a_death_among_messages_is_replayed(tmp_path, scenario):
    words = ("-n", 3, program("fabric_messages"), scenario, tmp_path / "died")
    run(tmp_path, *words, env=SYSTEM).assert_replayed(1)


def test_a_job_is_suspended_and_resumed(tmp_path):
    store = tmp_path / "store"
    with Job(tmp_path, "-n", 4, "--store", store, *LINGER, env=SYSTEM, stdin=subprocess.PIPE) as job:
        job.wait_output("ready", 4)
        job.ask("suspend")
        job.finish(SUSPENDED)
    run(tmp_path, store, command="resume")


@pytest.mark.parametrize("order", ["mpi-first", "mpi-last"])
def test_beside_mpi(tmp_path, order):
    run(tmp_path, "-n", 3, program("fabric_with_mpi"), order, env=SYSTEM).assert_replayed()


def test_a_rank_that_fails_ends_the_job(tmp_path):
    result = run(tmp_path, "-n", 3, program("fabric_messages"), "fail", env=SYSTEM, status=7)
    assert "rank 1" in result.stderr


def test_the_log_says_why_a_call_failed(tmp_path):
    variables = {**SYSTEM, "FI_LOG_LEVEL": "warn", "FI_LOG_PROV": "keel"}
    result = run(tmp_path, "-n", 1, program("fabric_model"), env=variables)
    assert "the operation is not defined for the datatype" in result.stderr


def kill_after_a_checkpoint(job, checkpoint, number):
    job.wait_output("ready", 4)
    checkpoint()
    job.kill(2, number)
    job.wait_event("recovered")
    job.process.stdin.close()
    job.finish().assert_replayed(2)


def test_no_library_of_libfabrics_catches_sigterm(tmp_path):
    with Job(tmp_path, "-n", 4, *LINGER, env=SYSTEM, stdin=subprocess.PIPE) as job:
        kill_after_a_checkpoint(job, job.checkpoint, signal.SIGTERM)


@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
@pytest.mark.parametrize(("transport", "providers"), [("ucx", "keel"), ("ofi", "keel,tcp,net")])
def test_on_two_hosts(tmp_path, tmp_path_factory, transport, providers):
    """With ofi, the program and the transport share one libfabric."""
    words = ("--hosts", "one:2,two:2", "--transport", transport, *LINGER)
    with (
        Cluster(tmp_path_factory.mktemp("cluster"), "one", "two") as cluster,
        cluster.job(tmp_path, *words, env={**SYSTEM, "FI_PROVIDER": providers}, stdin=subprocess.PIPE) as job,
    ):
        kill_after_a_checkpoint(job, lambda: cluster.ask(job, "checkpoint"), signal.SIGKILL)
