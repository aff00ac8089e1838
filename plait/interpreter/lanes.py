"""Boxes of iterations, and bodies evaluated over a whole box at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name
from plait.interpreter.machine import Frame, Plan

Box = tuple[int | slice, ...]
"""For each axis, one iteration or a run of them. Each run is an axis of the lanes."""


def whole(extents: Sequence[int]) -> Box:
    return tuple(slice(0, extent) for extent in extents)


def points(ranges: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """In lexicographic order. `itertools.product` would first list each range in full."""
    if not ranges:
        yield ()
    elif all(ranges):
        for outer in points(ranges[:-1]):
            for index in ranges[-1]:
                yield (*outer, index)


def tiles(extents: Sequence[int], capacity: int) -> Iterator[tuple[slice, ...]]:
    """Boxes of at most `capacity` points that visit every point in lexicographic order."""
    runs = []
    for extent in reversed(extents):
        size = max(1, min(extent, capacity))
        runs.append([slice(start, min(start + size, extent)) for start in range(0, extent, size)])
        capacity //= extent
    return product(*reversed(runs))


def coordinate(box: Box, axis: int) -> Any:
    """The index along one axis, in each of the box's lanes."""
    run = box[axis]
    if not isinstance(run, slice):
        return np.int64(run)
    later = sum(isinstance(other, slice) for other in box[axis + 1 :])
    return np.arange(run.start, run.stop, dtype=np.int64).reshape(-1, *[1] * later)


def coordinates(box: Box) -> list[Any]:
    return [coordinate(box, axis) for axis in range(len(box))]


def tabulate(
    frame: Frame, body: Plan, results: Sequence[SSAValue], shape: tuple[int, ...], where: Any = True
) -> list[np.ndarray]:
    """Arrays of what the body yields for each index. It runs only at the indices in `where`."""
    arrays = [np.zeros(shape, numpy_type(element_name(result))) for result in results]
    if body.lanewise:
        active = replace(frame, lanes=shape).only(where) if all(shape) else None
        for array, value in zip(arrays, body(active, coordinates(whole(shape))) if active else ()):
            array[...] = value
        return arrays
    for point in np.argwhere(np.broadcast_to(where, shape)):
        for array, value in zip(arrays, body(frame, point)):
            array[tuple(point)] = value
    return arrays
