"""Spreads a prefetch over the trips of the busiest inner loop, so that it overlaps with the work.

Many prefetches in a row would only wait for each other. Here a cursor moves through the cells that
are wanted, a little way in each inner trip, and reaches their end as the outer trip does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from xdsl.ir import SSAValue

from plait.dialects.scalars import numpy_type
from plait.lowering.to_scf.code import Code
from plait.lowering.to_scf.memory import Place, allocate
from plait.lowering.to_scf.scope import Scope, Storage, Stream
from plait.nest.affine import Affine
from plait.nest.expr import index, postorder
from plait.nest.projection import Bounds
from plait.nest.tree import Body, Loop, Stage
from plait.targets import CpuTarget
from plait.targets.cpu import LINE_BYTES, WIDEST_VECTOR

_FRACTION = 256
"""A cursor counts in parts of a cell, since a trip's share may be less than one."""

_MOST_LINES = 16
"""The most that one inner trip prefetches."""


def opened(
    code: Code, scope: Scope, loop: Loop, storage: Storage, box: Sequence[Bounds], cpu: CpuTarget
) -> Stream | None:
    """A stream over a box, if that is rows of constant size, and the loop has such an inner one."""
    spans = [span for bounds in box if (span := bounds.span(scope.facts))]
    busiest = max(_carriers(loop.body, scope, 1, None), default=None)
    if len(spans) < len(box) or busiest is None or not all(count for _, count in spans):
        return None
    first = Place(storage, [index(start) for start, _ in spans], scope)
    last = Place(storage, [index(start + (count - 1)) for start, count in spans], scope)
    start, runs = first.offset().affine, _runs(first, last)
    if start is None or runs is None or len(runs) > 2:
        return None
    (run, _), (rows, stride) = [*runs, (1, 0)][:2]
    _, variable, trips, points = busiest
    size = numpy_type(storage.buffer.element).itemsize
    step = -(-run * rows * _FRACTION // trips)
    if step * points * size > _MOST_LINES * LINE_BYTES * _FRACTION:
        return None
    cursor = allocate(code, scope, "i64", [Affine(1)], may_stack=True)
    code.op("memref.store", [code.number(0, "i64"), cursor, code.number(0)])
    near = run * rows * size <= cpu.l1_bytes // 4
    gap = stride - run if rows > 1 else 0
    return Stream(variable, storage, code.affine(start, scope), cursor, step, run, gap, near)


def advance(code: Code, scope: Scope, variable: str, points: int = 1) -> None:
    """Prefetch the share of so many points of a variable, for the streams that it carries."""

    def arith(name: str, a: SSAValue, b: SSAValue | int) -> SSAValue:
        return code.apply(
            f"arith.{name}", (a, code.number(b) if isinstance(b, int) else b), "index"
        )

    for stream in (each for each in scope.streams if each.variable == variable):
        zero, step = code.number(0), stream.step * points
        count = code.value("memref.load", stream.cursor, zero, type=code.number(0, "i64").type)
        moved = code.apply("arith.addi", (count, code.number(step, "i64")), "i64")
        code.op("memref.store", [moved, stream.cursor, zero])
        cell = arith("divui", code.apply("arith.index_cast", [count], "index"), _FRACTION)
        line = LINE_BYTES // numpy_type(stream.storage.buffer.element).itemsize
        for ahead in range(0, -(-step // _FRACTION), line):
            at = arith("addi", cell, ahead)
            if stream.gap:
                at = arith("addi", at, arith("muli", arith("divui", at, stream.run), stream.gap))
            code.prefetch(stream.storage.memory, arith("addi", stream.start, at), stream.near)


def _runs(first: Place, last: Place) -> list[tuple[int, int]] | None:
    """The box in storage, as counts and strides from the innermost out. Adjacent rows are one."""
    runs, stride = [(1, 1)], 1
    for (low, room), (high, _) in reversed([*zip(first.positions, last.positions)]):
        span = low.affine and high.affine and first.scope.resolve(high.affine - low.affine).value
        if span is None or span < 0 or room.value is None:
            return None
        if prod(runs[-1]) == stride:
            runs[-1] = (runs[-1][0] * (span + 1), runs[-1][1])
        elif span:
            runs.append((span + 1, stride))
        stride *= room.value
    return runs


def _carriers(
    body: Body, scope: Scope, trips: int, carrier: tuple[str, int, int] | None
) -> Iterator[tuple[int, str, int, int]]:
    """For each statement: its work, and the innermost variable around it that the code counts, with
    how many points that has in all, and in one trip."""
    for node in body:
        if isinstance(node, Stage) and carrier:
            yield trips * sum(1 for _ in postorder(node.expressions, lambda e: e.reads)), *carrier
        elif isinstance(node, Loop) and node.kind != "parallel" and not any(node.peeled):
            inside, count = scope, 1
            for range in node.ranges:
                bounds = inside.bounds(range)
                count *= (bounds.span(inside.facts) or (None, 0))[1]
                inside = inside.counting(range.variable, bounds)
            own = carrier
            if node.kind == "serial" and count > 1:
                own = node.variables[-1], trips * count, 1
            elif node.kind == "vector" and count > WIDEST_VECTOR:
                own = node.variables[-1], trips * count, WIDEST_VECTOR // 4
            if count:
                yield from _carriers(node.body, inside, trips * count, own)
