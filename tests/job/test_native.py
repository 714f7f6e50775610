"""keel.h: every scenario on every path, deaths in the middle of transfers, the examples, and the binary."""

import ctypes
import json
import os
import re
from pathlib import Path

import pytest

from cluster import Cluster, obstacle
from harness import BUILD, ROOT, Job, program, run
from steering import open_gate
from toolchain import PROGRAMS, need, output

NATIVE, KILL = program("mpich_native"), program("mpich_native_kill")
ZERO_COPY, TASKS = BUILD / "examples/zero_copy", BUILD / "examples/tasks"
SHORT_ZERO_COPY = (ZERO_COPY, 30, 1)
FORBIDDING = (program("mpich_unattached"),)
HALTED = program("mpich_native_halted")
HALTED_LINES = ["acknowledged at rank 0", "acknowledged at rank 1", "halted"]
SCENARIOS = 16
# By what is left out. A job ends after 25 rollbacks to one checkpoint.
KILL_ROUNDS = {"nothing": 27, "copying": 18, "callback": 18, "pairs": 9}
# Rank 1 is the first of its host, so it passes broadcasts on to rank 2.
HOSTS = ("--hosts=one:1,two:2", "-n", 3)
BARE, ROLLBACK = "--protect=none", "--protect=checkpoint"
RDMA = ("--transport=ofi", "--direct-path=rdma")
# A container may forbid the call altogether.
MAY_ATTACH = ctypes.CDLL(None).process_vm_readv(os.getpid(), None, 0, None, 0, 0) == 0


def need_attach(needed):
    if needed and not MAY_ATTACH:
        pytest.skip("cross-memory attach is forbidden here")


def counters(result):
    """By scenario."""
    return {name: json.loads(text) for name, text in re.findall(r"(\w+) (\{.*\})", result.stdout)}


def paths(counts):
    return {path for path in ("copy", "frames", "cma", "rdma") if counts[path]}


@pytest.mark.parametrize(
    ("options", "prefix", "between", "within"),
    [
        ((), (), {"frames"}, {"copy"}),
        ((BARE,), (), {"cma"}, {"copy"}),
        ((BARE,), FORBIDDING, {"frames"}, {"copy"}),
        ((BARE, "--direct-path=frames"), (), {"frames"}, {"frames"}),
        ((BARE, "--direct-path=cma"), (), {"cma"}, {"copy"}),
        (("--direct-path=cma",), (), {"cma"}, {"copy"}),
        (("--direct-path=cma", "--log-copy=deferred"), (), {"cma"}, {"copy"}),
        (("--log-limit=1M", "--spill-limit=0"), (), None, {"copy"}),
    ],
    ids=["cover", "bare", "forbidden", "frames", "cma", "cma-cover", "cma-deferred", "small-log"],
)
def test_scenarios_on_one_host(tmp_path, options, prefix, between, within):
    need_attach(between == {"cma"})
    with Job(tmp_path, "-n", 3, "--checkpoint-every=1h", *options, NATIVE, prefix=prefix) as job:
        counts = counters(job.finish())
    assert len(counts) == SCENARIOS
    assert between is None or paths(counts["once"]) == between
    assert paths(counts["within"]) == within
    assert (counts["slices"]["cma"] > 0) == ("--direct-path=cma" in options)


def test_scenarios_without_a_launcher():
    assert len(output(NATIVE).splitlines()) == SCENARIOS


@pytest.mark.parametrize(
    ("options", "path"),
    [
        (("--transport=ucx",), "frames"),
        (("--transport=ofi", BARE), "frames"),
        (RDMA, "rdma"),
        ((*RDMA, BARE), "rdma"),
        (("--transport=ucx", "--direct-path=rdma", BARE), "rdma"),
    ],
    ids=["ucx", "ofi-bare", "ofi-rdma", "ofi-rdma-bare", "ucx-rdma-bare"],
)
def test_scenarios_between_hosts(cluster, tmp_path, options, path):
    with cluster.job(tmp_path, "--hosts=one,two", "-n", 2, "--checkpoint-every=1h", *options, NATIVE) as job:
        counts = counters(job.finish())
    assert len(counts) == SCENARIOS
    assert paths(counts["once"]) == {path}
    lends = path == "rdma" and BARE in options
    # Of eight transfers, four have a source and four a destination that is not to be registered.
    assert (counts["turned"]["turned"], counts["turned"]["registrations"]) == (8 * (BARE in options), 0)
    # One registration on each rank serves all the slices.
    assert counts["slices"]["registrations"] == 2 * lends


