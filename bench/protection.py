"""What protection costs, and what it saves when a rank dies."""

import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from rig import (
    BenchError,
    Contestant,
    Rig,
    descendants,
    interleaved,
    print_table,
    size_text,
    spread,
    time_jobs,
)

CHECKPOINT_MEBIBYTES = (16, 512, 2048)
KILLS_PER_ROUND = 3
STENCIL_ARGUMENTS = ("1024", "3000")

# The kill comes late in the job, and well after a checkpoint.
LOSS_ARGUMENTS = ("1024", "12000")
LOSS_INTERVAL_SECONDS = 2.0
LOSS_KILL_SECONDS = 3.5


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


def run_for_cost(rig: Rig, command: list[str], victim: Path | None) -> tuple[float, float, int]:
    """Seconds, processor seconds and status. The newest process of the job that runs `victim` is killed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=rig.environment) as job:
        if victim:
            time.sleep(LOSS_KILL_SECONDS)
            ranks = [pid for pid in descendants(job.pid) if Path(f"/proc/{pid}/exe").resolve() == victim]
            if not ranks:
                raise BenchError("the job was over before the kill")
            os.kill(max(ranks), signal.SIGKILL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - start, used, job.returncode


def loss(rig: Rig, who: Contestant, options: tuple[str, ...]) -> tuple[float, ...]:
    """Seconds and processor seconds undisturbed, and those that one kill adds."""
    start = rig.command(who, "examples/heat.c", options)
    seconds, used, status = run_for_cost(rig, [*start, *LOSS_ARGUMENTS], None)
    hurt_seconds, hurt_used, hurt_status = run_for_cost(rig, [*start, *LOSS_ARGUMENTS], Path(start[-1]))
    if status or bool(hurt_status) == who.protected:
        raise BenchError(f"under {who.name} the job ended with {status}, and with a kill with {hurt_status}")
    if who.protected:
        return seconds, used, hurt_seconds - seconds, hurt_used - used
    return seconds, used, hurt_seconds, hurt_used  # all is lost, and the undisturbed run is its second try


def losses(rig: Rig) -> None:
    """What one kill loses"""
    interval = f"--checkpoint-every={LOSS_INTERVAL_SECONDS * 1000:.0f}ms"
    peer = rig.need_peers()[0]
    ways = {
        "Keel, replay": (rig.keel, (interval,)),
        "Keel, rollback": (rig.keel, (interval, "--protect=checkpoint")),
        f"{peer.name}, starting over": (peer, ()),
    }
    samples: dict[str, list[tuple[float, ...]]] = {name: [] for name in ways}
    for name in interleaved(list(ways), rig.rounds):
        samples[name].append(loss(rig, *ways[name]))
    print(
        f"Seconds for `heat {' '.join(LOSS_ARGUMENTS)}`, with a checkpoint each {LOSS_INTERVAL_SECONDS:g} s\n"
        f"and one rank killed after {LOSS_KILL_SECONDS:g} s. Processor time is that of the whole job.\n"
    )
    print_table(
        ["", "undisturbed", "its processor time", "time lost", "processor time lost"],
        (
            [name, *(f"{median(column):.2f}" for column in zip(*runs, strict=True))]
            for name, runs in samples.items()
        ),
    )
