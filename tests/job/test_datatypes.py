"""Datatypes and operations through MPI, undisturbed and with a death in the middle."""

from pathlib import Path

import pytest

from harness import program, run


@pytest.mark.parametrize("abi", ["mpich", "standard"])
def test_calls_and_bad_arguments(tmp_path: Path, abi: str) -> None:
    run(tmp_path, "-n", 1, program("datatypes", abi))


@pytest.mark.parametrize(("seed", "abi"), [(1, "mpich"), (2, "standard")])
def test_random_types_against_type_maps(tmp_path: Path, seed: int, abi: str) -> None:
    run(tmp_path, "-n", 1, program("datatype_model", abi), seed, 5000)


@pytest.mark.parametrize("moment", ["pack", "unpack", "reduce"])
def test_a_death_in_the_middle_is_replayed(tmp_path: Path, moment: str) -> None:
    run(tmp_path, "-n", 3, program("datatype_kill"), moment, tmp_path / "died").assert_replayed(1)
