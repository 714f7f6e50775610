"""Files go back on every host, and no host's file is taken for another's."""

import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from cluster import Cluster
from harness import KEEL, SELDOM, Job, Result, Word, is_alive, program, wait_until
from test_files import OFTEN, Trial, tree, undisturbed

HOSTS = ("--hosts", "one:1,two:1", "--spare", "spare")
FRAIL = (SELDOM, "--host-timeout=2s")
RANDOM = (program("files_random"), 7, 400, 3)


def start(cluster: Cluster, trial: Trial, *words: Word) -> Job:
    return cluster.job(trial.folder, *HOSTS, *words, env=trial.env)


def run(cluster: Cluster, trial: Trial, *words: Word, status: int = 0) -> Result:
    with start(cluster, trial, *words) as job:
        return job.finish(status)


def recover(cluster: Cluster, trial: Trial, how: str, *words: Word) -> Result:
    result = run(cluster, trial, "--protect", "checkpoint" if how == "rollback" else "replay", *words)
    assert result.named("died") and bool(result.named("rollback")) == (how == "rollback"), result.stderr
    assert "cannot be undone" not in result.stderr
    return result


def own_folder(cluster: Cluster, host: str) -> Path:
    """The way from here to what that host has as cluster.local."""
    return cluster.seen_from(host, cluster.local)


def give_own_kernels(cluster: Cluster) -> None:
    for host in cluster.names:
        identity = cluster.folder / f"{host}.boot"
        identity.write_text(f"{uuid.uuid4()}\n")
        cluster.run(host, "mount", "--bind", identity, "/proc/sys/kernel/random/boot_id")


