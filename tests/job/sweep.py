"""Fails each of Keel's allocations, and each write to a store, in turn, and judges what comes of it.

    python3 tests/job/sweep.py [--turns N] [SWEEP...]        # as `make sweep` does

A job is run once to list its steps, and then once for each, with that step failing (tests/hardship).
It must end with the undisturbed result, or with a message that names the cause; and then `keel resume` must
bring it to that result, if a checkpoint had been committed.
"""

import argparse
import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, Job, Result, Word, is_alive, keel, program, wait_until

CAUSE = re.compile(r"memory|No space left|Input/output error|MPI_ERR_NO_MEM", re.IGNORECASE)
CRASH = re.compile(r"SIGSEGV|SIGABRT|SIGBUS|SIGILL|SIGFPE|Segmentation|Aborted|Assertion|corrupt|free\(\)")
# Programs that check themselves, and the result of each call.
PROGRAMS = "p2p requests communicators caching datatypes"


@dataclass(frozen=True)
class Fault:
    kind: str
    place: str = ""
    turn: int = 0
    lasting: bool = False


class Trial:
    """One life of a job, in a folder of its own, with one fault."""

    def __init__(self, root: Path, fault: Fault) -> None:
        self.root, self.fault = root, fault
        self.folder, self.store, self.trace = root / "work", root / "store", root / "trace"
        self.folder.mkdir()
        self.trace.touch()
        self.results: list[Result] = []

    @property
    def steps(self) -> list[str]:
        with self.trace.open() as trace:
            fcntl.flock(trace, fcntl.LOCK_SH)
            return trace.read().splitlines()

    @property
    def struck(self) -> bool:
        return any(step.startswith("!") for step in self.steps)

    @property
    def is_resumable(self) -> bool:
        """So is one that has finished well: resuming it gives its status."""
        manifest = self.store / "manifest.json"
        return manifest.exists() and not json.loads(manifest.read_text())["content"].get("status")

    def start(self, command: str, *words: Word) -> Job:
        """The environment is small, since a store takes an allocation for each variable."""
        fault = self.fault
        turn = 0 if self.struck else fault.turn - self.steps.count(fault.place)
        failing = (
            program("failing"),
            self.trace,
            self.store,
            fault.kind,
            fault.place,
            turn,
            int(fault.lasting),
        )
        preload = [f"LD_PRELOAD={program('liballocations.so')}"] * (fault.kind == "memory")
        prefix = (*failing, "env", "-i", f"TMPDIR={self.root}", *preload)
        return Job(self.folder, *words, command=command, prefix=prefix, stdin=subprocess.PIPE)

    def finish(self, job: Job, killed: bool = False) -> Result:
        with contextlib.suppress(BrokenPipeError):
            job.process.stdin.close()
        result = job.finish(None)
        self.results.append(result)
        pids = [event["pid"] for event in result.named("started")]
        wait_until(lambda: not any(map(is_alive, pids)), "the end of the ranks")
        assert (killed or result.status >= 0) and not CRASH.search(result.stderr), f"a crash: {result.stderr}"
        explained = killed or result.status in (0, 75) or CAUSE.search(result.stderr)
        assert explained, f"status {result.status} with no cause: {result.stderr}"
        return result


def reach(job: Job, stage: int) -> bool:
    """Whether the job has come to wait before that stage, and not ended."""
    text = f"before stage {stage}\n"
    wait_until(lambda: job.process.poll() is not None or text in job.stdout, text)
    return job.process.poll() is None


def let_go(job: Job) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(job.process.stdin.fileno(), b"\n")


def disturb(job: Job) -> bool:
    """A checkpoint, a replay from it, and a suspension. Returns whether the job had to be killed instead."""
    for stage in (1, 2, 3):
        if not reach(job, stage):
            return False
        if stage == 2:
            keel("checkpoint", job.process.pid, status=None)
        for event in job.named("started", rank=1)[-1:] if stage == 3 else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(event["pid"], signal.SIGKILL)
        let_go(job)
    if reach(job, 4) and keel("suspend", job.process.pid, status=None).returncode:
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.process.wait(0.2)
        job.process.kill()
        return job.process.wait() == -signal.SIGKILL
    return False


def whole_life(trial: Trial) -> tuple[str, object]:
    """Returns how the job ended, and what it computed."""
    words = ("-n", "2", "--log-limit", "1M", "--bind-to", "none", "--store", trial.store, program("swept"))
    with trial.start("run", *words) as job:
        result = trial.finish(job, disturb(job))
    for _ in range(2):
        if result.status == 0 or not trial.is_resumable:
            break
        with trial.start("resume", trial.store) as job:
            result = trial.finish(job)
    if result.status == 0:
        digests = set(re.findall(r"digest \w+", "".join(each.stdout for each in trial.results)))
        files = {path.name: path.read_bytes() for path in trial.folder.iterdir()}
        stopped = any(each.status not in (0, 75) for each in trial.results)
        return "resumed" if stopped else "right", (digests, files)
    assert not any(each.named("checkpoint") for each in trial.results), f"it does not resume: {result.stderr}"
    return "refused", None


