"""After any recovery, the files are as an undisturbed run leaves them."""

import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, SELDOM, SUSPENDED, Job, Result, Word, is_alive, program, run, wait_until
from toolchain import PROGRAMS, need, output

COMM_WORLD = 0x44000000
SYNCED = ["resume", "suspend"]
RECOVERIES = ["replay", "rollback", *SYNCED]
OFTEN = "--checkpoint-every=30ms"
SEEDS = int(os.environ.get("FILES_SEEDS", "1"))


def tree(folder: Path) -> dict[str, tuple[int, bytes]]:
    """Modes and contents by name, but for the random letters in the names of temporary files."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        contents = path.read_bytes() if stat.S_ISREG(mode) else b""
        if stat.S_ISLNK(mode):
            contents = bytes(path.readlink())
        name = re.sub(r"/t\w{6}\b", f"/t{mode:o}", str(path.relative_to(folder)))
        while name in found:
            name += "+"
        found[name] = (mode, contents)
    return found


class Trial:
    """A folder to run in, with the files that the programs expect, and a place for their marks."""

    def __init__(self, root: Path, name: str = "hurt") -> None:
        self.folder, self.marks, self.store = root / name, root / f"{name}-marks", root / f"{name}-store"
        self.folder.mkdir()
        self.marks.mkdir()
        self.env = {"FILES_MARKS": str(self.marks)}
        for file, text in {"input": "data", "counter": "10\n", "stale": "old"}.items():
            (self.folder / file).write_text(text)

    def run(self, *words: Word, status: int = 0) -> Result:
        return run(self.folder, *words, env=self.env, status=status)

    def interrupt(self, how: str, mark: str, *words: Word) -> None:
        """Stops the whole job where a rank would have died."""
        with Job(self.folder, "--store", self.store, *words, env={**self.env, "FILES_LINGER": "1"}) as job:
            job.wait_until((self.marks / mark).exists, f"the mark {mark}")
            if how == "suspend":
                job.ask("suspend")
                job.finish(SUSPENDED)
        wait_until(lambda: not any(is_alive(e["pid"]) for e in job.named("started")), "the ranks' end")
        (self.marks / "go-on").touch()

    def recover(self, how: str, mark: str, *words: Word) -> None:
        """Runs a program that dies, first at `mark`, to its end."""
        if how in SYNCED:
            self.interrupt(how, mark, *words)
            run(self.folder.parent, self.store, command="resume")
            return
        result = self.run("--protect", "checkpoint" if how == "rollback" else "replay", *words)
        assert result.named("died"), result.stderr
        assert bool(result.named("rollback")) == (how == "rollback"), result.stderr
        assert "cannot be undone" not in result.stderr


def undisturbed(root: Path, *words: Word, env: dict[str, str] | None = None) -> dict[str, tuple[int, bytes]]:
    calm = Trial(root, "calm")
    run(calm.folder, "--protect", "none", *words, env=env)
    return tree(calm.folder)


@pytest.fixture
def in_memory(tmp_path: Path) -> Iterator[Path]:
    """A folder where syncing is free, if there is one with room."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 256 << 20
    with tempfile.TemporaryDirectory(dir="/dev/shm" if roomy else tmp_path, prefix="keel-test-") as name:
        yield Path(name)


@pytest.fixture
def elsewhere(tmp_path: Path, in_memory: Path) -> Path:
    """A folder on another file system, to which no hard link can lead."""
    if in_memory.stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second file system")
    return in_memory


@pytest.mark.parametrize("how", RECOVERIES)
def test_every_call_is_undone(tmp_path: Path, in_memory: Path, how: str) -> None:
    words = ("-n", "2", program("files_calls"))
    trial = Trial(in_memory if how in SYNCED else tmp_path)
    trial.recover(how, "first", SELDOM, *words)
    assert tree(trial.folder) == undisturbed(tmp_path, *words)


def test_removed_files_are_copied_to_a_store_on_another_file_system(tmp_path: Path, elsewhere: Path) -> None:
    words = ("-n", "2", program("files_calls"))
    trial = Trial(tmp_path)
    trial.env["TMPDIR"] = str(elsewhere)
    trial.recover("replay", "first", SELDOM, *words)
    assert tree(trial.folder) == undisturbed(tmp_path, *words)


@pytest.mark.parametrize("how", ["rollback", "resume"])
def test_changes_before_the_first_checkpoint_are_undone(tmp_path: Path, in_memory: Path, how: str) -> None:
    script = 'echo started >> "wrapper$KEEL_RANK"; exec "$0" early > "out$KEEL_RANK"'
    words = ("-n", "2", "sh", "-c", script, program("files_calls"))
    trial = Trial(in_memory)
    trial.recover(how, "early", SELDOM, *words)
    assert tree(trial.folder) == undisturbed(tmp_path, *words)


