"""--record, keel replay and keel log: one rank of a job that is over, run again alone.

A record begins at the last checkpoint, so a test that expects the whole run in it gives SELDOM.
"""

import ctypes
import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cluster import Cluster, obstacle
from harness import BUILD, KEEL, PATIENCE_SECONDS, SELDOM, Job, is_alive, keel, program, run
from steering import open_gate

CRASH = program("mpich_crash")
SEGFAULT = 128 + signal.SIGSEGV
needs_gdb = pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")


def can_isolate():
    return not subprocess.run(["unshare", "-Urm", "true"], capture_output=True, check=False).returncode


pytestmark = pytest.mark.skipif(not can_isolate(), reason="a replay needs mount namespaces")


def furnish(folder):
    (folder / "counter").write_text("41\n")
    (folder / "diary").write_text("earlier\n")
    (folder / "scrap").write_text("scrap\n")
    (folder.parent / f"{folder.name}-input").write_text("a line\n")
    return (folder.parent / f"{folder.name}-input").open("rb")


def contents(*folders):
    files = (path for folder in folders for path in sorted(folder.rglob("*")))
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in files}


def lines_of(rank, output):
    own = rf"^rank {rank} has " + (r"|^counter|^report|scrap" if rank == 0 else "")
    return [line for line in output.splitlines() if re.search(own, line)]


def gdb(store, *commands, rank=()):
    words = [word for command in commands for word in ("-ex", command)]
    done = keel(
        "replay", store, *rank, "--", "gdb", "-nx", "-batch", *words, status=None, stdin=subprocess.DEVNULL
    )
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """A job that was not asked to record. Only this order of its reports makes it crash."""
    folder = tmp_path_factory.mktemp("crashed")
    with furnish(folder) as stdin:
        result = run(folder, SELDOM, "-n", 4, CRASH, "fault", "312", status=SEGFAULT, stdin=stdin)
    (recorded,) = result.named("recorded", rank=0)
    return folder, Path(recorded["store"]), result


def test_another_order_does_not_crash_and_leaves_no_store(tmp_path):
    with furnish(tmp_path) as stdin, Job(tmp_path, "-n", 4, CRASH, "fault", "132", stdin=stdin) as job:
        assert not job.finish().named("recorded")
        assert not list(job.temporary.iterdir())


def test_a_crash_says_how_to_replay(crashed):
    _, store, result = crashed
    assert f"keel replay {store} --rank 0 -- gdb" in result.stderr
    assert "keel resume" not in result.stderr
    assert not any(is_alive(event["pid"]) for event in result.named("started"))


def test_a_replay_repeats_the_rank_and_changes_nothing(crashed):
    folder, store, result = crashed
    before = contents(folder, store)
    assert lines_of(0, result.stdout)[1:] == [
        "counter 41, diary at 8, input a line",
        "scrap removed",
        "report 103 from rank 3",
    ]
    for _ in range(2):
        done = keel("replay", store, status=SEGFAULT)
        assert done.stdout.splitlines() == lines_of(0, result.stdout)
        assert done.stderr == "keel: rank 0 was killed by SIGSEGV\n"
    assert contents(folder, store) == before


@needs_gdb
def test_gdb_reaches_the_fault_with_its_backtrace(crashed):
    said = gdb(crashed[1], "run", "bt", "print source", "thread apply 2 bt", "info sharedlibrary")
    assert "received signal SIGSEGV" in said
    frames = re.findall(r"^#(\d) .*?(\w+) \(.*mpich_crash\.c:\d+$", said.split("$1")[0], re.MULTILINE)
    assert frames == [("0", "enter_report"), ("1", "collect"), ("2", "main")], said
    assert "$1 = 3" in said
    # The second thread may not have run since the restore, and is then in the handler that stopped it.
    assert re.search(r"^#0 .*(pause|await_thaw|keel_sys)", said.split("$1")[1], re.MULTILINE), said
    assert re.search(r"Yes .*libmpi\.so", said)


@needs_gdb
def test_breakpoints_work_in_the_program_and_its_libraries_at_each_run(crashed):
    twice = ["tbreak MPI_Barrier", "run", "bt 2", "continue", "print value"] * 2
    said = gdb(crashed[1], "break enter_report", *twice)
    assert len(re.findall(r"^#1 .* in main ", said, re.MULTILINE)) == 2, said
    assert "$1 = 103" in said and "$2 = 103" in said
    assert said.count("counter 41,") == 2


