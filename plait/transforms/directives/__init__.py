"""Applies schedule directives to a program, and keeps only what the checker has proved.

A directive is a function from a declared tree to a new one. It tests only that the edit makes
sense; whether the result is legal is for the checker alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import permutations, product
from typing import Any

from plait.analysis.checker import Illegal, check, check_branches
from plait.dialects.sched import Directive
from plait.nest.tree import Node, Program
from plait.support.diagnostics import Diagnostic, nearest, note
from plait.support.errors import ScheduleError
from plait.transforms.derive import derive, derive_node
from plait.transforms.directives import (
    constants,
    hardware,
    inlining,
    loops,
    memory,
    online_softmax,
    placement,
    precision,
    products,
    reductions,
    siblings,
    specialize,
    storage,
    zeros,
)
from plait.transforms.directives.lookup import find_stage

NUMERICS = ("strict", "relaxed")
_STEEPEST_SKEW = 3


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
    "skew": (loops.skew, "skew {1} by {2} times {0}"),
    "merge": (siblings.merge, "merge {all}"),
    "fission": (siblings.fission, "cut {0} after {1}"),
    "peel": (loops.peel, "peel {0}"),
    "specialize": (specialize.specialize, "specialize {0} for {1}"),
    "prefetch": (loops.prefetch, "prefetch {0} at {1}"),
    "vectorize": (loops.vectorize, "vectorize {0}"),
    "unroll": (loops.unroll, "unroll {0}"),
    "parallel": (loops.parallel, "make {0} parallel"),
    "bind": (loops.bind, "bind {0} to {1}"),
    "sequential": (loops.sequential, "leave {0} to one thread"),
    "tensorize": (hardware.tensorize, "tensorize {0} with {1}"),
    "pipeline": (hardware.pipeline, "pipeline {0} by {1}"),
    "inline": (inlining.inline, "inline {0}"),
    "compute_at": (placement.compute_at, "compute {0} at {1}"),
    "reverse_compute_at": (siblings.reverse_compute_at, "compute {0} at the end of {1}"),
    "store_at": (storage.store_at, "store {0} at {1}"),
    "fold": (storage.fold, "fold axis {1} of {0} to {2}"),
    "reuse_at": (memory.reuse_at, "reuse {0} at {1}"),
    "cache_read": (memory.cache_read, "cache the reads of {0} at {1}"),
    "cache_write": (memory.cache_write, "cache the writes of {0} at {1}"),
    "transform_layout": (memory.transform_layout, "change the layout of {0}"),
    "stream_stores": (memory.stream_stores, "stream the stores of {0}"),
    "rfactor": (reductions.rfactor, "rfactor {0}"),
    "as_product": (products.as_product, "restate {0} as a product"),
    "extract_factor": (products.extract_factor, "extract a factor of {0} along {1}"),
    "skip_zeros": (zeros.skip_zeros, "skip the zeros that {0} reads"),
    "online_softmax": (online_softmax.online_softmax, "take the softmax in {0} a tile at a time"),
    "accumulate_in": (precision.accumulate_in, "accumulate {0} in {1}"),
    "fold_constants": (constants.fold_constants, "fold the constants of {0}"),
}


def _listed(value: object) -> str:
    if not isinstance(value, tuple):
        return str(value)
    *first, last = [str(item) for item in value] or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last


class Scheduling:
    """A declared program, and the directives that made it from its source."""

    def __init__(self, program: Program, directives: tuple[Directive, ...] = ()) -> None:
        self.source = self.program = program
        self.directives = directives
        self._batched = False
        self.on_finished: Callable[[Program, Node], None] | None = None

    def copy(self) -> Scheduling:
        other = Scheduling(self.program, self.directives)
        other.source = self.source
        return other

    def apply(self, directive: Directive) -> Any:
        """Return the names that it makes, or raise `ScheduleError` and change nothing."""
        if misuse := directive.misuse():
            raise ScheduleError(f"{directive.name} {misuse}", directive.location)
        function, action = _DIRECTIVES[directive.name]
        try:
            with self.batch():
                if self.program.derived and function is not _numerics:
                    raise ScheduleError("the function is scheduled already")
                if directive.arguments == ("strict",) and function is _numerics:
                    self._require_exact()
                self.program, result = function(self.program, *directive.arguments)
                self.directives += (directive,)
        except ScheduleError as error:
            arguments = directive.arguments
            action = action.format(*map(_listed, arguments), all=_listed(arguments))
            error.diagnostic = replace(
                error.diagnostic,
                message=f"cannot {action}: {error.diagnostic.message}",
                location=directive.location,
                notes=(*error.diagnostic.notes, *self._advice(directive, error)),
            )
            raise
        return result

    def _require_exact(self) -> None:
        for directive in self.directives:
            if directive.name == "fold_constants":
                raise ScheduleError(f"the schedule folds the constants of {directive.arguments[0]}")

    def _advice(self, directive: Directive, error: ScheduleError) -> list[Diagnostic]:
        """Looks for a skew after which a refused order of loops is accepted."""
        if (
            self._batched
            or directive.name not in ("reorder", "tile")
            or not isinstance(error, Illegal)
        ):
            return []
        names = directive.arguments[0] if directive.name == "tile" else directive.arguments
        for factor, pair in product(range(1, _STEEPEST_SKEW + 1), permutations(names[-3:], 2)):
            trial = self.copy()
            with suppress(ScheduleError):
                with trial.batch():
                    trial.apply(Directive("skew", (*pair, factor)))
                    trial.apply(directive)
                return [note('skew("{}", "{}", {}) makes this order legal'.format(*pair, factor))]
        return []

    def apply_all(self, directives: Sequence[Directive]) -> None:
        """Apply a written schedule. Only its outcome has to be legal, so it is checked once, and
        directive by directive only to find the one to blame."""
        try:
            with self.batch():
                for directive in directives:
                    self.apply(directive)
        except ScheduleError:
            trial = self.copy()
            for directive in directives:
                trial.apply(directive)
            raise

    def finish(self, stage: str) -> None:
        """Tell whoever listens that no more directives are planned for this stage's nest."""
        if self.on_finished:
            self.on_finished(self.program, find_stage(self.program, stage).root)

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
        program = self.program
        if program.body is before.body:
            return
        derived, old = derive(program), set(before.body)
        edited = [node for node in program.body if node not in old]
        check_branches(old.difference(program.body), edited)
        changed = {new for node in edited for new in derive_node(node, program)}
        reordered = (*self.program.reordered, *check(derived, changed))
        named = dict.fromkeys(map(self._in_source, reordered))
        self.program = replace(self.program, reordered=tuple(named))

    def _in_source(self, name: str) -> str:
        """The source's stage that a stage was made from, and whose name it extends."""
        stems = (stem for stem in self.source.nests if f"{name}_".startswith(f"{stem}_"))
        return max(stems, key=len, default=name)
