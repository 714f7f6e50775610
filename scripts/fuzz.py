"""Runs libFuzzer on each target of tests/fuzz, and prints a Markdown table. `make fuzz` builds them."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TARGETS = Path(__file__).resolve().parents[1] / "tests/fuzz"
LONGEST_INPUT_BYTES = 32768
# One input may take this long, so that a loaded machine is not taken for a hang.
PATIENCE_SECONDS = 60


@dataclass
class Outcome:
    target: str
    executions: int
    processor_seconds: float
    edges: int
    failure: str


def last_number(pattern: str, text: str) -> int:
    return int(["0", *re.findall(pattern, text)][-1])


def fuzz(target: str, build: Path, fuzzers: Path, seconds: int) -> Outcome:
    """The corpus is kept, so that each run goes on from the last."""
    folder = fuzzers / "runs" / target
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    findings = TARGETS / "findings" / target
    command = [
        *(fuzzers / f"tests/fuzz-{target}", corpus, *([findings] if findings.exists() else [])),
        *(f"-max_total_time={seconds}", f"-max_len={LONGEST_INPUT_BYTES}", f"-timeout={PATIENCE_SECONDS}"),
        *(f"-artifact_prefix={folder}/", "-print_final_stats=1"),
    ]
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="keel-fuzz-", dir=memory) as scratch, log.open("wb") as output:
        environment = {**os.environ, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1"}
        seeder = [build / f"tests/fuzz-{target}", "--seeds", corpus]
        for line in (seeder, command):
            process = subprocess.Popen(
                [str(word) for word in line],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                break
    text = log.read_text(errors="replace")
    executions = last_number(r"number_of_executed_units: (\d+)", text)
    failure = f"see {log}" if status else ""
    return Outcome(
        target, executions, usage.ru_utime + usage.ru_stime, last_number(r"cov: (\d+)", text), failure
    )


def main() -> bool:
    known = sorted(path.stem for path in TARGETS.glob("*.c"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build", type=Path, default=Path("build"), help="the ordinary one, which makes the seeds"
    )
    parser.add_argument("--fuzzers", type=Path, default=Path("build-fuzz"), help="the build with KEEL_FUZZ")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(known)}; by default all")
    args = parser.parse_args()
    for unknown in set(args.targets) - set(known):
        parser.error(f"there is no target {unknown}")

    def run(target: str) -> Outcome:
        return fuzz(target, args.build.resolve(), args.fuzzers.resolve(), args.seconds)

    print("| target | executions | processor seconds | edges | failure |\n| --- | --- | --- | --- | --- |")
    failed = False
    with ThreadPoolExecutor(args.jobs) as pool:
        for done in pool.map(run, args.targets or known):
            figures = f"{done.executions:,} | {done.processor_seconds:.0f} | {done.edges}"
            print(f"| {done.target} | {figures} | {done.failure or 'none'} |", flush=True)
            failed |= bool(done.failure)
    return failed


if __name__ == "__main__":
    sys.exit(main())
