"""Long messages by where the two cores lie, beside what the machine allows with no library."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median

from rig import PLAIN, Contestant, Rig, interleaved, print_table, size_text

# Of a contestant's own usual best for a short message. Cores that share no cache take over twice that.
FAR = 1.8
FLOORS = ("ring", "log", "uncached")
PATTERNS = ("pingpong", "exchange", "alltoall")

Sample = tuple[str, float, float, float]  # row, microseconds, and the probes before and after


def parse(output: str) -> list[Sample]:
    lines = (line.split() for line in output.splitlines())
    return [
        (f"{name} {size_text(int(size))}", float(us), float(a), float(b)) for name, size, us, a, b in lines
    ]


def by_placement(samples: list[Sample]) -> dict[tuple[str, str], float]:
    """Medians. A sample during which the cores moved is left out."""
    probes = sorted(before for _, _, before, _ in samples)
    bound = FAR * probes[len(probes) // 10]
    groups: dict[tuple[str, str], list[float]] = defaultdict(list)
    for row, us, before, after in samples:
        if (before > bound) == (after > bound):
            groups["far" if before > bound else "near", row].append(us)
    return {key: median(group) for key, group in groups.items()}


def placement(rig: Rig) -> None:
    """Near and far cores"""
    rig = rig.with_ranks(2)
    peers = rig.need_peers()

    def patterns(who: Contestant) -> str:
        return rig.run(who, "bench/patterns.c", "--samples", "1", *PATTERNS)[1]

    runs: dict[str, Callable[[], str]] = {
        who.name: partial(patterns, who) for who in (rig.keel, rig.bare, *peers)
    }
    runs |= {way: partial(rig.run_pair, PLAIN, "bench/floor.c", way) for way in FLOORS}
    samples: dict[str, list[Sample]] = defaultdict(list)
    for name in interleaved(list(runs), rig.rounds):
        samples[name] += parse(runs[name]())
    times = {name: by_placement(each) for name, each in samples.items()}

    def best(key: tuple[str, str], *names: str) -> str:
        known = [times[name][key] for name in names if key in times[name]]
        return f"{min(known):.2f}" if known else ""

    columns = {
        "Keel": (rig.keel.name,),
        "bare": (rig.bare.name,),
        "fastest peer": tuple(peer.name for peer in peers),
        "ring": ("ring",),
        "log": ("log", "uncached"),
    }
    print(
        "Microseconds, sorted by the time of a short message just before and after each sample. Ring and\n"
        "log use no library: two copies through 2 MiB, and through 128 MiB that have been used before.\n"
        "A cell is empty if the cores never lay that way.\n"
    )
    rows = dict.fromkeys(row for row, _, _, _ in samples["ring"])
    keys = [(place, row) for place in ("near", "far") for row in rows]
    print_table(
        ["", *columns],
        ([", ".join(key[::-1]), *(best(key, *names) for names in columns.values())] for key in keys),
    )
