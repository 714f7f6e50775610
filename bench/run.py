"""Measures Keel, and prints Markdown. Nothing else should run on the machine meanwhile.

Checkpoints and plain writes go to a scratch folder under $TMPDIR, else /var/tmp, like the default store.
"""

import argparse
import copy
import os
import platform
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median

import link
from rig import CORES, BenchError, Contestant, Rig, print_table, size_text

CHECKPOINT_MEBIBYTES = (16, 512, 2048)
KILLS_PER_ROUND = 3
STENCIL_ARGUMENTS = ("1024", "3000")


def interleaved(contestants: list[Contestant], rounds: int) -> Iterator[Contestant]:
    """Each once a round, and each round begun by the next, so that a drift in the machine favours nobody."""
    for number in range(rounds):
        first = number % len(contestants)
        yield from contestants[first:] + contestants[:first]


def spread(samples: list[float], decimals: int) -> list[str]:
    return [f"{value:.{decimals}f}" for value in (min(samples), median(samples), max(samples))]


def messages(rig: Rig) -> None:
    """Messages"""
    if not rig.peers:
        raise BenchError("neither Open MPI nor MPICH is installed; `scripts/setup bench` installs them")
    contestants = [rig.keel, rig.bare, *rig.peers]
    divisor = 1 if rig.ranks <= CORES else 5 * rig.ranks
    samples: dict[str, dict[Contestant, list[float]]] = defaultdict(lambda: defaultdict(list))
    for who in interleaved(contestants, rig.rounds):
        for line in rig.run(who, "bench/patterns.c", str(divisor))[1].splitlines():
            name, size, microseconds = line.split()
            samples[f"{name} {size_text(int(size))}" if int(size) else name][who].append(float(microseconds))

    times = {row: {who: median(cells[who]) for who in contestants} for row, cells in samples.items()}
    leads = {row: min(cells[peer] for peer in rig.peers) / cells[rig.keel] for row, cells in times.items()}
    print(
        "Microseconds for one operation (half a round trip for pingpong and wildcard). Every message is\n"
        "written by its sender and read by its receiver. Keel has its default settings and full cover; bare\n"
        "is `--protect none`. The lead is the fastest peer's time divided by protected Keel's.\n"
    )
    print_table(
        ["pattern", *(who.name for who in contestants), "lead"],
        ([row, *(f"{us:.3f}" for us in cells.values()), f"{leads[row]:.2f}"] for row, cells in times.items()),
    )
    least = min(leads, key=leads.__getitem__)
    print(f"Lead: geometric mean {geometric_mean(leads.values()):.2f}, least {leads[least]:.2f} ({least}).\n")


def plain_write_seconds(rig: Rig, file_bytes: int, sync: bool) -> tuple[float, float]:
    """One writer for each rank, all at once: into new files, then over files that were written before.

    As in a store, there are two sets of files, and the older is overwritten."""
    contents = [memoryview(bytes([rank % 255 + 1]) * file_bytes) for rank in range(rig.ranks)]

    def write(path: Path, content: memoryview) -> None:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        while content:
            content = content[os.write(fd, content) :]
        if sync:
            os.fdatasync(fd)
        os.close(fd)

    seconds = []
    with tempfile.TemporaryDirectory(dir=rig.folder) as folder, ThreadPoolExecutor(rig.ranks) as writers:
        for name in "abab":
            start = time.perf_counter()
            list(writers.map(write, [Path(folder, f"{name}.{rank}") for rank in range(rig.ranks)], contents))
            seconds.append(time.perf_counter() - start)
            time.sleep(0.2)
    return median(seconds[:2]), median(seconds[2:])


def pause_row(rig: Rig, mebibytes: int, named: bool) -> list[str]:
    store = rig.folder / "store"
    options = ["--checkpoint-every=200ms", *([f"--store={store}"] if named else [])]
    pauses, fresh, reused = [], [], []
    for _ in range(rig.rounds if mebibytes < 1024 else min(rig.rounds, 3)):
        with rig.ballast(mebibytes, *options) as job:
            job.wait_for("checkpoint")  # with this one, both sets of files have their full size
            taken = [job.wait_for("checkpoint") for _ in range(2)]
        pauses.append(median(event["seconds"] for event in taken))
        new_seconds, old_seconds = plain_write_seconds(rig, taken[0]["bytes"] // rig.ranks, sync=named)
        fresh.append(new_seconds)
        reused.append(old_seconds)
    pause, new_files, old_files = median(pauses), median(fresh), median(reused)
    milliseconds = [f"{seconds * 1e3:.1f}" for seconds in (pause, new_files, old_files)]
    return [*milliseconds, f"{pause / new_files:.2f}", f"{pause / old_files:.2f}"]


def has_room(rig: Rig, mebibytes: int) -> bool:
    """For the ranks and two checkpoints, with a margin."""
    needed = rig.ranks * mebibytes << 20
    available = re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text())
    memory = int(available.group(1)) << 10 if available else 0
    return memory > 1.5 * needed and shutil.disk_usage(rig.folder).free > 2.5 * needed


