"""Lowering to scf as a pass. Each function becomes its entry, its nests' functions and its data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from plait.dialects.structure import data
from plait.lowering import to_gpu, to_scf
from plait.support.names import Names
from plait.targets import GpuTarget, resolve
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling
from plait.transforms.function_passes import replace_functions


@dataclass(frozen=True)
class LoopToScf(ModulePass):
    """Lower loops and stages to scf, vector and flat memrefs, and for a GPU to kernels."""

    name = "loop-to-scf"
    target: str = "cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        machine = resolve(self.target)
        symbols = Names(data(other, "sym_name") for other in op.ops if other.name == "func.func")

        def lowered(_: Operation, scheduling: Scheduling) -> Iterator[Operation]:
            program = derive(scheduling.program)
            if isinstance(machine, GpuTarget):
                module = to_gpu.lower(program, machine, symbols)
            else:
                module = to_scf.lower(program, machine, symbols)
            op.attributes |= module.attributes
            for part in list(module.ops):
                part.detach()
                yield part

        replace_functions(op, lowered)
