"""keel run as a launcher: options, statuses, signals, output, and what it leaves behind."""

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, KEEL, Job, is_alive, keel, run, wait_until
from steering import STEERED, assert_right, open_gate, ring, wait_at


@pytest.mark.parametrize("protect", ["replay", "checkpoint", "none"])
def test_undisturbed_job(tmp_path, protect):
    with Job(tmp_path, "--protect", protect, *ring()) as job:
        result = job.finish()
    assert_right(result.stdout)
    assert sorted(e["rank"] for e in result.named("started", incarnation=1)) == [0, 1, 2]
    assert bool(result.named("checkpoint", number=1)) == (protect != "none")
    assert result.finished["replay_cover"] == (protect == "replay")
    assert result.finished["log_peak_bytes"] > 0
    assert "cover" in result.stderr and len(result.said) == 1
    assert not list(job.temporary.iterdir())


def test_crowded_job(tmp_path):
    assert_right(run(tmp_path, *ring(ranks=64)).stdout, ranks=64)


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        ("-n 0 true", 2, "-n"),
        ("-n -3 true", 2, "'-3'"),
        ("-n 2x true", 2, "'2x'"),
        ("-np 99999999999999999999 true", 2, "-np"),
        ("-n 1000000 true", 1, "1000000 ranks"),
        ("-n", 2, "needs a value"),
        ("-n 2", 2, "no program"),
        ("--log-limit 1Q true", 2, "'1Q'"),
        ("--log-limit=-1G true", 2, "'-1G'"),
        ("--log-limit 1e9 true", 2, "'1e9'"),
        ("--log-limit 4K true", 2, "at least 1.0 MiB"),
        ("--log-limit 99999999999T true", 2, "--log-limit"),
        ("--log-limit 900T true", 1, "more memory"),
        ("--checkpoint-every soon true", 2, "'soon'"),
        ("--checkpoint-every 0 true", 2, "at least 1 ms"),
        ("--protect all true", 2, "replay|checkpoint|none"),
        ("--protect none --store s true", 2, "--store"),
        ("--kill 1 true", 2, "RANK@TIME"),
        ("-n 2 --kill 2@1s true", 2, "rank 2"),
        ("--colour true", 2, "'--colour'"),
        ("--events missing/events true", 1, "missing/events"),
        ("--store plain/store true", 1, "plain/store"),
        ("no-such-program", 127, "no-such-program"),
        ("./missing", 127, "./missing"),
        ("./plain", 126, "not executable"),
        ("./", 126, "directory"),
        ("./lost-interpreter", 126, "lost-interpreter"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, words, status, named):
    (tmp_path / "plain").write_text("text\n")
    (tmp_path / "lost-interpreter").write_text("#!/no/such/shell\n")
    (tmp_path / "lost-interpreter").chmod(0o755)
    done = keel(
        "run", *words.split(), status=status, cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)}
    )
    assert done.stderr.startswith("keel: ") and done.stderr.count("\n") == 1 and named in done.stderr
    assert not done.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"plain", "lost-interpreter"}


@pytest.mark.parametrize(
    "words", ["", "fly", "resume", "resume a b", "resume -n 2 a", "status --what", "status x"]
)
def test_bad_command(words):
    assert keel(*words.split(), status=2).stderr.count("\n") == 1


def test_too_little_memory(tmp_path):
    limited = ("prlimit", f"--as={256 << 20}")
    with Job(tmp_path, "--log-limit=200M", *ring(), prefix=limited) as job:
        assert "ulimit -v" in job.finish(1).stderr
    with Job(tmp_path, *ring(), prefix=limited) as job:
        assert_right(job.finish().stdout)


def test_variables_set_what_options_do_not(tmp_path):
    env = {"KEEL_RANKS": "3", "KEEL_PROTECT": "none"}
    assert run(tmp_path, "echo", "x", env=env).stdout == "x\n" * 3
    assert run(tmp_path, "-np", "2", "echo", "x", env=env).stdout == "x\n" * 2
    assert "KEEL_LOG_LIMIT" in run(tmp_path, "true", env={"KEEL_LOG_LIMIT": "big"}, status=2).stderr


