"""Whole programs, as they were built for MPICH, under that and under Keel."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rig import PEERS, BenchError, Contestant, Rig, interleaved, print_table

MOST_ROUNDS = 5
XDLU = Path("/usr/lib/x86_64-linux-gnu/scalapack/mpich-tests/xdlu")

# A Lennard-Jones liquid of 32,000 atoms.
LIQUID = """
units lj
lattice fcc 0.8442
region all block 0 20 0 20 0 20
create_box 1 all
create_atoms 1 box
mass * 1
velocity all create 1.44 1 loop geom
pair_style lj/cut 2.5
pair_coeff * * 1 1
neigh_modify every 10 delay 0 check no
fix 1 all nve
thermo 500
run {steps}
"""
LIQUID_STEPS = 3500

# The tester has room for small matrices only, so it factors many. Its condition estimates are off, since they
# read an unset variable.
LU_SIZES = range(660, 680)
LU_BLOCKS = range(2, 42, 2)


def lu_input(ranks: int) -> str:
    sizes, blocks = (" ".join(map(str, each)) for each in (LU_SIZES, LU_BLOCKS))
    lines = ["'LU'", "'Keel'", "'LU.out'", 6, len(LU_SIZES), sizes, sizes, len(LU_BLOCKS), blocks, 1, 2, 1, 2]
    return "".join(f"{line}\n" for line in [*lines, 2, f"1 {ranks}", f"{ranks} 1", 1.0, "F"])


@dataclass(frozen=True)
class Program:
    name: str
    mpiexec: Path
    command: tuple[str, ...]
    result: str  # what matches this in the output must be the same in every run


def find_programs(rig: Rig) -> Iterator[Program]:
    (rig.folder / "liquid").write_text(LIQUID.format(steps=LIQUID_STEPS))
    (rig.folder / "LU.dat").write_text(lu_input(rig.ranks))
    tools = PEERS / "lammps/bin"
    for program in (
        Program(
            "LAMMPS", tools / "mpiexec", (str(tools / "lmp"), "-in", "liquid"), r"(?m)^ +\d+ +\d\.\d+ .*"
        ),
        Program("ScaLAPACK", Path("/usr/bin/mpiexec.mpich"), (str(XDLU),), r"PASSED|FAILED"),
    ):
        if program.mpiexec.exists() and Path(program.command[0]).exists():
            yield program
        else:
            print(f"bench: {program.name} is left out: there is no {program.command[0]}", file=sys.stderr)


def row(rig: Rig, program: Program) -> list[str]:
    mpich = Contestant("MPICH", (), (str(program.mpiexec), "-bind-to", "core"))
    seconds: dict[Contestant, list[float]] = {mpich: [], rig.keel: []}
    results = set()
    for who in interleaved(list(seconds), min(rig.rounds, MOST_ROUNDS)):
        taken, said = rig.run_command(who, [*who.launcher, "-n", str(rig.ranks), *program.command])
        seconds[who].append(taken)
        results.add(tuple(re.findall(program.result, said)))
    if len(results) != 1 or not all(results):
        raise BenchError(f"{program.name} did not give one result in all runs")
    ratios = sorted(ours / theirs for theirs, ours in zip(*seconds.values(), strict=True))
    times = (f"{median(each):.1f}" for each in seconds.values())
    return [program.name, *times, f"{median(ratios):.3f}", f"{ratios[0]:.2f} to {ratios[-1]:.2f}"]


def programs(rig: Rig) -> None:
    """Whole programs"""
    rig = rig.with_ranks(rig.ranks)
    rig.environment = rig.environment | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    print("Seconds from start to end of the same binary, with the same result. Keel has full cover.\n")
    print_table(
        ["", "MPICH", "Keel", "median ratio", "all rounds"], [row(rig, each) for each in find_programs(rig)]
    )
