"""The automatic scheduler as a pass, which only appends sched ops."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from plait.autoschedule import complete_schedule
from plait.dialects.sched import Directive
from plait.support.remarks import muted
from plait.targets import resolve
from plait.transforms.directives import Scheduling
from plait.transforms.function_passes import extend_schedules


@dataclass(frozen=True)
class AutoSchedule(ModulePass):
    """Append the sched ops that complete each function's schedule for a target."""

    name = "auto-schedule"
    target: str = "cpu"
    threads: int | None = None
    """By default, one for each of this host's cores."""
    numerics: str | None = None
    """By default, what the function records."""
    remarks: bool = False
    """Whether to say why each stage was not inlined, vectorized or threaded."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        machine = resolve(self.target, self.threads)

        def extend(scheduling: Scheduling) -> None:
            program = scheduling.program
            if self.numerics not in (None, program.numerics):
                scheduling.apply(Directive("numerics", (self.numerics,), program.location))
            with nullcontext() if self.remarks else muted():
                complete_schedule(scheduling, machine)

        extend_schedules(op, extend)
