"""How the entries of the tables are spelt in C."""

import textwrap
from collections.abc import Iterable

from tables import Function, Parameter

NOTICE = "/* Made by src/mpi/generator from the tables in src/mpi/interface. */\n"

HANDLES = (
    "comm",
    "datatype",
    "errhandler",
    "file",
    "group",
    "info",
    "message",
    "op",
    "request",
    "session",
    "win",
)

_TYPES = {
    **dict.fromkeys(("int", "bool", "index", "count", "displ"), "int"),
    **{kind: "MPI_" + kind.capitalize() for kind in (*HANDLES, "status", "aint", "offset", "fint")},
    "bytes": "MPI_Aint",
    "large": "MPI_Count",
    "stream": "MPIX_Stream",
}

# The kinds that are pointers whichever way they go. Those with {const} are constant as inputs.
_POINTERS = {
    **dict.fromkeys(("pointer", "attribute", "address"), "void *{name}"),
    "buffer": "{const}void *{name}",
    "string": "{const}char *{name}",
    "status": "{const}MPI_Status *{name}",
    "weights": "{const}int *{name}",
    "strings": "char *{name}[]",
    "string_lists": "char **{name}[]",
    "argv": "char ***{name}",
    "ranges": "int {name}[][3]",
    "...": "...",
}


def type_of(kind: str | None) -> str:
    return _TYPES.get(kind, kind) if kind else "int"


def declare(parameter: Parameter) -> str:
    """Arrays are declared as pointers, or GCC would warn of a null one and of MPI_STATUSES_IGNORE."""
    const = "const " if parameter.direction == "in" else ""
    if parameter.kind in _POINTERS:
        return _POINTERS[parameter.kind].format(const=const, name=parameter.name)
    if parameter.array:
        return f"{const}{type_of(parameter.kind)} *{parameter.name}"
    star = "*" if parameter.callback or parameter.direction != "in" else ""
    return f"{type_of(parameter.kind)} {star}{parameter.name}"


def call(head: str, items: Iterable[str]) -> str:
    """head(item, ...), broken between items where it is long."""
    line = head.replace(" ", "\0") + "(" + ", ".join(item.replace(" ", "\0") for item in items) + ")"
    lines = textwrap.fill(
        line, 108, subsequent_indent=" " * 8, break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\0", " ")


def signature(function: Function, name: str) -> str:
    return call(
        f"{type_of(function.result)} {name}", [declare(each) for each in function.parameters] or ["void"]
    )


def define(head: str, statements: Iterable[str]) -> str:
    return head + "\n{\n" + "".join(f"    {statement}\n" for statement in statements) + "}\n"
