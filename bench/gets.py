"""Direct transfers within a host, beside what the machine allows and UCX's own get."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from rig import PLAIN, Contestant, Rig, interleaved, print_table, size_text

UCX = Contestant("UCX", ("cc", "-lucp"), ())


def gets(rig: Rig) -> None:
    """Direct transfers"""
    rig = rig.with_ranks(2)

    def keel(who: Contestant, *options: str) -> str:
        return rig.run(replace(who, launcher=(*who.launcher, *options)), "bench/get_keel.c")[1]

    runs: dict[str, Callable[[], str]] = {
        "ring": lambda: rig.run_pair(PLAIN, "bench/get_plain.c", "ring"),
        "attach": lambda: rig.run_pair(PLAIN, "bench/get_plain.c", "cma"),
        "log": lambda: rig.run_pair(PLAIN, "bench/get_plain.c", "log"),
        "UCX": lambda: rig.run_pair(UCX, "bench/get_ucx.c"),
        "Keel, bare": lambda: keel(rig.bare),
        "Keel": lambda: keel(rig.keel),
        "bare": lambda: keel(rig.bare, "--direct-path=cma"),
        "logged at once": lambda: keel(rig.keel, "--direct-path=cma", "--log-copy=at-once"),
        "deferred": lambda: keel(rig.keel, "--direct-path=cma", "--log-copy=deferred"),
    }
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in interleaved(list(runs), rig.rounds):
        for size, microseconds in map(str.split, runs[name]().splitlines()):
            samples[size_text(int(size))][name].append(float(microseconds))
    times = {size: {name: median(each) for name, each in cells.items()} for size, cells in samples.items()}
    for cells in times.values():
        cells["to ring or attach"] = cells["Keel, bare"] / min(cells["ring"], cells["attach"])
        cells["to log"] = cells["Keel"] / cells["log"]

    def show(*columns: str) -> None:
        rows = ([size, *(f"{cells[name]:.2f}" for name in columns)] for size, cells in times.items())
        print_table(["size", *columns], rows)

    print(
        "Microseconds for a process to write a buffer and say so, and for another to get it and read it.\n"
        "Ring, attach and log use no library: two copies through shared memory that stays in cache, one by\n"
        "`process_vm_readv`, and two through 256 MiB. Keel has its default settings and full cover.\n"
    )
    show("ring", "attach", "UCX", "Keel, bare", "to ring or attach", "log", "Keel", "to log")
    print("With `--direct-path cma`: bare, and with cover and either `--log-copy`.\n")
    show("bare", "logged at once", "deferred")
