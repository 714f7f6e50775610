"""A sample of `make hardship`: recovery where the newer system calls fail."""

import subprocess
import sys

from harness import Job, program

OLD_KERNEL = (program("old_kernel"),)

PROBE = """
import ctypes, errno, fcntl, mmap, os
def refusal(deed):
    try:
        deed()
    except OSError as error:
        return errno.errorcode[error.errno]
libc = ctypes.CDLL(None, use_errno=True)
memory = mmap.mmap(-1, 4096)
print(
    refusal(lambda: fcntl.ioctl(os.open("/proc/self/pagemap", os.O_RDONLY), 0xC0606610, bytes(96))),
    refusal(lambda: memory.madvise(23)),
    libc.process_vm_readv(os.getpid(), None, 0, None, 0, 0) and errno.errorcode[ctypes.get_errno()],
)
"""


def test_the_calls_do_fail():
    done = subprocess.run(
        [*OLD_KERNEL, sys.executable, "-c", PROBE], capture_output=True, text=True, check=True
    )
    assert done.stdout == "ENOTTY EINVAL EPERM\n"


def test_ranks_are_replayed(tmp_path):
    with Job(tmp_path, "-n", 4, program("window"), "crash", prefix=OLD_KERNEL) as job:
        result = job.finish()
    assert "scenarios passed" in result.stdout and result.named("died")
