"""Checks that each layer includes only its own headers and those of layers below it: layers.py [SRC]

The order of the layers is the one in src/CMakeLists.txt. Only the layer `mpi` may see mpi.h, so no other may
include that layer's headers either.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^">]+)[">]')


def read_order(src: Path) -> list[str]:
    found = re.search(r"foreach\(layer ([^)]*)\)", (src / "CMakeLists.txt").read_text())
    if not found:
        sys.exit(f"{src}/CMakeLists.txt does not list the layers")
    return found.group(1).split()


def objection(layer: str, header: str, order: list[str]) -> str | None:
    """Why `layer` may not include `header`, if it may not."""
    parts = Path(header).parts
    if ".." in parts or os.path.isabs(header):
        return 'name it from src/, as "layer/file.h"'
    used = os.path.normpath(header).split("/")[0]
    if layer != "mpi" and (used == "mpi" or parts[-1] == "mpi.h"):
        return "only the layer mpi may see mpi.h"
    if used in order[order.index(layer) + 1 :]:
        return f"the layer {layer} may not use {used}"
    return None


def violations(src: Path) -> Iterator[str]:
    order = read_order(src)
    for path in sorted(src.rglob("*.[ch]")):
        layer = path.relative_to(src).parts[0]
        if layer == "keel.h":  # the public header, whose types any layer may use
            continue
        if layer not in order:
            yield f"{path}: belongs to no layer that {src}/CMakeLists.txt lists"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (reason := objection(layer, include.group(1), order)):
                yield f"{path}:{number}: includes {include.group(1)}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if len(sys.argv) > 1 else "src"))) or None)