def checkpoint(rig: Rig) -> None:
    """A checkpoint's pause"""
    print(
        "Milliseconds, once both sets of files exist, against a plain write of as many bytes to the same\n"
        "place by one writer for each rank: into new files, and over old ones. Beside `--store` the plain\n"
        "write is synced too.\n"
    )
    rows = [
        [
            f"{size_text(mebibytes << 20)}, {'`--store`' if named else 'default store'}",
            *(pause_row(rig, mebibytes, named) if has_room(rig, mebibytes) else ["no room"] * 5),
        ]
        for named in (False, True)
        for mebibytes in CHECKPOINT_MEBIBYTES
    ]
    print_table(["each rank holds", "pause", "new files", "old files", "pause / new", "pause / old"], rows)


def recovery(rig: Rig) -> None:
    """From a death until the rank runs again"""
    milliseconds = []
    with rig.ballast(16, "--checkpoint-every=200ms") as job:
        for number in range(KILLS_PER_ROUND * rig.rounds):
            job.wait_for("checkpoint")
            time.sleep(0.02)
            start = time.perf_counter()
            os.kill(job.pids[number % rig.ranks], signal.SIGKILL)
            job.wait_for("recovered", poll_seconds=0.0005)
            milliseconds.append((time.perf_counter() - start) * 1e3)
    print(
        "Milliseconds from SIGKILL until the `recovered` event is read, both timed from outside the job.\n"
        "The rank holds 16 MiB, and is killed shortly after a checkpoint, so that it has little to replay.\n"
    )
    print_table(["kills", "least", "median", "most"], [[str(len(milliseconds)), *spread(milliseconds, 1)]])


def time_jobs(rig: Rig, contestants: list[Contestant], *program: str) -> dict[Contestant, list[float]]:
    seconds: dict[Contestant, list[float]] = {who: [] for who in contestants}
    for who in interleaved(contestants, rig.rounds):
        seconds[who].append(rig.run(who, *program)[0])
    return seconds


def stencil(rig: Rig) -> None:
    """What protection costs a stencil"""
    seconds = time_jobs(rig, [rig.keel, rig.bare], "examples/heat.c", *STENCIL_ARGUMENTS)
    print(f"Seconds from start to end of `heat {' '.join(STENCIL_ARGUMENTS)}`, with full cover and bare.\n")
    print_table(
        ["", "least", "median", "most"],
        ([who.name, *spread(each, 3)] for who, each in seconds.items()),
    )
    ratios = [a / b for a, b in zip(seconds[rig.keel], seconds[rig.bare], strict=True)]
    print(f"Protection changes the time by {median(ratios) - 1:+.1%} (the median of the rounds' ratios).\n")


def startup(rig: Rig) -> None:
    """An empty job"""
    seconds = time_jobs(rig, [rig.keel, rig.bare, *rig.peers], "bench/empty.c")
    print("Milliseconds from start to end of a job that only calls `MPI_Init` and `MPI_Finalize`.\n")
    print_table([who.name for who in seconds], [[f"{median(each) * 1e3:.1f}" for each in seconds.values()]])


def hosts(rig: Rig) -> None:
    """Between two hosts"""
    rig = copy.copy(rig)
    rig.ranks = len(link.HOSTS)
    rig.environment = rig.environment | link.PINNED
    bare = {link.bare_contestant(transport): transport for transport in link.LIBRARIES}
    samples: dict[Contestant, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with link.two_hosts(rig.folder) as pair:
        mpis = link.mpi_contestants(rig, pair)
        for who in interleaved([*mpis.values(), *bare], rig.rounds):
            said = link.run_bare(rig, pair, bare[who]) if who in bare else rig.run(who, "bench/link_mpi.c")[1]
            for name, value in map(str.split, said.splitlines()):
                samples[who][name].append(float(value))

    def row(who: Contestant, base: Contestant | None = None) -> list[str]:
        cells = [who.name]
        for name, values in samples[who].items():
            ratio = f"{median(values) / median(samples[base][name]):.2f}" if base else ""
            cells += [f"{median(values):.2f}", ratio]
        return cells

    print(
        "TCP between two network namespaces with a core each. Latency is half a round trip of 8 bytes, and\n"
        "bandwidth is of 1 MiB messages in one direction. Keel has its default settings and full cover.\n"
    )
    rows = [each for who, transport in bare.items() for each in (row(who), row(mpis.pop(transport), who))]
    print_table(
        ["", "latency, µs", "to bare", "bandwidth, GB/s", "to bare"], [*rows, *map(row, mpis.values())]
    )


SECTIONS = {each.__name__: each for each in (messages, checkpoint, recovery, stencil, startup, hosts)}


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model.group(1) if model else platform.machine()}, {CORES} cores, Linux {platform.release()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("-n", "--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default, all")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; there are {', '.join(SECTIONS)}")
    if args.ranks < 2 or args.rounds < 1:
        parser.error("it takes at least two ranks and one round")

    print(f"{describe_machine()}. {args.ranks} ranks; medians of {args.rounds} interleaved rounds.\n")
    failed = []
    with tempfile.TemporaryDirectory(prefix="keel-bench-", dir=os.getenv("TMPDIR") or "/var/tmp") as folder:
        rig = Rig(args.build.resolve(), Path(folder).resolve(), args.ranks, args.rounds)
        for name in args.sections or SECTIONS:
            print(f"### {SECTIONS[name].__doc__}\n", flush=True)
            try:
                SECTIONS[name](rig)
            except BenchError as error:
                print(f"bench: {name}: {error}", file=sys.stderr)
                failed.append(name)
    sys.exit(f"bench: no figures for {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