@pytest.mark.parametrize("name", ["mpiexec", "mpirun"])
def test_other_names(name):
    line = [BUILD / "lib/keel/mpi/bin" / name, "-n", "2", "echo", "a  b"]
    assert (
        subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
        == b"a  b\n" * 2
    )


def test_program_without_mpi_passes_its_status_on(tmp_path):
    result = run(tmp_path, "-n", 3, "sh", "-c", "echo rank $KEEL_RANK; exit 7", status=7)
    assert "rank " in result.stdout and result.finished["status"] == 7


@pytest.mark.parametrize(
    ("order", "status", "said"),
    [
        ("1:5:raise=11", 139, "was killed by SIGSEGV"),
        ("1:5:raise=6", 134, "was killed by SIGABRT"),
        ("1:5:abort=9", 9, "aborted the job"),
        ("1:5:abort=256", 1, "aborted the job"),
        ("1:5:exit=4", 4, "exited with status 4 before MPI_Finalize"),
        ("1:5:exit=0", 1, "exited with status 0 before MPI_Finalize"),
        ("1:init:exit=0", 1, "exited without calling MPI_Init"),
        ("1:init:exit=5", 5, "exited with status 5"),
    ],
)
def test_fault_of_the_program_ends_the_job(tmp_path, order, status, said):
    with Job(tmp_path, *ring(order), prefix=("prlimit", "--core=0")) as job:
        result = job.finish(status)
    assert f"rank 1 on {os.uname().nodename} {said}" in result.stderr
    assert not result.named("started", incarnation=2)
    assert not any(is_alive(e["pid"]) for e in result.named("started"))
    kept = [event["store"] for event in result.named("recorded")]
    assert [str(path) for path in job.temporary.iterdir()] == kept and len(kept) == ("raise" in order)


@pytest.mark.parametrize("deed", ["exit", "quit"])
def test_failure_after_finalize_lets_the_others_finish(tmp_path, deed):
    with Job(tmp_path, *ring(f"1:final:{deed}=3", "2:final:gate", "2:final:chatter")) as job:
        job.wait_until(lambda: "exited with status 3" in job.stderr)
        open_gate(tmp_path, "final")
        assert "process " in job.finish(3).stdout


def test_ranks_get_their_own_cores(tmp_path):
    usable = os.sched_getaffinity(0)
    if len(usable) < 2:
        pytest.skip("needs two processors")
    show = ["grep", "Cpus_allowed:", "/proc/self/status"]

    def masks(*words):
        return [
            int(line.split()[1].replace(",", ""), 16)
            for line in run(tmp_path, *words, *show).stdout.splitlines()
        ]

    every = sum(1 << cpu for cpu in usable)
    first, second = masks("-n", 2)
    assert first & second == 0 and first | second == every
    assert masks("-n", 2, "--bind-to=none") == [every] * 2
    assert set(masks("-n", len(usable) + 1)) == {every}


def test_ranks_keep_the_users_limits_and_signals(tmp_path):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    script = "ulimit -n; grep -E 'Sig(Ign|Blk)' /proc/self/status"
    plain = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    with Job(tmp_path, "-n", 20, "sh", "-c", script, prefix=("prlimit", f"--nofile=40:{hard}")) as job:
        assert set(job.finish().stdout.splitlines()) == {"40", *plain.splitlines()[1:]}


@pytest.mark.parametrize("before", ["", "-wdir .", "true : -n 1"])
def test_ranks_inherit_only_descriptors_that_the_command_names(tmp_path, before):
    shell = ("bash", "-c", 'exec 7</dev/null; exec "$@" <(echo named)', "bash")
    with Job(tmp_path, *before.split(), "sh", "-c", 'test ! -e /dev/fd/7 && cat "$0"', prefix=shell) as job:
        assert job.finish().stdout == "named\n"


def test_output_comes_by_whole_lines(tmp_path):
    script = (
        'for i in $(seq 200); do printf "a$KEEL_RANK"; printf "b$KEEL_RANK\\n"; done; printf "end$KEEL_RANK"'
    )
    lines = run(tmp_path, "-n", 4, "sh", "-c", script).stdout.split("\n")
    assert sorted(lines) == sorted([f"a{r}b{r}" for r in range(4)] * 200 + [f"end{r}" for r in range(4)])


