"""What the benchmarks share: the contestants, building and running programs, and printing tables."""

import copy
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0))
PEERS = Path(os.environ.get("KEEL_PEERS", Path.home() / ".cache/keel-peers"))
TIMEOUT_SECONDS = 600
FULL_COVER = 0.99

# Open MPI 5's launcher agrees to use the loopback device only where there is no other.
ONLY_LOOPBACK = ("unshare", "-cn", "--keep-caps", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")

Event = dict[str, Any]
T = TypeVar("T")


class BenchError(Exception):
    """A run went wrong, so there is no figure to give."""


@dataclass(frozen=True)
class Contestant:
    name: str
    compiler: tuple[str, ...]
    launcher: tuple[str, ...]
    protected: bool = False
    yields: bool = True  # its core, while it waits; if not, a crowded step takes a tick of the scheduler


PLAIN = Contestant("no library", ("cc", f"-I{ROOT}/src"), ())


def first_line(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0]


def find_peers() -> Iterator[Contestant]:
    """Debian's Open MPI and MPICH, and any that are installed in the folders of $KEEL_PEERS named below."""

    def tools(suffix: str, folder: str) -> Iterator[tuple[tuple[str, ...], str]]:
        if shutil.which(f"mpicc.{suffix}"):
            yield (f"mpicc.{suffix}",), f"mpiexec.{suffix}"
        prefix = PEERS / folder
        if (prefix / "bin/mpiexec").exists():
            flags = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
            yield ("cc", *flags), f"{prefix}/bin/mpiexec"

    for compiler, launcher in tools("openmpi", "ompi5"):
        version = first_line(launcher, "--version").split()[-1]
        shared_memory = "self,vader" if version.startswith("4.") else "self,sm"
        options = ("--allow-run-as-root", "--oversubscribe", "--mca", "pml")
        prefix = () if version.startswith("4.") else ONLY_LOOPBACK
        if prefix and subprocess.run([*prefix, "true"], check=False).returncode != 0:
            print(f"bench: Open MPI {version} is left out: it needs a network namespace", file=sys.stderr)
            continue
        start = (*prefix, launcher, *options)
        yield Contestant(f"Open MPI {version}", compiler, (*start, "ob1", "--mca", "btl", shared_memory))
        if (
            Path(launcher).is_absolute()
            and Path(launcher).parent.with_name("lib").joinpath("libucp.so.0").exists()
        ):
            anywhere = ("--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any")
            yield Contestant(f"Open MPI {version} on UCX", compiler, (*start, "ucx", *anywhere))
    for compiler, launcher in tools("mpich", "mpich5"):
        version = first_line(str(Path(launcher).with_name("mpichversion")), "--version").split()[-1]
        yield Contestant(f"MPICH {version}", compiler, (launcher, "-bind-to", "core"), yields=False)


class LiveJob:
    """A running Keel job, and its events as they happen."""

    def __init__(self, process: subprocess.Popen[bytes], events: Path) -> None:
        self.process = process
        self.events = events
        self.read_bytes = 0
        self.pids: dict[int, int] = {}

    def next_event(self) -> Event | None:
        with self.events.open("rb") as file:
            file.seek(self.read_bytes)
            line = file.readline()
        if not line.endswith(b"\n"):
            return None
        self.read_bytes += len(line)
        event: Event = json.loads(line)
        if event["event"] == "started":
            self.pids[event["rank"]] = event["pid"]
        return event

    def wait_for(self, kind: str, poll_seconds: float = 0.02) -> Event:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            ended = self.process.poll() is not None
            event = self.next_event()
            if event and event["event"] == kind:
                return event
            if event and event["event"] == "rollback":
                raise BenchError(f"the job was rolled back: {event['cause']}")
            if not event and ended:
                break
            if not event:
                time.sleep(poll_seconds)
        raise BenchError(f"the event {kind} did not come")


class Rig:
    """Runs jobs in a scratch folder, which also takes Keel's default store."""

    def __init__(self, build: Path, folder: Path, ranks: int, rounds: int) -> None:
        self.folder = folder
        self.ranks = ranks
        self.rounds = rounds
        self.events = folder / "events"
        self.programs: dict[tuple[tuple[str, ...], str], Path] = {}
        # The peers are kept off the network, which they do not need on one host.
        self.environment = os.environ | {
            "TMPDIR": str(folder),
            "UCX_TLS": "self,sm",
            "FI_PROVIDER": "shm",
            "HYDRA_IFACE": "lo",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "PRTE_MCA_prte_if_include": "lo",
        }
        compiler = (str(build / "bin/keelcc"),)
        launcher = (str(build / "bin/keel"), "run", "--events", str(self.events))
        self.keel = Contestant("Keel", compiler, launcher, protected=True)
        self.bare = Contestant("Keel, bare", compiler, (*launcher, "--protect", "none"))
        self.peers = [peer for peer in find_peers() if ranks <= CORES or peer.yields]
        self.chart: Path | None = None

    def with_ranks(self, ranks: int) -> "Rig":
        other = copy.copy(self)
        other.ranks = ranks
        other.peers = [peer for peer in self.peers if ranks <= CORES or peer.yields]
        return other

    def need_peers(self) -> list[Contestant]:
        if not self.peers:
            raise BenchError("neither Open MPI nor MPICH is installed; `scripts/setup bench` installs them")
        return self.peers

    def command(self, who: Contestant, source: str, options: Sequence[str] = ()) -> list[str]:
        """Up to the program's arguments. Builds the program the first time."""
        if (who.compiler, source) not in self.programs:
            program = self.folder / f"{Path(source).stem}-{len(self.programs)}"
            compiler, *flags = who.compiler
            subprocess.run([compiler, "-O2", ROOT / source, "-o", program, *flags, "-lm"], check=True)
            self.programs[who.compiler, source] = program
        return [*who.launcher, "-n", str(self.ranks), *options, str(self.programs[who.compiler, source])]

    def run(self, who: Contestant, source: str, *arguments: str) -> tuple[float, str]:
        """The seconds from start to end, and the output. A protected job must have had full cover."""
        return self.run_command(who, [*self.command(who, source), *arguments])

    def run_pair(self, who: Contestant, source: str, *arguments: str) -> str:
        """The output of a program that makes its own second process."""
        return self.run_command(who, [self.command(who, source)[-1], *arguments])[1]

    def run_command(self, who: Contestant, command: Sequence[str]) -> tuple[float, str]:
        """As `run`, for a whole command line."""
        source = shlex.join(command)
        start = time.perf_counter()
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=self.environment,
            cwd=self.folder,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise BenchError(f"{source} ended with status {done.returncode} under {who.name}:\n{done.stderr}")
        if who.protected:
            cover = json.loads(self.events.read_text().splitlines()[-1])["replay_cover"]
            if cover < FULL_COVER:
                raise BenchError(f"{source} had a cover of {cover:.1%}, so its times are not protected ones")
        return seconds, done.stdout

    @contextmanager
    def ballast(self, mebibytes: int, *options: str) -> Iterator[LiveJob]:
        """A job that holds that much memory in each rank. It has had a checkpoint of all of it."""
        stop = self.folder / "stop"
        stop.unlink(missing_ok=True)
        self.events.write_text("")
        command = [*self.command(self.keel, "bench/ballast.c", options), str(mebibytes), str(stop)]
        log = self.folder / "ballast.log"
        with log.open("wb") as said:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=said, env=self.environment)
        try:
            job = LiveJob(process, self.events)
            while job.wait_for("checkpoint")["bytes"] < self.ranks * mebibytes << 20:
                pass
            yield job
            stop.touch()
            if process.wait(TIMEOUT_SECONDS) != 0:
                raise BenchError(f"ballast ended with status {process.returncode}")
        except BenchError as error:
            raise BenchError(f"{error}\n{log.read_text()}") from None
        finally:
            process.kill()
            process.wait()


