"""Serves strided vector loads from a block that is transposed in registers.

In an unrolled loop over `u` inside a vector loop, `x[lane, u]` is a gather on every trip. The
trips together read a block of whole rows, so it is loaded row by row and shuffled, once, before.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from xdsl.ir import SSAValue

from plait.dialects.scalars import numpy_type
from plait.lowering.to_scf.code import Code, type_of
from plait.lowering.to_scf.memory import Place, allocate, stored_element
from plait.lowering.to_scf.scope import LANE, Lanes, Scope, Storage, at_lane
from plait.lowering.to_scf.statements import Evaluator
from plait.nest.affine import Affine
from plait.nest.expr import Expr, index, load
from plait.nest.folding import rewrite
from plait.nest.tree import Buffer, Loop, Stage
from plait.targets import CpuTarget, Target
from plait.targets.cpu import WIDEST_TRANSPOSITION

_MOST_CELLS = 512
"""A block of this many fits the stack, whatever their type."""


def with_transposed_loads(
    code: Code, outside: Scope, inside: Scope, loop: Loop, counter: str, count: int, target: Target
) -> Scope:
    """Emit the transpositions, and return `inside` with their loads redirected."""
    lanes = outside.lanes
    if lanes is None or not 4 <= lanes.width <= WIDEST_TRANSPOSITION:
        return inside
    if not 4 <= count <= _MOST_CELLS // lanes.width or (rows := _rows(lanes, outside)) is None:
        return inside
    for stage in loop.body:
        if not isinstance(stage, Stage) or stage.checks:
            return inside
        if inside.open(map(inside.resolve, stage.guards)) != []:
            continue
        for strided in _unconditional_loads(inside.specialised(stage)):
            if strided in inside.staged or strided.attribute in loop.writes | inside.private:
                continue
            if _runs_along(strided, counter, inside):
                inside = _staged(code, outside, inside, strided, counter, count, rows, target)
    return inside


def _rows(lanes: Lanes, scope: Scope) -> list[int] | None:
    """The lane whose row each lane loads, if that is certain. One that is off borrows a row."""
    if lanes.constraints is None:
        return None
    tests = [scope.open(at_lane(lanes.constraints, lane)) for lane in range(lanes.width)]
    if any(tests) or [] not in tests:
        return None
    return [tests.index([]) if test is None else lane for lane, test in enumerate(tests)]


def _unconditional_loads(stage: Stage) -> list[Expr]:
    found, seen, stack = [], set(), list(stage.expressions)
    while stack:
        if (expr := stack.pop()).reads and expr not in seen:
            seen.add(expr)
            found += [expr] if expr.op == "load" else []
            stack += expr.args[:1] if expr.op == "if" else expr.args
    return found


def _runs_along(strided: Expr, counter: str, scope: Scope) -> bool:
    """Whether trips read neighbouring cells, while lanes read different rows."""
    if any(position.reads for position in strided.args):
        return False
    place = Place(scope.storage[strided.attribute], strided.args, scope)
    if (offset := place.offset().affine) is None:
        *rows, last = (position for position, _ in place.positions)
        if last.affine is None or any(counter in row.variables for row in rows):
            return False
        varies = any(LANE in row.variables for row in rows)
        return (
            varies and last.affine.coefficient(counter) == 1 and last.affine.is_linear_in(counter)
        )
    adjacent = offset.coefficient(counter) == 1 and offset.is_linear_in(counter)
    return adjacent and (abs(offset.coefficient(LANE)) > 1 or not offset.is_linear_in(LANE))


def _staged(
    code: Code,
    outside: Scope,
    inside: Scope,
    strided: Expr,
    counter: str,
    count: int,
    lanes: list[int],
    target: Target,
) -> Scope:
    width = len(lanes)
    storage = inside.storage[strided.attribute]
    element, memory = storage.buffer.element, code.local(storage.memory)
    offset, evaluate = Place(storage, strided.args, inside).offset(), Evaluator(code, outside)

    def cells(row: int, column: int, length: int) -> SSAValue:
        [first] = rewrite([offset], values={LANE: Affine(lanes[row]), counter: Affine(column)})
        piece = type_of(stored_element(element), length)
        return code.value("vector.load", memory, evaluate(first), type=piece)

    # AVX2 picks from two registers in one step only within their halves.
    has_halves = isinstance(target, CpuTarget) and target.vector_bytes == 32
    part = min(width, 16 // numpy_type(element).itemsize) if has_halves else width
    columns = _columns(code, cells, width, count, part)

    shape = (Affine(count), Affine(width))
    block = allocate(code, outside, element, shape, may_stack=True)
    for trip, column in enumerate(columns):
        code.op("vector.store", [column, block, code.number(trip * width)])
    buffer = Buffer(f"@block{len(inside.staged)}", element, shape)
    served = load(buffer.name, (index(counter), index(LANE)), element)
    inside = inside.holding(Storage(buffer, block, shape))
    return replace(inside, staged={**inside.staged, strided: served})


def _columns(
    code: Code, cells: Callable[[int, int, int], SSAValue], width: int, count: int, part: int
) -> list[SSAValue]:
    """Of a block of `width` rows. Loads put each row in its part of a vector, and no shuffle then
    moves a cell out of its part. The last columns may be loaded with some that came before."""
    length, parts, columns = min(1 << count.bit_length() - 1, part), range(0, width, part), []
    picks = [
        [at + side + n for at in parts for side in (0, width) for n in range(odd, part, 2)]
        for odd in (0, 1)
    ]
    for column in (*range(0, count - length, length), count - length):
        rows = (
            at + n + k
            for n in range(0, part, part // length)
            for at in parts
            for k in range(part // length)
        )
        vectors, size = [cells(row, column, length) for row in rows], length
        while size < width:
            size *= 2
            vectors = [code.shuffle(a, b, range(size)) for a, b in zip(vectors[::2], vectors[1::2])]
        # Each round parts even positions from odd ones, which moves one bit of the trip to the top.
        for _ in range(length.bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2]))
            vectors = [code.shuffle(a, b, own) for own in picks for a, b in pairs]
        columns[column:] = vectors
    return columns
