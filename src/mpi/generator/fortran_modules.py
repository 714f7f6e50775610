"""Writes mpif.h and the sources of the Fortran modules, from the templates in src/mpi/interface."""

import re
import textwrap
from collections.abc import Callable, Iterator

import fortran
import tables
from c_syntax import HANDLES
from tables import Function, Parameter

_TYPES = {
    **dict.fromkeys(("aint", "bytes", "attribute", "pointer", "address"), "integer(MPI_ADDRESS_KIND)"),
    **dict.fromkeys(("string", "strings", "string_lists"), "character(len=*)"),
    "large": "integer(MPI_COUNT_KIND)",
    "offset": "integer(MPI_OFFSET_KIND)",
    "bool": "logical",
    "double": "real(kind(0d0))",
}
_SHAPES = {"ranges": "(3, *)", "weights": "(*)", "strings": "(*)", "string_lists": "(count, *)"}


def _shape(parameter: Parameter) -> str:
    return _SHAPES.get(parameter.kind, "(*)" if parameter.array else "")


def _type(parameter: Parameter) -> str:
    return (
        "logical"
        if parameter.name.startswith("logical_") and parameter.kind == "pointer"
        else _TYPES.get(parameter.kind, "integer")
    )


def _declare_old(parameter: Parameter) -> list[str]:
    """As in the standard, the module mpi gives no intents."""
    name = parameter.name
    if parameter.kind == "buffer" or name == "buffer_addr":
        return [f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}", f"type(*) :: {name}(*)"]
    if parameter.callback:
        return [f"external :: {name}"]
    return [f"{_type(parameter)} :: {name}{'(*)' if parameter.kind == 'status' else _shape(parameter)}"]


def _declare_c_pointer(parameter: Parameter) -> list[str]:
    return [f"type(c_ptr) :: {parameter.name}"] if parameter.kind == "address" else _declare_old(parameter)


def _declare_f08(parameter: Parameter) -> list[str]:
    kind, name = parameter.kind, parameter.name
    if parameter.callback:
        return [f"procedure({kind}) :: {name}"]
    if kind == "buffer":
        return [f"type(*), asynchronous{', intent(in)' if parameter.direction == 'in' else ''} :: {name}(..)"]
    spelt = _type(parameter)
    if kind in (*HANDLES, "status"):
        spelt = f"type({fortran.handle_type(kind)})"
    elif kind == "address":
        spelt = "type(c_ptr)"
    # An output may be left as it was, or be a variable such as MPI_STATUS_IGNORE, so none is intent(out).
    return [f"{spelt}{'' if parameter.written else ', intent(in)'} :: {name}{_shape(parameter)}"]


def _interface(function: Function, name: str, declare: Callable[[Parameter], list[str]]) -> Iterator[str]:
    parameters = fortran.parameters(function)
    names = [each.name for each in parameters] + ["ierror"] * fortran.has_ierror(function)
    unit = "function" if function.result else "subroutine"
    yield " &\n        ".join(textwrap.wrap(f"{unit} {name}({', '.join(names)})", 100))
    yield "    import"
    yield from (f"    {line}" for each in parameters for line in declare(each))
    if function.result:
        yield f"    {_TYPES[function.result]} :: {name}"
    elif fortran.has_ierror(function):
        yield f"    integer{', optional, intent(out)' if declare is _declare_f08 else ''} :: ierror"
    yield f"end {unit}"


def _block(
    generic: str, specifics: list[tuple[Function, str, Callable[[Parameter], list[str]]]]
) -> Iterator[str]:
    """The interfaces of some procedures and of their PMPI_ twins, under a generic name if one is given."""
    yield f"interface {generic}".rstrip()
    yield from (f"    {line}" for specific in specifics for line in _interface(*specific))
    yield "end interface"
    yield from (f"procedure({name}) :: P{name}" for _, name, _ in specifics)
    if generic:
        yield f"interface P{generic}"
        yield from (f"    procedure P{name}" for _, name, _ in specifics)
        yield "end interface"


def _old_interfaces() -> Iterator[str]:
    for function in fortran.functions():
        if "old-fortran" in function.flags or fortran.is_large(function):
            continue
        name = function.name
        if any(each.name == "baseptr" for each in function.parameters):
            yield from _block(
                name, [(function, name, _declare_old), (function, name + "_cptr", _declare_c_pointer)]
            )
        else:
            yield from _block("", [(function, name, _declare_old)])


def _f08_interfaces() -> Iterator[str]:
    for function in fortran.functions():
        if "old-fortran" in function.flags:
            continue
        forms = function.forms()
        # A generic name cannot tell forms apart by their callbacks, or by kinds that are the same.
        if any(each.callback for each in function.parameters):
            for form in forms:
                yield from _block(form.name, [(form, fortran.f08_specific(form), _declare_f08)])
            continue
        if not any(each.kind in ("count", "displ") for each in function.parameters):
            forms = [function]
        yield from _block(
            function.name.removesuffix("_c"),
            [(form, fortran.f08_specific(form), _declare_f08) for form in forms],
        )


def _constants(wanted: Callable[[tables.Constant], bool]) -> Iterator[str]:
    """In the form that is both fixed and free."""
    for constant in filter(wanted, fortran.constants()):
        yield f"integer{'(8)' if constant.type == 'MPI_Offset' else ''} {constant.name}"
        yield f"parameter ({constant.name} = {constant.value})"


def _f08_handles() -> Iterator[str]:
    for each in filter(fortran.is_handle, fortran.constants()):
        yield f"type({each.type}), parameter :: {each.name} = {each.type}({each.value})"


_PARTS: dict[str, Callable[[], Iterator[str]]] = {
    "NUMBERS": lambda: _constants(lambda constant: not fortran.is_handle(constant)),
    "HANDLES": lambda: _constants(fortran.is_handle),
    "F08_HANDLES": _f08_handles,
    "INTERFACES": _old_interfaces,
    "F08_INTERFACES": _f08_interfaces,
}


def _expand(template: str) -> str:
    """A line @PART@ becomes the lines of that part, and a line @NAME.in@ that template, at its indentation.

    The lines between @EACH A B ...@ and @END@ are repeated with each of the words in place of every @. The
    word HANDLE stands for all types of handles.
    """

    def repeat(match: re.Match[str]) -> str:
        words = list(map(fortran.handle_type, HANDLES)) if match[1] == "HANDLE" else match[1].split()
        return "".join(match[2].replace("@", word) for word in words)

    def insert(match: re.Match[str]) -> str:
        text = (
            "".join(f"{line}\n" for line in _PARTS[match[2]]()) if match[2] in _PARTS else _expand(match[2])
        )
        return textwrap.indent(text, match[1], lambda line: line.strip() != "" and not line.startswith("! "))

    text = (tables.INTERFACE / template).read_text()
    text = re.sub(r"^@EACH ([\w ]+)@\n(.*?)^@END@\n", repeat, text, flags=re.DOTALL | re.MULTILINE)
    return re.sub(r"^( *)@([\w.]+)@\n", insert, text, flags=re.MULTILINE)


def header() -> str:
    return _expand("mpif.h.in")


def module(name: str) -> str:
    return _expand(f"{name}.f90.in")
