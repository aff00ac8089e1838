"""Prefetches, in one trip of a loop, the cache lines of a buffer that a later trip will touch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf, prod
from typing import NamedTuple

from plait.dialects.scalars import numpy_type
from plait.lowering.to_scf.code import Code
from plait.lowering.to_scf.memory import Place
from plait.lowering.to_scf.scope import Emit, Scope
from plait.lowering.to_scf.statements import Evaluator
from plait.lowering.to_scf.streams import opened
from plait.nest.affine import Affine
from plait.nest.expr import index
from plait.nest.projection import Bounds, hull, range_of
from plait.nest.tree import Loop, Stage, walk
from plait.targets import CpuTarget, Target
from plait.targets.cpu import LINE_BYTES

Serial = Callable[[str, Bounds, Scope, Emit], None]

_SPARSEST = 16
"""Cells of a box for each one that is touched: about a line's worth."""


def emit_prefetches(code: Code, scope: Scope, loop: Loop, serial: Serial, target: Target) -> Scope:
    """Returns the scope with those that an inner loop is to make. `serial` emits a plain loop."""
    for name, distance in loop.prefetches:
        ahead = {loop.variables[-1]: Affine.of(loop.variables[-1]) + distance}
        for touched in _boxes(list(_uses(loop, name, scope)), scope):
            storage, box = scope.storage[name], list[Bounds]()
            for bounds in touched:
                starts, ends = (
                    tuple(scope.resolve(b.substitute(ahead)) for b in side) for side in bounds
                )
                box.append(Bounds(starts, ends))
            if isinstance(target, CpuTarget) and (
                stream := opened(code, scope, loop, storage, box, target)
            ):
                scope = replace(scope, streams=(*scope.streams, stream))
                continue
            inside = (
                Bounds((*starts, Affine(0)), (*ends, scope.resolve(size))).tightened(scope.facts)
                for (starts, ends), size in zip(box, storage.buffer.shape)
            )
            _sweep(code, name, [*inside], [], serial, scope)
    return scope


class _Use(NamedTuple):
    """What one access touches in one trip."""

    box: tuple[Bounds, ...]
    points: float
    """At least as many as the elements."""
    shape: Sequence[Affine]


def _boxes(uses: Sequence[_Use], scope: Scope) -> list[tuple[Bounds, ...]]:
    """One around all the uses, or one for each if they lie far apart, as in `x + x.T`. A box that
    is mostly untouched is left out, since fetching it would take longer than the trip."""

    def is_dense(use: _Use) -> bool:
        spans = (_most(bounds, scope, size) for bounds, size in zip(use.box, use.shape))
        return not inf > prod(spans) > _SPARSEST * use.points

    if not uses:
        return []
    around = tuple(hull(each, scope.facts) for each in zip(*(use.box for use in uses)))
    if is_dense(_Use(around, sum(use.points for use in uses), uses[0].shape)):
        return [around]
    return list(dict.fromkeys(use.box for use in uses if is_dense(use)))


def _most(bounds: Bounds, scope: Scope, size: Affine | None = None) -> float:
    """How many values lie within the bounds, and below the size."""
    starts, ends = (tuple(map(scope.resolve, side)) for side in bounds)
    span = Bounds(starts, ends).span(scope.facts) if starts and ends else None
    return min(span[1] if span else inf, (size and size.value) or inf)


def _uses(loop: Loop, name: str, scope: Scope) -> Iterator[_Use]:
    outside = {v for key in scope.values if isinstance(key, Affine) for v in key.variables}
    outside |= scope.known.keys()
    for stage, path in walk(loop.body):
        if not isinstance(stage, Stage):
            continue
        ranges = [range for inner in path if isinstance(inner, Loop) for range in inner.ranges]
        where = [constraint for range in ranges for constraint in range.constraints]
        inner = [range.variable for range in ranges]
        for access in (access for access in stage.accesses if access.buffer == name):
            indices = [i and i.substitute(stage.bound_axes) for i in access.indices]
            each = (range_of(i, where, inner) if i else Bounds((), ()) for i in indices)
            box = tuple(
                Bounds(*(tuple(b for b in side if b.variables <= outside) for side in bounds))
                for bounds in each
            )
            moving = {v for i in indices for v in (i.variables if i else inner)}
            trips = (_most(Bounds(r.starts, r.ends), scope) for r in ranges if r.variable in moving)
            yield _Use(box, prod(trips), scope.storage[name].buffer.shape)


def _sweep(
    code: Code, name: str, box: Sequence[Bounds], at: list[Affine], serial: Serial, scope: Scope
) -> None:
    storage = scope.storage[name]
    if len(at) == len(box):
        offset = Evaluator(code, scope)(Place(storage, [index(i) for i in at], scope).offset())
        code.prefetch(storage.memory, offset)
        return
    counter, bounds = f"@ahead{len(at)}", box[len(at)]
    step = (
        LINE_BYTES // numpy_type(storage.buffer.element).itemsize if len(at) + 1 == len(box) else 1
    )
    lines = Bounds(
        tuple(s // step for s in bounds.starts), tuple(e.ceildiv(step) for e in bounds.ends)
    )
    deeper = [*at, Affine.of(counter) * step]
    serial(counter, lines, scope, lambda inside: _sweep(code, name, box, deeper, serial, inside))
