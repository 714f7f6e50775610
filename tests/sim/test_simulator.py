"""The simulator has teeth: it finds each fault of plantings.py, and says so in a way that can be followed."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from plantings import PLANTINGS

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KEEL_BUILD", ROOT / "build")).resolve()
SIMULATOR = BUILD / "tests" / "keel-sim"
SEEDS = "200000"  # it stops at the first that fails
FAILURE = re.compile(
    r'^seed (\d+) breaks "(never wrong|never stuck|the least loss|bounded)": .+$', re.MULTILINE
)


def plant(text, planting):
    for old, new in planting.edits.items():
        assert text.count(old) == 1, f"{planting.name}: src/{planting.file} no longer has this once: {old}"
        text = text.replace(
            old, new.replace("OLD", old).replace("PLANTED", f'sim_planted("{planting.name}")')
        )
    return text


def compiler():
    """The command that has compiled the simulator, without its files."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(next(each["command"] for each in commands if each["file"].endswith("sim/main.c")))
    return [*words[: words.index("-o")], "-w", "-g0"]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A simulator with all the plantings. The copies are linked first, and so take the real files' places."""
    folder = tmp_path_factory.mktemp("planted")
    copies = {}
    for planting in PLANTINGS:
        copy = copies.setdefault(planting.file, folder / planting.file.replace("/", "_"))
        source = copy if copy.exists() else ROOT / "src" / planting.file
        copy.write_text(plant(source.read_text(), planting))
    libraries = [BUILD / "tests/sim/libsimulator.a", *BUILD.glob("src/*/libkeel_datatype.a")]
    libraries += [BUILD / "src/base/libkeel_base.a", "-lm"]
    program = folder / "keel-sim"
    subprocess.run(
        [*compiler(), "-o", program, ROOT / "tests/sim/main.c", *copies.values(), *libraries], check=True
    )
    return program


def simulate(program, *arguments, planted=""):
    environment = {**os.environ, "KEEL_SIM_PLANTED": planted}
    return subprocess.run([program, *arguments], env=environment, capture_output=True, text=True, check=False)


def test_the_copies_are_sound_with_no_fault_chosen(faulty):
    assert simulate(faulty, "--seeds", "500").returncode == 0


@pytest.mark.parametrize("name", [planting.name for planting in PLANTINGS])
def test_it_finds(faulty, name):
    result = simulate(faulty, "--seeds", SEEDS, planted=name)
    failure = FAILURE.search(result.stdout)
    assert result.returncode == 1 and failure, result.stdout
    print(failure[0])
    alone = simulate(faulty, "--seed", failure[1], planted=name)
    assert alone.returncode == 1 and FAILURE.match(alone.stdout.splitlines()[-1])
    assert "hears BEGIN" in alone.stdout
    assert alone.stdout.splitlines()[-2] in result.stdout  # the end of the trace came with the failure


def test_a_seed_gives_the_same_job_each_time():
    first, second = (simulate(SIMULATOR, "--seed", "11", "--ranks", "40").stdout for _ in range(2))
    assert "the job has ended" in first
    assert first.split("jobs kept")[0] == second.split("jobs kept")[0]


@pytest.mark.parametrize("arguments", [["--seeds", "-1"], ["--seed", "x"], ["--ranks", "20000"], ["7"]])
def test_bad_arguments_are_refused(arguments):
    result = simulate(SIMULATOR, *arguments)
    assert result.returncode == 2 and result.stderr and not result.stdout
