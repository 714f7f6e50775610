"""Aggregators against software, on test hosts whose links to their switch are delayed by vde-wirefilter."""

import copy
import json
import os
import shlex
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import link
from rig import BenchError, Contestant, Rig, print_table

HOSTS = tuple(f"host{number}" for number in range(16))
HUB = "hub"
# Far more than it takes this machine's few cores to carry a round of packets for all hosts.
LINK_DELAY_MS = 10
CALLS = 10
WAYS = {
    "offloaded": "offloaded to one aggregator",
    "doubling": "recursive doubling",
    "library": "Keel's own choice in software",
    "direct": "each rank to every other",
}


def ip(enter: tuple[str, ...], *lines: str) -> None:
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(lines) + "\n", text=True, check=True)


def lay_cable(stack: ExitStack, switch: tuple[str, ...], name: str) -> None:
    """Makes the devices NAME and to-NAME at the switch. A PID namespace ends its processes together."""
    words = f"dpipe vde_plug tap://{name} = wirefilter -d {LINK_DELAY_MS} = vde_plug tap://to-{name}".split()
    command = [*switch, "unshare", "--pid", "--kill-child", *words]
    cable = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    )
    stack.callback(cable.kill)
    deadline = time.monotonic() + 10
    while Path(f"/proc/{cable.pid}/net/dev").read_text().count(f"{name}:") < 2:
        if cable.poll() is not None or time.monotonic() > deadline:
            raise BenchError("vde_plug cannot make tap devices here")
        time.sleep(0.01)


@contextmanager
def delayed_hosts(folder: Path) -> Iterator[link.Link]:
    if os.geteuid() != 0 or not all(map(shutil.which, ("ip", "dpipe", "vde_plug", "wirefilter"))):
        raise BenchError("delayed test hosts take root and what `scripts/setup bench` installs")
    addresses = {name: f"10.79.0.{number}" for number, name in enumerate((*HOSTS, HUB), 1)}
    names_file = folder / "delayed-hosts"
    names_file.write_text(
        "127.0.0.1 localhost\n" + "".join(f"{at} {name}\n" for name, at in addresses.items())
    )
    with ExitStack() as stack:
        pids = {name: str(link.start_host(stack, name, names_file)) for name in (*addresses, "switch")}
        enter: dict[str, tuple[str, ...]] = {
            name: ("nsenter", "-t", pid, "-n", "-u", "-m", "env", "-C", str(folder))
            for name, pid in pids.items()
        }
        ip(enter["switch"], "link add bridge up type bridge")
        for name, address in addresses.items():
            lay_cable(stack, enter["switch"], name)
            ip(enter["switch"], f"link set to-{name} up master bridge", f"link set {name} netns {pids[name]}")
            ip(
                enter[name],
                f"link set {name} name {link.DEVICE} addrgenmode none",
                f"address add {address}/24 dev {link.DEVICE}",
                f"link set {link.DEVICE} up",
                "link set lo up",
            )
        shell = folder / "delayed-remote"
        cases = "".join(f'{name}) shift; exec {shlex.join(enter[name])} sh -c "$*";;\n' for name in addresses)
        shell.write_text(f"#!/bin/sh\ncase $1 in\n{cases}esac\nexit 255\n")
        shell.chmod(0o700)
        yield link.Link(enter, shell)


def aggregators(rig: Rig) -> None:
    """A small allreduce on 16 hosts"""
    rig = copy.copy(rig)
    rig.ranks = len(HOSTS)
    rig.environment = rig.environment | link.PINNED
    samples: dict[str, list[float]] = defaultdict(list)
    with delayed_hosts(rig.folder) as hosts:

        def run(options: tuple[str, ...], *ways: str) -> None:
            places = ("--hosts", ",".join(HOSTS), "--launcher", str(hosts.shell), "--checkpoint-every=1h")
            launcher = (*hosts.enter[HUB], *rig.keel.launcher, *places, *options)
            who = Contestant("Keel", rig.keel.compiler, launcher, protected=True)
            for way, value in map(
                str.split, rig.run(who, "bench/allreduce.c", str(CALLS), *ways)[1].splitlines()
            ):
                samples[way].append(float(value))

        for _ in range(rig.rounds):
            run(("--aggregators", HUB), "offloaded")
            if json.loads(rig.events.read_text().splitlines()[-1])["offloaded"] < CALLS * rig.ranks:
                raise BenchError("the aggregator did not take every call")
            run((), "doubling", "library", "direct")

    print(
        f"Milliseconds for an allreduce of 8 bytes among {len(HOSTS)} hosts of one rank, with full cover.\n"
        f"Every host's link to the switch, the aggregator's too, is delayed by {LINK_DELAY_MS} ms each way.\n"
    )
    times = {way: median(samples[way]) for way in WAYS}
    print_table(
        ["", "time", "times as fast as recursive doubling"],
        (
            [title, f"{times[way]:.1f}", f"{times['doubling'] / times[way]:.2f}"]
            for way, title in WAYS.items()
        ),
    )
