"""The linalg dialect. Every structured op runs from its indexing maps and its body.

An axis that indexes every output by itself becomes lanes, since its iterations write different
elements. The other axes are stepped through in order, whatever the iterator types claim.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineDimExpr, AffineMap

from plait.dialects import linalg
from plait.dialects.base import ints
from plait.dialects.shapes import element_name
from plait.interpreter.affine import evaluator
from plait.interpreter.arrays import (
    MemRef,
    array_of,
    filled,
    in_range,
    same_shape,
    strided,
    valid_shape,
)
from plait.interpreter.folds import BatchedFold
from plait.interpreter.lanes import Box, coordinate, coordinates, points, whole
from plait.interpreter.machine import Fault, Frame, Plan, integer, planner, rule
from plait.interpreter.numbers import rounded

_LINEAR = (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)


class Access:
    """An operand's elements by iteration. Boxes list the axes in `order`."""

    def __init__(
        self, frame: Frame, array: np.ndarray, indexing: AffineMap, extents: dict[int, int]
    ) -> None:
        self.frame, self.array, self.order = frame, array, list(extents)
        self.indices = evaluator(indexing)
        used = indexing.used_dims()
        self.used = [axis in used for axis in extents]
        nodes = (node for result in indexing.results for node in result.dfs())
        linear = all(n.kind in _LINEAR for n in nodes if isinstance(n, AffineBinaryOpExpr))
        self.view = self._strided(extents) if linear else None

    def _strided(self, extents: dict[int, int]) -> np.ndarray:
        """A view with a dimension for each axis, of size 1 where the operand does not vary."""
        units = np.eye(len(extents) + 1, len(extents), dtype=np.int64)
        *ahead, origin = (np.array(self.indices(self.frame, list(unit)), object) for unit in units)
        slopes = [ahead[axis] - origin for axis in extents]
        shape = [extent if used else 1 for extent, used in zip(extents.values(), self.used)]
        for extreme in (np.minimum, np.maximum):
            reach = sum(extreme(slope * (size - 1), 0) for slope, size in zip(slopes, shape))
            in_range(self.frame, self.array.shape, list(origin + reach))
        strides = [int(sum(slope * self.array.strides)) for slope in slopes]
        return strided(self.array, list(origin), shape, strides)

    def locate(self, box: Box) -> tuple[np.ndarray, tuple[Any, ...]]:
        """An array, and the index that selects the box's elements from it."""
        if self.view is None:
            indices = dict(zip(self.order, coordinates(box)))
            indices = self.indices(self.frame, [indices[axis] for axis in range(len(box))])
            return self.array, in_range(self.frame, self.array.shape, indices)
        return self.view, tuple(
            run if used else slice(None) if isinstance(run, slice) else 0
            for run, used in zip(box, self.used)
        )

    def __getitem__(self, box: Box) -> Any:
        array, index = self.locate(box)
        return array[index]

    def __setitem__(self, box: Box, value: Any) -> None:
        array, index = self.locate(box)
        array[index] = value


@planner(" ".join(linalg.STRUCTURED_OPS))
class Structured:
    def __init__(self, op: Operation) -> None:
        self.maps = list(linalg.indexing_maps(op))
        self.rank, self.first_output = len(linalg.iterator_types(op)), len(linalg.inputs(op))
        written = self.maps[self.first_output :]
        self.independent = [
            a for a in range(self.rank) if all(a in _plain_axes(m) for m in written)
        ]
        self.accumulates = all(m.used_dims() <= set(self.independent) for m in written)
        self.body = Plan.of(op.regions[0])
        self.batched = BatchedFold.find(op.regions[0], len(written))
        used = {value for inner in op.regions[0].walk() for value in inner.operands}
        self.loaded = [id(value) for value in used if "memref" in value.type.name]

    def __call__(self, frame: Frame, *operands: Any) -> list[np.ndarray]:
        split = self.first_output
        outputs = [x.writable() if type(x) is MemRef else np.array(x) for x in operands[split:]]
        arrays = [*map(array_of, operands[:split]), *outputs]
        extents = self._extents(arrays)
        if all(extents):
            on_memrefs = any(type(operand) is MemRef for operand in operands[split:])
            serial = not self.body.lanewise or (on_memrefs and self._overlaps(frame, arrays))
            self._run(frame, arrays, extents, serial)
        return [array for array, x in zip(outputs, operands[split:]) if type(x) is not MemRef]

    def _extents(self, arrays: Sequence[np.ndarray]) -> list[int]:
        found: dict[int, int] = {}
        for number, (array, indexing) in enumerate(zip(arrays, self.maps)):
            for size, result in zip(array.shape, indexing.results):
                plain = isinstance(result, AffineDimExpr)
                if plain and (extent := found.setdefault(result.position, size)) != size:
                    raise Fault(
                        f"sizes must agree along {result}: "
                        f"operand {number} has {size}, and an earlier one {extent}"
                    )
        return [found[axis] for axis in range(self.rank)]

    def _overlaps(self, frame: Frame, arrays: Sequence[np.ndarray]) -> bool:
        """Whether an iteration may read, through another memref or map, what another writes."""
        loaded = [frame.values[key].array for key in self.loaded if key in frame.values]
        others = [*enumerate(arrays), *((None, array) for array in loaded)]
        for number in range(self.first_output, len(arrays)):
            written, indexing = arrays[number], self.maps[number]
            for other, array in others:
                if other == number or not np.may_share_memory(array, written):
                    continue
                alike = other is not None and self.maps[other] == indexing and array is written
                if not alike or len(self.independent) < self.rank:
                    return True
        return False

    def _run(self, frame: Frame, arrays: list[Any], extents: list[int], serial: bool) -> None:
        wide = [] if serial else self.independent
        order = [axis for axis in range(self.rank) if axis not in wide] + wide
        ordered = {axis: extents[axis] for axis in order}
        accesses = [Access(frame, array, m, ordered) for array, m in zip(arrays, self.maps)]
        inputs, outputs = accesses[: self.first_output], accesses[self.first_output :]
        steps = [extents[axis] for axis in order[: self.rank - len(wide)]]
        lanes = [extents[axis] for axis in wide]
        every_lane = whole(lanes)

        def bind(part: Box) -> tuple[Frame, list[Any]]:
            box = part + every_lane
            here = replace(frame, position=lambda axis: coordinate(box, order.index(axis)))
            return here, [access[box] for access in inputs]

        if self.batched and self.accumulates and not serial and self.batched.pays(steps, lanes):
            box = (0,) * len(steps) + every_lane
            totals = self.batched(steps, lanes, bind, [output[box] for output in outputs])
            for output, total in zip(outputs, totals):
                output[box] = total
            return
        for point in points(list(map(range, steps))):
            (here, arguments), box = bind(point), point + every_lane
            results = self.body(here, arguments + [output[box] for output in outputs])
            # A result may be a view of an output that is about to be overwritten.
            for output, result in zip(outputs, results[:1] + [r.copy() for r in results[1:]]):
                output[box] = result


