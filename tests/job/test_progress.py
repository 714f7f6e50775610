"""What Keel says while a job runs: progress on a terminal, one line in a log, --quiet and --verbose."""

import contextlib
import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios
import time

import pytest

from harness import KEEL, SELDOM, Job, keel, run
from steering import assert_right, kill_at_gate, open_gate, ring, wait_at
from toolchain import output

ERASE = "\x1b[K"

# Keeps a process that is to become an image from doing so, while there is a file named "hold".
BRAKE = """
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
__attribute__((constructor)) static void brake(int count, char **words, char **variables)
{
    while (*variables && strncmp(*variables, "KEEL_IMAGE=", 11))
        variables++;
    while (*variables && !syscall(SYS_access, "hold", F_OK))
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 5000000}, NULL);
}
"""


class Terminal:
    """A pseudo-terminal for a job's standard output and error."""

    def __init__(self, columns=100):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        os.set_blocking(self.master, False)
        self.prefix = ("sh", "-c", 'exec "$@" >"$0" 2>&1', os.ttyname(self.slave))
        self.received = ""

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.received += os.read(self.master, 65536).decode()
        return self.received

    def wait_for(self, job, pattern):
        job.wait_until(lambda: re.search(pattern, self.read()), pattern)

    def finish(self, job):
        """What is left on the screen."""
        self.wait_for(job, "keel: finished .*\n")
        job.finish()
        lines = []
        for row in self.read().split("\r\n"):
            line = ""
            for piece in row.split("\r"):
                before, erased, after = piece.partition(ERASE)
                line = before + (after if erased else line[len(before) :])
            lines.append(line)
        return "\n".join(lines)


@pytest.fixture
def terminal():
    made = Terminal()
    yield made
    os.close(made.master)
    os.close(made.slave)


@contextlib.contextmanager
def slow_checkpoint(job, folder):
    """A checkpoint that waits for rank 1, which is stopped."""
    job.wait_event("checkpoint")
    wait_at(job, folder, 5, 1)
    os.kill(job.pid(1), signal.SIGSTOP)
    with subprocess.Popen([KEEL, "checkpoint", str(job.process.pid)], stdout=subprocess.DEVNULL) as asking:
        try:
            yield
        finally:
            os.kill(job.pid(1), signal.SIGCONT)
    assert asking.returncode == 0
    open_gate(folder, 5)


def test_a_terminal_shows_a_checkpoint_and_keeps_only_whole_lines(tmp_path, terminal):
    with Job(tmp_path, SELDOM, *ring("1:5:gate"), prefix=terminal.prefix, env={"TERM": "xterm"}) as job:
        with slow_checkpoint(job, tmp_path):
            terminal.wait_for(job, r"(keel: checkpoint 2: 2 of 3 ranks stopped \[ {20}\] \d.*?\r){2}")
        screen = terminal.finish(job)
    assert_right(screen)
    assert "[" not in screen


@pytest.fixture(scope="module")
def braked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("brake")
    (folder / "brake.c").write_text(BRAKE)
    output("cc", "-shared", "-fPIC", "-Wl,-z,initfirst", "brake.c", "-o", "brake.so", cwd=folder)
    return {"TERM": "xterm", "LD_PRELOAD": str(folder / "brake.so")}


@pytest.mark.parametrize(
    ("protection", "shown"),
    [("replay", r"replaying rank 1: \d.* of work"), ("checkpoint", "restoring checkpoint 1: 0 of 3 ranks")],
)
def test_a_terminal_shows_a_recovery(tmp_path, terminal, braked, protection, shown):
    (tmp_path / "hold").touch()
    with Job(
        tmp_path, SELDOM, "--protect", protection, *ring("1:5:gate"), prefix=terminal.prefix, env=braked
    ) as job:
        kill_at_gate(job, tmp_path, 5, 1)
        terminal.wait_for(job, rf"keel: {shown} \[[# ]{{20}}\]")
        (tmp_path / "hold").unlink()
        screen = terminal.finish(job)
    assert_right(screen)
    assert "[" not in screen


def test_a_log_gets_one_line_for_a_long_restore(tmp_path, braked):
    (tmp_path / "hold").touch()
    with Job(tmp_path, SELDOM, "--protect=checkpoint", *ring("1:5:gate"), env=braked) as job:
        kill_at_gate(job, tmp_path, 5, 1)
        job.wait_until(lambda: "restoring" in job.ask("status").stdout, "the restore")
        job.ask("status")  # by now the coordinator has noted when it began
        time.sleep(2)
        (tmp_path / "hold").unlink()
        result = job.finish()
    assert result.stderr.count("restoring") == 1 and "\x1b" not in result.stderr
    assert re.search(r"^keel: restoring checkpoint 1 took \d.* s$", result.stderr, re.MULTILINE)


def test_quiet_says_only_what_went_wrong(tmp_path):
    with Job(tmp_path, "--quiet", *ring("1:5:gate"), env={"KEEL_VERBOSE": "1"}) as job:
        kill_at_gate(job, tmp_path, 5, 1)
        result = job.finish()
    result.assert_replayed(1)
    assert_right(result.stdout)
    assert not result.stderr
    failed = keel("run", "sh", "-c", "kill -SEGV $$", status=139, env={**os.environ, "KEEL_QUIET": "yes"})
    assert "SIGSEGV" in failed.stderr and "replay cover" not in failed.stderr


def test_verbose_names_the_limits_the_processes_and_the_checkpoints(tmp_path):
    result = run(tmp_path, "-v", "--log-limit=8M", "--store=s", *ring(), env={"KEEL_QUIET": "1"})
    assert f"checkpoints go to {tmp_path}/s" in result.stderr and "log may take 8.0 MiB" in result.stderr
    for e in result.named("started"):
        assert (
            f"rank {e['rank']} on {e['host']} is process {e['pid']}, in incarnation {e['incarnation']}"
            in result.stderr
        )
    for e in result.named("checkpoint"):
        assert f"checkpoint {e['number']} took " in result.stderr
