"""--collectives: each provider against a model, what the summary says, and what is refused."""

import re
import subprocess
from pathlib import Path

import pytest

from cluster import Cluster, obstacle
from harness import ROOT, Job, Result, keel, program, run
from toolchain import PEERS

UCC = next((p for p in (PEERS / "ucc", PEERS / "ompi5") if (p / "lib/libucc.so.1").exists()), PEERS / "ucc")
LOOPBACK = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}
BARE = "--protect=none"


def from_conda(path: Path) -> str:
    if not path.exists():
        pytest.skip(f"conda-forge's {path.name} is not installed")
    return str(path)


def libraries(providers: str) -> dict[str, str]:
    return {"KEEL_UCC_LIBRARY": from_conda(UCC / "lib/libucc.so.1")} if "ucc" in providers else {}


def tally(result: Result, *providers: str) -> dict[str, dict[str, int]]:
    """Asserts that every call of the program is accounted for, and returns each provider's verdicts."""
    (event,) = result.named("collectives")
    offloaded = sum(event[name]["taken"] for name in providers)
    assert result.finished["offloaded"] == offloaded
    assert offloaded + event["software"] == int(result.stdout) == sum(event[providers[0]].values())
    assert f"{offloaded} offloaded, {event['software']} in software" in result.stderr
    for name in providers:
        assert event[name]["taken"] and f"{name} took {event[name]['taken']}; declined" in result.stderr
    return {name: event[name] for name in providers}


@pytest.mark.parametrize(
    ("provider", "reasons"),
    [
        ("ucc", {"operation", "size", "group", "persistent"}),
        ("ofi", {"kind", "operation", "size", "group", "persistent"}),
    ],
)
def test_an_outside_provider_at_1_to_17_ranks(tmp_path: Path, provider: str, reasons: set[str]) -> None:
    env = LOOPBACK | libraries(provider)
    result = run(tmp_path, "-n", 17, BARE, "--collectives", provider, program("providers"), env=env)
    assert tally(result, provider)[provider].keys() == reasons | {"taken"}


def test_aggregators_at_1_to_17_ranks(tmp_path: Path) -> None:
    result = run(tmp_path, "-n", 17, "--aggregators=localhost", program("providers"))
    assert tally(result, "aggregators")["aggregators"].keys() == {"taken", "operation", "group"}


def test_a_newer_libfabric(tmp_path: Path) -> None:
    env = LOOPBACK | {"KEEL_OFI_LIBRARY": from_conda(PEERS / "mpich5/lib/libfabric.so.1")}
    tally(run(tmp_path, "-n", 3, BARE, "--collectives=ofi", program("providers"), env=env), "ofi")


def test_what_one_provider_declines_is_offered_to_the_next(tmp_path: Path) -> None:
    words = "-n", 3, BARE, "--collectives=ofi,ucc,aggregators", "--aggregators=localhost"
    result = run(tmp_path, *words, program("providers"), env=LOOPBACK | libraries("ucc"))
    ofi, ucc, aggregators = tally(result, "ofi", "ucc", "aggregators").values()
    assert sum(ucc.values()) == sum(ofi.values()) - ofi["taken"]
    assert sum(aggregators.values()) == sum(ucc.values()) - ucc["taken"]


def test_software_leaves_aggregators_idle(tmp_path: Path) -> None:
    result = run(tmp_path, "-n", 3, "--collectives=software", "--aggregators=localhost", program("providers"))
    assert result.finished["offloaded"] == 0 and not result.named("collectives")


def test_groups_beyond_libfabrics_ids_go_to_software(tmp_path: Path) -> None:
    result = run(tmp_path, "-n", 2, BARE, "--collectives=ofi", program("providers"), 300, env=LOOPBACK)
    assert tally(result, "ofi")["ofi"]["group_quota"] >= 2 * 50


@pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))
@pytest.mark.parametrize(("provider", "transport"), [("ucc", "ucx"), ("ofi", "ofi")])
def test_between_hosts_on_the_transports_own_library(tmp_path_factory, tmp_path, provider, transport):
    words = "--hosts=one:2,two:1", BARE, "--transport", transport, "--collectives", provider
    with (
        Cluster(tmp_path_factory.mktemp("cluster"), "one", "two") as cluster,
        cluster.job(tmp_path, *words, program("providers"), env=libraries(provider)) as job,
    ):
        tally(job.finish(), provider)


@pytest.mark.parametrize("provider", ["ucc", "ofi"])
def test_a_death_ends_the_job(tmp_path: Path, provider: str) -> None:
    words = "-n", 3, BARE, "--collectives", provider, program("providers"), 10**9
    with Job(tmp_path, *words, env=LOOPBACK | libraries(provider)) as job:
        job.wait_until(lambda: "looping" in job.stderr)
        job.kill(1)
        result = job.finish(status=None)
    assert result.status != 0 and "rank" in result.stderr


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--collectives=ucc"], "ucc needs --protect none: that library keeps state"),
        (["--collectives=ofi", "--protect=checkpoint"], "ofi needs --protect none"),
        (["--collectives=aggregators"], "give --aggregators"),
        (["--collectives=sharp"], "not 'sharp'"),
        (["--collectives=ucc,", BARE], "not 'ucc,'"),
        (["--collectives=ofi,ofi", BARE], "not 'ofi,ofi'"),
    ],
)
def test_a_bad_selection_is_refused(words: list[str], reason: str) -> None:
    assert reason in keel("run", *words, program("providers"), status=2).stderr


def test_a_wrapper_cannot_bring_one_in_under_protection(tmp_path: Path) -> None:
    result = run(tmp_path, "env", "KEEL_COLLECTIVES=ofi", program("providers"), status=None)
    assert result.status != 0 and "need --protect none" in result.stderr


def test_a_missing_library_is_named(tmp_path: Path) -> None:
    env = {"KEEL_UCC_LIBRARY": str(tmp_path / "none.so")}
    result = run(tmp_path, "-n", 2, BARE, "--collectives=ucc", program("providers"), env=env, status=None)
    assert result.status != 0 and "none.so" in result.stderr and "KEEL_UCC_LIBRARY" in result.stderr


def test_our_declarations_are_uccs() -> None:
    from_conda(UCC / "include/ucc/api/ucc.h")
    ours = ROOT / "src/collective/outside/ucc_interface.h"
    text = ours.read_text()
    claims = [f"(long)KEEL_{name} == (long){name}" for name in re.findall(r"KEEL_(UCC_\w+) = .*,\n", text)]
    renamed = {"table": "array.map", "entry_bytes": "array.elem_size"}
    for name, body in re.findall(r"struct keel_(\w+) \{(.*?)\};", text, re.DOTALL):
        claims.append(f"sizeof(struct keel_{name}) >= sizeof({name}_t)")
        for field in re.findall(r"(\w+)(?:[,;]|\)\()", re.sub(r"\)\(.*\);", ")(", body)):
            theirs = renamed.get(field, field)
            claims.append(f"offsetof(struct keel_{name}, {field}) == offsetof({name}_t, {theirs})")
    assert len(claims) > 70
    source = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    headers = [f"-I{UCC}/include", "-include", "ucc/api/ucc.h", "-include", ours]
    subprocess.run(["cc", "-fsyntax-only", *headers, "-xc", "-"], input=source, text=True, check=True)
