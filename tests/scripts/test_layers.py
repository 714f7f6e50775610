"""The check that keeps the layers pointing one way."""

import subprocess
import sys

import pytest

import layers


def check(src, file, text):
    (src / "CMakeLists.txt").write_text("foreach(layer base log mpi job)\nendforeach()\n")
    (src / file).parent.mkdir(parents=True)
    (src / file).write_text(f"/* first line */\n{text}\n")
    return subprocess.run([sys.executable, layers.__file__, src], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("log/a.c", '#include "log/a.h"'),
        ("log/a.c", '#include "base/a.h"'),
        ("base/a.c", "#include <sys/mman.h>"),
        ("mpi/deep/a.c", "#include <mpi.h>"),
        ("job/store/a.h", '#include "log/a.h"'),
    ],
)
def test_a_layer_may_use_itself_and_those_below(tmp_path, file, line):
    done = check(tmp_path, file, line)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "line", "reason"),
    [
        ("base/a.c", '#include "log/a.h"', "base may not use log"),
        ("base/deep/a.h", "  #  include <job/store/a.h>", "base may not use job"),
        ("base/a.c", '#include "./log/a.h"', "base may not use log"),
        ("base/a.c", '#include "../log/a.h"', "name it from src/"),
        ("log/a.c", "#include <mpi.h>", "only the layer mpi"),
        ("job/a.c", '#include "mpich/mpi.h"', "only the layer mpi"),
        ("job/a.c", '#include "mpi/bodies.h"', "only the layer mpi"),
    ],
)
def test_any_other_include_is_named(tmp_path, file, line, reason):
    done = check(tmp_path, file, line)
    assert done.returncode == 1
    assert f"{file}:2:" in done.stderr
    assert reason in done.stderr


def test_a_folder_that_is_no_layer_does_not_escape_the_check(tmp_path):
    done = check(tmp_path, "extra/a.c", "")
    assert done.returncode == 1
    assert "belongs to no layer" in done.stderr
