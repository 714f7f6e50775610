"""The compiler wrappers, and how build systems find Keel."""

import re
import shlex

import pytest

from toolchain import BUILD, HELLO, PROGRAMS, assert_greets, attempt, install_in, need, output

KEELCC = BUILD / "bin/keelcc"
CUSTOMARY = BUILD / "lib/keel/mpi/bin"
FORTRAN_HELLO = PROGRAMS / "fortran/hello.f90"


def needed_libraries(program):
    return re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d", program))


@pytest.mark.parametrize(("abi", "library"), [("mpich", "libmpi.so.12"), ("standard", "libmpi_abi.so.1")])
def test_keelcc_builds_for_each_interface(abi, library, tmp_path):
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    output(KEELCC, "--abi", abi, *strict, "-c", HELLO, cwd=tmp_path)
    output(KEELCC, f"--abi={abi}", "-Wl,--as-needed", "hello.o", cwd=tmp_path)
    assert needed_libraries(tmp_path / "a.out") == [library, "libkeel.so", "libc.so.6"]
    assert_greets(tmp_path / "a.out")
    assert output(tmp_path / "a.out") == "Keel 0 of 1\n"


def test_the_customary_names_work(tmp_path):
    need("c++")
    output(CUSTOMARY / "mpicxx", "-Wall", "-pedantic", "-Werror", "-x", "c++", HELLO, cwd=tmp_path)
    for launcher in ("mpiexec", "mpirun"):
        assert output(CUSTOMARY / launcher, "-np", 2, tmp_path / "a.out").count("of 2") == 2
    assert not list((BUILD / "bin").glob("mpi*"))


def test_arguments_reach_the_compiler_as_they_are():
    arguments = ["-c", "a b.c", '-DX="$y `z`"', "", "*"]
    assert output(KEELCC, *arguments, KEEL_CC=r"printf %s\n").split("\n")[1:-1] == arguments
    shown = output(KEELCC, "-show", *arguments, KEEL_CC=r"printf %s\n")
    assert output("sh", "-c", shown).split("\n")[1:-1] == arguments


def test_the_wrapper_takes_no_flags_from_a_variable_that_shares_a_name_with_its_own():
    assert output(KEELCC, "--showme:compile", extra="-DSTRAY") == f"-I{BUILD}/include\n"


def test_the_queries():
    assert output(KEELCC, "--showme:compile") == f"-I{BUILD}/include\n"
    assert output(KEELCC, "-compile-info", KEEL_CC="other") == f"other -I{BUILD}/include\n"
    assert "-lmpi_abi" in output(KEELCC, "--abi", "standard", "--showme:link").split()
    assert output(KEELCC, "--showme:version").startswith("keelcc: Keel ")
    assert output(KEELCC, "--version", KEEL_CC="cc") == output("cc", "--version")
    assert attempt(KEELCC, "-v").returncode == 0


@pytest.mark.parametrize("arguments", [["--abi"], ["--abi", "openmpi"], ["--showme:all"], ["-static", "a.c"]])
def test_a_bad_argument_gets_one_line(arguments):
    done = attempt(KEELCC, *arguments)
    assert done.returncode == 2 and re.fullmatch(r"keelcc: .*\n", done.stderr)


@pytest.mark.parametrize("name", ["with space, comma", "with:colon"])
def test_a_moved_installation_works(name, tmp_path):
    moved = install_in(tmp_path / name)
    assert str(BUILD) not in output(moved / "bin/keelcc", "-show")
    output(moved / "lib/keel/mpi/bin/mpicc", HELLO, cwd=tmp_path)
    assert_greets(tmp_path / "a.out", build=moved)


@pytest.mark.parametrize(
    ("package", "compiler", "source"),
    [("keel", "cc", HELLO), ("keel-standard", "cc", HELLO), ("keel-fortran", "gfortran", FORTRAN_HELLO)],
)
def test_pkg_config_finds_keel(package, compiler, source, tmp_path):
    need(compiler)
    flags = output(need("pkg-config"), "--cflags", "--libs", package, PKG_CONFIG_PATH=BUILD / "lib/pkgconfig")
    output(compiler, source, *shlex.split(flags), cwd=tmp_path)
    assert output(tmp_path / "a.out") == "Keel 0 of 1\n"


def test_cmake_finds_keel(tmp_path):
    need("c++")
    need(BUILD / "bin/keelfort")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C CXX Fortran)
        find_package(MPI 4.1 REQUIRED)
        message(STATUS "has ${{MPI_Fortran_HAVE_F77_HEADER}} ${{MPI_Fortran_HAVE_F90_MODULE}} "
                       "${{MPI_Fortran_HAVE_F08_MODULE}} ${{MPIEXEC_EXECUTABLE}}")
        add_executable(in_c "{HELLO}")
        target_link_libraries(in_c MPI::MPI_C)
        add_executable(in_fortran "{FORTRAN_HELLO}")
        target_link_libraries(in_fortran MPI::MPI_Fortran)
    """)
    said = output("cmake", "-G", "Ninja", "-B", "out", f"-DMPI_HOME={CUSTOMARY.parent}", cwd=tmp_path)
    assert f"has TRUE TRUE TRUE {CUSTOMARY}/mpiexec" in said
    output("cmake", "--build", "out", cwd=tmp_path)
    assert output(tmp_path / "out/in_c") == "Keel 0 of 1\n"
    assert_greets(tmp_path / "out/in_fortran")
