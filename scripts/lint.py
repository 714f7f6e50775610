"""Runs every linter on the project, from its root, or on the given files and folders."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import tally

SOURCES = [Path(name) for name in ("src", "tests", "examples", "bench", "scripts", "packaging", ".ci")]

Command = list[str]


@dataclass
class Check:
    name: str
    commands: list[Command]
    skip_because: str = ""


def find_files(roots: list[Path]) -> list[Path]:
    found = (path for root in roots for path in (root.rglob("*") if root.is_dir() else [root]))
    return sorted(path for path in found if path.is_file() and "__pycache__" not in path.parts)


def has_interpreter(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(rb"#!.*\b" + pattern + rb"\b", file.readline(200)) is not None


def preprocessor_flags(command: str) -> Iterator[str]:
    """The rest of a command line may be meant for GCC alone."""
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-isystem", "-include"):
            yield from (word, next(words))
        elif word.startswith(("-I", "-D", "-U", "-std=", "-m", "-fopenmp")):
            yield word


def tidy_commands(files: list[Path], build: Path) -> list[Command]:
    """One for each file, although the build compiles many of them for both binary interfaces."""
    database = build / "compile_commands.json"
    flags: dict[Path, list[str]] = {}
    for entry in json.loads(database.read_text()) if database.exists() else []:
        flags.setdefault(Path(entry["file"]).resolve(), list(preprocessor_flags(entry["command"])))
    unbuilt = ["-Isrc", "-Itests/programs", f"-I{build}/include", "-D_GNU_SOURCE", '-DKEEL_VERSION="0"']
    own_headers = f"--header-filter=^{re.escape(str(Path.cwd()))}/(src|tests|examples|bench)/"
    # Tests compile these themselves: a .cxx file with MPICH's wrapper, for its C++ classes.
    by_suffix = {
        ".c": unbuilt,
        ".cpp": [*unbuilt, "-std=c++17"],
        ".cxx": [f"-isystem/usr/include/{sysconfig.get_config_var('MULTIARCH')}/mpich"],
    }
    tidy = ["clang-tidy", "--quiet", own_headers]
    return [[*tidy, str(path), "--", *flags.get(path.resolve(), by_suffix[path.suffix])] for path in files]


def over(command: Command, files: list[Path]) -> list[Command]:
    return [[*command, *map(str, files)]] if files else []


def plan(files: list[Path], build: Path, whole: bool) -> Iterator[Check]:
    """Lazy, since clang-tidy needs the headers and the commands that the build writes."""
    code = [path for path in files if path.suffix in (".c", ".h", ".cpp", ".cxx")]
    shell = [path for path in files if path.suffix == ".sh" or has_interpreter(path, rb"(ba)?sh")]
    python = [path for path in files if path.suffix == ".py" or has_interpreter(path, rb"python3?")]
    typed = [path for path in python if "tests" not in path.parts]

    if whole:
        yield Check("-Werror", [["make", "all", f"BUILD={build}", "CMAKE_FLAGS=-DKEEL_WERROR=ON"]])
    yield Check("layers", [[sys.executable, "-B", "scripts/layers.py"]])
    yield Check("clang-format", over(["clang-format", "--dry-run", "--Werror"], code))
    yield Check("shellcheck", over(["shellcheck"], shell))
    ruff = shutil.which("ruff") or shutil.which("ruff", path=Path.home() / ".cache/keel-lint/bin")
    if ruff:
        yield Check("ruff", over([ruff, "check"], python) + over([ruff, "format", "--diff"], python))
    else:
        yield Check("ruff", [], skip_because="it is not installed")
    yield Check("mypy", over(["mypy", "--strict", "--scripts-are-modules"], typed))
    yield Check("clang-tidy", tidy_commands([path for path in code if path.suffix != ".h"], build))


def complaint(command: Command) -> str:
    """What the command printed, if it failed."""
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    except OSError as error:
        return f"cannot run {command[0]}: {error.strerror}\n"
    if done.returncode == 0:
        return ""
    return done.stdout.decode(errors="replace") or f"{command[0]} ended with status {done.returncode}\n"


def run(check: Check, suite: ElementTree.Element) -> str:
    case = ElementTree.SubElement(suite, "testcase", name=check.name)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        complaints = "".join(pool.map(complaint, check.commands))
    if complaints:
        ElementTree.SubElement(case, "failure")
    elif check.skip_because:
        ElementTree.SubElement(case, "skipped")
    outcome = tally.outcome(case)
    print(
        f"{complaints}{check.name}: {outcome}", check.skip_because and f"({check.skip_because})", flush=True
    )
    return outcome


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--report", type=Path, help="where to write a JUnit report")
    parser.add_argument("files", type=Path, nargs="*")
    args = parser.parse_args()
    for path in args.files:
        if not path.exists():
            parser.error(f"{path} does not exist")

    suite = ElementTree.Element("testsuite", name="lint")
    checks = plan(find_files(args.files or SOURCES), args.build, whole=not args.files)
    counts = Counter(run(check, suite) for check in checks if check.commands or check.skip_because)
    if args.report:
        args.report.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(suite).write(args.report)
    print(tally.summary(counts))
    return counts["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
