"""Collectives and topologies through MPI, undisturbed and with a death in the middle."""

from pathlib import Path

import pytest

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
