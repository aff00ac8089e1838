"""Prefetches, in one trip of a loop, the cache lines of a buffer that a later trip will touch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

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


def emit_prefetches(code: Code, scope: Scope, loop: Loop, serial: Serial, target: Target) -> Scope:
    """Returns the scope with those that an inner loop is to make. `serial` emits a plain loop."""
    for name, distance in loop.prefetches:
        ahead = {loop.variables[-1]: Affine.of(loop.variables[-1]) + distance}
        storage, box = scope.storage[name], list[Bounds]()
        for bounds in _touched(loop, name, scope):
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


def _touched(loop: Loop, name: str, scope: Scope) -> list[Bounds]:
    """The box of a buffer's elements that one trip touches."""
    outside = {v for key in scope.values if isinstance(key, Affine) for v in key.variables}
    outside |= scope.known.keys()
    uses = []
    for stage, path in walk(loop.body):
        if not isinstance(stage, Stage):
            continue
        ranges = [range for inner in path if isinstance(inner, Loop) for range in inner.ranges]
        where = [constraint for range in ranges for constraint in range.constraints]
        inner = [range.variable for range in ranges]
        for access in (access for access in stage.accesses if access.buffer == name):
            each = (
                range_of(i.substitute(stage.bound_axes), where, inner) if i else Bounds((), ())
                for i in access.indices
            )
            uses.append(
                [
                    Bounds(*(tuple(b for b in side if b.variables <= outside) for side in bounds))
                    for bounds in each
                ]
            )
    return [hull(each, scope.facts) for each in zip(*uses)]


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
