"""How time and memory grow with what one rank holds."""

import os
import resource
import signal
import subprocess
import tempfile
from statistics import median

from rig import BenchError, LiveJob, Rig, print_table

# Each is far above what programs usually have, so that its cost stands out from that of the job.
THINGS = (
    ("message", "bytes in a message", 32 << 20),
    ("communicators", "communicators", 10_000),
    ("depth", "levels of a datatype", 100),
    ("receives", "pending receives", 50_000),
    ("sends", "pending sends, half cancelled", 20_000),
    ("files", "open files", 1000),
    ("mapped-files", "mapped files", 1000),
    ("pipes", "pipes", 500),
)


def cost(rig: Rig, thing: str, count: int) -> tuple[float, float]:
    """The milliseconds of processor time of all processes, and the MiB of the largest."""
    command = rig.with_ranks(1).command(
        rig.keel, "tests/programs/limits.c", ["--quiet", "--checkpoint-every=1h"]
    )
    with tempfile.TemporaryDirectory(dir=rig.folder) as folder:
        process = subprocess.Popen(
            [*command, thing, str(count)],
            cwd=folder,
            env=rig.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert process.stdin and process.stdout
        if process.stdout.readline() == b"holding\n":
            subprocess.run([command[0], "checkpoint", str(process.pid)], capture_output=True, check=True)
            os.kill(LiveJob(process, rig.events).wait_for("started")["pid"], signal.SIGKILL)
        process.stdin.close()
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or said != b"%d worked\n" % count:
        raise BenchError(f"{count} of {thing} did not work: {said!r}")
    return (usage.ru_utime + usage.ru_stime) * 1e3, usage.ru_maxrss / 1024


def limits(rig: Rig) -> None:
    """Ten times as much"""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(
        "One rank makes so many, is checkpointed, killed and restored, and then uses and frees them.\n"
        "Processor time is of all the job's processes, and memory that of the largest.\n"
    )
    rows = []
    for thing, name, count in (("elements", "nothing", 1), *THINGS):
        small, large = ([cost(rig, thing, each) for _ in range(rig.rounds)] for each in (count, 10 * count))
        figures = [median(run[column] for run in runs) for column in (0, 1) for runs in (small, large)]
        rows.append([name, f"{count:,}", *(f"{figure:.0f}" for figure in figures)])
    print_table(["of", "so many", "ms", "ten times as many", "MiB", "ten times as many"], rows)
