"""Messages on one host, beside Open MPI and MPICH."""

from statistics import geometric_mean

import chart
from rig import CORES, Rig, print_table, time_rows

RANKS_PER_CROWDED_CORE = 4
CROWDED_PATTERNS = ("exchange", "barrier", "allreduce", "bcast", "alltoall")
LEGEND = (
    "Keel has its default settings and full cover; bare is `--protect none`.\n"
    "A lead is the fastest peer's time divided by Keel's.\n"
)


def compare(rig: Rig, *program: str) -> dict[str, dict[str, float]]:
    """Prints the table, and returns each row's lead for Keel protected and bare."""
    peers = rig.need_peers()
    times = time_rows(rig, [rig.keel, rig.bare, *peers], *program)
    leads = {
        who.name: {row: min(cells[peer] for peer in peers) / cells[who] for row, cells in times.items()}
        for who in (rig.keel, rig.bare)
    }
    print_table(
        ["", rig.keel.name, "bare", *(peer.name for peer in peers), "lead", "bare"],
        (
            [row, *(f"{us:.{3 if us < 10 else 1}f}" for us in cells.values())]
            + [f"{lead[row]:.2f}" for lead in leads.values()]
            for row, cells in times.items()
        ),
    )
    for name, lead in leads.items():
        mean, least = geometric_mean(lead.values()), min(lead, key=lead.__getitem__)
        print(f"- {name}: geometric mean {mean:.2f}, least {lead[least]:.2f} ({least}).")
    print()
    return leads


def divisor(rig: Rig) -> str:
    return str(1 if rig.ranks <= CORES else 5 * rig.ranks)


def messages(rig: Rig) -> None:
    """Messages"""
    print(
        "Microseconds for one operation (half a round trip for pingpong and wildcard). Every message is\n"
        f"written by its sender and read by its receiver. {LEGEND}"
    )
    leads = compare(rig, "bench/patterns.c", divisor(rig))
    if rig.chart:
        rig.chart.write_text(chart.draw("Lead over the fastest of Open MPI and MPICH", leads))


def crowded(rig: Rig) -> None:
    """More ranks than cores"""
    rig = rig.with_ranks(min(RANKS_PER_CROWDED_CORE * CORES, 256))
    print(
        f"Microseconds for one operation of {rig.ranks} ranks. MPICH never yields a core, and is left out.\n"
    )
    compare(rig, "bench/patterns.c", divisor(rig), *CROWDED_PATTERNS)


def datatypes(rig: Rig) -> None:
    """Strided and indexed data"""
    print("Microseconds for half a round trip, with one datatype at both ends. Sizes are packed.\n")
    compare(rig.with_ranks(2), "bench/datatypes.c")
