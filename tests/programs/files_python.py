"""Python's ways with files, in a folder that holds "counter" and "stale". Dies once.

The argument is the path of the MPI library.
"""

import ctypes
import mmap
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path


def die_once() -> None:
    """The mark is where Keel leaves files alone."""
    mark = Path(os.environ.get("FILES_MARKS", "/nowhere"), "__pycache__")
    if mark.parent.exists() and not mark.exists():
        mark.mkdir()
        os.kill(os.getpid(), signal.SIGKILL)


def step(number: int) -> None:
    import sqlite3  # an import after the checkpoint is part of the test

    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as latest:
        latest.write(str(int(Path("counter").read_text()) + 1))
    Path(latest.name).replace("counter")
    Path(f"steps/{number}").mkdir(parents=True)
    shutil.copy("counter", f"steps/{number}/copy")
    database = sqlite3.connect("table.db")
    database.execute("create table if not exists steps (number primary key)")
    database.execute("insert into steps values (?)", (number,))
    database.commit()
    database.close()
    if number == 2:
        Path("stale").unlink()
        shutil.rmtree("steps/0")


def main() -> None:
    mpi = ctypes.CDLL(sys.argv[1])
    Path("mapped").write_bytes(bytes(8))
    with (
        Path("log").open("x") as log,
        Path("mapped").open("r+b") as file,
        mmap.mmap(file.fileno(), 0) as mapped,
    ):
        log.write("start\n")
        mpi.MPI_Init(None, None)
        for number in range(5):
            print("step", number, file=log, flush=True)
            mapped[0] += 1
            step(number)
            if number == 3:
                die_once()
    mpi.MPI_Finalize()


main()