@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
def test_broadcast_enters_each_host_once(tmp_path_factory, tmp_path):
    hosts = ("--hosts=one:2,two:2,three:1,four:2", "-n", 7, "--transport=ofi", BARE)
    with (
        Cluster(tmp_path_factory.mktemp("cluster"), "head", "one", "two", "three", "four") as cluster,
        cluster.job(tmp_path, *hosts, NATIVE, "every_rank", "every_host") as job,
    ):
        counts = counters(job.finish())
    forms, buffers, other_hosts = 4, 7, 3
    assert counts["every_rank"]["remote"] == forms * buffers * other_hosts
    # Rank 0 declines one form, and with nobody below it fetches nothing.
    assert counts["every_host"]["remote"] == forms * buffers * other_hosts - buffers


@pytest.mark.skipif(not os.environ.get("KEEL_TEST_HUGE"), reason="takes 5 GiB; set KEEL_TEST_HUGE=1")
@pytest.mark.parametrize("path", ["frames", "cma"])
def test_sizes_past_32_bits(tmp_path, path):
    need_attach(path == "cma")
    counts = counters(run(tmp_path, "-n", 2, BARE, f"--direct-path={path}", NATIVE, "huge"))
    assert paths(counts["huge"]) == {path}


def test_forcing_a_forbidden_path_is_an_error(tmp_path):
    with Job(tmp_path, "-n", 2, "--direct-path=cma", NATIVE, prefix=FORBIDDING) as job:
        assert "forbids cross-memory attach" in job.finish(2).stderr


def assert_survived(result, folder, options, left_out, path):
    rounds = KILL_ROUNDS[left_out]
    assert result.stdout.splitlines() == [f"round {number + 1}" for number in range(rounds)]
    assert len(list(folder.glob("death-*"))) == rounds
    assert len(result.named("rollback")) == (rounds if ROLLBACK in options else 0), result.stderr
    assert re.findall(r"^used (\w+)", result.stderr, re.MULTILINE) == ([path] if path else [])


@pytest.mark.parametrize(
    ("options", "prefix", "left_out", "path"),
    [
        (("-n", 3), (), "nothing", None),
        (("-n", 9), (), "pairs", None),  # with so many, rank 1 forwards within its host
        (("-n", 3, "--direct-path=cma"), (), "nothing", "cma"),
        (("-n", 3, "--direct-path=cma", "--log-copy=deferred"), (), "nothing", "cma"),
        (("-n", 3, "--direct-path=cma", ROLLBACK), (), "callback", "cma"),
        (("-n", 3, ROLLBACK), FORBIDDING, "callback", None),
    ],
    ids=["frames", "forwarder", "cma", "cma-deferred", "cma-rollback", "forbidden"],
)
def test_deaths_on_one_host(tmp_path, options, prefix, left_out, path):
    need_attach(path == "cma")
    with Job(tmp_path, *options, KILL, left_out, prefix=prefix) as job:
        assert_survived(job.finish(), tmp_path, options, left_out, path)


@pytest.mark.parametrize(
    ("options", "left_out", "path"),
    [
        (("--transport=ucx",), "nothing", None),
        (RDMA, "nothing", "rdma"),
        # A closed page does not trap the kernel, which does this copy.
        ((*RDMA, ROLLBACK), "copying", "rdma"),
    ],
    ids=["frames", "rdma", "rdma-rollback"],
)
def test_deaths_between_hosts(cluster, tmp_path, options, left_out, path):
    with cluster.job(tmp_path, *HOSTS, *options, KILL, left_out) as job:
        assert_survived(job.finish(), tmp_path, options, left_out, path)


