"""Passes that try a directive wherever it could apply.

A sweep only chooses what to try. `Scheduling` decides what is legal: what it accepts is appended
as sched ops, and what it refuses becomes a remark at the stage.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from plait.dialects.sched import Directive
from plait.nest.tree import Stage
from plait.support import remarks
from plait.support.diagnostics import Diagnostic, nearest, note
from plait.support.errors import ScheduleError
from plait.transforms.directives import Scheduling
from plait.transforms.function_passes import extend_schedules


@dataclass(frozen=True)
class Sweep(ModulePass):
    stages: tuple[str, ...] = field(default=(), kw_only=True)
    """By default, all of them."""

    @abstractmethod
    def sweep(self, scheduling: Scheduling, stages: Sequence[str]) -> None:
        """Try directives on these stages of one function, which are in program order."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        known: list[str] = []

        def extend(scheduling: Scheduling) -> None:
            program = scheduling.program
            names = [stage.name for stage in program.stages if not stage.internal]
            known.extend(names)
            if program.derived:
                message = f"{self.name} leaves @{program.name}, which is scheduled already"
                remarks.emit(Diagnostic(message, program.location, "remark"))
            elif self.stages:
                self.sweep(scheduling, [n for n in dict.fromkeys(names) if n in self.stages])
            else:
                computing = (s for s in program.stages if s.role == "compute" and not s.internal)
                self.sweep(scheduling, [stage.name for stage in computing])

        extend_schedules(op, extend)
        for name in self.stages:
            if name not in known:
                message = f"{self.name}: there is no stage {name!r}"
                raise ScheduleError(message, notes=nearest(name, set(known)))


def first_legal(scheduling: Scheduling, stage: Stage, *choices: tuple[Any, ...]) -> Any:
    """Apply the first choice that is accepted, and return the names that it makes. Each is a
    directive's name and arguments. If all are refused, say why and return None."""
    refusals: list[Diagnostic] = []
    for name, *arguments in choices:
        try:
            return scheduling.apply(Directive(name, tuple(arguments), stage.location))
        except ScheduleError as error:
            refusals.append(error.diagnostic)
    if refusals:
        *earlier, last = refusals
        notes = (*last.notes, *(note(refusal.message) for refusal in earlier))
        remarks.emit(Diagnostic(last.message, stage.location, "remark", notes))
    return None
