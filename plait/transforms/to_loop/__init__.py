"""Converts a function of te, affine, scf and memref ops to a declared loop tree.

    %y = te.compute "y" (%i) { … tensor.extract %x[%i] … }      for y.i: y[y.i] = … x[y.i] …

Afterwards no expression can fail: all that may is tested before, by the checks of some stage.
"""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.base import unsupported
from plait.dialects.structure import data, inner_ops
from plait.nest.tree import Program
from plait.support.diagnostics import nearest
from plait.support.errors import VerifyError
from plait.transforms.to_loop import branches, computes  # noqa: F401  (they register rules)
from plait.transforms.to_loop.function import convert_function


def convert(module: Operation, entry: str = "main") -> Program:
    """The function's calls must have been inlined, and its linalg ops converted to te."""
    definitions = {
        data(op, "sym_name"): op for op in inner_ops(module) if "sym_name" in op.properties
    }
    functions = [name for name, op in definitions.items() if op.name == "func.func"]
    if entry not in functions:
        raise VerifyError(f"there is no function '{entry}'", notes=nearest(entry, functions))
    try:
        return convert_function(definitions[entry], definitions)
    except RecursionError:
        raise unsupported(definitions[entry], "it is nested too deeply") from None