def test_wait_sleeps_and_a_checkpoint_splits_a_transfer(tmp_path):
    with Job(tmp_path, "-n", 2, HALTED) as job:
        job.wait_output("halted")
        status = Path(f"/proc/{job.pid(1)}/status")
        job.wait_until(lambda: "S (sleeping)" in status.read_text(), "the destination's sleep")
        job.checkpoint()
        job.kill(1)
        (tmp_path / "go-on").touch()
        result = job.finish()
    assert sorted(result.stdout.splitlines()) == HALTED_LINES
    result.assert_replayed(1)


@pytest.mark.parametrize("event", ["nothing", "kill", "move"])
@pytest.mark.parametrize("protect", ["replay", "checkpoint"])
def test_checkpoint_in_the_middle_of_rdma(cluster, tmp_path, protect, event):
    with cluster.job(tmp_path, "--hosts=one,two", "-n", 2, *RDMA, "--protect", protect, HALTED) as job:
        job.wait_output("halted")
        cluster.ask(job, "checkpoint")
        if event == "kill":
            job.kill(0)
        elif event == "move":
            cluster.ask(job, "evacuate", "two")
        (tmp_path / "go-on").touch()
        result = job.finish()
    assert sorted(result.stdout.splitlines()) == HALTED_LINES
    assert result.named("started", rank=1)[-1]["host"] == ("one" if event == "move" else "two")
    assert event == "move" or bool(result.named("rollback")) == ((protect, event) == ("checkpoint", "kill"))


@pytest.fixture(scope="module")
def checksum(tmp_path_factory):
    """What the example prints in an undisturbed run."""
    result = run(tmp_path_factory.mktemp("bare"), "-n", 4, BARE, *SHORT_ZERO_COPY)
    assert re.fullmatch(r"[0-9a-f]{16}\n", result.stdout)
    assert not MAY_ATTACH or re.search(r"received [1-9]\d* buffers by cross-memory attach", result.stderr)
    return result.stdout


def run_with_kills(folder, checkpoints, victims, *words):
    """The victims die once there are so many checkpoints, and must replay alone."""
    tool = folder / "tool.so"
    output("cc", "-shared", "-fPIC", PROGRAMS / "tools/gate_at_exit.c", "-o", tool)
    with Job(folder, *words, env={"LD_PRELOAD": str(tool)}) as job:
        job.wait_event("checkpoint", count=checkpoints)
        for victim in victims:
            job.kill(victim)
        job.wait_event("recovered", count=len(victims))
        open_gate(folder, "exit")
        result = job.finish()
    result.assert_replayed(*victims)
    return result.stdout


def test_zero_copy_survives_kills(tmp_path, checksum):
    words = ("-n", 4, "--checkpoint-every=100ms", *SHORT_ZERO_COPY)
    assert run_with_kills(tmp_path, 2, (0, 3), *words) == checksum


def test_task_runtime_survives_kills(tmp_path):
    assert run_with_kills(tmp_path, 1, (1, 0), "-n", 3, TASKS, 15) == "15 queens: 2279184 solutions\n"


@pytest.mark.parametrize(
    ("wrapper", "flags"),
    [("keelcc", "-xc -std=c99"), ("keelcc", "-xc --abi standard"), ("keelcxx", "-xc++ -std=c++11")],
)
def test_header_compiles_and_links(tmp_path, wrapper, flags):
    need("c++" if wrapper == "keelcxx" else "cc")
    source = tmp_path / "lone.txt"
    source.write_text("#include <keel.h>\nint main(void) { return keel_init(); }\n")
    strict = ("-Wall", "-Wextra", "-pedantic", "-Werror")
    output(BUILD / "bin" / wrapper, *flags.split(), *strict, source, cwd=tmp_path)
    assert "before MPI_Finalize or keel_finalize" in run(tmp_path, "-n", 1, "./a.out", status=1).stderr


def test_exported_symbols_are_versioned():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "src/keel.h").read_text(), flags=re.DOTALL)
    declared = set(re.findall(r"^(?!typedef).*\b(keel_\w+)\(", header, re.MULTILINE))
    table = output(need("nm"), "--dynamic", "--defined-only", BUILD / "lib/libkeel.so")
    versions = dict(re.findall(r" (keel_\w+)@*(\S*)$", table, re.MULTILINE))
    assert {name for name, version in versions.items() if version != "KEEL_PRIVATE"} == declared
    assert all(re.fullmatch(r"KEEL_\d+\.\d+", versions[name]) for name in declared)
