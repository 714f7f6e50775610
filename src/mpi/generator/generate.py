"""Makes the mechanical parts of the MPI binding from the tables in src/mpi/interface."""

import argparse
from pathlib import Path

import c_entries
import c_header

SOURCES = Path(__file__).resolve().parent.parent


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing is compiled again for it."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binding", choices=("mpich", "standard"))
    parser.add_argument("include", type=Path, help="the folder for what programs include")
    parser.add_argument("private", type=Path, help="the folder for what the library is compiled from")
    arguments = parser.parse_args()

    defined = c_entries.defined_bodies(SOURCES.rglob("*.c"))
    write(arguments.include / "mpi.h", c_header.header(arguments.binding))
    write(arguments.private / "mpi/bodies.h", c_entries.prototypes(arguments.binding, defined))
    write(arguments.private / "entries.c", c_entries.entries(arguments.binding, defined))


if __name__ == "__main__":
    main()
