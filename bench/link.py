"""Two test hosts on this machine, made of namespaces, and who is measured between them."""

import os
import shlex
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rig import BenchError, Contestant, Rig, interleaved, print_table

HOSTS = ("one", "two")
DEVICE = "link0"
LIBRARIES = {"ucx": ("UCX", "-lucp"), "ofi": ("libfabric", "-lfabric")}
PINNED = {
    "UCX_TLS": "tcp",
    "UCX_NET_DEVICES": DEVICE,
    "FI_PROVIDER": "tcp,net",
    "OMPI_MCA_oob_tcp_if_include": DEVICE,
    "OMPI_MCA_btl_tcp_if_include": DEVICE,
}


@dataclass(frozen=True)
class Link:
    enter: dict[str, tuple[str, ...]]  # by host: what runs a command there, on a core of its own
    shell: Path  # takes a host and words, as ssh does


def start_host(stack: ExitStack, name: str, names_file: Path) -> int:
    """Returns the process that holds its namespaces. That ends when its input does."""
    script = 'hostname "$1"; mount -t sysfs sys /sys; mount --bind "$2" /etc/hosts; echo up; read -r _'
    command = ["unshare", "--net", "--uts", "--mount", "sh", "-ec", script, "sh", name, str(names_file)]
    holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    if not holder.stdout or holder.stdout.readline() != b"up\n":
        raise BenchError("test hosts cannot be made here")
    return holder.pid


@contextmanager
def two_hosts(folder: Path) -> Iterator[Link]:
    cores = sorted(os.sched_getaffinity(0))
    if os.geteuid() != 0 or not shutil.which("ip") or len(cores) < len(HOSTS):
        raise BenchError("two test hosts take root, two cores and iproute2")
    addresses = {name: f"10.79.0.{number}" for number, name in enumerate(HOSTS, 1)}
    names_file = folder / "hosts"
    names_file.write_text("127.0.0.1 localhost\n" + "".join(f"{addresses[name]} {name}\n" for name in HOSTS))
    with ExitStack() as stack:
        pids = [str(start_host(stack, name, names_file)) for name in HOSTS]
        enter: dict[str, tuple[str, ...]] = {
            name: (
                "taskset",
                "-c",
                str(core),
                "nsenter",
                "-t",
                pid,
                "-n",
                "-u",
                "-m",
                "env",
                "-C",
                str(folder),
            )
            for name, core, pid in zip(HOSTS, cores, pids, strict=False)
        }
        pair = ["link", "add", DEVICE, "type", "veth", "peer", "name", DEVICE, "netns", pids[1]]
        subprocess.run([*enter[HOSTS[0]], "ip", *pair], check=True)
        for name in HOSTS:
            batch = f"address add {addresses[name]}/24 dev {DEVICE}\nlink set {DEVICE} up\nlink set lo up\n"
            subprocess.run([*enter[name], "ip", "-batch", "-"], input=batch, text=True, check=True)
        for name in HOSTS:  # the kernel takes a moment to call a link running
            wait = f"until grep -q up /sys/class/net/{DEVICE}/operstate; do sleep 0.05; done"
            subprocess.run([*enter[name], "timeout", "10", "sh", "-c", wait], check=True)
        shell = folder / "remote"
        cases = "".join(f'{name}) shift; exec {shlex.join(enter[name])} sh -c "$*";;\n' for name in HOSTS)
        shell.write_text(f"#!/bin/sh\ncase $1 in\n{cases}esac\nexit 255\n")
        shell.chmod(0o700)
        yield Link(enter, shell)


def mpi_contestants(rig: Rig, link: Link) -> dict[str, Contestant]:
    """By transport, and Open MPI if it is installed."""
    first = link.enter[HOSTS[0]]
    places = ("--hosts", ",".join(f"{name}:1" for name in HOSTS), "--launcher", str(link.shell))
    found = {
        transport: Contestant(
            f"Keel on {title}",
            rig.keel.compiler,
            (*first, *rig.keel.launcher, *places, "--transport", transport),
            protected=True,
        )
        for transport, (title, _) in LIBRARIES.items()
    }
    if shutil.which("mpicc.openmpi"):
        options = (
            f"--allow-run-as-root --bind-to none --host {','.join(HOSTS)} --mca pml ob1 --mca btl self,tcp"
        )
        launcher = (*first, "mpiexec.openmpi", *options.split(), "--mca", "plm_rsh_agent", str(link.shell))
        found["openmpi"] = Contestant("Open MPI on TCP", ("mpicc.openmpi",), launcher)
    return found


def bare_contestant(transport: str) -> Contestant:
    title, flag = LIBRARIES[transport]
    return Contestant(f"{title}, bare", ("cc", flag), ())


def run_bare(rig: Rig, link: Link, transport: str) -> str:
    """With the same file of the library that Keel loads."""
    program = rig.command(bare_contestant(transport), f"bench/link_{transport}.c")[-1]
    chosen = os.getenv(f"KEEL_{transport.upper()}_LIBRARY")
    environment = rig.environment | ({"LD_LIBRARY_PATH": str(Path(chosen).parent)} if chosen else {})
    for stale in rig.folder.glob("address-?"):
        stale.unlink()
    with ExitStack() as stack:
        sides = []
        for side, name in enumerate(HOSTS):
            command = [*link.enter[name], program, str(side), *([DEVICE] if transport == "ofi" else [])]
            sides.append(
                stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=environment))
            )
            stack.callback(sides[-1].kill)
        try:
            output = sides[0].communicate(timeout=120)[0]
        except subprocess.TimeoutExpired:
            raise BenchError(f"bare {transport} did not finish") from None
    if sides[0].returncode != 0:
        raise BenchError(f"bare {transport} ended with status {sides[0].returncode}")
    return output.decode()


def hosts(rig: Rig) -> None:
    """Between two hosts"""
    rig = rig.with_ranks(len(HOSTS))
    rig.environment = rig.environment | PINNED
    bare = {bare_contestant(transport): transport for transport in LIBRARIES}
    samples: dict[Contestant, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with two_hosts(rig.folder) as pair:
        mpis = mpi_contestants(rig, pair)
        for who in interleaved([*mpis.values(), *bare], rig.rounds):
            said = run_bare(rig, pair, bare[who]) if who in bare else rig.run(who, "bench/link_mpi.c")[1]
            for name, value in map(str.split, said.splitlines()):
                samples[who][name].append(float(value))

    def row(who: Contestant, base: Contestant | None = None) -> list[str]:
        cells = [who.name]
        for name, best in (("latency", min), ("bandwidth", max)):
            values = samples[who][name]
            bare_values = samples[base or who][name]
            ratios = f"{median(values) / median(bare_values):.2f} ({best(values) / best(bare_values):.2f})"
            cells += [f"{median(values):.2f} ({best(values):.2f})", ratios if base else ""]
        return cells

    print(
        "TCP between two network namespaces with a core each. Latency is half a round trip of 8 bytes, and\n"
        "bandwidth is of 1 MiB messages in one direction. Keel has its default settings and full cover.\n"
        "In brackets are the best rounds, in which the cores presumably lay near for all.\n"
    )
    rows = [each for who, transport in bare.items() for each in (row(who), row(mpis.pop(transport), who))]
    print_table(
        ["", "latency, µs", "to bare", "bandwidth, GB/s", "to bare"], [*rows, *map(row, mpis.values())]
    )