def test_binary_streams_pass_unchanged():
    data = os.urandom(1 << 20) + bytes(9 << 20)
    assert (
        subprocess.run([KEEL, "run", "-n", "2", "cat"], input=data, capture_output=True, check=True).stdout
        == data
    )


def test_reader_that_stops_ends_the_job():
    with subprocess.Popen(
        [KEEL, "run", "-n", "2", "yes"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as job:
        assert job.stdout.readline() == b"y\n"
        # The pipe is full by now or soon, and the coordinator still answers.
        pids = [rank["pid"] for rank in json.loads(keel("status", "--json", job.pid).stdout)["ranks"]]
        job.stdout.close()
        assert job.wait() == 128 + signal.SIGPIPE
    assert not any(map(is_alive, pids))


def test_output_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("wb") as full:
        line = [KEEL, "run", "echo", "x"]
        done = subprocess.run(
            line, stdin=subprocess.DEVNULL, stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert done.returncode == 1 and b"No space left" in done.stderr


def test_terminal_does_not_stop_a_job_in_the_background(tmp_path):
    master, terminal = pty.openpty()
    os.write(master, b"typed ahead\n")
    shell = ("setsid", "--wait", "--ctty", "bash", "-mc", '"$@" & wait $!', "bash")
    with Job(tmp_path, *ring(), stdin=terminal, prefix=shell) as job:
        assert_right(job.finish().stdout)
    os.close(master)
    os.close(terminal)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_signals_are_passed_on(tmp_path, number):
    with Job(tmp_path, *ring("all:5:gate"), prefix=("env", "--default-signal")) as job:
        wait_at(job, tmp_path, 5, 0)
        job.process.send_signal(number)
        result = job.finish(128 + number)
    assert len(result.named("started")) == 3 and not list(job.temporary.iterdir())


def test_program_that_catches_a_signal_chooses_its_status(tmp_path):
    script = "trap 'echo caught; exit 5' TERM; echo ready; while :; do sleep 0.01; done"
    with Job(tmp_path, "-n", 2, "sh", "-c", script) as job:
        job.wait_output("ready", 2)
        job.process.terminate()
        assert job.finish(5).stdout.count("caught") == 2


def descendants(pid):
    children = [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return children + [grandchild for child in children for grandchild in descendants(child)]


@pytest.mark.parametrize("protect", ["replay", "none"])
def test_nothing_outlives_a_killed_coordinator(tmp_path, protect):
    script = f"sleep 1000 & setsid --wait {STEERED} 20 64 all:5:gate; sleep 1000"
    with Job(tmp_path, "-n", 2, "--protect", protect, "sh", "-c", script) as job:
        wait_at(job, tmp_path, 5, 0)
        wait_at(job, tmp_path, 5, 1)
        family = descendants(job.process.pid)
        job.process.kill()
    assert len(family) >= 6
    wait_until(lambda: not any(map(is_alive, family)), "the end of all processes")


def test_what_ranks_leave_running_is_ended(tmp_path):
    script = "sleep 1000 >&- 2>&- & echo $!; setsid sh -c 'touch away; exec sleep 1000' >&- 2>&- & echo $!"
    pids = run(tmp_path, "sh", "-c", script + "; until [ -e away ]; do sleep 0.01; done").stdout.split()
    assert len(pids) == 2
    wait_until(lambda: not any(is_alive(int(pid)) for pid in pids), "the end of both")


def test_children_of_the_calling_shell_are_spared(tmp_path):
    shell = ("sh", "-c", 'sleep 1000 & echo $! > inherited; exec "$@"', "sh")
    with Job(tmp_path, "true", prefix=shell) as job:
        job.finish()
    pid = int((tmp_path / "inherited").read_text())
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


def socket_protocols(pid):
    """Not from /proc/net/unix, which skips lines when other processes close sockets while it is read."""
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            yield os.getxattr(descriptor, "system.sockprotoname")


def test_job_has_no_network_socket_and_no_named_memory(tmp_path):
    with Job(tmp_path, *ring("all:5:gate")) as job:
        wait_at(job, tmp_path, 5, 0)
        for pid in (job.process.pid, job.pid(0)):
            protocols = list(socket_protocols(pid))
            assert protocols and all(name.startswith(b"UNIX") for name in protocols)
            assert "/dev/shm" not in Path(f"/proc/{pid}/maps").read_text()