@pytest.fixture(scope="module", params=["c++", "fortran", "python"])
def command(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> tuple[Word, ...]:
    if request.param == "python":
        return sys.executable, PROGRAMS / "files_python.py", BUILD / "lib/libmpi.so.12"
    compiler, wrapper, *arguments = {
        "c++": ("c++", "keelcxx", "-std=c++17", PROGRAMS / "files_streams.cpp"),
        "fortran": ("gfortran", "keelfort", PROGRAMS / "files_units.f90"),
    }[request.param]
    need(compiler)
    built = tmp_path_factory.mktemp("built") / "program"
    output(need(BUILD / "bin" / wrapper), *arguments, "-o", built)
    return (built,)


@pytest.mark.parametrize("how", ["replay", "rollback"])
def test_other_languages(tmp_path: Path, command: tuple[Word, ...], how: str) -> None:
    trial = Trial(tmp_path)
    trial.recover(how, "death", SELDOM, "-n", "1", *command)
    assert tree(trial.folder) == undisturbed(tmp_path, "-n", "1", *command)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("how", RECOVERIES)
def test_random_deeds(tmp_path: Path, in_memory: Path, how: str, seed: int) -> None:
    words = ("-n", "2", program("files_random"), 10 * seed + RECOVERIES.index(how), 800, 4)
    trial = Trial(in_memory if how in SYNCED else tmp_path)
    trial.recover(how, "death1", OFTEN, *words)
    assert tree(trial.folder) == undisturbed(tmp_path, *words)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_deeds_without_hard_links_to_the_store(tmp_path: Path, elsewhere: Path, seed: int) -> None:
    words = ("-n", "2", program("files_random"), 10 * seed + 5, 800, 4)
    trial = Trial(tmp_path)
    trial.env |= {"TMPDIR": str(elsewhere), "FILES_NO_LINKS": "1"}
    trial.recover("replay", "death1", OFTEN, *words)
    assert tree(trial.folder) == undisturbed(tmp_path, *words, env={"FILES_NO_LINKS": "1"})


@pytest.mark.parametrize(
    "case",
    [
        "only_read",
        "reader_held_back",
        "writer_held_back",
        "python_cache",
        "mpi_apart",
        "not_ours",
        "folder_held_then_filled",
    ],
)
def test_sharing_that_allows_a_replay(tmp_path: Path, case: str) -> None:
    Trial(tmp_path).run(SELDOM, "-n", "2", program("files_shared"), case).assert_replayed(0)


def test_files_of_their_own_cost_no_cover(tmp_path: Path) -> None:
    result = Trial(tmp_path).run(SELDOM, "-n", "2", program("files_shared"), "only_read")
    assert result.named("finished")[0]["replay_cover"] == 1 and not result.named("cover_lost")


def test_a_rank_replays_in_a_folder_that_another_has_made(tmp_path: Path) -> None:
    Trial(tmp_path).run(SELDOM, "-n", "2", program("files_shared"), "in_anothers_folder").assert_replayed(0)


@pytest.mark.parametrize("case", ["in_own_folder", "in_turn", "listed_then_filled"])
def test_sharing_that_would_need_a_rollback_is_a_loss_of_cover(tmp_path: Path, case: str) -> None:
    trial = Trial(tmp_path)
    (trial.marks / "death").touch()
    result = trial.run(SELDOM, "-n", "2", program("files_shared"), case)
    (loss,) = result.named("cover_lost")
    assert str(trial.folder) in loss["cause"] and loss["cause"] in result.stderr
    assert result.named("finished")[0]["replay_cover"] < 1


def test_a_checkpoint_brings_that_cover_back(tmp_path: Path) -> None:
    trial = Trial(tmp_path)
    with Job(trial.folder, "-n", "2", program("files_shared"), "prepared", env=trial.env) as job:
        job.wait_until((trial.marks / "shared").exists, "the sharing")
        before = len(job.named("checkpoint"))
        job.wait_until(lambda: job.named("checkpoint")[before:], "a checkpoint")
        (trial.marks / "sheltered").touch()
        job.finish().assert_replayed(0)


def test_a_large_file_is_put_back(tmp_path: Path) -> None:
    trial = Trial(tmp_path)
    (trial.folder / "input").write_bytes(b"x" * (20 << 20))
    trial.run(SELDOM, "-n", "2", program("files_shared"), "large").assert_replayed(0)


@pytest.mark.parametrize(("case", "rolls_back"), [("only_read", False), ("read_then_changed", True)])
def test_uses_count_from_the_start_if_no_checkpoint_succeeds(
    tmp_path: Path, case: str, rolls_back: bool
) -> None:
    no_room = ("prlimit", "--fsize=4096", "env", "--ignore-signal=XFSZ")
    result = Trial(tmp_path).run(SELDOM, "-n", "2", *no_room, program("files_shared"), case)
    assert result.named("died") and not result.named("checkpoint")
    assert bool(result.named("rollback")) == rolls_back, result.stderr


def test_a_change_that_could_not_be_announced_bars_every_replay(tmp_path: Path) -> None:
    result = Trial(tmp_path).run(SELDOM, "-n", "2", program("files_shared"), "changed_unannounced", status=1)
    assert "no descriptor to spare" in result.stderr and result.named("cover_lost")
    assert not result.named("started", incarnation=2)


def test_changes_are_undone_after_a_checkpoint_has_failed_for_want_of_descriptors(tmp_path: Path) -> None:
    trial = Trial(tmp_path)
    words = (SELDOM, "-n", "2", program("files_shared"), "one_descriptor_left")
    with Job(trial.folder, *words, env=trial.env) as job:
        job.wait_until((trial.marks / "short").exists, "the shortage")
        job.ask("checkpoint", status=1)
        (trial.marks / "refused").touch()
        job.finish().assert_replayed(0)


@pytest.mark.parametrize(
    ("case", "path"),
    [
        ("in_turn", "input"),
        ("read_then_changed", "input"),
        ("held_then_changed", "input"),
        ("mapped_by_both", "input"),
        ("mpi_overlapping", "input"),
        ("missed_then_made", "later"),
        ("listed_then_filled", "flag"),
        ("listing_held_then_filled", "flag"),
        ("in_own_folder", "out"),
        ("folder_comes_late", "out"),
        ("folder_goes_again", "out"),
    ],
)
def test_sharing_that_needs_a_rollback(tmp_path: Path, case: str, path: str) -> None:
    trial = Trial(tmp_path)
    (rollback,) = trial.run(SELDOM, "-n", "2", program("files_shared"), case).named("rollback")
    assert str(trial.folder / path) in rollback["cause"]


@pytest.mark.parametrize(
    ("listing", "rolls_back"), [("import sqlite3", False), ("list(Path.cwd().glob('*'))", True)]
)
def test_pythons_imports_are_no_listing(tmp_path: Path, listing: str, rolls_back: bool) -> None:
    trial = Trial(tmp_path)
    (trial.folder / "script.py").write_text(f"""
import ctypes, os, sys
from pathlib import Path
sys.path_importer_cache.clear()
mpi = ctypes.CDLL("{BUILD}/lib/libmpi.so.12")
mpi.MPI_Init(None, None)
{listing}
mpi.MPI_Barrier({COMM_WORLD})
Path("out" + os.environ["KEEL_RANK"]).touch()
mpi.MPI_Barrier({COMM_WORLD})
mark = Path("{trial.marks}/__pycache__")
if os.environ["KEEL_RANK"] == "0" and not mark.exists():
    mark.mkdir()
    os.kill(os.getpid(), 9)
mpi.MPI_Finalize()
""")
    result = trial.run(SELDOM, "-n", "2", sys.executable, "script.py")
    assert result.named("died")
    assert bool(result.named("rollback")) == rolls_back, result.stderr


def test_a_librarys_constructor_changes_no_file_during_a_restore(tmp_path: Path) -> None:
    (tmp_path / "library.c").write_text("""
#include <stdio.h>
__attribute__((constructor)) static void start(void)
{
    FILE *log = fopen("starts", "a");
    fputs("x", log);
    fclose(log);
    if (rename("stale", "older"))
        remove("older");
}
""")
    library = tmp_path / "library.so"
    output(need("cc"), "-shared", "-fPIC", tmp_path / "library.c", "-o", library)
    built = tmp_path / "program"
    source = PROGRAMS / "files_random.c"
    output(BUILD / "bin/keelcc", "-D_GNU_SOURCE", source, "-Wl,--no-as-needed", library, "-o", built)
    trial = Trial(tmp_path)
    trial.recover("replay", "death1", SELDOM, "-n", "1", built, 1, 40, 1)
    assert tree(trial.folder) == undisturbed(tmp_path, "-n", "1", built, 1, 40)


def test_a_change_past_the_limit_is_announced_and_never_gone_back_over(tmp_path: Path) -> None:
    trial = Trial(tmp_path)
    (trial.folder / "input").write_text("x" * 2000)
    result = trial.run(
        SELDOM, "--undo-limit=1K", "-n", "2", program("files_shared"), "mapped_by_both", status=1
    )
    assert "until the next checkpoint the job cannot roll back" in result.stderr
    assert "cannot go back to its last checkpoint" in result.stderr
    assert not result.named("started", incarnation=2)


def test_variables_left_over_from_another_job_do_nothing(tmp_path: Path) -> None:
    address = run(tmp_path, "-n", "1", "printenv", "KEEL_FILES").stdout.strip()
    leftover = f'KEEL_FILES={address} exec "$0" 1 100'
    run(tmp_path, "--protect", "none", "-n", "1", "sh", "-c", leftover, program("files_random"))
    assert (tmp_path / "rank0/seen").exists()
