"""How time and memory grow with the job."""

import re
from pathlib import Path
from statistics import median

from rig import Rig, descendants, print_table, time_jobs, time_rows

RANKS = (25, 50, 100, 250)
CHECKPOINTS = 3


def startup(rig: Rig) -> None:
    """An empty job"""
    seconds = time_jobs(rig, [rig.keel, rig.bare, *rig.peers], "bench/empty.c")
    print("Milliseconds from start to end of a job that only calls `MPI_Init` and `MPI_Finalize`.\n")
    print_table([who.name for who in seconds], [[f"{median(each) * 1e3:.1f}" for each in seconds.values()]])


def memory_bytes(pid: int) -> int:
    """Its share of the pages that it maps, and its page tables."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
    return sum(int(size) << 10 for size in re.findall(r"(?m)^(?:Pss|VmPTE):\s*(\d+) kB", text))


def processor_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def growth_row(rig: Rig) -> list[str]:
    starts = time_jobs(rig, [rig.keel, rig.bare], "bench/empty.c")
    with rig.ballast(1, "--checkpoint-every=100ms") as job:
        job.wait_for("checkpoint")
        before = processor_seconds(job.process.pid)
        pause = median(job.wait_for("checkpoint")["seconds"] for _ in range(CHECKPOINTS))
        load = (processor_seconds(job.process.pid) - before) / CHECKPOINTS
        memory = sum(map(memory_bytes, [job.process.pid, *descendants(job.process.pid)]))
    milliseconds = [median(each) * 1e3 for each in starts.values()]
    each = [*milliseconds, memory / (1 << 20), pause * 1e3, load * 1e3]
    return [str(rig.ranks), *(f"{total:.0f} ({total / rig.ranks:.2f})" for total in each)]


def growth(rig: Rig) -> None:
    """More ranks"""
    print(
        "Totals, and in brackets for each rank. Start-up is an empty job from start to end. The other\n"
        "columns are of a protected job whose ranks hold 1 MiB each and reduce all the time: the memory of\n"
        "all its processes, with logs and page tables, a checkpoint's pause, and the processor time that\n"
        "`keel run` takes for one.\n"
    )
    print_table(
        ["ranks", "start-up, ms", "bare", "memory, MiB", "pause, ms", "coordinator, ms"],
        [growth_row(rig.with_ranks(ranks)) for ranks in RANKS],
    )


def matching(rig: Rig) -> None:
    """Long queues"""
    rows = time_rows(rig.with_ranks(2), [rig.keel, rig.bare], "bench/queues.c")
    print(
        "Microseconds for one message while so many receives, or unexpected messages, wait.\n"
        "Each has a tag of its own, and they are matched in reversed or scattered order.\n"
    )
    print_table(
        ["waiting", rig.keel.name, rig.bare.name],
        ([row, *(f"{us:.3f}" for us in cells.values())] for row, cells in rows.items()),
    )
