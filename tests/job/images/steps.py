"""Python with threads, an event loop and late imports, across restores. The argument is the MPI library."""

import asyncio
import ctypes
import importlib
import os
import sys
import threading
from pathlib import Path

WORLD, INT, SUM = 0x44000000, 0x4C000405, 0x58000003
LATE_MODULES = ["decimal", "sqlite3", "lzma", "bz2", "hashlib"]

mpi = ctypes.CDLL(sys.argv[1])


def total(value: int) -> int:
    result = ctypes.c_int()
    mpi.MPI_Allreduce(ctypes.byref(ctypes.c_int(value)), ctypes.byref(result), 1, INT, SUM, WORLD)
    return result.value


async def main() -> None:
    rank = ctypes.c_int()
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(WORLD, ctypes.byref(rank))
    pid, step, done = os.getpid(), 0, threading.Event()
    waiter = threading.Thread(target=done.wait, args=(1000,))
    waiter.start()
    with Path(f"steps.{rank.value}").open("w") as file:
        while not done.is_set():
            assert await asyncio.to_thread(sum, range(step)) == step * (step - 1) // 2
            assert total(step) == 2 * step
            assert os.getpid() == pid
            assert waiter.is_alive()
            importlib.import_module(LATE_MODULES[step // 10 % len(LATE_MODULES)])
            print("step", step, file=file, flush=True)
            if rank.value == 0:
                print("step", step, flush=True)
            if total(rank.value == 0 and Path("stop").exists()):
                done.set()
            await asyncio.sleep(0.001)
            step += 1
    waiter.join()
    mpi.MPI_Finalize()


asyncio.run(main())
