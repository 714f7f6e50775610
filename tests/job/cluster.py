"""Test hosts on one machine, each with a name, an address and a folder of its own. It takes root.

    with Cluster(folder, "head", "one", "two") as cluster:
        with cluster.job(tmp_path, "--hosts", "one:2,two:2", program("hello")) as job:
            cluster.cut("two")

The namespaces have no names, so clusters do not meet, and no way out, so no packet leaves them. They go with
their last process. Jobs are started on the first host.
"""

import contextlib
import functools
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import KEEL, PATIENCE_SECONDS, Job, Word, is_alive, wait_until

TOOLS = f"{os.environ['PATH']}:/usr/sbin:/sbin"

# As with ssh, the command gets a bare environment, and killing the launcher does not reach it.
LAUNCHER = """#!/bin/sh
holder=$(cat {folder}/"$1".pid 2>/dev/null) || {{ echo "launcher: cannot resolve $1" >&2; exit 255; }}
shift
exec setsid --fork --wait nsenter -t "$holder" -n -u -i -m env -i -C / PATH=/usr/bin:/bin sh -c "$*"
"""


def tool(name: str) -> str | None:
    return shutil.which(name, path=TOOLS)


@functools.cache
def obstacle() -> str | None:
    """Why no cluster can be made here, if none can."""
    if os.geteuid():
        return "test hosts need root"
    if missing := [name for name in ("ip", "unshare", "nsenter") if not tool(name)]:
        return f"test hosts need {' and '.join(missing)}"
    trial = ["unshare", "--net", "--mount", str(tool("ip")), "link", "add", "trial", "type", "veth"]
    done = subprocess.run(trial, capture_output=True, text=True, check=False)
    return f"test hosts need network namespaces: {done.stderr.strip()}" if done.returncode else None


class Cluster:
    def __init__(self, folder: Path, *names: str) -> None:
        self.folder, self.names = folder, names
        self.local = folder / "local"
        self.launcher = folder / "launcher"
        self.holders: dict[str, subprocess.Popen[bytes]] = {}
        self.local.mkdir()
        self.launcher.write_text(LAUNCHER.format(folder=shlex.quote(str(folder))))
        self.launcher.chmod(0o755)
        table = [f"{self.address(name)} {name}\n" for name in names]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *table]))

    def __enter__(self) -> "Cluster":
        self._make("switch")
        self.run("switch", "ip", "link", "add", "bridge", "up", "type", "bridge")
        for name in self.names:
            self._make(name)
            pair = f"link add to-{name} up master bridge type veth peer name eth0 netns"
            self.run("switch", "ip", *pair.split(), self.holders[name].pid)
            lines = f"address add {self.address(name)}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
            self.run(name, "ip", "-batch", "-", input=lines)
        return self

    def __exit__(self, *exception: object) -> None:
        for name, holder in self.holders.items():
            self._kill_all(name)
            holder.communicate()

    def _make(self, name: str) -> None:
        script = (
            'hostname "$0"; mount -t tmpfs shm /dev/shm; mount -t tmpfs local "$1/local"; '
            'mount --bind "$1/hosts" /etc/hosts; echo; exec cat'
        )
        line = ["unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-ec", script, name, str(self.folder)]
        holder = self.holders[name] = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout and holder.stdout.readline(), f"cannot make the host {name}"
        (self.folder / f"{name}.pid").write_text(str(holder.pid))

    def address(self, name: str) -> str:
        return f"10.79.0.{self.names.index(name) + 1}"

    def enter(self, name: str, folder: Path = Path("/")) -> tuple[str, ...]:
        """The words that run the rest of a command line on that host."""
        holder = str(self.holders[name].pid)
        return ("nsenter", "-t", holder, "-n", "-u", "-i", "-m", "env", "-C", str(folder), f"PATH={TOOLS}")

    def run(
        self, name: str, *words: Word, status: int | None = 0, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        line = [*self.enter(name), *map(str, words)]
        done = subprocess.run(
            line, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False, **options
        )
        assert status is None or done.returncode == status, f"status {done.returncode}: {done.stderr}"
        return done

    def job(
        self,
        folder: Path,
        *words: Word,
        env: Mapping[str, str] | None = None,
        through: tuple[Word, ...] = (),
        **options: Any,
    ) -> Job:
        """A Job whose default store no other host can see. `through` comes before keel."""
        variables = {
            "TMPDIR": str(self.local),
            "KEEL_LAUNCHER": shlex.quote(str(self.launcher)),
            "UCX_TLS": "tcp,self",
            "UCX_NET_DEVICES": "eth0",
            "FI_TCP_IFACE": "eth0",
            **(env or {}),
        }
        prefix = (*self.enter(self.names[0], folder), *through)
        return Job(folder, *words, env=variables, prefix=prefix, **options)

    def ask(self, job: Job, *words: Word, status: int = 0) -> subprocess.CompletedProcess[str]:
        """As Job.ask."""
        job.wait_event("started")
        return self.run(self.names[0], KEEL, *words, job.process.pid, status=status)

    def processes(self, name: str) -> list[int]:
        """All that were started on the host, and live."""
        holder = self.holders[name].pid
        own, found = os.readlink(f"/proc/{holder}/ns/net"), []
        for pid in [int(entry) for entry in os.listdir("/proc") if entry.isdigit()]:
            with contextlib.suppress(OSError):
                if pid != holder and os.readlink(f"/proc/{pid}/ns/net") == own and is_alive(pid):
                    found.append(pid)
        return found

    def signal(self, name: str, number: int) -> bool:
        """Returns whether there was any process to get it."""
        pids = self.processes(name)
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return bool(pids)

    def _kill_all(self, name: str) -> None:
        wait_until(lambda: not self.signal(name, signal.SIGKILL), f"the end of {name}")

    def cut(self, name: str) -> None:
        """The host's link goes, silently."""
        self.run("switch", "ip", "link", "set", f"to-{name}", "nomaster")

    def mend(self, name: str) -> None:
        self.run("switch", "ip", "link", "set", f"to-{name}", "master", "bridge")

    def sever(self, name: str, other: str) -> None:
        """Only the path between these two goes, silently."""
        for here, there in ((name, other), (other, name)):
            nowhere = f"neighbour replace {self.address(there)} dev eth0 lladdr 02:00:00:00:00:01"
            self.run(here, "ip", *nowhere.split())

    def seen_from(self, name: str, path: Path) -> Path:
        """What the host has at that path."""
        return Path(f"/proc/{self.holders[name].pid}/root{path}")

    def lose(self, name: str) -> None:
        """A power cut."""
        self.cut(name)
        self.signal(name, signal.SIGSTOP)
        self._kill_all(name)

    def assert_idle(self) -> None:
        """No host has a process left, or a file."""
        for name in self.names:
            assert not self.processes(name), f"{name} still runs something"
            assert not self.run(name, "find", self.local, "/dev/shm", "-mindepth", 1).stdout
