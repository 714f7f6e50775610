"""Makes the mechanical parts of the MPI binding from the tables in src/mpi/interface."""

import argparse
from pathlib import Path

import c_entries
import c_header
import fortran_entries
import fortran_modules
import tables

SOURCES = Path(__file__).resolve().parent.parent


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing is compiled again for it."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binding", choices=("mpich", "standard", "fortran"))
    parser.add_argument("include", type=Path, help="the folder for what programs include")
    parser.add_argument("private", type=Path, help="the folder for what the library is compiled from")
    arguments = parser.parse_args()

    binding, include, private = arguments.binding, arguments.include, arguments.private
    if binding == "fortran":
        defined = tables.defined_in(SOURCES.glob("fortran/*.c"))
        write(include / "mpif.h", fortran_modules.header())
        write(private / "mpi/fortran/bodies.h", fortran_entries.prototypes(defined))
        write(private / "entries.c", fortran_entries.entries(defined))
        for module in ("keel_mpi_types", "mpi", "mpi_f08"):
            write(private / f"{module}.f90", fortran_modules.module(module))
    else:
        defined = tables.defined_in(SOURCES.rglob("*.c"))
        write(include / "mpi.h", c_header.header(binding))
        write(private / "mpi/bodies.h", c_entries.prototypes(binding, defined))
        write(private / "entries.c", c_entries.entries(binding, defined))


if __name__ == "__main__":
    main()
