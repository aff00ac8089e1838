"""Lowering to scf as a pass. Each function becomes its entry, its nests' functions and its data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from plait.dialects.structure import data
from plait.lowering.to_scf import lower
from plait.support.names import Names
from plait.targets import resolve
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling
from plait.transforms.function_passes import replace_functions


@dataclass(frozen=True)
class LoopToScf(ModulePass):
    """Lower loops and stages to scf, vector and flat memrefs for a target."""

    name = "loop-to-scf"
    target: str = "cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        machine = resolve(self.target)
        symbols = Names(data(other, "sym_name") for other in op.ops if other.name == "func.func")

        def lowered(_: Operation, scheduling: Scheduling) -> Iterator[Operation]:
            for part in list(lower(derive(scheduling.program), machine, symbols).ops):
                part.detach()
                yield part

        replace_functions(op, lowered)
