"""The three Fortran bindings, in programs built with Keel and in the same programs built with MPICH."""

import pytest

from harness import run
from toolchain import BUILD, PROGRAMS, attempt, need, on_two_ranks, output

SOURCES = PROGRAMS / "fortran"
KEELFORT = BUILD / "bin/keelfort"


@pytest.mark.parametrize("source", ["header.f", "use_mpi.f90", "use_mpi_f08.f90"])
@pytest.mark.parametrize("wrapper", [KEELFORT, "mpifort.mpich"], ids=["keel", "mpich"])
def test_a_program_passes(wrapper, source, tmp_path):
    need("gfortran")
    output(need(wrapper), "-O1", SOURCES / "check.f90", SOURCES / source, "-o", "program", cwd=tmp_path)
    assert on_two_ranks("./program", cwd=tmp_path) == []


@pytest.mark.parametrize("wrapper", [KEELFORT, "mpifort.mpich"], ids=["keel", "mpich"])
def test_ranks_killed_with_requests_and_units_open_replay(wrapper, tmp_path):
    need("gfortran")
    output(need(wrapper), "-O1", SOURCES / "check.f90", SOURCES / "killed.f90", "-o", "program", cwd=tmp_path)
    result = run(tmp_path, "-n", 3, "./program")
    result.assert_replayed(0, 1)
    steps = [f"step {step}" for step in range(1, 31)]
    assert result.stdout.splitlines() == steps
    for rank in range(3):
        assert (tmp_path / f"steps.{rank}").read_text().splitlines() == steps


def test_the_header_is_also_free_form_and_clean(tmp_path):
    (tmp_path / "free.f90").write_text("implicit none\ninclude 'mpif.h'\nend\n")
    output(need(KEELFORT), "-fsyntax-only", "-std=f2008", "-Wall", "-Werror", "free.f90", cwd=tmp_path)


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_a_module_catches_a_wrong_argument(module, tmp_path):
    (tmp_path / "wrong.f90").write_text(f"use {module}\ncall MPI_Barrier(1.5, ierror)\nend\n")
    done = attempt(need(KEELFORT), "-fsyntax-only", "wrong.f90", cwd=tmp_path)
    assert done.returncode != 0 and "mpi_barrier" in done.stderr.lower()


def test_a_profiling_tool_for_c_sees_the_calls_of_fortran(tmp_path):
    (tmp_path / "tool.c").write_text(
        "#include <mpi.h>\n#include <stdio.h>\n"
        'int MPI_Finalize(void) { puts("seen"); return PMPI_Finalize(); }\n'
    )
    output(BUILD / "bin/keelcc", "-c", "tool.c", cwd=tmp_path)
    output(need(KEELFORT), SOURCES / "hello.f90", "tool.o", cwd=tmp_path)
    assert on_two_ranks("./a.out", cwd=tmp_path).count("seen") == 2
