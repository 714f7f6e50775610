"""MPI-IO, undisturbed and with a death in the middle of a write."""

from array import array
from pathlib import Path

import pytest

from harness import SELDOM, Result, program, run

RANKS = 3
# As in io_kill.c.
COUNT = 3 << 16
ROUNDS = 4


@pytest.mark.parametrize(("ranks", "abi"), [(1, "mpich"), (2, "standard"), (5, "mpich")])
def test_calls_and_bad_arguments(tmp_path: Path, ranks: int, abi: str) -> None:
    run(tmp_path, "-n", ranks, program("io", abi)).assert_replayed()
    assert not list(tmp_path.iterdir())


def run_with_a_death(folder: Path, how: str, victim: int) -> tuple[Result, "array[int]"]:
    """A checkpoint just before the death would make a replay safe where a rollback is expected."""
    words = [SELDOM, "-n", RANKS, program("io_kill"), how, victim, folder / "died"]
    result = run(folder, *words)
    assert result.named("died", rank=victim)
    return result, array("q", (folder / "data").read_bytes())


@pytest.mark.parametrize(("how", "victim"), [("blocks", 1), ("atomic", 0), ("atomic", 2)])
def test_ranks_that_keep_to_their_own_bytes_replay_alone(tmp_path: Path, how: str, victim: int) -> None:
    (tmp_path / "data").write_bytes(array("q", range(RANKS * COUNT)).tobytes())
    result, values = run_with_a_death(tmp_path, how, victim)
    assert values == array("q", range(ROUNDS, ROUNDS + RANKS * COUNT))
    result.assert_replayed(victim)


def test_ranks_that_share_bytes_roll_back(tmp_path: Path) -> None:
    (tmp_path / "data").write_bytes(array("q", range(RANKS * COUNT)).tobytes())
    result, values = run_with_a_death(tmp_path, "interleaved", 1)
    assert values == array("q", range(ROUNDS, ROUNDS + RANKS * COUNT))
    assert result.named("rollback")


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize("how", ["shared", "ordered"])
def test_the_shared_pointer_goes_back_too(tmp_path: Path, how: str, victim: int) -> None:
    _, values = run_with_a_death(tmp_path, how, victim)
    records = list(values[::COUNT])
    assert values.tobytes() == b"".join(array("q", [record]).tobytes() * COUNT for record in records)
    assert (records if how == "ordered" else sorted(records)) == list(range(RANKS * ROUNDS))
