"""keel run puts Keel in the place of the MPI that a program was built with."""

import sys

import pytest

from toolchain import BUILD, HELLO, PEERS, PROGRAMS, assert_greets, attempt, need, on_two_ranks, output

CONDA = PEERS / "mpich5"
KEEL_RUN = [BUILD / "bin/keel", "run", "-n", 3]

# Loads the library named by its argument, as mpi4py and Julia do.
LOAD_BY_PATH = """
import ctypes, sys
mpi, rank, ranks = ctypes.CDLL(sys.argv[1]), ctypes.c_int(), ctypes.c_int()
version, world = ctypes.create_string_buffer(8192), ctypes.c_void_p(int(sys.argv[2], 16))
mpi.MPI_Init(None, None)
mpi.MPI_Get_library_version(version, ctypes.byref(rank))
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
mpi.MPI_Comm_size(world, ctypes.byref(ranks))
print(version.value[:4].decode(), rank.value, "of", ranks.value)
mpi.MPI_Finalize()
"""


def library(folder, name, source):
    (folder / f"{name}.c").write_text(source)
    output("cc", "-shared", "-fPIC", f"{name}.c", "-o", f"lib{name}.so", cwd=folder)
    return folder / f"lib{name}.so"


def test_a_program_of_debians_mpich_runs_also_behind_a_script(tmp_path):
    output(need("mpicxx.mpich"), "-Wl,--no-as-needed", "-x", "c++", HELLO, cwd=tmp_path)
    assert_greets(tmp_path / "a.out")
    assert_greets("sh", "-c", "./a.out; exit $?", cwd=tmp_path)


@pytest.mark.parametrize("flags", [["-lmpi"], ["-DMPI_ABI", "-lmpi_abi"]], ids=["mpich", "standard"])
def test_an_rpath_does_not_bring_mpich_back(flags, tmp_path):
    need(CONDA / "include/mpi.h")
    rpath = f"-Wl,--disable-new-dtags,-rpath,{CONDA}/lib,-z,now,--allow-shlib-undefined"
    output("cc", f"-I{CONDA}/include", HELLO, f"-L{CONDA}/lib", rpath, *flags, cwd=tmp_path)
    assert_greets(tmp_path / "a.out")


@pytest.mark.parametrize(
    ("path", "world"),
    [("/elsewhere/libmpi.so.12.4.3", "44000000"), ("libmpich.so", "44000000"), ("./libmpi_abi.so.1", "101")],
)
def test_a_library_opened_by_the_program_is_keels(path, world):
    assert_greets(sys.executable, "-c", LOAD_BY_PATH, path, world)


def test_mpichs_cxx_classes_work_on_top_of_keel(tmp_path):
    output(need("mpicxx.mpich"), PROGRAMS / "classes.cxx", cwd=tmp_path)
    assert on_two_ranks(tmp_path / "a.out") == ["21 2 5", "21 2 5"]


def test_the_users_preload_is_kept(tmp_path):
    tool = library(
        tmp_path, "tool", '#include <stdio.h>\nint MPI_Finalize() { puts("seen"); return PMPI_Finalize(); }'
    )
    assert on_two_ranks(BUILD / "tests/hello", LD_PRELOAD=tool).count("seen") == 2


def test_a_script_that_drops_the_preload_cannot_be_protected(tmp_path):
    output(need("mpicc.mpich"), HELLO, cwd=tmp_path)
    script = ["sh", "-c", "LD_PRELOAD= exec ./a.out"]
    done = attempt(*KEEL_RUN, *script, cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.count("LD_PRELOAD has lost") == 1
    assert_greets("--protect", "none", *script, cwd=tmp_path)


def test_a_library_may_need_static_thread_storage(tmp_path):
    big = library(
        tmp_path,
        "big",
        '__thread char b[6000] __attribute__((tls_model("initial-exec"))); char *f() { return b; }',
    )
    output(BUILD / "bin/keelcc", HELLO, "-Wl,--no-as-needed", big, cwd=tmp_path)
    assert_greets(tmp_path / "a.out")


def assert_refused(done, built_for="Open MPI"):
    assert done.returncode == 126 and done.stdout == ""
    assert done.stderr.count(f"built for {built_for}") == 1 and "keelcc" in done.stderr


def test_a_program_of_open_mpi_is_refused_once(tmp_path):
    output(need("mpicc.openmpi"), HELLO, cwd=tmp_path)
    assert_refused(attempt(*KEEL_RUN, tmp_path / "a.out"))


@pytest.mark.parametrize(
    ("name", "built_for"), [("libmpi.so.40", "Open MPI"), ("libmpich.so.10", "another MPI")]
)
def test_opening_another_mpi_is_refused_once(name, built_for):
    assert_refused(attempt(*KEEL_RUN, sys.executable, "-c", LOAD_BY_PATH, name, "0"), built_for)
