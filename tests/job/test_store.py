"""The store, through keel run and keel resume. tests/unit/job_store.c tests it by itself."""

import errno
import json
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Job, is_alive, keel, program, run, wait_until

STEPS = 4
QUIET = ("-n", 2, "--checkpoint-every", "1h")
NAMED = (*QUIET, "--store", "store")
GATED = (program("gated"), STEPS)


def open_gates(folder, last=STEPS):
    for step in range(1, last + 1):
        (folder / f"go.{step}").touch()


def advance(job, folder, step):
    """Lets the job run until it waits before that step."""
    job.wait_event("checkpoint")
    open_gates(folder, step - 1)
    job.wait_output(f"at {step}")


def results(folder):
    return [(folder / f"result.{rank}").read_bytes() for rank in range(2)]


def snapshot(folder):
    """All that would show if something had touched the folder."""
    return {
        path: (path.lstat().st_mtime_ns, path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def manifest(store):
    return json.loads((store / "manifest.json").read_text())["content"]


def suspend_midway(folder, *command):
    """Leaves checkpoint 2, which is in the files b.*"""
    with Job(folder, *NAMED, *(command or GATED)) as job:
        advance(job, folder, 2)
        job.ask("suspend")
        job.finish(None)
    return folder / "store"


def resume(folder, store="store"):
    open_gates(folder)
    return run(folder, store, command="resume")


def crash(job):
    pids = [event["pid"] for event in job.named("started")]
    job.process.kill()
    job.process.wait()
    wait_until(lambda: not any(map(is_alive, pids)), "the end of the ranks")


def assert_refused(folder, store, cause, *words):
    """By keel resume, unless there are other words."""
    before = snapshot(store)
    done = keel(*(words or ("resume", store)), status=None, cwd=folder)
    assert done.returncode in (1, 2), done.stderr
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
    assert snapshot(store) == before


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    open_gates(folder)
    run(folder, "-n", 2, "--protect", "none", *GATED)
    assert len(results(folder)[1].splitlines()) == STEPS
    return results(folder)


@pytest.fixture(scope="module")
def suspended(tmp_path_factory):
    return suspend_midway(tmp_path_factory.mktemp("suspended"))


@pytest.fixture
def store(suspended, tmp_path):
    """A copy of a suspended job's store, to be damaged."""
    return Path(shutil.copytree(suspended, tmp_path / "store", symlinks=True))


def test_the_default_store_is_private_and_goes_with_the_job(tmp_path):
    with Job(tmp_path, *QUIET, *GATED, prefix=("sh", "-c", 'umask 0; exec "$@"', "sh")) as job:
        advance(job, tmp_path, 2)
        job.checkpoint()
        (made,) = job.temporary.iterdir()
        assert {"a.image.1", "b.image.1", "manifest.json"} <= {path.name for path in made.iterdir()}
        assert [path for path in [made, *made.iterdir()] if path.stat().st_mode & 0o077] == []
        open_gates(tmp_path)
        job.finish()
        assert list(job.temporary.iterdir()) == []


def test_a_named_store_is_private(suspended):
    paths = [suspended, *suspended.iterdir(), *(suspended / "build").rglob("*")]
    assert [path for path in paths if not path.is_symlink() and path.stat().st_mode & 0o077] == []


def test_the_default_store_of_a_killed_job_can_be_resumed(tmp_path, expected):
    with Job(tmp_path, *QUIET, *GATED) as job:
        advance(job, tmp_path, 2)
        job.checkpoint()
        advance(job, tmp_path, 4)
        crash(job)
    (left,) = job.temporary.iterdir()
    resume(tmp_path, left)
    assert results(tmp_path) == expected
    assert not left.exists()


def test_a_store_can_be_moved(tmp_path, expected):
    suspend_midway(tmp_path).rename(tmp_path / "elsewhere")
    resume(tmp_path, "elsewhere")
    assert results(tmp_path) == expected


def test_a_finished_job_is_not_run_again_and_its_store_can_be_reused(tmp_path, expected):
    store = suspend_midway(tmp_path)
    resume(tmp_path)
    assert sorted(path.name for path in store.iterdir()) == ["keel.lock", "manifest.json"]
    assert "already finished" in keel("resume", store).stderr
    assert results(tmp_path) == expected

    run(tmp_path, *NAMED, "sh", "-c", "exit 3", status=3)
    assert "already finished" in keel("resume", store, status=3).stderr


def test_a_job_killed_before_its_first_checkpoint_starts_again_as_it_was_given(tmp_path):
    word = b"caf\xe9 \xff 100%25"
    late = ("sh", "-c", 'echo waiting; until [ -e go.1 ]; do sleep 0.01; done; exec "$@"', "sh")
    with Job(tmp_path, *NAMED, *late, *GATED, "", os.fsdecode(word), env={"GATED": os.fsdecode(word)}) as job:
        job.wait_output("waiting", 2)
        crash(job)
    assert manifest(tmp_path / "store")["checkpoint"] == 0
    open_gates(tmp_path)
    keel("resume", tmp_path / "store", cwd="/")
    assert results(tmp_path)[0].endswith(word + b"\n" + word)


def tamper(folder, call, file, how):
    """A prefix that tampers with that system call of the coordinator, on that file of the store."""
    if not shutil.which("strace") or subprocess.run(["strace", "true"], capture_output=True).returncode:
        pytest.skip("strace is missing, or may not trace here")
    path = folder.resolve() / "store" / file
    return ("strace", "-D", "-o", os.devnull, "-P", path, "-e", f"trace={call}", "-e", f"inject={call}:{how}")


# The steps of the fourth checkpoint, which writes over the second. The first manifest is the new store's.
COMMIT_STEPS = [
    ("pwrite64", "b.state", 2),
    ("fdatasync", "b.image.0", 2),
    ("fdatasync", "b.image.1", 2),
    ("pwrite64", "manifest.new", 5),
    ("fdatasync", "manifest.new", 5),
    ("renameat2", "", 5),
]


def reach_third_checkpoint(job, folder):
    for step in (2, 3):
        advance(job, folder, step)
        job.checkpoint()
    advance(job, folder, 4)


@pytest.mark.parametrize(("call", "file", "count"), COMMIT_STEPS)
def test_the_coordinator_is_killed_at_each_step_of_a_commit(tmp_path, expected, call, file, count):
    with Job(
        tmp_path, *NAMED, *GATED, prefix=tamper(tmp_path, call, file, f"signal=KILL:when={count}")
    ) as job:
        reach_third_checkpoint(job, tmp_path)
        assert job.ask("checkpoint", status=None).returncode != 0
        job.finish(-9)
    assert manifest(tmp_path / "store")["checkpoint"] == 3
    assert "at 2" not in resume(tmp_path).stdout
    assert results(tmp_path) == expected


def test_the_coordinator_is_killed_just_after_the_commit(tmp_path, expected):
    stop = tamper(tmp_path, "renameat2", "", "signal=STOP:when=5")
    with Job(tmp_path, *NAMED, *GATED, prefix=stop) as job:
        reach_third_checkpoint(job, tmp_path)
        with subprocess.Popen([BUILD / "bin/keel", "checkpoint", str(job.process.pid)]):
            try:
                job.wait_until(lambda: manifest(tmp_path / "store")["checkpoint"] == 4, "the commit")
            finally:
                crash(job)
        assert len(job.named("checkpoint")) == 3
    assert "at 3" not in resume(tmp_path).stdout
    assert results(tmp_path) == expected


@pytest.mark.parametrize(("call", "file", "count"), COMMIT_STEPS)
def test_a_disk_error_at_each_step_fails_that_checkpoint_alone(tmp_path, expected, call, file, count):
    with Job(tmp_path, *NAMED, *GATED, prefix=tamper(tmp_path, call, file, f"error=EIO:when={count}")) as job:
        reach_third_checkpoint(job, tmp_path)
        assert os.strerror(errno.EIO) in job.ask("checkpoint", status=1).stderr
        job.kill(1)
        job.wait_event("recovered")
        job.checkpoint()
        open_gates(tmp_path)
        result = job.finish()
    result.assert_replayed(1)
    assert [event["number"] for event in result.named("checkpoint")] == [1, 2, 3, 4]
    assert results(tmp_path) == expected


def test_a_full_disk_fails_that_checkpoint_alone(tmp_path, expected):
    (tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=32m small disk && exec "$@"'
    small_disk = ("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", mount, "sh")
    if subprocess.run([*small_disk, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("this user may not mount a disk in a private namespace")

    with Job(tmp_path, *QUIET, *GATED, prefix=small_disk, env={"TMPDIR": str(tmp_path / "disk")}) as job:
        advance(job, tmp_path, 2)
        filler = Path(f"/proc/{job.process.pid}/cwd/disk/filler")
        free = shutil.disk_usage(filler.parent).free
        filler.write_bytes(bytes(free - (1 << 20)))
        assert os.strerror(errno.ENOSPC) in job.ask("checkpoint", status=1).stderr
        job.wait_until(lambda: shutil.disk_usage(filler.parent).free > 1 << 19, "the return of its space")

        advance(job, tmp_path, 3)
        job.kill(0)
        job.wait_event("recovered")
        filler.unlink()
        job.checkpoint()
        open_gates(tmp_path)
        result = job.finish()
    result.assert_replayed(0)
    assert os.strerror(errno.ENOSPC) in result.stderr
    assert results(tmp_path) == expected


def test_a_store_that_vanishes_for_a_while_fails_those_checkpoints_alone(tmp_path, expected):
    with Job(tmp_path, *NAMED, *GATED) as job:
        advance(job, tmp_path, 2)
        (tmp_path / "store").rename(tmp_path / "away")
        assert "vanished" in job.ask("checkpoint", status=1).stderr
        advance(job, tmp_path, 3)
        (tmp_path / "away").rename(tmp_path / "store")
        job.kill(1)
        open_gates(tmp_path)
        job.finish().assert_replayed(1)
    assert results(tmp_path) == expected


def test_a_job_outlives_its_store(tmp_path, expected):
    with Job(tmp_path, *NAMED, *GATED) as job:
        advance(job, tmp_path, 1)
        shutil.rmtree(tmp_path / "store")
        assert "vanished" in job.ask("checkpoint", status=1).stderr
        open_gates(tmp_path)
        job.finish()
    assert results(tmp_path) == expected


def test_a_death_without_a_store_ends_the_job_with_the_cause(tmp_path):
    with Job(tmp_path, *NAMED, *GATED) as job:
        advance(job, tmp_path, 2)
        shutil.rmtree(tmp_path / "store")
        job.kill(1)
        result = job.finish(None)
    assert result.status != 0
    assert str(tmp_path.resolve() / "store") in result.stderr


def flip_middle_byte(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("file", ["manifest.json", "b.image.1", "b.state"])
@pytest.mark.parametrize(
    ("damage", "cause"), [(flip_middle_byte, "corrupt"), (cut_in_half, "truncated"), (os.unlink, "missing")]
)
def test_a_damaged_store_is_refused(tmp_path, store, file, damage, cause):
    damage(store / file)
    assert_refused(tmp_path, store, f"{file} is {cause}")


def test_an_image_of_another_rank_is_refused(tmp_path, store):
    shutil.copy(store / "b.image.0", store / "b.image.1")
    assert_refused(tmp_path, store, "b.image.1 is")


def test_a_newer_store_is_refused(tmp_path, store):
    (store / "manifest.json").write_text('{"format": 2, "of": "a later Keel"}')
    assert_refused(tmp_path, store, "newer")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 can pose as i686")
def test_a_store_of_another_architecture_is_refused(store):
    before = snapshot(store)
    done = subprocess.run(["setarch", "i686", BUILD / "bin/keel", "resume", store], capture_output=True)
    assert done.returncode in (1, 2)
    assert b"was written on x86_64" in done.stderr
    assert snapshot(store) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_another_users_store_is_refused(tmp_path, store):
    for path in [store, *store.iterdir()]:
        os.chown(path, 12345, 12345)
    assert_refused(tmp_path, store, "another user")


def test_a_folder_with_other_things_is_no_store(tmp_path):
    folder = tmp_path / "store"
    (folder / "build").mkdir(parents=True)
    (folder / "manifest.json").write_text("somebody else's")
    assert_refused(tmp_path, folder, "not a Keel store")
    assert_refused(tmp_path, folder, "holds other files", "run", *NAMED, *GATED)
    assert "No such file" in keel("resume", tmp_path / "nothing", status=None).stderr
    assert not (tmp_path / "nothing").exists()


def test_an_unfinished_job_is_not_overwritten(tmp_path, store):
    assert_refused(tmp_path, store, "keel resume", "run", *NAMED, *GATED)
    (store / "manifest.json").unlink()
    assert_refused(tmp_path, store, "manifest.json is missing", "run", *NAMED, *GATED)


def test_a_store_in_use_is_refused(tmp_path, expected):
    with Job(tmp_path, *NAMED, *GATED) as job:
        advance(job, tmp_path, 1)
        cause = f"in use by a running job (process {job.process.pid})"
        assert_refused(tmp_path, tmp_path / "store", cause)
        assert_refused(tmp_path, tmp_path / "store", cause, "run", *NAMED, *GATED)
        open_gates(tmp_path)
        job.finish()
    assert results(tmp_path) == expected


@pytest.mark.parametrize("changed", ["gated", "libextra.so"])
def test_a_changed_program_or_library_is_refused_until_it_is_put_back(tmp_path, expected, changed):
    shutil.copy(program("gated"), tmp_path)
    library = tmp_path / "libextra.so"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", library], input=b"int extra = 1;", check=True)
    store = suspend_midway(tmp_path, "./gated", STEPS, library)

    original = (tmp_path / changed).read_bytes()
    (tmp_path / changed).write_bytes(original.replace(b"extra", b"other").replace(b"at %d", b"to %d"))
    assert_refused(tmp_path, store, changed)
    (tmp_path / changed).write_bytes(original)
    resume(tmp_path)
    assert results(tmp_path) == expected


def install(prefix):
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, prefix / part, symlinks=True)
    return prefix


def upgrade(prefix):
    """Makes every program and library another file, which works all the same."""
    for path in prefix.rglob("*"):
        if path.is_file() and not path.is_symlink() and path.read_bytes().startswith(b"\x7fELF"):
            subprocess.run(["strip", "--remove-section=.note.gnu.build-id", path], check=True)


@pytest.mark.parametrize("fate", [shutil.rmtree, upgrade])
def test_a_later_keel_resumes_through_the_stores_copy(tmp_path, expected, fate):
    old = install(tmp_path / "old")
    use_old = ("sh", "-c", f'shift; exec "{old}/bin/keel" "$@"', "sh")
    with Job(tmp_path, *NAMED, *GATED, prefix=use_old) as job:
        advance(job, tmp_path, 2)
        assert f"{old}/lib/libkeel.so" in Path(f"/proc/{job.pid(0)}/maps").read_text()
        job.ask("suspend")
        job.finish(None)
    fate(old)
    new = install(tmp_path / "new")
    upgrade(new)

    use_new = ("sh", "-c", f'shift; exec "{new}/bin/keel" "$@"', "sh")
    with Job(tmp_path, "store", command="resume", prefix=use_new) as job:
        open_gates(tmp_path, 2)
        job.wait_output("at 3")
        assert Path(f"/proc/{job.process.pid}/exe").resolve() == tmp_path.resolve() / "store/build/bin/keel"
        job.checkpoint()
        job.kill(1)
        job.wait_until(lambda: len(job.named("started", rank=1)) == 2, "rank 1's successor")
        open_gates(tmp_path)
        assert not job.finish().named("rollback")
    assert results(tmp_path) == expected


def test_a_damaged_copy_of_keel_is_not_run(tmp_path, store):
    new = install(tmp_path / "new")
    upgrade(new)
    flip_middle_byte(store / "build/lib/libkeel.so")
    done = subprocess.run([new / "bin/keel", "resume", store], capture_output=True, text=True)
    assert done.returncode in (1, 2)
    assert "build/lib/libkeel.so is corrupt" in done.stderr
