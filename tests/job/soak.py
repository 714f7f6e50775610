"""Kills the ranks of real jobs at random moments, and compares each job with an undisturbed one.

A seed gives a job's kind, options, victims and delays. The moments themselves depend on the machine, so a
job that fails leaves its folder, with its output and events.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cluster import Cluster, obstacle
from harness import KEEL, PATIENCE_SECONDS, Event, Job, Word, program, run, wait_until

SOAK = program("mpich_soak")
PAUSE_MICROSECONDS = 3000
STEPS_AHEAD = 30
POLL_SECONDS = 0.006
# Keel gives up on a rank that dies five times without progress, and after 25 rollbacks to one checkpoint.
MOST_KILLS_IN_A_BURST = 4
MOST_KILLS_TO_A_CHECKPOINT = 16
LIBFABRIC_LEAK = {"memory_kib": 5.0, "checkpoint_kib": 5.0, "descriptors": 0.0, "mappings": 0.04}
HOSTS = ("one", "two", "spare")
ON_HOSTS = ("--hosts=one:2,two:2", "--spare=spare", "--host-timeout=20s")


@dataclass(frozen=True)
class Kind:
    name: str
    weight: int
    habits: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    @property
    def needs_hosts(self) -> bool:
        return ON_HOSTS[0] in self.options


KINDS = {
    kind.name: kind
    for kind in (
        Kind("messages", 4, ("window",)),
        Kind("files", 4, ("files",)),
        Kind("threads", 3, ("threads", "files")),
        Kind("ledger", 1, ("ledger", "files")),
        Kind("callers", 1, ("callers",)),
        Kind("rollbacks", 1, ("files", "window"), ("--protect=checkpoint",)),
        Kind("aggregators", 3, ("files",), ("--aggregators=localhost:2",)),
        Kind("far aggregator", 1, (), (*ON_HOSTS, "--aggregators=head")),
        Kind("ucx", 2, ("files", "window"), (*ON_HOSTS, "--transport=ucx")),
        Kind("ofi", 2, ("threads", "files"), (*ON_HOSTS, "--transport=ofi")),
    )
}


def works_in(pid: int, folder: Path) -> bool:
    try:
        return os.readlink(f"/proc/{pid}/cwd") == str(folder)
    except OSError:
        return False


def processes_in(folder: Path) -> list[int]:
    """Every process of a job works in its folder, and no other does."""
    return [int(entry) for entry in os.listdir("/proc") if entry.isdigit() and works_in(int(entry), folder)]


def prepare(folder: Path, steps: int) -> Path:
    """Returns the program's working folder."""
    (folder / "work").mkdir(parents=True)
    (folder / "permit").write_bytes(bytes(steps))
    return folder / "work"


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Victim:
    """A running job, followed without reading anything twice."""

    def __init__(self, job: Job, work: Path) -> None:
        self.job, self.work = job, work
        self.pids: dict[int, int] = {}
        self.counts: Counter[str] = Counter()
        self.latest: dict[str, Event] = {}
        self.steps = 0
        self.permitted = self.ahead = STEPS_AHEAD
        self._offsets = {"events": 0, "out": 0}

    def _new_lines(self, name: str) -> list[bytes]:
        with contextlib.suppress(FileNotFoundError), (self.job.private / name).open("rb") as file:
            file.seek(self._offsets[name])
            *lines, rest = file.read().split(b"\n")
            self._offsets[name] = file.tell() - len(rest)
            return lines
        return []

    def follow(self) -> None:
        self.steps += len(self._new_lines("out"))
        for event in map(json.loads, self._new_lines("events")):
            self.counts[event["event"]] += 1
            self.latest[event["event"]] = event
            if event["event"] == "started":
                self.pids[event["rank"]] = event["pid"]

    def wait(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        self.follow()
        while not condition():
            assert self.job.process.poll() is None, f"the job ended before {what}:\n{self.job.stderr[-2000:]}"
            assert time.monotonic() < deadline, f"the job hangs before {what}:\n{self.job.stderr[-2000:]}"
            if self.permitted < self.steps + self.ahead:
                self.permitted = self.steps + self.ahead
                os.truncate(self.work.parent / "permit", self.permitted)
            time.sleep(POLL_SECONDS)
            self.follow()

    def wait_for_another(self, name: str) -> None:
        count = self.counts[name]
        self.wait(lambda: self.counts[name] > count, f"another event {name}")

    def wait_for_steps(self, steps: int) -> None:
        self.wait(lambda: self.steps >= steps, f"step {steps}")

    def wait_for_progress(self) -> None:
        """Lines are shown once, and three more take new messages from every rank."""
        self.follow()
        self.wait_for_steps(self.steps + 3)

    def run_out(self) -> None:
        """Returns shortly before the program's end."""
        self.ahead = 0
        while self.steps < self.permitted - 2:
            self.wait_for_steps(self.steps + 1)

    def kill(self, rank: int) -> bool:
        """False if the rank has no process just now. The descriptor keeps the pid from naming another."""
        self.follow()
        pid = self.pids.pop(rank, 0)
        with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
            if pid:
                handle = os.pidfd_open(pid)
                stack.callback(os.close, handle)
            if pid and works_in(pid, self.work):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                self.counts["kills"] += 1
                return True
        return False

    def burst(self, chance: random.Random) -> None:
        """Kills that come so close together that the later ones meet the recovery from the earlier."""
        time.sleep(chance.expovariate(100))
        for _ in range(chance.randint(1, MOST_KILLS_IN_A_BURST)):
            self.follow()
            if self.pids:
                self.kill(chance.choice(sorted(self.pids)))
            time.sleep(chance.expovariate(chance.choice((100, 1000))))


@contextlib.contextmanager
def disturbed(
    folder: Path, kind: Kind, ranks: int, *options: Word
) -> Iterator[tuple[Victim, Cluster | None]]:
    """Starts a job for the caller to disturb. Then lets it end, and checks what it has done and left."""
    work = prepare(folder / "disturbed", STEPS_AHEAD)
    words = ("-n", ranks, *kind.options, *options, SOAK, PAUSE_MICROSECONDS, *kind.habits)
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster(folder, "head", *HOSTS)) if kind.needs_hosts else None
        job = stack.enter_context(cluster.job(work, *words) if cluster else Job(work, *words))
        victim = Victim(job, work)
        yield victim, cluster
        (work.parent / "last").touch()
        result = job.finish()
        victim.follow()
        wait_until(lambda: not processes_in(work), "the job's last process to go")
        assert not list(job.temporary.iterdir()), "the job has left files"
        if cluster:
            cluster.assert_idle()

    calm = prepare(folder / "undisturbed", victim.permitted)
    (calm.parent / "last").touch()
    expected = run(calm, "-n", ranks, "--protect=none", SOAK, 0, *kind.habits)
    assert result.stdout == expected.stdout, "the output differs from an undisturbed run's"
    assert contents(work) == contents(calm), "the files differ from an undisturbed run's"
    # Only threads that race to call can take a replay another way.
    diverged = [event for event in result.named("rollback") if "diverged" in event["cause"]]
    assert not diverged or "callers" in kind.habits, diverged


