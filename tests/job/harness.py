"""Drives build/bin/keel for the whole-job tests.

    result = run(tmp_path, "-n", "4", program("ring"))        # asserts status 0, unless told otherwise

    with Job(tmp_path, "-n", "4", program("ring")) as job:    # in the background
        job.wait_output("step 100")
        job.kill(2)
        result = job.finish()
    assert result.named("recovered") and not result.named("rollback")

A job runs in the given folder. Its output, its events and its default store are kept beside that folder,
so that the folder holds only what the program wrote.
"""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("KEEL_BUILD", "build")).resolve()
KEEL = BUILD / "bin/keel"

# Only a hang comes near this, however loaded the machine is.
PATIENCE_SECONDS = 120.0

SUSPENDED = 75  # the status of keel run
SELDOM = "--checkpoint-every=1h"  # so that only MPI_Init and the test take checkpoints

Event = dict[str, Any]
Word = str | int | Path
T = TypeVar("T")


def program(name: str, abi: str = "mpich") -> Path:
    """The build of tests/programs/NAME, for MPICH's binary interface or the standard one."""
    return BUILD / "tests" / ("standard" if abi == "standard" else "") / name


def wait_until(condition: Callable[[], T], what: str, timeout: float = PATIENCE_SECONDS) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.003)
    return value


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def select(events: list[Event], name: str, **keys: object) -> list[Event]:
    return [e for e in events if e["event"] == name and keys.items() <= e.items()]


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    events: list[Event]

    def named(self, name: str, **keys: object) -> list[Event]:
        """The events of that name with those values: named("started", rank=2)."""
        return select(self.events, name, **keys)

    @property
    def said(self) -> list[str]:
        """The lines of standard error, but for those that a slow machine adds."""
        return [
            line for line in self.stderr.splitlines() if not re.match(r"keel: .*checkpoint \d+ took ", line)
        ]

    @property
    def finished(self) -> Event:
        assert self.events[-1]["event"] == "finished"
        return self.events[-1]

    @property
    def places(self) -> list[str]:
        """Each rank's last host."""
        latest = {event["rank"]: event["host"] for event in self.named("started")}
        return [latest[rank] for rank in sorted(latest)]

    def assert_replayed(self, *ranks: int) -> None:
        """These ranks, and no others, were started again, and there was no rollback."""
        assert not self.named("rollback"), self.stderr
        assert {e["rank"] for e in self.named("started") if e["incarnation"] > 1} == set(ranks), self.stderr
        assert {e["rank"] for e in self.named("recovered")} == set(ranks), self.stderr


class Job:
    """A keel run, or with command="resume" a keel resume. Leaving the `with` kills it, if it still runs."""

    def __init__(
        self,
        folder: Path,
        *words: Word,
        command: str = "run",
        env: Mapping[str, str] | None = None,
        stdin: int | IO[bytes] = subprocess.DEVNULL,
        prefix: tuple[Word, ...] = (),
    ) -> None:
        self.private = Path(tempfile.mkdtemp(prefix=f"{folder.name}-job-", dir=folder.parent))
        self.temporary = self.private / "tmp"
        self.temporary.mkdir()
        line = [*prefix, KEEL, command, "--events", self.private / "events", *words]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("KEEL_")}
        with (self.private / "out").open("wb") as out, (self.private / "err").open("wb") as err:
            self.process = subprocess.Popen(
                [str(word) for word in line],
                cwd=folder,
                env={**inherited, "TMPDIR": str(self.temporary), **(env or {})},
                stdin=stdin,
                stdout=out,
                stderr=err,
            )

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()

    def _read(self, name: str) -> str:
        path = self.private / name
        return path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""

    @property
    def stdout(self) -> str:
        return self._read("out")

    @property
    def stderr(self) -> str:
        return self._read("err")

    @property
    def events(self) -> list[Event]:
        return [json.loads(line) for line in self._read("events").split("\n")[:-1]]

    def named(self, name: str, **keys: object) -> list[Event]:
        return select(self.events, name, **keys)

    def wait_until(self, condition: Callable[[], T], what: str = "a condition") -> T:
        """Fails at once if the job ends without it."""

        def check() -> T:
            over = self.process.poll() is not None
            value = condition()
            assert value or not over, f"the job ended before {what}:\n{self.stdout[-2000:]}{self.stderr}"
            return value

        return wait_until(check, what)

    def wait_event(self, name: str, count: int = 1, **keys: object) -> Event:
        """Returns the count-th event of that name with those values."""
        found = self.wait_until(lambda: self.named(name, **keys)[count - 1 :], f"event {name} {keys}")
        return found[0]

    def wait_output(self, text: str, count: int = 1) -> None:
        self.wait_until(lambda: self.stdout.count(text) >= count, f"the output {text!r}")

    def pid(self, rank: int) -> int:
        """The rank's living process; waits for one."""

        def living() -> list[int]:
            return [e["pid"] for e in self.named("started", rank=rank)[-1:] if is_alive(e["pid"])]

        return self.wait_until(living, f"a process for rank {rank}")[0]

    def kill(self, rank: int, number: int = signal.SIGKILL) -> None:
        """Kills the rank, and waits until its process has gone."""
        pid = self.pid(rank)
        os.kill(pid, number)
        wait_until(lambda: not is_alive(pid), f"the death of rank {rank}")

    def ask(self, command: str, *words: Word, status: int = 0) -> subprocess.CompletedProcess[str]:
        """keel status, checkpoint or suspend, for this job."""
        self.wait_event("started")
        return keel(command, self.process.pid, *words, status=status)

    def rank_status(self, rank: int) -> dict[str, Any]:
        """What keel status says of the rank."""
        return dict(json.loads(self.ask("status", "--json").stdout)["ranks"][rank])

    def wait_state(self, rank: int, state: str) -> None:
        self.wait_until(lambda: self.rank_status(rank)["state"] == state, f"the state {state} of rank {rank}")

    def checkpoint(self) -> None:
        """Returns once a checkpoint has been committed."""
        self.ask("checkpoint")

    def finish(self, status: int | None = 0, timeout: float = PATIENCE_SECONDS) -> Result:
        """Waits for the end, and asserts the status unless that is None."""
        result = Result(self.process.wait(timeout), self.stdout, self.stderr, self.events)
        said = result.stdout[-2000:] + result.stderr
        assert status is None or result.status == status, f"status {result.status}:\n{said}"
        return result


def run(
    folder: Path,
    *words: Word,
    status: int | None = 0,
    command: str = "run",
    env: Mapping[str, str] | None = None,
    stdin: int | IO[bytes] = subprocess.DEVNULL,
) -> Result:
    """Runs a job to its end."""
    with Job(folder, *words, command=command, env=env, stdin=stdin) as job:
        return job.finish(status)


def keel(*words: Word, status: int | None = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    """The keel command with just these words. `options` are subprocess.run's."""
    line = [str(word) for word in (KEEL, *words)]
    done = subprocess.run(
        line, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False, **options
    )
    assert status is None or done.returncode == status, f"status {done.returncode}: {done.stderr}"
    return done
