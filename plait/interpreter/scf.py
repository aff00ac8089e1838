"""The scf dialect. Parallel loops run one trip after another, in lexicographic order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.dialects.base import ints
from plait.dialects.scf import FORALL_BOUNDS
from plait.dialects.shapes import element_name
from plait.interpreter.arrays import filled
from plait.interpreter.lanes import points
from plait.interpreter.machine import Fault, Frame, Plan, Step, parts, planner
from plait.interpreter.numbers import integer_type
from plait.interpreter.tensor import write_slice


def trips(start: Any, end: Any, step: Any) -> range:
    if step <= 0:
        raise Fault(f"a loop's step must be positive, but is {step}")
    return range(int(start), int(end), int(step))


def repeat(
    frame: Frame,
    body: Plan,
    bounds: Sequence[Any],
    wrap: Callable[[Any], Any],
    initial: Sequence[Any],
) -> list[Any]:
    """Run a counted loop. Its start, end and step have 64 bits, and may differ between lanes."""
    (index, end, step), carried = bounds, list(initial)
    if not (index.ndim or end.ndim or step.ndim):
        for trip in trips(*bounds):
            carried = body(frame, [wrap(index.dtype.type(trip)), *carried])
        return carried
    frame.forbid(step <= 0, "a loop's step must be positive")
    running = frame.only(index < end)
    while running:
        carried = running.merged(body(running, [wrap(index), *carried]), carried)
        # The distance that is left cannot overflow, as the next index may.
        running = running.only(np.uint64(end - index) > np.uint64(step))
        index = index + step
    return carried


@planner("scf.if", lanewise=True)
def branch(op: Operation) -> Step:
    then, otherwise = map(Plan.of, op.regions)

    def step(frame: Frame, condition: Any) -> list[Any]:
        if not condition.ndim:
            return then(frame) if condition else otherwise(frame)
        sides = [(then, frame.only(condition)), (otherwise, frame.only(~condition))]
        first, *second = (side(lanes) for side, lanes in sides if lanes)
        return [np.where(condition, *pair) for pair in zip(first, *second)] if second else first

    return step


@planner("scf.index_switch")
def _switch(op: Operation) -> Step:
    default, *cases = map(Plan.of, op.regions)
    table = dict(zip(ints(op, "cases"), cases))

    def step(frame: Frame, index: Any) -> list[Any]:
        if not index.ndim:
            return table.get(int(index), default)(frame)
        sides = [(case, frame.only(index == value)) for value, case in table.items()]
        sides.append((default, frame.only(~np.isin(index, list(table)))))
        results: list[Any] = []
        for side, lanes in sides:
            if lanes:
                results = lanes.merged(yielded := side(lanes), results or yielded)
        return results

    return step


@planner("scf.execute_region memref.alloca_scope", lanewise=True)
def _region(op: Operation) -> Step:
    return Plan.of(op.regions[0])


@planner("scf.for")
def _for(op: Operation) -> Step:
    body, counter = Plan.of(op.regions[0]), integer_type(element_name(op.operands[0]))
    widen = counter.unsigned if "unsignedCmp" in op.properties else counter.signed

    def step(frame: Frame, start: Any, end: Any, stride: Any, *initial: Any) -> list[Any]:
        return repeat(frame, body, [*map(widen, (start, end, stride))], counter.wrap, initial)

    return step


@planner("scf.while")
def _while(op: Operation) -> Step:
    before, after = map(Plan.of, op.regions)

    def step(frame: Frame, *initial: Any) -> list[Any]:
        again, *passed = before(frame, initial)
        running = frame
        while running := running.only(again):
            again, *renewed = before(running, after(running, passed))
            passed = running.merged(renewed, passed)
        return passed

    return step


@planner("scf.parallel")
def _parallel(op: Operation) -> Step:
    block, _, reduction = parts(op.regions[0])
    body, combiners = Plan.of(op.regions[0]), list(map(Plan.of, reduction.regions))

    def step(frame: Frame, *operands: Any) -> list[Any]:
        rest = iter(operands)
        starts, ends, strides = (list(islice(rest, len(block.args))) for _ in range(3))
        totals = list(rest)
        for point in points(list(map(trips, starts, ends, strides))):
            terms = body(frame, map(np.int64, point))
            totals = [combine(frame, pair)[0] for combine, *pair in zip(combiners, totals, terms)]
        return totals

    return step


@planner("scf.forall")
def _forall(op: Operation) -> Step:
    block, ops, terminator = parts(op.regions[0])
    shared: Sequence[Any] = block.args[len(block.args) - len(op.results) :]
    inserts = list(terminator.regions[0].ops)
    body = Plan(block.args, ops, [operand for insert in inserts for operand in insert.operands])

    def step(frame: Frame, *operands: Any) -> list[Any]:
        rest = iter(operands)
        starts, ends, strides = (filled(ints(op, key), rest) for key in FORALL_BOUNDS)
        initial = list(rest)
        results = [np.array(tensor) for tensor in initial]
        for point in points(list(map(trips, starts, ends, strides))):
            yielded = iter(body(frame, [*map(np.int64, point), *initial]))
            for insert in inserts:
                source, _, *dynamic = islice(yielded, len(insert.operands))
                write_slice(insert, source, results[shared.index(insert.operands[1])], dynamic)
        return results

    return step
