"""Transports in real ranks: in images, after restores, and after a move to another host."""

import os

import pytest

from steering import assert_right, open_gate, ring, wait_at
from toolchain import PEERS

HOSTS = ("--hosts", "one:1,two:1", "--spare=spare", "--checkpoint-every=1h")
NEWER = PEERS / "mpich5/lib"
SONAMES = {"ucx": "libucp.so.0", "ofi": "libfabric.so.1"}


def library_setting(transport, newer):
    library = NEWER / SONAMES[transport]
    if newer and not library.exists():
        pytest.skip("conda-forge's library is not installed")
    return {f"KEEL_{transport.upper()}_LIBRARY": str(library)} if newer else {}


@pytest.mark.parametrize("newer", [False, True])
@pytest.mark.parametrize("transport", SONAMES)
def test_restores_and_a_move_are_silent_and_leak_nothing(cluster, tmp_path, transport, newer):
    env = library_setting(transport, newer)
    gates = (3, 6, 9, 12)
    program = ring(*(f"0:{gate}:gate" for gate in gates), ranks=2, size=200_000)
    descriptors = []
    with cluster.job(tmp_path, *HOSTS, "--transport", transport, *program, env=env) as job:
        for number, gate in enumerate(gates):
            wait_at(job, tmp_path, gate, 0)
            descriptors.append(len(os.listdir(f"/proc/{job.pid(1)}/fd")))
            cluster.ask(job, "checkpoint")
            if number < 2:
                job.kill(1)
                job.wait_event("started", rank=1, incarnation=number + 2)
            elif number == 2:
                cluster.ask(job, "evacuate", "two")
            open_gate(tmp_path, gate)
        result = job.finish()
    assert_right(result.stdout, ranks=2)
    assert result.named("started", rank=1)[-1]["host"] == "spare"
    assert "socket" not in result.stderr and "UCX" not in result.stderr and "libfabric" not in result.stderr
    # Connecting from both ends at once may take two more sockets for a while.
    assert max(descriptors) <= descriptors[0] + 2
    sizes = [event["bytes"] for event in result.named("checkpoint")][1:]
    assert max(sizes) < min(64 << 20, sizes[0] + (4 << 20))


@pytest.mark.parametrize("transport", SONAMES)
def test_image_of_a_rank_that_has_not_reopened_its_transport(cluster, tmp_path, transport):
    with cluster.job(tmp_path, *HOSTS, "--transport", transport, *ring("0:5:gate", ranks=2)) as job:
        wait_at(job, tmp_path, 5, 0)
        for count in (1, 2):
            cluster.ask(job, "checkpoint")
            job.kill(0)
            job.wait_event("recovered", count)
        open_gate(tmp_path, 5)
        result = job.finish()
    assert_right(result.stdout, ranks=2)
    assert "warning" not in result.stderr


@pytest.mark.parametrize("transport", SONAMES)
def test_last_messages_leave_before_a_rank_quits(cluster, tmp_path, transport):
    """With no step, nearly all connections are made in MPI_Finalize, and _exit does not park."""
    words = ("--hosts=one,two,spare", "--transport", transport, *ring("all:final:quit=0", ranks=5, steps=0))
    cluster.run("two", "sh", "-c", "tc qdisc add dev eth0 root tbf rate 100kbit burst 1600 limit 64k")
    with cluster.job(tmp_path, "--protect=none", *words) as job:
        assert_right(job.finish().stdout, ranks=5, steps=0)


@pytest.mark.parametrize("later_checkpoint", [False, True])
@pytest.mark.parametrize("transport", SONAMES)
def test_rank_that_has_finished_is_restored(cluster, tmp_path, transport, later_checkpoint):
    """It opens its transport after the program's destructors have run."""
    with cluster.job(tmp_path, *HOSTS, "--transport", transport, *ring("0:final:gate", ranks=2)) as job:
        job.wait_until(lambda: "finished" in cluster.ask(job, "status").stdout, "the end of rank 1")
        if later_checkpoint:
            cluster.ask(job, "checkpoint")
        job.kill(1)
        job.wait_event("recovered")
        cluster.ask(job, "checkpoint")
        open_gate(tmp_path, "final")
        result = job.finish()
    assert_right(result.stdout, ranks=2)
    assert len(result.named("died")) == 1, result.stderr
