"""Applies each function's sched ops, and leaves the loops that they give.

loop.for "i" (%i = 0 to 8) { … }     becomes     loop.for "i.outer" (… = 0 to 2) {
sched.split "y.i", 4                               loop.for "i.inner" (… = 0 to 4) { … } }
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from plait.dialects.loop import SCHEDULED
from plait.transforms.directives import Scheduling
from plait.transforms.function_passes import replace_functions
from plait.transforms.te_to_loop import loop_function


def _applied(function: Operation, scheduling: Scheduling) -> Iterator[Operation]:
    new = loop_function(function, scheduling.program)
    if any(directive.name != "numerics" for directive in scheduling.directives):
        new.attributes[SCHEDULED] = UnitAttr()
    yield new


@dataclass(frozen=True)
class ApplySchedule(ModulePass):
    """Apply and remove the sched ops, leaving the scheduled loops."""

    name = "apply-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        replace_functions(op, _applied)
