"""Command lines written for other launchers."""

import shutil

import pytest

from harness import BUILD, keel, program, run
from toolchain import output

ODD = "it's $HOME; `a` \"b\" \\"


def test_several_programs_make_one_job_and_replay(tmp_path):
    (tmp_path / ODD).mkdir()
    other = shutil.copy(program("whereabouts"), tmp_path / ODD / "other")
    first = ["-genv", "ALL", "a", "-env", "OWN", "b", "-n", 1, program("whereabouts"), ":"]
    second = ["-wdir", ODD, "-env", f"OWN={ODD}", "-np", 2, other, ODD]
    result = run(tmp_path, *first, ":", *second)
    result.assert_replayed(0, 1)
    assert sorted(result.stdout.splitlines()) == [
        f"0 of 3|0|{tmp_path.name}|a|b|:",
        f"1 of 3|1|{ODD}|a|{ODD}|{ODD}",
        f"2 of 3|1|{ODD}|a|{ODD}|{ODD}",
    ]


def test_one_program_with_a_folder_and_variables(tmp_path):
    (tmp_path / "sub").mkdir()
    words = ["--oversubscribe", "-x", "PATH", "-x", "ALL=a=b", "-env", "OWN", "", "-wdir", "sub", "-n", 2]
    result = run(tmp_path, *words, "--", program("whereabouts"), "-x")
    assert sorted(result.stdout.splitlines()) == [f"{rank} of 2|0|sub|a=b||-x" for rank in range(2)]


def test_under_the_name_mpiexec_every_colon_joins():
    said = output(BUILD / "lib/keel/mpi/bin/mpiexec", "echo", "a", ":", "echo", "b")
    assert sorted(said.split()) == ["a", "b"]
    assert keel("run", "echo", "a", ":", "echo", "b").stdout == "a : echo b\n"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-genv", "A"], 2, "name and its value"),
        (["-wdir"], 2, "needs a value"),
        (["-n", 1, "true", ":", "-n", 0, "true"], 2, "number of ranks"),
        (["-n", 1, "true", ":", "-n", 1], 2, "no program"),
        (["-n", 1, "true", ":", "-n", 1, "./missing"], 127, "missing"),
    ],
)
def test_mistakes_are_named(words, status, message):
    assert message in keel("run", *words, status=status).stderr