def _plain_axes(indexing: AffineMap) -> set[int]:
    return {result.position for result in indexing.results if isinstance(result, AffineDimExpr)}


@rule("linalg.index", lanewise=True)
def _index(op: Operation, frame: Frame) -> Any:
    assert frame.position is not None
    return frame.position(integer(op, "dim"))


def _delivered(result: np.ndarray, target: Any) -> np.ndarray | None:
    """Return the result of an op on tensors, or write that of an op on memrefs."""
    same_shape(result, array_of(target))
    if type(target) is not MemRef:
        return result
    target.writable()[...] = result
    return None


@rule("linalg.softmax")
def _softmax(op: Operation, frame: Frame, source: Any, target: Any) -> np.ndarray | None:
    x, axis = array_of(source), integer(op, "dimension")
    if not x.size:
        return _delivered(x, target)
    shifted = x - np.fmax.reduce(x, axis, keepdims=True)
    powers = rounded(np.exp(np.float64(shifted)), element_name(op.operands[0]))
    return _delivered(powers / np.add.accumulate(powers, axis).take([-1], axis), target)


def _blocking(op: Operation, plain: Sequence[int], dynamic: Sequence[Any]) -> tuple[Any, ...]:
    """How a pack lays out a shape: the shape padded to whole tiles, that with each tiled
    dimension split in two, and the order of the split dimensions in the packed array."""
    sizes = filled(ints(op, "static_inner_tiles"), iter(dynamic))
    if min(sizes, default=1) <= 0:
        raise Fault(f"the tile sizes {sizes} must be positive")
    tiles = dict(zip(ints(op, "inner_dims_pos"), sizes))
    padded, split, starts = [], [], []
    for axis, size in enumerate(plain):
        tile = tiles.get(axis, 1)
        count = -(-size // tile)
        starts.append(len(split))
        split += [count, tile] if axis in tiles else [count]
        padded.append(count * tile)
    outer = ints(op, "outer_dims_perm") if "outer_dims_perm" in op.properties else ()
    order = [starts[axis] for axis in outer or range(len(plain))] + [starts[a] + 1 for a in tiles]
    return valid_shape(padded), split, order


@rule("linalg.pack")
def _pack(op: Operation, frame: Frame, source: Any, target: Any, *rest: Any) -> np.ndarray | None:
    x, pads = array_of(source), ints(op, "operandSegmentSizes")[2]
    shape, split, order = _blocking(op, x.shape, rest[pads:])
    if shape != x.shape and not pads:
        raise Fault(f"the tiles do not divide the shape {x.shape}, and there is no padding value")
    padded = np.full(shape, rest[0] if pads else 0, x.dtype)
    padded[whole(x.shape)] = x
    return _delivered(padded.reshape(split).transpose(order), target)


@rule("linalg.unpack")
def _unpack(op: Operation, frame: Frame, source: Any, target: Any, *rest: Any) -> np.ndarray | None:
    x, plain = array_of(source), array_of(target).shape
    shape, split, order = _blocking(op, plain, rest)
    if x.shape != tuple(split[axis] for axis in order):
        raise Fault(f"the shape {x.shape} is not a packing of {plain}")
    return _delivered(x.transpose(np.argsort(order)).reshape(shape)[whole(plain)], target)
