"""A sample of `make sweep`: steps fail, and the job ends with the right result or a clear error."""

import re
import subprocess

import pytest

from harness import KEEL, program
from sweep import SWEEPS
from toolchain import output


@pytest.fixture(scope="module", autouse=True)
def _supervision():
    line = [program("failing"), "/dev/null", "/", "store", "", "0", "0", "true"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode == 77:
        pytest.skip(done.stderr.strip())


def outcomes(name, choose, turns=2):
    sweep = SWEEPS[name]
    faults, expected = sweep.survey(turns)
    return [sweep.judge(fault, expected) for fault in choose(faults)]


def at(*places):
    return lambda faults: [fault for fault in faults if fault.place in places]


def test_failed_write_abandons_that_checkpoint_alone():
    places = at("write ./b.image.1", "sync ./b.state", "write ./spill (deleted)")
    assert set(outcomes("store", places)) - {"not reached"} == {"right"}


def test_failed_commit():
    """The first manifest is the store's own, without which the job does not start."""
    assert set(outcomes("store", at("rename ./manifest.json"), turns=4)) == {"refused", "right"}


def test_store_that_stays_full_can_be_resumed():
    assert "resumed" in outcomes("store-stays-full", at("write ./b.image.0"))


def test_change_of_which_the_store_can_take_no_note_is_not_made():
    assert set(outcomes("store-stays-full", at("copy ./undo/copies", "sync ./undo/records"))) == {"resumed"}


def test_allocations_spread_over_a_job():
    found = outcomes("memory", lambda faults: faults[:: len(faults) // 20])
    assert {"refused", "resumed"} <= set(found)


def test_want_of_memory_is_not_taken_for_a_corrupt_manifest():
    def reading(faults):
        frames = sorted({frame for fault in faults for frame in re.findall(r" keel\+(\w+)", fault.place)})
        names = output("addr2line", "-fe", KEEL, *frames).splitlines()[::2]
        inside = [frame for frame, name in zip(frames, names, strict=True) if name == "keel_manifest_read"]
        return [fault for fault in faults if any(f"keel+{frame}" in fault.place for frame in inside)][:4]

    assert set(outcomes("memory", reading)) == {"resumed"}
