"""The te dialect. A stage's axes are lanes, and a reduction steps through its own in order."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.interpreter.arrays import result_shape
from plait.interpreter.folds import BatchedFold
from plait.interpreter.lanes import Box, coordinates, points, tabulate, whole
from plait.interpreter.machine import Frame, Plan, Step, attribute, planner


@planner("te.compute")
def _compute(op: Operation) -> Step:
    body = Plan.of(op.regions[0])
    return lambda frame, *sizes: tabulate(frame, body, op.results, result_shape(op, sizes))


@planner("te.reduce", lanewise=True)
def _reduce(op: Operation) -> Step:
    rank = len(attribute(op, "axes"))
    body, batched = Plan.of(op.regions[0]), BatchedFold.find(op.regions[0], len(op.results))

    def step(frame: Frame, *operands: Any) -> list[Any]:
        starts, ends, totals = (
            operands[:rank],
            operands[rank : 2 * rank],
            list(operands[2 * rank :]),
        )
        counts = [np.where(end > start, end - start, 0) for start, end in zip(starts, ends)]
        extents = [int(count.max()) for count in counts]
        ragged = [axis for axis in range(rank) if counts[axis].min() < extents[axis]]

        def bind(box: Box) -> tuple[Frame, list[Any]]:
            offsets = coordinates(box + whole([1] * len(frame.lanes)))
            return frame, [start + offset for start, offset in zip(starts, offsets)]

        if batched and not ragged and batched.pays(extents, frame.lanes):
            return batched(extents, frame.lanes, bind, totals)
        for point in points(list(map(range, extents))):
            inside: Any = np.True_
            for axis in ragged:
                inside = inside & (point[axis] < counts[axis])
            if active := frame.only(inside) if ragged else frame:
                updated = body(active, [*map(np.add, starts, point), *totals])
                if active is not frame:
                    updated = [np.where(inside, new, old) for new, old in zip(updated, totals)]
                totals = updated
        return totals

    return step
