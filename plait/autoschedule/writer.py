"""How the automatic scheduler acts: by writing directives, exactly as a user would."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.dialects.sched import Directive
from plait.nest.tree import Program
from plait.support import remarks
from plait.support.diagnostics import Diagnostic
from plait.support.errors import ScheduleError
from plait.targets import CpuTarget
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import find_stage

PARALLEL_WORK = 60_000
"""Scalar operations below which starting threads costs more than it saves."""


class Writer:
    def __init__(self, scheduling: Scheduling, target: CpuTarget) -> None:
        self.scheduling, self.target = scheduling, target
        self.lanes = target.lanes("f32")

    @property
    def program(self) -> Program:
        return self.scheduling.program

    def __call__(self, name: str, *arguments: object) -> Any:
        return self.scheduling.apply(Directive(name, arguments))

    def attempt(self, plan: Callable[..., object], *arguments: object) -> bool:
        """Write all of a plan, checked once at its end, or else none of it."""
        try:
            with self.scheduling.batch():
                plan(*arguments)
        except ScheduleError as error:
            refusal = error.diagnostic
            remarks.emit(Diagnostic(refusal.message, refusal.location, "remark", refusal.notes))
            return False
        return True

    def loops(self, stage: str) -> dict[str, str]:
        """For a stage whose loops are as they were made: the name of each axis's loop."""
        placed = find_stage(self.program, stage)
        return {loop.variables[0]: placed.name_of(loop) for loop in placed.loops}

    def order(self, stage: str, innermost: Sequence[str]) -> None:
        """Make these the stage's innermost loops. The others keep their order."""
        placed = find_stage(self.program, stage)
        now = [placed.name_of(loop) for loop in placed.own_loops]
        wanted = [*(name for name in now if name not in innermost), *innermost]
        moved = next((n for n, name in enumerate(now) if name != wanted[n]), None)
        if moved is not None:
            self("reorder", *wanted[moved:])

    def threads_pay(self, work: int) -> bool:
        return self.target.cores > 1 and work >= PARALLEL_WORK

    def spread(self, loops: Sequence[str]) -> str:
        """Run adjacent loops on all the cores, as one. Returns its name."""
        name = loops[0] if len(loops) == 1 else self("fuse", *loops)
        self("parallel", name)
        return name