@needs_gdb
def test_a_rank_that_did_not_crash_stops_where_it_was(crashed):
    said = gdb(crashed[1], "run", "bt", rank=("--rank", 2))
    assert "rank 2 has come to the end of its record" in said
    assert re.search(r"^#\d+ .* in report ", said, re.MULTILINE), said


@needs_gdb
def test_any_debugger_can_attach(crashed):
    attach = ["-iex", "set sysroot /", CRASH, "-p", "{pid}"]
    wrapper = ["gdb", "-nx", "-batch", *attach, "-ex", "continue", "-ex", "bt 1"]
    assert re.search(r"^#0 .*enter_report", keel("replay", crashed[1], "--", *wrapper).stdout, re.MULTILINE)


def test_a_wrapper_gets_a_command_and_keeps_its_own_files(crashed, tmp_path):
    script = 'echo before >trace; "$@" >output; echo $? >>trace'
    keel("replay", crashed[1], "--", "sh", "-c", script, "sh", cwd=tmp_path)
    assert (tmp_path / "trace").read_text() == f"before\n{SEGFAULT}\n"
    assert "report 103 from rank 3" in (tmp_path / "output").read_text()
    assert "cannot run no-such-tool" in keel("replay", crashed[1], "--", "no-such-tool", status=127).stderr


def test_log_lists_the_messages_in_order(crashed):
    store = crashed[1]
    messages = json.loads(keel("log", store, "--json").stdout)
    assert [message["tick"] for message in messages] == sorted(message["tick"] for message in messages)
    own = [each for each in messages if each["traffic"] == "point-to-point"]
    ring = [
        (each["event"], each["source"], each["destination"], each["bytes"])
        for each in own
        if each["tag"] == 5
    ]
    assert sorted(ring) == [("received", 3, 0, 160000)] * 4 + [("sent", 0, 1, 160000)] * 4
    report = next(each for each in own if each["tag"] == 7)
    assert (report["source"], report["bytes"], report["data"]) == (3, 4, (103).to_bytes(4, "little").hex())
    assert any(each["traffic"] == "collective" for each in messages)
    text = keel("log", store, "--rank", 3).stdout
    assert re.search(r"^ +\d+ +sent to +0 +7 +4 +point-to-point +0 +67000000$", text, re.MULTILINE)


def test_a_recorded_job_replays_from_a_later_checkpoint_and_its_spill(tmp_path):
    store = tmp_path.parent / f"{tmp_path.name} it's recorded"
    (tmp_path / "gate").touch()
    options = ("--record", store, "--log-limit", "1M", SELDOM)
    with (
        furnish(tmp_path) as stdin,
        Job(tmp_path, "-n", 3, *options, CRASH, "none", "21", 40, stdin=stdin) as job,
    ):
        job.wait_output("at the gate")
        job.checkpoint()
        job.kill(1)
        job.wait_event("recovered")
        (tmp_path / "gate").unlink()
        result = job.finish()
    assert shlex.split(result.stderr.split("again alone: ")[1].splitlines()[0])[2] == str(store)
    assert (store / "record/log.1").stat().st_size > 4 << 20
    for rank in range(3):
        done = keel("replay", store, "--rank", rank)
        assert done.stdout.splitlines() == lines_of(rank, result.stdout) and not done.stderr
    assert "give --rank 0 to 2" in keel("replay", store, status=2).stderr
    assert "already finished" in keel("resume", store).stderr
    run(tmp_path, "--store", store, "true")
    assert "holds no record" in keel("log", store, status=2).stderr


def test_an_aggregator_is_a_rank_like_any_other(tmp_path):
    words = (SELDOM, "-n", 2, "--aggregators", "localhost", "--record", "record", CRASH, "none", "1")
    result = run(tmp_path, *words, env={"WITHOUT_FILES": "1"})
    store = tmp_path / "record"
    assert keel("replay", store, "--rank", 1).stdout.splitlines() == lines_of(1, result.stdout)
    assert not keel("replay", store, "--rank", 2).stderr
    messages = json.loads(keel("log", store, "--rank", 2, "--json").stdout)
    assert {each["traffic"] for each in messages} == {"collective"}


def test_a_recorded_abort_is_replayed(tmp_path):
    with furnish(tmp_path) as stdin:
        run(tmp_path, SELDOM, "-n", 2, "--record", "record", CRASH, "abort", "1", status=7, stdin=stdin)
    before = contents(tmp_path)
    assert "rank 0 aborted the job" in keel("replay", tmp_path / "record", status=7).stderr
    assert contents(tmp_path) == before


