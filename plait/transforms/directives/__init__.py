"""Applies schedule directives to a program, and keeps only what the checker has proved.

A directive is a function from a declared tree to a new one. It tests only that the edit makes
sense; whether the result is legal is for the checker alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from plait.analysis.checker import check
from plait.dialects.sched import Directive
from plait.nest.tree import Program
from plait.support.diagnostics import nearest
from plait.support.errors import ScheduleError
from plait.transforms.derive import derive
from plait.transforms.directives import loops, memory, placement, reductions

NUMERICS = ("strict", "relaxed")


def _numerics(program: Program, mode: str) -> tuple[Program, None]:
    if mode not in NUMERICS:
        message = f'numerics are "strict" or "relaxed", and not {mode!r}'
        raise ScheduleError(message, notes=nearest(mode, NUMERICS))
    if mode == "strict" and program.reordered:
        raise ScheduleError(f"the schedule reorders {', '.join(program.reordered)}")
    return replace(program, numerics=mode), None


# Each directive's function, and how a refusal of it begins.
_DIRECTIVES: dict[str, tuple[Callable[..., tuple[Program, Any]], str]] = {
    "numerics": (_numerics, "use {0} numerics"),
    "split": (loops.split, "split {0} by {1}"),
    "tile": (loops.tile, "tile {0} by {1}"),
    "reorder": (loops.reorder, "reorder {all}"),
    "fuse": (loops.fuse, "fuse {all}"),
    "vectorize": (loops.vectorize, "vectorize {0}"),
    "unroll": (loops.unroll, "unroll {0}"),
    "parallel": (loops.parallel, "make {0} parallel"),
    "inline": (placement.inline, "inline {0}"),
    "compute_at": (placement.compute_at, "compute {0} at {1}"),
    "cache_read": (memory.cache_read, "cache the reads of {0} at {1}"),
    "cache_write": (memory.cache_write, "cache the writes of {0} at {1}"),
    "transform_layout": (memory.transform_layout, "change the layout of {0}"),
    "rfactor": (reductions.rfactor, "rfactor {0}"),
}


def _listed(value: object) -> str:
    if not isinstance(value, tuple):
        return str(value)
    *first, last = [str(item) for item in value] or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last


class Scheduling:
    """A declared program, and the directives that made it from its source."""

    def __init__(self, program: Program, directives: tuple[Directive, ...] = ()) -> None:
        self.program = program
        self.directives = directives
        self._batched = False

    def copy(self) -> Scheduling:
        return Scheduling(self.program, self.directives)

    def apply(self, directive: Directive) -> Any:
        """Return the names that the directive makes, or raise `ScheduleError` and change nothing."""
        if misuse := directive.misuse():
            raise ScheduleError(f"{directive.name} {misuse}", directive.location)
        function, action = _DIRECTIVES[directive.name]
        try:
            with self.batch():
                if self.program.derived and function is not _numerics:
                    raise ScheduleError("the function is scheduled already")
                self.program, result = function(self.program, *directive.arguments)
                self.directives += (directive,)
        except ScheduleError as error:
            arguments = directive.arguments
            action = action.format(*map(_listed, arguments), all=_listed(arguments))
            error.diagnostic = replace(
                error.diagnostic,
                message=f"cannot {action}: {error.diagnostic.message}",
                location=directive.location,
            )
            raise
        return result

    def apply_all(self, directives: Sequence[Directive]) -> None:
        """Apply a written schedule. Only its outcome has to be legal, so it is checked once, and
        directive by directive only to find the one to blame."""
        try:
            with self.batch():
                for directive in directives:
                    self.apply(directive)
        except ScheduleError:
            for directive in directives:
                self.apply(directive)

    def written(self) -> list[Directive]:
        """The directives that make this schedule again, after one for its numerics."""
        others = (directive for directive in self.directives if directive.name != "numerics")
        return [Directive("numerics", (self.program.numerics,)), *others]

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Check once, after all the directives applied inside. Any failure undoes them all."""
        before, directives, outermost = self.program, self.directives, not self._batched
        self._batched = True
        try:
            yield
            if outermost:
                self._check(before)
        except BaseException:
            self.program, self.directives = before, directives
            raise
        finally:
            self._batched = not outermost

    def _check(self, before: Program) -> None:
        derived = derive(self.program)
        changed = set(derived.body).difference(derive(before).body)
        reordered = (*self.program.reordered, *check(derived, changed))
        self.program = replace(self.program, reordered=tuple(dict.fromkeys(reordered)))
