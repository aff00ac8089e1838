"""Converts each function to the loop dialect, unscheduled.

%y = te.compute "y" (%i) { … }     becomes     loop.for "i" (%y.i = 0 to 8) { loop.stage … }
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from plait.dialects.loop import is_loop_level
from plait.dialects.structure import data
from plait.nest.to_ir import to_ir
from plait.nest.tree import Program
from plait.transforms.derive import derive
from plait.transforms.function_passes import move_directives
from plait.transforms.to_loop import convert


def loop_function(function: Operation, program: Program) -> Operation:
    """A program's loops, as a function with the attributes of the one that it came from."""
    new = to_ir(derive(program))
    new.properties = function.properties | new.properties
    new.attributes = function.attributes | new.attributes
    return new


@dataclass(frozen=True)
class TeToLoop(ModulePass):
    """Turn te stages, and affine, scf and memref code, into loops around stages."""

    name = "te-to-loop"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [
            function
            for function in op.ops
            if function.name == "func.func" and function.regions[0].blocks
            if not is_loop_level(function)
        ]
        programs = [convert(op, data(function, "sym_name")) for function in functions]
        for function, program in zip(functions, programs):
            new = loop_function(function, program)
            move_directives(function, new)
            Rewriter.replace_op(function, new)
        # Each function now holds the globals that it uses.
        for definition in [other for other in op.ops if other.name == "memref.global"]:
            Rewriter.erase_op(definition)
