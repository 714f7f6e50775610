"""Writes the entry points of Fortran, in C.

Each converts its arguments and calls the C function, so that a profiling tool for C sees Fortran's calls
too. If src/mpi/fortran defines keel_fortran_NAME, that is called instead, with Fortran's own arguments but
for ierror.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import fortran
from c_syntax import HANDLES, NOTICE, call, define, type_of
from tables import Function, Parameter

_UNTYPED = ("buffer", "address", "status", "strings", "string_lists", "ranges")

# What mpi_f08 does with a buffer that is not contiguous: see fortran/section.h.
_ADDRESS_ONLY = (
    "MPI_Address",
    "MPI_Buffer_attach",
    "MPI_Comm_attach_buffer",
    "MPI_Free_mem",
    "MPI_Get_address",
    "MPI_Session_attach_buffer",
    "MPI_Win_attach",
    "MPI_Win_create",
    "MPI_Win_detach",
)
_NONBLOCKING_SHAPED = ("MPI_Ibcast", "MPI_Bcast_init")


@dataclass
class Conversion:
    before: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


def _declare(function: Function, parameter: Parameter, descriptors: bool) -> str:
    if parameter.callback:
        return f"keel_callback *{parameter.name}"
    kind, const = parameter.kind, "const " if parameter.direction == "in" else ""
    if kind == "buffer" and descriptors:
        return f"const struct keel_array_descriptor *{parameter.name}"
    if kind in _UNTYPED:
        return f"void *{parameter.name}"
    if kind in ("attribute", "pointer", "aint"):
        c_type = "int" if "old-fortran" in function.flags else "MPI_Aint"
    else:
        c_type = {"string": "char", "file": "int", "weights": "int"}.get(kind) or type_of(kind)
    if kind == "weights" or (kind == "pointer" and parameter.name != "extra_state"):
        const = ""
    return f"{const}{c_type} *{parameter.name}"


def _lengths(function: Function) -> list[str]:
    """The hidden arguments that follow all others."""
    return [f"{each.name}_length" for each in function.parameters if each.kind == "string"]


def _head(function: Function, name: str, descriptors: bool, ierror: bool) -> str:
    declarations = [_declare(function, each, descriptors) for each in fortran.parameters(function)]
    declarations += ["int *ierror"] * ierror + [f"size_t {length}" for length in _lengths(function)]
    return call(name, declarations or ["void"])


def _convert_string(function: Function, parameter: Parameter, conversion: Conversion) -> str:
    name = parameter.name
    if parameter.written:
        conversion.before += [f"char c_{name}[KEEL_FORTRAN_TEXT_BYTES];", f"c_{name}[0] = 0;"]
        conversion.after += [
            "if (code == MPI_SUCCESS)",
            f"    keel_fortran_pad({name}, {name}_length, c_{name});",
        ]
        return f"c_{name}"
    trim = "keel_fortran_strip" if function.name.startswith("MPI_Info") else "keel_fortran_trim"
    conversion.before.append(f"char c_{name}[KEEL_FORTRAN_TEXT_BYTES];")
    return f"{trim}(c_{name}, {name}, {name}_length)"


def _convert(function: Function, parameter: Parameter, conversion: Conversion) -> str:
    """Returns the argument for C."""
    kind, name = parameter.kind, parameter.name
    if parameter not in fortran.parameters(function):
        return "NULL" if name == "argv" or parameter.written else "0"
    if parameter.callback:
        return f"({kind} *){name}"
    if kind in ("buffer", "status", "weights"):
        return f"keel_fortran_{kind}({name})"
    if name == "array_of_errcodes":
        return f"keel_fortran_errcodes({name})"
    if kind == "string":
        return _convert_string(function, parameter, conversion)
    if kind in ("strings", "string_lists"):  # only spawning has these, and fails without reading them
        conversion.before.append(f"(void){name};")
        return "NULL"
    if kind == "file" and parameter.written:
        first = f"KEEL_HANDLE(MPI_File, *{name})" if parameter.direction == "inout" else "MPI_FILE_NULL"
        conversion.before.append(f"MPI_File c_{name} = {first};")
        conversion.after.append(f"*{name} = (int)KEEL_BITS(c_{name});")
        return f"&c_{name}"
    if kind == "file":
        return f"KEEL_HANDLE(MPI_File, *{name})"
    if kind == "index":
        count = "outcount" if parameter.array else name
        conversion.before.append(f"*{count} = MPI_UNDEFINED;")
        conversion.after.append(
            f"keel_fortran_count_from_one({name}, {'*outcount' if parameter.array else 1});"
        )
    elif kind == "bool" and parameter.written and not parameter.array:
        conversion.after += ["if (code == MPI_SUCCESS)", f"    *{name} = *{name} != 0;"]
    by_value = parameter.direction == "in" and not parameter.array and kind not in ("ranges", "pointer")
    return f"*{name}" if by_value else name


def _is_deferred(function: Function) -> bool:
    """Whether it uses its buffers after it has returned."""
    return function.name.endswith("_begin") or any(
        each.kind in ("request", "win") for each in function.parameters
    )


def _shape_of(function: Function, index: int) -> tuple[int, int] | None:
    """The places of the count and the datatype that describe all of the buffer at `index`, and no other."""
    following = [each.kind for each in function.parameters[index + 1 : index + 3]]
    if function.section == "Collectives" and function.name.removesuffix("_c") not in _NONBLOCKING_SHAPED:
        return None
    return (index + 1, index + 2) if following in (["count", "datatype"], ["large", "datatype"]) else None


def _convert_section(function: Function, index: int, conversion: Conversion) -> None:
    parameter = function.parameters[index]
    name = parameter.name
    if function.name.removesuffix("_c") in _ADDRESS_ONLY or function.name.endswith("_end"):
        conversion.arguments[index] = f"keel_fortran_buffer({name}->base)"
        return
    conversion.before.append(f"struct keel_section c_{name} = keel_section_open({name});")
    conversion.arguments[index] = f"c_{name}.address"
    if not _is_deferred(function):
        step = f"keel_section_gather(&c_{name})"
    elif shape := _shape_of(function, index):
        count, datatype = (conversion.arguments[place] for place in shape)
        step = f"keel_section_describe(&c_{name}, {count}, {datatype})"
        conversion.arguments[shape[0]] = f"c_{name}.type == MPI_DATATYPE_NULL ? {count} : 1"
        conversion.arguments[shape[1]] = f"c_{name}.type == MPI_DATATYPE_NULL ? {datatype} : c_{name}.type"
    else:
        step = f"keel_section_refuse(&c_{name})"
    comms = [f"*{each.name}" for each in function.parameters if each.kind == "comm"] or ["MPI_COMM_SELF"]
    conversion.before += [
        f"if (c_{name}.scattered && code == MPI_SUCCESS && !{step})",
        f'    code = keel_section_raise(&c_{name}, "{function.name}", "{name}", {comms[0]});',
    ]
    written = str(parameter.direction != "in").lower()
    conversion.after += [f"if (c_{name}.scattered)", f"    keel_section_close(&c_{name}, {written});"]


def _body_name(function: Function) -> str:
    return "keel_fortran_" + function.name.lower().removeprefix("mpi_")


def _statements(function: Function, defined: set[str], f08: bool) -> list[str]:
    conversion = Conversion()
    if _body_name(function) in defined:
        callee = _body_name(function)
        conversion.arguments = [each.name for each in fortran.parameters(function)] + _lengths(function)
    else:
        callee = function.name
        conversion.arguments = [
            _convert(function, each, conversion) for each in function.parameters if each.kind != "..."
        ]
    for index, parameter in enumerate(function.parameters):
        if parameter.kind == "buffer" and f08:
            _convert_section(function, index, conversion)
        elif parameter.name == "buffer_addr":  # only mpi_f08 has room for an address there
            conversion.before.append("void *detached = NULL;")
            conversion.arguments[index] = "&detached"
            conversion.after.append(
                "keel_fortran_give_buffer(buffer_addr, detached);" if f08 else "(void)buffer_addr;"
            )
    if not fortran.has_ierror(function):
        return [call(("return " if function.result else "") + callee, conversion.arguments) + ";"]
    return [
        "int code = MPI_SUCCESS;",
        *conversion.before,
        "if (code == MPI_SUCCESS)",
        call(f"    code = {callee}", conversion.arguments) + ";",
        *conversion.after,
        "keel_fortran_return(ierror, code);",
    ]


def _old_names(function: Function) -> list[str]:
    if fortran.is_large(function):
        return []
    names = [function.name.lower()]
    if any(each.name == "baseptr" for each in function.parameters):
        names.append(names[0] + "_cptr")
    return [prefix + name + suffix for name in names for prefix in ("", "p") for suffix in ("_", "__")]


def _f08_names(function: Function) -> list[str]:
    if "old-fortran" in function.flags:
        return []
    names = [fortran.f08_specific(function).lower() + "_"]
    if fortran.is_large(function):  # as MPICH 4.0 has it
        names.append(names[0].replace("_c_f08", "_f08") + "large_")
    return [prefix + name.removeprefix("mpi") for name in names for prefix in ("mpi", "pmpi", "pmpir")]


def _entries(function: Function, defined: set[str]) -> Iterator[str]:
    old, f08 = _old_names(function), _f08_names(function)
    differ = fortran.has_buffer(function) or any(each.name == "buffer_addr" for each in function.parameters)
    for names, is_f08 in [(old, False), (f08, True)] if differ else [(old + f08, False)]:
        if names:
            result = type_of(function.result) if function.result else "void"
            name = f"entry_{names[0]}"
            head = _head(function, f"static {result} {name}", is_f08, fortran.has_ierror(function))
            aliases = "".join(f"KEEL_FORTRAN_NAME({name}, {alias});\n" for alias in names)
            yield define(head, _statements(function, defined, is_f08)) + aliases


def _mpich_module_names() -> Iterator[str]:
    """What programs compiled against MPICH's modules take from them: handles, and ways to compare them."""
    for constant in filter(fortran.is_handle, fortran.constants()):
        symbol = f"__mpi_f08_compile_constants_MOD_{constant.name.lower()}"
        yield f"KEEL_FORTRAN_CONSTANT({symbol}, {constant.value});\n"
    for relation, function in (("eq", "keel_fortran_equal"), ("neq", "keel_fortran_unequal")):
        for kind in HANDLES:
            yield f"KEEL_FORTRAN_NAME({function}, __mpi_constants_MOD_{kind}{relation});\n"
            for operands in (relation, f"f08_{relation}_f", f"f_{relation}_f08"):
                yield f"KEEL_FORTRAN_NAME({function}, __mpi_f08_types_MOD_mpi_{kind}_{operands});\n"


def prototypes(defined: set[str]) -> str:
    lines = [
        _head(form, f"int {_body_name(form)}", False, False) + ";\n"
        for function in fortran.functions()
        for form in function.forms()
        if _body_name(form) in defined
    ]
    return (
        f"{NOTICE}#ifndef KEEL_MPI_FORTRAN_BODIES_H\n#define KEEL_MPI_FORTRAN_BODIES_H\n\n"
        f'#include "mpi/fortran/convert.h"\n\n{"".join(lines)}\n#endif\n'
    )


def entries(defined: set[str]) -> str:
    parts = [NOTICE + '#include "mpi/fortran/entry.h"\n']
    parts += [
        entry
        for function in fortran.functions()
        for form in function.forms()
        for entry in _entries(form, defined)
    ]
    return "\n".join([*parts, "".join(_mpich_module_names())])
