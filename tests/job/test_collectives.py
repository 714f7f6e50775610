"""Collectives and topologies through MPI, undisturbed and with a death in the middle."""

from pathlib import Path

import pytest

from cluster import Cluster, obstacle
from harness import program, run

FORMS = ["blocking", "immediate", "persistent"]


@pytest.mark.parametrize(
    ("ranks", "abi"), [(1, "mpich"), (2, "mpich"), (5, "standard"), (11, "mpich"), (35, "mpich")]
)
def test_every_collective_in_every_form(tmp_path: Path, ranks: int, abi: str) -> None:
    run(tmp_path, "-n", ranks, program("collectives", abi)).assert_replayed()


@pytest.mark.parametrize("abi", ["mpich", "standard"])
def test_bad_arguments(tmp_path: Path, abi: str) -> None:
    run(tmp_path, "-n", 3, program("collective_errors", abi)).assert_replayed()


@pytest.mark.parametrize(("ranks", "abi"), [(2, "mpich"), (5, "standard")])
def test_repeated_barriers_and_allreduces(tmp_path: Path, ranks: int, abi: str) -> None:
    run(tmp_path, "-n", ranks, program("habits", abi)).assert_replayed()


@pytest.mark.parametrize("abi", ["mpich", "standard"])
def test_topologies(tmp_path: Path, abi: str) -> None:
    run(tmp_path, "-n", 7, program("topologies", abi)).assert_replayed()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("collective", "victim"), [("allreduce", 0), ("bcast", 2), ("alltoall", 3), ("neighbours", 1)]
)
def test_a_death_in_the_middle_is_replayed(tmp_path: Path, collective: str, victim: int, form: str) -> None:
    result = run(tmp_path, "-n", 5, program("collective_kill"), collective, form, victim, tmp_path / "died")
    result.assert_replayed(victim)


@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
def test_sums_keep_their_bits_when_ranks_move(tmp_path_factory, tmp_path: Path) -> None:
    store = tmp_path / "store"
    with Cluster(tmp_path_factory.mktemp("cluster"), "one", "two", "three") as cluster:
        with cluster.job(tmp_path, "--hosts=one:3,two:2,three:2", "--store", store, program("sums")) as job:
            job.wait_output("half-way")
            cluster.ask(job, "suspend")
            assert job.finish(status=None).finished["suspended"]
        (tmp_path / "go").touch()
        with cluster.job(tmp_path, "--hosts=two:1,three:6", store, command="resume") as job:
            result = job.finish()
    assert {event["host"] for event in result.named("started")} == {"two", "three"}
