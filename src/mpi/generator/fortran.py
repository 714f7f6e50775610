"""Which procedures Fortran has, and what they are called. Fortran has MPICH's binary interface only."""

from collections.abc import Iterator
from dataclasses import replace

import tables
from c_syntax import HANDLES
from tables import Constant, Function, Parameter


def functions() -> list[Function]:
    return [function for function in tables.functions("mpich") if "c-only" not in function.flags]


def parameters(function: Function) -> list[Parameter]:
    """Those that Fortran has too, but for ierror."""
    has_argc = any(each.name == "argc" for each in function.parameters)
    left_out = ("argc", "argv") if has_argc else ("...",)
    return [each for each in function.parameters if each.name not in left_out]


def has_ierror(function: Function) -> bool:
    return not function.result and all(each.kind != "..." for each in function.parameters)


def has_buffer(function: Function) -> bool:
    return any(each.kind == "buffer" for each in function.parameters)


def is_large(function: Function) -> bool:
    return function.name.endswith("_c")


def f08_specific(function: Function) -> str:
    """The name that the standard gives the procedure of mpi_f08."""
    return function.name + ("_f08ts" if has_buffer(function) else "_f08")


def handle_type(kind: str) -> str:
    return "MPI_" + kind.capitalize()


def is_handle(constant: Constant) -> bool:
    return constant.type in map(handle_type, HANDLES)


def _signed(text: str) -> int:
    value = int(text, 0)
    return value - (1 << 32) if value >= 1 << 31 else value


def constants() -> Iterator[Constant]:
    """The named constants that are numbers, with Fortran's values."""
    for constant in tables.constants("mpich"):
        if "*" in constant.type or constant.name.startswith(("MPI_T_", "MPIX_", "MPI_F_")):
            continue
        value = _signed(constant.value)
        if constant.name.startswith("MPI_MAX_"):
            value -= 1  # there is no terminator
        elif constant.section == "Attribute keys" and constant.name != "MPI_KEYVAL_INVALID":
            value += 1  # MPICH gives each language its own
        yield replace(constant, value=str(value))