def mount_by_fuse(cluster: Cluster, folder: Path, *hosts: str, options: str = "nonempty,hard_remove") -> None:
    """Each then has the folder as from a network file system, with its own device and cache."""
    if not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("this needs bindfs and /dev/fuse")
    for host in hosts:
        line = [*cluster.enter(host), "bindfs", "-o", options, folder, folder]
        subprocess.run(line, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("how", ["replay", "rollback"])
def test_every_call_is_undone(cluster: Cluster, tmp_path: Path, how: str) -> None:
    trial = Trial(tmp_path)
    assert "warning" not in recover(cluster, trial, how, SELDOM, program("files_calls")).stderr
    assert tree(trial.folder) == undisturbed(tmp_path, "-n", "2", program("files_calls"))


@pytest.mark.parametrize(("kernels", "how"), [("one", "rollback"), ("several", "replay")])
def test_shared_files(cluster: Cluster, tmp_path: Path, kernels: str, how: str) -> None:
    trial = Trial(tmp_path)
    if kernels == "several":
        give_own_kernels(cluster)
    recover(cluster, trial, how, OFTEN, *RANDOM)
    assert tree(trial.folder) == undisturbed(tmp_path, "-n", "2", *RANDOM)


@pytest.mark.parametrize(("kernels", "how"), [("one", "replay"), ("several", "rollback")])
def test_a_hosts_own_files(cluster: Cluster, tmp_path: Path, kernels: str, how: str) -> None:
    trial = Trial(tmp_path)
    trial.env["FILES_NO_LINKS"] = "1"
    if kernels == "several":
        give_own_kernels(cluster)
    (own_folder(cluster, "head") / "rank0").write_text("not the job's")
    result = recover(cluster, trial, how, OFTEN, "env", "-C", cluster.local, *RANDOM)
    expected = undisturbed(tmp_path, "-n", "2", *RANDOM, env={"FILES_NO_LINKS": "1"})
    for rank, host in enumerate(["one", "two"]):
        its_part = {name: file for name, file in expected.items() if name.startswith(f"rank{rank}")}
        assert tree(own_folder(cluster, host)) == its_part
        assert result.stderr.count(f"which only {host} has") == 1
    assert (own_folder(cluster, "head") / "rank0").read_text() == "not the job's"


@pytest.mark.parametrize("case", ["reader_held_back", "writer_held_back", "mpi_apart", "large"])
def test_sharing_that_allows_a_replay(cluster: Cluster, tmp_path: Path, case: str) -> None:
    trial = Trial(tmp_path)
    if case == "large":
        (trial.folder / "input").write_bytes(b"x" * (20 << 20))
    run(cluster, trial, SELDOM, program("files_shared"), case).assert_replayed(0)


@pytest.mark.parametrize("case", ["held_then_changed", "missed_then_made"])
def test_sharing_that_needs_a_rollback(cluster: Cluster, tmp_path: Path, case: str) -> None:
    trial = Trial(tmp_path)
    result = run(cluster, trial, SELDOM, program("files_shared"), case)
    assert result.named("cover_lost") and str(trial.folder) in result.named("rollback")[0]["cause"]


@pytest.mark.parametrize(("case", "rolls_back"), [("only_read", False), ("read_then_changed", True)])
def test_other_numbers_for_one_file(cluster: Cluster, tmp_path: Path, case: str, rolls_back: bool) -> None:
    trial = Trial(tmp_path)
    give_own_kernels(cluster)
    mount_by_fuse(cluster, trial.folder, "one", "two")
    result = run(cluster, trial, SELDOM, program("files_shared"), case)
    assert result.named("died") and bool(result.named("rollback")) == rolls_back, result.stderr
    assert "warning" not in result.stderr


@pytest.mark.parametrize(
    ("host", "checkpoint_before", "hidden"),
    [("head", "b", ()), ("one", "d", ()), ("head", "d", (f".nfs{1:024x}", f".nfs{2:024x}"))],
)
def test_removed_file_that_lives_on_under_a_hidden_name(
    cluster: Cluster, tmp_path: Path, host: str, checkpoint_before: str, hidden: tuple[str, ...]
) -> None:
    trial = Trial(tmp_path)
    give_own_kernels(cluster)
    mount_by_fuse(cluster, trial.folder, host, options="nonempty")
    words = (f"--hosts={host}", SELDOM, "env", "-C", trial.folder, program("files_removed"), *hidden)
    with cluster.job(trial.folder, *words, stdin=subprocess.PIPE) as job:
        for letter in "abcde":
            job.wait_output(f"before {letter}")
            if letter == checkpoint_before:
                cluster.ask(job, "checkpoint")
            if letter == "e":
                for name in hidden:
                    cluster.run(host, "rm", trial.folder / name)
                job.kill(0)
            os.write(job.process.stdin.fileno(), b"\n")
        result = job.finish()
    result.assert_replayed(0)
    assert result.stdout.split()[-2:] == ["tldabcde", "fbcde"] and "warning" not in result.stderr


def test_ranks_of_one_host_share_its_own_files(cluster: Cluster, tmp_path: Path) -> None:
    trial = Trial(tmp_path)
    (own_folder(cluster, "one") / "input").write_text("data")
    words = ("--hosts=one:2", SELDOM, "env", "-C", cluster.local, program("files_shared"), "in_turn")
    with cluster.job(trial.folder, *words, env=trial.env) as job:
        assert str(cluster.local / "input") in job.finish().named("rollback")[0]["cause"]


def test_a_change_that_could_not_be_announced(cluster: Cluster, tmp_path: Path) -> None:
    result = run(cluster, Trial(tmp_path), SELDOM, program("files_shared"), "changed_unannounced", status=1)
    assert "no descriptor to spare" in result.stderr


def count_past_a_checkpoint(cluster: Cluster, job: Job, counted: Path) -> None:
    job.wait_until(counted.exists, "the counting")
    cluster.ask(job, "checkpoint")
    size = counted.stat().st_size
    job.wait_until(lambda: counted.stat().st_size > size, "more counting")


@pytest.mark.parametrize("mount", ["plain", "fuse"])
def test_shared_files_go_back_when_a_host_is_lost(cluster: Cluster, tmp_path: Path, mount: str) -> None:
    trial = Trial(tmp_path)
    if mount == "fuse":
        give_own_kernels(cluster)
        mount_by_fuse(cluster, trial.folder, "one", "two", "spare")
    with start(cluster, trial, *FRAIL, program("files_shared"), "counting") as job:
        count_past_a_checkpoint(cluster, job, trial.folder / "log1")
        cluster.lose("two")
        job.wait_event("started", rank=1, host="spare")
        (trial.marks / "enough").touch()
        job.finish()


def test_a_process_that_outlives_its_agent_dies_when_the_lease_ends(cluster: Cluster, tmp_path: Path) -> None:
    trial = Trial(tmp_path)
    stray = "echo $$ > stray$KEEL_RANK; while echo x; do sleep 0.01; done > strays$KEEL_RANK"
    wrapper = ("sh", "-c", f"setsid --fork sh -c '{stray}' < /dev/null 2> /dev/null; exec \"$@\"", "sh")
    with start(cluster, trial, *FRAIL, *wrapper, program("files_shared"), "counting") as job:
        job.wait_until((trial.folder / "strays1").exists, "the stray process")
        job.wait_until((trial.folder / "log1").exists, "the counting")
        pid = int((trial.folder / "stray1").read_text())
        agent = int(Path(f"/proc/{job.pid(1)}/stat").read_text().rpartition(") ")[2].split()[1])
        assert agent in cluster.processes("two")
        os.kill(agent, signal.SIGSTOP)
        job.wait_event("started", rank=1, host="spare")
        wait_until(lambda: not is_alive(pid), "the end of the stray process")
        (trial.marks / "enough").touch()
        job.finish()


def test_ranks_do_not_leave_their_own_files(cluster: Cluster, tmp_path: Path) -> None:
    trial = Trial(tmp_path)
    (own_folder(cluster, "spare") / "log1").write_text("not the job's")
    words = (*FRAIL, "env", "-C", cluster.local, program("files_shared"), "counting")
    with start(cluster, trial, *words) as job:
        job.wait_until((own_folder(cluster, "two") / "log1").exists, "the counting")
        refusal = cluster.run("head", KEEL, "evacuate", "two", job.process.pid, status=None)
        assert refusal.returncode and str(cluster.local / "log1") in refusal.stderr
        count_past_a_checkpoint(cluster, job, own_folder(cluster, "two") / "log1")
        cluster.lose("two")
        assert "the ranks of two cannot go on elsewhere" in job.finish(1).stderr
    assert (own_folder(cluster, "spare") / "log1").read_text() == "not the job's"
