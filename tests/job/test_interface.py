"""Holds Keel's headers and libraries against those of MPICH, for both binary interfaces."""

import re
from pathlib import Path

import pytest

from toolchain import BUILD, PEERS, need, on_two_ranks, output

DEBIAN = Path("/usr/include/x86_64-linux-gnu/mpich")
HEADER = BUILD / "include/mpi.h"
CONDA = PEERS / "mpich5/include"

# The standard's number, which MPICH's interface does not fix, and what is private to MPICH's header.
UNLIKE = {"MPI_VERSION", "MPI_SUBVERSION"}
PRIVATE = re.compile(r"MPI_(FILE_DEFINED|H_ABI|PROTO_H_INCLUDED|T_\w+_INVALID)$")

# In MPICH 4.0 the second is a null handle, the third an int, and the functions lack a const.
CHANGED_SINCE_DEBIAN = {
    "MPI_SUBVERSION",
    "MPI_INTEGER16",
    "MPI_DISPLACEMENT_CURRENT",
    "MPI_Pready_list",
    "PMPI_Pready_list",
}

# Functions of MPI 1, which the standard interface does not have.
REMOVED = "Address|Errhandler_(create|get|set)|Type_(extent|hindexed|hvector|lb|struct|ub)"
# Debian's Fortran library also has the names that MPI_Remove_error_class and its like had in a draft.
FORTRAN_NAMES = r"p?mpir?_(?!delete_error)[a-z0-9_]+[a-z0-9]_"

PROBE = """
#include HEADER
#include <cstdio>
#include <cstddef>
#include <typeinfo>
extern "C" int MPIR_Dup_fn(MPI_Comm, int, void *, void *, void *, int *) { return 0; }
static long value(const void *pointer) { return pointer == (void *)MPIR_Dup_fn ? -99 : (long)pointer; }
#define TYPE(it) std::printf(#it " %s\\n", typeid(it).name());
#define VARIABLE(it) std::printf(#it " %s\\n", typeid(decltype(it) *).name());
#define CONSTANT(it) std::printf(#it " %s %ld\\n", typeid(+it).name(), value((void *)(long)(it)));
#define LAYOUT(type) std::printf(#type ".layout %zu %zu %zu %zu %zu\\n", sizeof(type), alignof(type), \\
    offsetof(type, MPI_SOURCE), offsetof(type, MPI_TAG), offsetof(type, MPI_ERROR));
"""


def describe(header, folder):
    """What a C++ compiler makes of each name of the standard in the header: its type, and any value."""
    flags = ["-DMPICH_SKIP_MPICXX", f"-I{header.parent}"]
    text = re.sub(r'"[^"\n]*"', "", output("cc", "-E", "-P", *flags, header))
    macros = set(
        re.findall(r"^#define (MPI_\w+) \S", output("cc", "-E", "-dM", *flags, header), re.MULTILINE)
    )
    enums = re.findall(r"\benum\b(?! QMPI)[^{;(]*\{(.*?)\}", text, re.DOTALL)
    enumerators = set(re.findall(r"\bMPI_\w+", " ".join(enums)))
    variables = set(re.findall(r"^extern[^;(]*\b(MPI_[A-Z0-9_]+)\s*;", text, re.MULTILINE))
    others = set(re.findall(r"\bP?MPI_(?:T_|F08_)?\w*[a-z]\w*", text)) - {"MPI_internal"}
    others = {name for name in others if not re.fullmatch(r"MPI_ABI_\w+|MPI_T_\w+_t", name)}

    lines = [f"CONSTANT({name})" for name in macros | enumerators if "_FMT_" not in name]
    lines += [f"VARIABLE({name})" for name in variables] + [f"TYPE({name})" for name in others]
    lines += [f"LAYOUT({name})" for name in others & {"MPI_Status", "MPI_F08_status"}]
    source = folder / "probe.cpp"
    source.write_text(PROBE + "int main() {\n" + "\n".join(lines) + "\n}\n")
    output(need("c++"), "-w", f'-DHEADER="{header}"', *flags, source, "-o", folder / "probe")
    return dict(line.split(" ", 1) for line in output(folder / "probe").splitlines())


def differences(ours, theirs):
    return {
        name: (ours.get(name), fact)
        for name, fact in theirs.items()
        if ours.get(name) != fact and not PRIVATE.match(name)
    }


def test_the_header_matches_that_of_mpich_5(tmp_path):
    theirs = describe(need(CONDA / "mpi.h"), tmp_path)
    ours = describe(HEADER, tmp_path)
    assert differences(ours, theirs).keys() == UNLIKE
    assert ours.keys() - theirs.keys() == set()


def test_the_header_matches_that_of_debians_mpich(tmp_path):
    theirs = describe(need(DEBIAN / "mpi.h"), tmp_path)
    # MPICH 4.0 has long where MPICH 5 has long long, which is the same to a binary.
    (tmp_path / "mpi.h").write_text(HEADER.read_text().replace("typedef long long", "typedef long"))
    assert differences(describe(tmp_path / "mpi.h", tmp_path), theirs).keys() == CHANGED_SINCE_DEBIAN


def test_the_standard_header_matches_the_reference(tmp_path):
    theirs = describe(need(CONDA / "mpi_abi.h"), tmp_path)
    ours = describe(BUILD / "include/keel/standard/mpi.h", tmp_path)
    assert differences(ours, theirs) == {}
    assert ours.keys() - theirs.keys() == set()


def fortran_constants(header):
    found = re.findall(r"(?i)\b(MPI_\w+) *= *(-?\d+)(-\d+)?", header.read_text())
    return {name.upper(): int(value) + int(less or 0) for name, value, less in found}


def test_the_fortran_constants_match_those_of_mpich_5():
    theirs = fortran_constants(need(CONDA / "mpif.h"))
    assert len(theirs) > 200
    assert differences(fortran_constants(BUILD / "include/mpif.h"), theirs).keys() == UNLIKE


def exports(library):
    return {line.split()[-1] for line in output("nm", "-D", "--defined-only", library).splitlines()}


@pytest.mark.parametrize(
    ("ours", "theirs", "names"),
    [
        ("libmpi.so.12", PEERS / "mpich5/lib/libmpi.so.12", r"P?MPI_\w+"),
        ("libmpi_abi.so.1", PEERS / "mpich5/lib/libmpi_abi.so.1", rf"P?MPI_(?!({REMOVED})$)\w+"),
        ("libmpich.so.12", "/usr/lib/x86_64-linux-gnu/libmpich.so.12", r"P?MPI_\w+"),
        ("libmpifort.so.12", PEERS / "mpich5/lib/libmpifort.so.12", FORTRAN_NAMES),
        ("libmpichfort.so.12", "/usr/lib/x86_64-linux-gnu/libmpichfort.so.12", FORTRAN_NAMES),
    ],
)
def test_a_library_has_every_name_of_the_standard_that_mpichs_has(ours, theirs, names):
    wanted = {name for name in exports(need(theirs)) if re.fullmatch(names, name)}
    assert len(wanted) > 1000
    assert wanted - exports(BUILD / "lib" / ours) == set()


@pytest.mark.parametrize("library", ["libmpi.so.12", "libmpi_abi.so.1"])
def test_a_library_shows_none_of_its_inside(library):
    names = exports(BUILD / "lib" / library)
    assert {name for name in names if not re.match(r"P?MPI[IRX]?_|keel_foreign_", name)} == set()


@pytest.mark.parametrize("program", ["unsupported", "profiled", "standard/unsupported", "standard/profiled"])
def test_a_program_of_the_interface_passes(program):
    assert on_two_ranks(BUILD / "tests" / program) == []
