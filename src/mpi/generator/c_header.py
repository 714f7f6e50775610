"""Writes mpi.h."""

import re
from itertools import groupby

import tables
from c_syntax import signature

_ENUMS = ("MPI_T_cb_safety", "MPI_T_source_order")


def _constant(constant: tables.Constant) -> str:
    if constant.value == "extern":
        return f"extern {constant.type} const {constant.name};\n"
    if constant.type != "int":
        return f"#define {constant.name} (({constant.type}){constant.value})\n"
    value = f"({constant.value})" if constant.value.startswith("-") else constant.value
    return f"#define {constant.name} {value}\n"


def _constants(abi: str) -> str:
    constants = tables.constants(abi)
    text = ""
    for title, section in groupby(constants, lambda constant: constant.section):
        text += (
            f"/* {title} */\n"
            + "".join(_constant(each) for each in section if each.type not in _ENUMS)
            + "\n"
        )
    for enum in _ENUMS:
        members = ",\n".join(f"    {each.name} = {each.value}" for each in constants if each.type == enum)
        text += f"typedef enum {enum} {{\n{members}\n}} {enum};\n\n"
    return text


def _functions(abi: str) -> str:
    text = ""
    for title, section in groupby(tables.functions(abi), lambda function: function.section):
        forms = [form for function in section for form in function.forms()]
        text += f"/* {title} */\n"
        for prefix in ("", "P"):
            text += "".join(signature(form, prefix + form.name) + ";\n" for form in forms) + "\n"
    return text


def header(abi: str) -> str:
    template = (tables.INTERFACE / "mpi.h.in").read_text()
    choice = re.compile(r"^#if MPICH\n(.*?)^#else\n(.*?)^#endif MPICH\n", re.DOTALL | re.MULTILINE)
    text = choice.sub(r"\1" if abi == "mpich" else r"\2", template)
    return text.replace("@CONSTANTS@\n", _constants(abi)).replace("@FUNCTIONS@\n", _functions(abi))
