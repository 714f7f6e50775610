"""Command lines written for other launchers."""

import re
import shutil

import pytest

from harness import BUILD, KEEL, Job, keel, program, run
from steering import assert_right, kill_at_gate, ring
from toolchain import attempt, output

ODD = 'it\'s $HOME; `a` "b" \\'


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
        (["--mca", "btl", "self", "true"], 2, "--mca is not supported: "),
        (["-genvnone", "true"], 2, "-genvnone is not supported: "),
        (["--map-by", "socket:PE=2", "true"], 2, "--map-by socket:PE=2 is not supported"),
        (["--map-by", "ppr:2:socket", "true"], 2, "--map-by ppr:2:socket is not supported"),
        (["--map-by", "node", "true"], 2, "needs -n"),
        (["--bind-to", "numa", "true"], 2, "--bind-to takes one of"),
        (["--tag-with", "%h", "true"], 2, "%h"),
        (["--tag-ouptut", "true"], 2, "did you mean --tag-output?"),
        (["-n", 1, "true", ":", "-host", "localhost", "true"], 2, "-host is not supported for one of"),
        (["-n", 1, "true", ":", "-n", 0, "true"], 2, "number of ranks"),
        (["-n", 1, "true", ":", "-n", 1], 2, "no program"),
        (["-n", 1, "true", ":", "-n", 1, "./missing"], 127, "missing"),
    ],
)
def test_mistakes_are_named(words, status, message):
    assert message in keel("run", *words, status=status).stderr


@pytest.mark.parametrize(
    ("words", "out", "err"),
    [
        (["-l"], "[{}] ", "[{}] "),
        (["-prepend-rank"], "[{}] ", "[{}] "),
        (["--tag-output"], "[1,{}]<stdout>: ", "[1,{}]<stderr>: "),
        (["--tag-with", "%%r%s%r:"], "%rstdout{}:", "%rstderr{}:"),
    ],
)
def test_output_is_tagged(words, out, err):
    done = keel("run", "-q", "-n", 2, *words, "sh", "-c", r"printf 'a\n\nb'; echo c >&2")
    assert sorted(done.stdout.splitlines()) == [
        out.format(r) + text for r in (0, 1) for text in ("", "a", "b")
    ]
    assert sorted(done.stderr.splitlines()) == [err.format(r) + "c" for r in (0, 1)]


def test_tagged_lines_are_shown_once_after_a_replay(tmp_path):
    with Job(tmp_path, "-l", *ring("1:7:gate")) as job:
        kill_at_gate(job, tmp_path, 7, 1)
        result = job.finish()
    result.assert_replayed(1)
    assert_right(re.sub(r"^\[(\d)\] rank \1 ", r"rank \1 ", result.stdout, flags=re.MULTILINE))
    assert all(line.startswith("[") for line in result.stdout.splitlines())


@pytest.mark.parametrize(
    ("words", "ranks"),
    [
        ("-ppn 3", 3),
        ("-ppn 3 -n 2", 2),
        ("-host localhost:5 -N 2", 2),
        ("-host localhost --map-by ppr:3:node", 3),
        ("--map-by :OVERSUBSCRIBE -c 2", 2),
    ],
)
def test_ranks_for_each_host(words, ranks):
    assert keel("run", *words.split(), "echo", "x").stdout == "x\n" * ranks


def test_a_program_warns_if_another_launcher_started_it():
    assert "start it with keel run" in attempt(program("hello"), PMI_SIZE=2).stderr
    assert not attempt(program("hello"), PMI_SIZE=1).stderr
    assert not attempt(KEEL, "run", "-q", "-n", 2, program("hello"), SLURM_STEP_NUM_TASKS=2).stderr


def test_a_later_program_has_its_own_exports():
    show = ("sh", "-c", "echo $KEEL_RANK$A$B")
    done = keel("run", "-x", "A=a", "-x", "B=b", *show, ":", "-x", "B=c", *show)
    assert sorted(done.stdout.split()) == ["0ab", "1ac"]
