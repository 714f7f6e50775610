"""Programs as Debian built them for MPICH, with each rank killed once."""

import re

from harness import BUILD, run
from toolchain import PROGRAMS, need, output

SCALAPACK = "/usr/lib/x86_64-linux-gnu/scalapack/mpich-tests"

# Four sizes, three block sizes and two grids. Condition estimates are off: they read an unset variable.
LU_INPUT = """'LU'
'two ranks'
'LU.out'
6
4
100 200 300 400
100 200 300 400
3
8 16 32
1
2
1
2
2
1 2
2 1
1.0
F
"""


def run_with_kills(folder, receives, *command):
    """Each rank dies when it has come to its number in `receives`, and must replay alone."""
    tool = folder / "tool.so"
    output("cc", "-shared", "-fPIC", f"-I{BUILD}/include", PROGRAMS / "tools/kill_at_receive.c", "-o", tool)
    kills = {f"KILL_RANK_{rank}": str(number) for rank, number in enumerate(receives)}
    result = run(folder, "-n", len(receives), *command, env={"LD_PRELOAD": str(tool), **kills})
    result.assert_replayed(*range(len(receives)))
    return result


def test_netpipe_whose_messages_depend_on_the_clock(tmp_path):
    result = run_with_kills(tmp_path, (120, 60), need("NPmpich2"), "-u", 4, "-p", 0, "-o", "table")
    sizes = ["1", "2", "3", "4"]
    assert re.findall(r"\d+: +(\d+) bytes", result.stdout + result.stderr) == sizes
    assert [line.split()[0] for line in (tmp_path / "table").read_text().splitlines()] == sizes


def test_scalapacks_tester_in_fortran(tmp_path):
    (tmp_path / "LU.dat").write_text(LU_INPUT)
    result = run_with_kills(tmp_path, (3000, 1000), need(f"{SCALAPACK}/xdlu"))
    assert re.findall(r"(?m)^WALL .* (\w+)$", result.stdout) == ["PASSED"] * 24
    assert result.stdout.count("24 tests completed and passed") == 1
