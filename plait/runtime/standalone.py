"""Links a translation with its data, the thread pool and a C wrapper, into one object file."""

from __future__ import annotations

import numpy as np

from plait.runtime import jit
from plait.runtime.c_header import CFunction
from plait.runtime.c_wrapper import wrapper
from plait.runtime.native import routines
from plait.support.diagnostics import note
from plait.support.errors import PlaitError, TargetError
from plait.targets import CpuTarget
from plait.targets.translation import ALIGNMENT, Global, Translation

MOST_BYTES = 2000 << 20
"""Position-independent code reaches its data by 32-bit offsets."""


def object_file(function: CFunction, translation: Translation, target: CpuTarget) -> bytes:
    """It defines only the header's two functions, so several can be linked into one program."""
    if (size := sum(each.size for each in translation.globals)) > MOST_BYTES:
        message = f"the weights and their packed copies take {size:,} bytes"
        raise TargetError(f"{message}, and an object file holds {MOST_BYTES:,}")
    exported = [function.name, f"{function.name}_message"]
    parts = [translation.text, routines(target, "standalone.ll")]
    for name in exported:
        if any(f'@"{name}"' in part or f"@{name}(" in part for part in parts):
            raise PlaitError(
                f"the code uses the name '{name}' itself", notes=[note("choose another")]
            )
    parts += [wrapper(function, translation), *map(_definition, translation.globals)]
    return jit.link_object(parts, exported, target)


def _definition(variable: Global) -> str:
    contents = "zeroinitializer"
    if variable.data is not None and variable.size:
        contents = 'c"\\' + np.ascontiguousarray(variable.data).tobytes().hex("\\") + '"'
    kind = "global" if variable.mutable or variable.data is None else "constant"
    symbol = "\\" + variable.symbol.encode().hex("\\")
    return f'@"{symbol}" = {kind} [{variable.size} x i8] {contents}, align {ALIGNMENT}'
