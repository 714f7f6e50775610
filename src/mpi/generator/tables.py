"""Reads the tables in src/mpi/interface; their first lines describe their form."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

INTERFACE = Path(__file__).resolve().parent.parent / "interface"

# The kinds that have another type in a function's _c form.
WIDENED = {
    "count": "large",
    "displ": "aint",
    "bytes": "large",
    "MPI_User_function": "MPI_User_function_c",
    "MPI_Datarep_conversion_function": "MPI_Datarep_conversion_function_c",
}


@dataclass(frozen=True)
class Parameter:
    direction: str
    kind: str
    name: str
    array: bool = False

    @property
    def callback(self) -> bool:
        return "_function" in self.kind

    @property
    def written(self) -> bool:
        return self.direction in ("out", "inout")

    def widened(self) -> "Parameter":
        return replace(self, kind=WIDENED.get(self.kind, self.kind))


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    result: str | None  # None for an error code
    same_as: str | None
    failure: str | None
    section: str
    flags: frozenset[str]

    def forms(self) -> list["Function"]:
        """The function itself, then its _c form if it has one."""
        wide = tuple(parameter.widened() for parameter in self.parameters)
        if wide == self.parameters or self.same_as:
            return [self]
        return [self, replace(self, name=self.name + "_c", parameters=wide)]


@dataclass(frozen=True)
class Constant:
    name: str
    type: str
    value: str
    section: str


def _entries(table: str) -> Iterator[tuple[str, frozenset[str], str]]:
    """Each entry of a table, after the title and the flags of its section."""
    title, flags = "", frozenset[str]()
    for line in re.sub(r"\n +", " ", (INTERFACE / table).read_text()).splitlines():
        if heading := re.fullmatch(r"\[(.+)\](.*)", line):
            title, flags = heading[1], frozenset(heading[2].split())
        elif line and not line.startswith("#"):
            yield title, flags, line


def _parameter(text: str) -> Parameter:
    words = text.removesuffix("[]").split()
    direction = words.pop(0) if words[0] in ("out", "inout", "ref") else "in"
    return Parameter(direction, words[0], words[-1], text.endswith("[]"))


def functions(abi: str) -> list[Function]:
    found = []
    for title, flags, line in _entries("functions.txt"):
        entry = re.fullmatch(r"(\w+)\((.*)\)(?: -> (\w+))?(?: as (\w+))?(?: fails (\w+))?", line)
        if not entry:
            raise SystemExit(f"functions.txt: cannot read this entry: {line}")
        parameters = tuple(_parameter(text) for text in entry[2].split(", ") if text)
        if abi == "mpich" or "mpich-only" not in flags:
            found.append(Function(entry[1], parameters, entry[3], entry[4], entry[5], title, flags))
    return found


def constants(abi: str) -> list[Constant]:
    found = []
    for title, _, line in _entries("constants.txt"):
        name, c_type, mpich, standard = line.split()
        value = mpich if abi == "mpich" else standard
        if value != "-":
            found.append(Constant(name, c_type.replace("*", " *", 1), value, title))
    return found


def defined_in(sources: Iterable[Path]) -> set[str]:
    """The names of the external functions that these C files define."""
    definition = re.compile(r"^\w+\s+(keel_\w+)\([^;{]*\)\s*\{", re.MULTILINE)
    return {name for source in sources for name in definition.findall(source.read_text())}