@needs_gdb
def test_a_replay_that_is_made_to_differ_says_so(crashed):
    said = gdb(
        crashed[1],
        "break report",
        "run",
        "set variable 'mpich_crash.c'::rank = 1",
        "continue",
        rank=("-r", 3),
    )
    assert "rank 3 has diverged from its record" in said, said


@pytest.mark.parametrize("command", ["replay", "log"])
def test_a_damaged_or_newer_record_is_refused(crashed, tmp_path, command):
    store = tmp_path / "copy"
    shutil.copytree(crashed[1], store)
    keel(command, store, status=0 if command == "log" else SEGFAULT)
    assert "from 0 to 3" in keel(command, store, "--rank", 4, status=2).stderr
    with (store / "record/log.3").open("r+b") as log:
        log.seek(5000)
        log.write(b"damage")
    assert "log.3" in keel(command, store, status=1).stderr
    manifest = store / "record/manifest.json"
    manifest.write_text(manifest.read_text().replace('"record": 1', '"record": 2'))
    assert "corrupt" in keel(command, store, status=1).stderr
    reseal(manifest)
    assert "has version 2" in keel(command, store, status=2).stderr


def test_ranks_and_aggregators_are_replayed_by_the_stores_keel_once_the_jobs_has_gone(tmp_path):
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, tmp_path / "keel" / folder, symlinks=True)
    open_gate(tmp_path, "round", "operand", "result")
    line = ["keel/bin/keel", "run", "-n", "4", "--aggregators=localhost", "--record=store"]
    line += [program("mpich_offloaded"), "2", "3"]
    subprocess.run(line, cwd=tmp_path, capture_output=True, timeout=PATIENCE_SECONDS, check=True)
    shutil.rmtree(tmp_path / "keel")
    for rank in (0, 4):
        assert not keel("replay", tmp_path / "store", "--rank", rank).stderr


def reseal(manifest):
    envelope = json.loads(manifest.read_text())
    canonical = json.dumps(envelope["content"], separators=(",", ":"), sort_keys=True).encode()
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    envelope["checksum"] = f"{checksum(canonical, ctypes.c_size_t(len(canonical))):016x}"
    manifest.write_text(json.dumps(envelope))


def test_what_cannot_be_recorded_is_said(tmp_path):
    assert (
        "only --protect replay"
        in keel("run", "--record", tmp_path, "--protect", "none", "true", status=2).stderr
    )
    assert "leave out --store" in keel("run", "--record", "a", "--store", "b", "true", status=2).stderr
    options = ("--log-limit", "1M", "--spill-limit", 0, SELDOM)
    with Job(tmp_path, "-n", 2, *options, CRASH, "fault", "1", 20) as job:
        assert "no record for keel replay: the job had lost its cover" in job.finish(SEGFAULT).stderr
        assert not list(job.temporary.iterdir())


def test_without_namespaces_it_changes_nothing_either(crashed, tmp_path):
    """Inside a user namespace that allows no more."""
    script = 'echo 0 >/proc/sys/user/max_mnt_namespaces && exec "$@"'

    def confined(store):
        line = ["unshare", "-Ur", "sh", "-c", script, "sh", KEEL, "replay", store]
        return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False)

    before = contents(crashed[0])
    done = confined(crashed[1])
    assert done.returncode == 2 and "cannot make the mount namespace" in done.stderr
    assert contents(crashed[0]) == before
    result = run(tmp_path, SELDOM, "-n", 2, CRASH, "fault", "1", status=SEGFAULT, env={"WITHOUT_FILES": "1"})
    done = confined(result.named("recorded")[0]["store"])
    if "cannot make the mount namespace" in done.stderr:
        pytest.skip("this kernel has no Landlock")
    assert done.returncode == SEGFAULT and "report 101" in done.stdout


def test_a_rank_of_a_job_on_several_hosts_replays_here(tmp_path):
    if reason := obstacle():
        pytest.skip(reason)
    folder = tmp_path / "work"
    folder.mkdir()
    with Cluster(tmp_path, "one", "two") as cluster, furnish(folder) as stdin:
        options = (SELDOM, "--hosts", "one:2,two:2", "--record", "record")
        with cluster.job(folder, *options, CRASH, "fault", "312", stdin=stdin) as job:
            result = job.finish(SEGFAULT)
        cluster.assert_idle()
    store = folder / "record"
    assert keel("replay", store, status=SEGFAULT).stdout.splitlines() == lines_of(0, result.stdout)
    assert keel("replay", store, "--rank", 2).stdout.splitlines() == lines_of(2, result.stdout)
    assert {
        each["source"] for each in json.loads(keel("log", store, "--json").stdout) if each["tag"] == 7
    } == {3}