def take_host_away(victim: Victim, cluster: Cluster, chance: random.Random) -> None:
    """A shutdown needs no wait for the timeout, and is a loss like any other from then on."""
    host = chance.choice(HOSTS[:2])
    if chance.randrange(2):
        cluster.ask(victim.job, "evacuate", host)
    else:
        cluster.signal(host, signal.SIGTERM)
    victim.wait(lambda: victim.counts["moved"], f"the move from {host}")
    victim.wait_for_progress()


def soak_job(folder: Path, kind: Kind, seed: int, kills: int) -> Counter[str]:
    """Returns how often each event came, and "kills"."""
    chance = random.Random(seed)
    ranks = chance.choice((3, 4) if kind.needs_hosts else (2, 3, 4, 5))
    options = [chance.choice(("--log-limit=2M", "--log-limit=32M"))]
    if kind.needs_hosts and chance.randrange(2):
        options.append(f"--store={folder / 'store'}")  # which all hosts see, unlike the default one
    # Only a checkpoint shows the progress of an aggregator that no group uses.
    idlers = any(option.startswith("--aggregators") for option in kind.options)
    interval = f"--checkpoint-every={chance.choice((20, 50) if idlers else (20, 50, 100, 200, 400))}ms"
    departure = chance.randrange(kills)
    with disturbed(folder, kind, ranks, interval, *options) as (victim, cluster):
        victim.wait(lambda: victim.pids, "its first rank")
        checkpoints = kills_then = 0
        while victim.counts["kills"] < kills:
            victim.burst(chance)
            victim.wait_for_progress()
            if victim.counts["checkpoint"] > checkpoints:
                checkpoints, kills_then = victim.counts["checkpoint"], victim.counts["kills"]
            if idlers or victim.counts["kills"] - kills_then >= MOST_KILLS_TO_A_CHECKPOINT:
                victim.wait_for_another("checkpoint")
            if cluster and victim.counts["kills"] > departure and not victim.counts["moved"]:
                take_host_away(victim, cluster, chance)
        # The last burst meets the ranks as they finish.
        victim.run_out()
        (victim.work.parent / "last").touch()
        victim.burst(chance)
    return victim.counts


