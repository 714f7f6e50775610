"""Steers tests/programs/mpich_steered.c, and knows what it should print."""

from collections.abc import Iterable
from pathlib import Path

from harness import Job, Word, program

STEERED = program("mpich_steered")
STEPS = 20
MOST_PRINTED_STEPS = 50


def ring(*orders: str, ranks: int = 3, steps: int = STEPS, size: int = 64) -> list[Word]:
    return ["-n", ranks, STEERED, steps, size, *orders]


def mix(state: int, value: int) -> int:
    state = (state ^ value) * 0x9E3779B97F4A7C15 % 2**64
    return state ^ (state >> 29)


def assert_right(stdout: str, ranks: int = 3, steps: int = STEPS, read: Iterable[bytes] = ()) -> None:
    """Each rank's lines are there once and in order, and end with the result that this model gives."""
    states, lines = list(range(ranks)), iter(read)
    for _ in range(steps):
        for byte in next(lines, b""):
            states[0] = mix(states[0], byte)
        states = [mix((states[rank] + 1) % 2**64, states[rank - 1]) for rank in range(ranks)]
    for rank in range(ranks):
        expected = [f"rank {rank} step {step}" for step in range(min(steps, MOST_PRINTED_STEPS))]
        expected.append(f"rank {rank} result {states[rank]:x}")
        assert [line for line in stdout.splitlines() if line.startswith(f"rank {rank} ")] == expected


def arrivals(folder: Path, place: Word, rank: int) -> int:
    path = folder / f"{place}.{rank}"
    return path.stat().st_size if path.exists() else 0


def wait_at(job: Job, folder: Path, place: Word, rank: int, times: int = 1) -> None:
    job.wait_until(lambda: arrivals(folder, place, rank) >= times, f"rank {rank} at {place}")


def open_gate(folder: Path, *places: Word) -> None:
    for place in places:
        (folder / f"{place}.open").touch()


def close_gate(folder: Path, place: Word) -> None:
    (folder / f"{place}.open").unlink()


def kill_at_gate(job: Job, folder: Path, place: Word, rank: int) -> None:
    """Kills the rank where it waits, and lets its successor pass."""
    wait_at(job, folder, place, rank)
    job.kill(rank)
    open_gate(folder, place)
