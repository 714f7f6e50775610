"""Measures Keel, and prints Markdown. Nothing else should run on the machine meanwhile.

Checkpoints and plain writes go to a scratch folder under $TMPDIR, else /var/tmp, like the default store.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import gets
import limits
import link
import messages
import offload
import placement
import programs
import protection
import scale
from rig import CORES, BenchError, Rig

# A section is a function of the rig. Its name selects it, and its docstring is its heading.
SECTIONS = {
    each.__name__: each
    for each in (
        messages.messages,
        placement.placement,
        messages.crowded,
        messages.datatypes,
        gets.gets,
        programs.programs,
        scale.startup,
        scale.growth,
        scale.matching,
        limits.limits,
        protection.stencil,
        protection.checkpoint,
        protection.recovery,
        protection.losses,
        link.hosts,
        offload.aggregators,
    )
}


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model.group(1) if model else platform.machine()}, {CORES} cores, Linux {platform.release()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("-n", "--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", type=Path, help="where `messages` draws its leads, as SVG")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default, all")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; there are {', '.join(SECTIONS)}")
    if args.ranks < 2 or args.rounds < 1:
        parser.error("it takes at least two ranks and one round")

    print(f"{describe_machine()}. {args.ranks} ranks; medians of {args.rounds} interleaved rounds.\n")
    failed = []
    with tempfile.TemporaryDirectory(prefix="keel-bench-", dir=os.getenv("TMPDIR") or "/var/tmp") as folder:
        rig = Rig(args.build.resolve(), Path(folder).resolve(), args.ranks, args.rounds)
        rig.chart = args.chart
        for name in args.sections or SECTIONS:
            print(f"### {SECTIONS[name].__doc__}\n", flush=True)
            try:
                SECTIONS[name](rig)
            except BenchError as error:
                print(f"bench: {name}: {error}", file=sys.stderr)
                failed.append(name)
    sys.exit(f"bench: no figures for {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
