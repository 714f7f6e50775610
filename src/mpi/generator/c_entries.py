"""Writes the C entry points, and the prototypes of the hand-written bodies that they call.

A function and its _c form share one body, which has the parameters of the _c form, except that it takes an
array whose elements differ in width as a struct keel_numbers. If the sources define a body for the _c form
too, or if the forms take different callbacks, each has its own, with exactly its own parameters.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import tables
from c_syntax import NOTICE, call, define, signature, type_of
from tables import Function, Parameter

_NUMBERS = "struct keel_numbers"


@dataclass(frozen=True)
class Body:
    function: Function  # its name is that of the C function
    serves: list[Function]


def _body_name(function: Function) -> str:
    return "keel_" + function.name.lower()


def _shared(parameter: Parameter) -> Parameter:
    if parameter.array and parameter.widened() != parameter:
        return Parameter("in", _NUMBERS, parameter.name)
    return parameter.widened()


def _bodies(abi: str, defined: set[str]) -> Iterator[Body]:
    for function in tables.functions(abi):
        forms = function.forms()
        if _body_name(forms[-1]) in defined or any(each.callback for each in function.parameters):
            groups = [(form, [form]) for form in forms]
        elif len(forms) == 1:
            groups = [(function, forms)]
        else:
            groups = [(replace(function, parameters=tuple(map(_shared, function.parameters))), forms)]
        for body, serves in groups:
            fixed = tuple(each for each in body.parameters if each.kind != "...")
            yield Body(replace(body, name=_body_name(body), parameters=fixed), serves)


def _forward(form: Function, body: Function) -> list[str]:
    """The statements that call `body` with the arguments of `form`."""
    before, arguments, after = [], [], []
    for given, taken in zip(form.parameters, body.parameters, strict=False):
        name = given.name
        if taken.kind == _NUMBERS:
            arguments.append(f"KEEL_NUMBERS({name})")
        elif given.written and given.kind != taken.kind:
            first = f"{name} ? *{name} : 0" if given.direction == "inout" else "0"
            before.append(f"{type_of(taken.kind)} wide_{name} = {first};")
            arguments.append(f"{name} ? &wide_{name} : NULL")
            value = f"keel_narrow(wide_{name})" if type_of(given.kind) == "int" else f"wide_{name}"
            after += [f"if (code == MPI_SUCCESS && {name})", f"    *{name} = {value};"]
        else:
            arguments.append(name)
    if not after:
        return [call(f"return {body.name}", arguments) + ";"]
    return [*before, call(f"int code = {body.name}", arguments) + ";", *after, "return code;"]


def _failure(function: Function) -> str:
    if function.name.startswith("MPI_T_"):
        return f"keel_tool_answer({function.failure});"
    comms = [each.name for each in function.parameters if each.kind == "comm" and each.direction == "in"]
    if not comms and not function.failure:
        return f'keel_mpi_unsupported("{function.name}");'
    error_class = function.failure or "MPI_ERR_UNSUPPORTED_OPERATION"
    return f'keel_refuse("{function.name}", {comms[0] if comms else "MPI_COMM_SELF"}, {error_class});'


def _missing(body: Body) -> str:
    """Stands in for a body that no source defines."""
    function = body.function
    if function.same_as == "cast":
        statements = [
            f"return KEEL_HANDLE({type_of(function.result)}, KEEL_BITS({function.parameters[0].name}));"
        ]
    elif function.same_as:
        statements = [call(f"return P{function.same_as}", (each.name for each in function.parameters)) + ";"]
    else:
        statements = [f"(void){each.name};" for each in function.parameters]
        failure = _failure(body.serves[0])
        statements += [failure, "return 0;"] if function.result else ["return " + failure]
    return define(signature(function, function.name), statements)


def prototypes(abi: str, defined: set[str]) -> str:
    lines = [signature(body.function, body.function.name) + ";\n" for body in _bodies(abi, defined)]
    return (
        f"{NOTICE}#ifndef KEEL_MPI_BODIES_H\n#define KEEL_MPI_BODIES_H\n\n"
        '#include "mpi/numbers.h"\n\n#include <mpi.h>\n\n'
        f"#pragma GCC visibility push(hidden)\n\n{''.join(lines)}\n#pragma GCC visibility pop\n\n#endif\n"
    )


def entries(abi: str, defined: set[str]) -> str:
    parts = [NOTICE + '#include "mpi/entry.h"\n']
    for body in _bodies(abi, defined):
        if body.function.name not in defined:
            parts.append(_missing(body))
        for form in body.serves:
            entry = define(signature(form, "P" + form.name), _forward(form, body.function))
            parts.append(f"{entry}KEEL_PROFILED({form.name});\n")
    return "\n".join(parts)