def self_checking(name: str) -> Callable[[Trial], tuple[str, object]]:
    def play(trial: Trial) -> tuple[str, object]:
        with trial.start("run", "-n", "4", "--protect", "none", "--bind-to", "none", program(name)) as job:
            return ("refused", None) if trial.finish(job).status else ("right", "")

    return play


@dataclass(frozen=True)
class Sweep:
    play: Callable[[Trial], tuple[str, object]]
    kind: str
    lasting: bool = False
    only: str = ""  # the start of the places that count

    @contextlib.contextmanager
    def trial(self, fault: Fault) -> Iterator[Trial]:
        """In memory if that can be, since each store is synced."""
        roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 1 << 30
        usable = roomy and not os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC
        with tempfile.TemporaryDirectory(prefix="keel-sweep-", dir="/dev/shm" if usable else None) as root:
            yield Trial(Path(root).resolve(), fault)

    def survey(self, turns: int) -> tuple[list[Fault], object]:
        """The first so many steps at each place, and the undisturbed result."""
        with self.trial(Fault(self.kind)) as trial:
            outcome, expected = self.play(trial)
            assert outcome == "right", trial.results[-1].stderr
            counts = Counter(step for step in trial.steps if step.startswith(self.only))
        return [
            Fault(self.kind, place, turn + 1, self.lasting)
            for place, count in sorted(counts.items())
            for turn in range(min(count, turns))
        ], expected

    def judge(self, fault: Fault, expected: object) -> str:
        with self.trial(fault) as trial:
            outcome, computed = self.play(trial)
            said = "".join(each.stderr for each in trial.results)
            assert outcome == "refused" or computed == expected, f"a wrong result, {computed}: {said}"
            return outcome if trial.struck else "not reached"


SWEEPS = {
    "memory": Sweep(whole_life, "memory"),
    "store": Sweep(whole_life, "store"),
    "store-stays-full": Sweep(whole_life, "store", lasting=True),
    **{f"memory-{name}": Sweep(self_checking(name), "memory", only="rank0") for name in PROGRAMS.split()},
}
OUTCOMES = ("right", "resumed", "refused", "not reached", "FAILED")


def source_lines(place: str) -> str:
    lines = []
    for file, offset in re.findall(r"(\S+)\+([0-9a-f]+)", place):
        path = BUILD / ("bin" if file == "keel" else "lib") / file
        found = subprocess.run(
            ["addr2line", "-se", path, offset], capture_output=True, text=True, check=False
        )
        lines.append(found.stdout.split(" ")[0].strip())
    return " < ".join(lines)


def run_sweep(sweep: Sweep, turns: int, jobs: int, pattern: str) -> Counter[str]:
    faults, expected = sweep.survey(turns)

    def judge(fault: Fault) -> str:
        try:
            return sweep.judge(fault, expected)
        except (AssertionError, subprocess.TimeoutExpired, KeyError, ValueError) as error:
            print(
                f"{fault.place}, turn {fault.turn} ({source_lines(fault.place)}): {error!r}", file=sys.stderr
            )
            return "FAILED"

    with ThreadPoolExecutor(jobs) as pool:
        chosen = [f for f in faults if not pattern or re.search(pattern, f.place + source_lines(f.place))]
        return Counter(pool.map(judge, chosen))


def main() -> bool:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--turns", type=int, default=sys.maxsize, help="the most steps to fail at each place")
    parser.add_argument("--places", default="", help="only those whose names or source lines match this")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("sweeps", nargs="*", metavar="SWEEP", help=f"of {', '.join(SWEEPS)}; by default all")
    args = parser.parse_args()
    for unknown in set(args.sweeps) - set(SWEEPS):
        parser.error(f"there is no sweep {unknown}")
    print("| sweep | steps |", " | ".join(OUTCOMES), "|\n" + "| --- " * (len(OUTCOMES) + 2) + "|")
    failed = False
    for name in args.sweeps or SWEEPS:
        counts = run_sweep(SWEEPS[name], args.turns, args.jobs, args.places)
        figures = " | ".join(str(counts[outcome]) for outcome in OUTCOMES)
        print(f"| {name} | {counts.total()} | {figures} |", flush=True)
        failed |= counts["FAILED"] > 0
    return failed


if __name__ == "__main__":
    sys.exit(main())