def interleaved(contestants: list[T], rounds: int) -> Iterator[T]:
    """Each once a round, and each round begun by the next, so that a drift in the machine favours nobody."""
    for number in range(rounds):
        first = number % len(contestants)
        yield from contestants[first:] + contestants[:first]


def spread(samples: list[float], decimals: int) -> list[str]:
    return [f"{value:.{decimals}f}" for value in (min(samples), median(samples), max(samples))]


def time_jobs(rig: Rig, contestants: list[Contestant], *program: str) -> dict[Contestant, list[float]]:
    seconds: dict[Contestant, list[float]] = {who: [] for who in contestants}
    for who in interleaved(contestants, rig.rounds):
        seconds[who].append(rig.run(who, *program)[0])
    return seconds


def time_rows(rig: Rig, contestants: list[Contestant], *program: str) -> dict[str, dict[Contestant, float]]:
    """For a program that prints lines of "NAME BYTES TIME": the median of each row, for each contestant."""
    samples: dict[str, dict[Contestant, list[float]]] = defaultdict(lambda: defaultdict(list))
    for who in interleaved(contestants, rig.rounds):
        for line in rig.run(who, *program)[1].splitlines():
            name, size, value = line.rsplit(maxsplit=2)
            samples[f"{name} {size_text(int(size))}" if int(size) else name][who].append(float(value))
    return {row: {who: median(cells[who]) for who in contestants} for row, cells in samples.items()}


def descendants(pid: int) -> Iterator[int]:
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in map(int, (task / "children").read_text().split()):
            yield child
            yield from descendants(child)


def size_text(count: int) -> str:
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if count >= unit:
            return f"{count / unit:g} {name}"
    return f"{count} B"


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rule = ["---", *["---:"] * (len(heading) - 1)]
    for row in (heading, rule, *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)