def holdings(victim: Victim) -> Counter[str]:
    """Of all the job's processes together. The logs are left out: they have a limit of their own."""
    held: Counter[str] = Counter(checkpoint_kib=victim.latest["checkpoint"]["bytes"] >> 10)
    for process in (Path(f"/proc/{pid}") for pid in processes_in(victim.work)):
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        held["memory_kib"] += int(status["RssAnon"].split()[0])
        held["threads"] += int(status["Threads"])
        held["descriptors"] += len(os.listdir(process / "fd"))
        held["mappings"] += (process / "maps").read_text().count("\n")
    return held


def checkpoint(victim: Victim, cluster: Cluster | None) -> None:
    victim.wait_for_progress()
    line = [*(cluster.enter("head") if cluster else ()), KEEL, "checkpoint", str(victim.job.process.pid)]
    subprocess.run(line, stdout=subprocess.DEVNULL, timeout=PATIENCE_SECONDS, check=True)


def least_holdings(victim: Victim, cluster: Cluster | None) -> Counter[str]:
    """A few looks, since a checkpoint or a new connection takes more for a moment."""
    looks = []
    for _ in range(5):
        checkpoint(victim, cluster)
        victim.wait_for_progress()
        looks.append(holdings(victim))
    return Counter({name: min(look[name] for look in looks) for name in looks[0]})


def endure(folder: Path, kind: Kind, rounds: int) -> tuple[Counter[str], Counter[str]]:
    """What one job holds before and after this many recoveries, each from a checkpoint of its own."""
    ranks = 3 if kind.needs_hosts else 2
    marks = []
    with disturbed(folder, kind, ranks, "--checkpoint-every=1h", "--log-limit=8M") as (victim, cluster):
        victim.ahead = 3
        # The first rounds touch the buffers that the program and the libraries go on using.
        for count in (max(4 * ranks, rounds // 10), rounds):
            for number in range(count):
                checkpoint(victim, cluster)
                assert victim.kill(number % ranks)
                victim.wait_for_another("started")
            marks.append(least_holdings(victim, cluster))
    before, after = marks
    slack: dict[str, float] = {
        "memory_kib": 512 * ranks,
        "checkpoint_kib": 512 * ranks,
        "descriptors": 4,
        "mappings": 4 * ranks,
    }
    if kind.name == "ofi":  # libfabric 1.17 keeps a little of each endpoint that is closed; 2.6 does not
        slack = {name: slack[name] + rounds * rate for name, rate in LIBFABRIC_LEAK.items()}
    grown = [name for name in before if after[name] > before[name] + slack.get(name, 0)]
    assert not grown, f"{', '.join(grown)} grew from {dict(before)} to {dict(after)}"
    return before, after


@contextlib.contextmanager
def scratch(title: str, failures: list[str]) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="keel-soak-")).resolve()
    try:
        yield folder
    except Exception as error:
        failures.append(title)
        print(f"{title}: FAILED, see {folder}: {type(error).__name__}: {error}", flush=True)
    else:
        shutil.rmtree(folder)


def summary(counts: Counter[str]) -> str:
    return (
        f"{counts['kills']} kills, {counts['recovered']} replays, {counts['rollback']} rollbacks, "
        f"{counts['checkpoint']} checkpoints"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=10_000, help="in all")
    parser.add_argument("--kills-per-job", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1, help="of the first job; the next get the next")
    parser.add_argument("--kind", action="append", choices=KINDS, help="only this; may be repeated")
    parser.add_argument("--rounds", type=int, default=1000, help="of the jobs that must not grow; 0 for none")
    args = parser.parse_args()
    kinds = [KINDS[name] for name in args.kind or KINDS]
    if reason := obstacle():
        print(f"Skipped: jobs on several hosts, since {reason}.")
        kinds = [kind for kind in kinds if not kind.needs_hosts]

    total: Counter[str] = Counter()
    failures: list[str] = []
    seed = args.seed
    while kinds and total["kills"] < args.kills and len(failures) < 10:
        (kind,) = random.Random(f"kind {seed}").choices(kinds, [kind.weight for kind in kinds])
        with scratch(f"seed {seed}, {kind.name}", failures) as folder:
            counts = soak_job(folder, kind, seed, args.kills_per_job)
            total += counts
            print(f"seed {seed}, {kind.name}: {summary(counts)}", flush=True)
        seed += 1
    for kind in [kind for kind in kinds if args.rounds and kind.name in ("files", "ucx", "ofi")]:
        with scratch(f"endurance, {kind.name}", failures) as folder:
            before, after = endure(folder, kind, args.rounds)
            changes = ", ".join(f"{name} {before[name]} to {after[name]}" for name in before)
            print(f"{args.rounds} recoveries and checkpoints, {kind.name}: {changes}", flush=True)
    print(f"{seed - args.seed} jobs, {summary(total)}; {len(failures)} failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
