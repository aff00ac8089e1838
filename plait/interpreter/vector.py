"""The vector dialect, which hand-written kernels use. A vector is an array that nothing writes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.dialects.base import ints
from plait.dialects.gpu import reduction_op
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name, shape_of
from plait.dialects.structure import data
from plait.interpreter.arith import binary
from plait.interpreter.arrays import MemRef, filled, in_range
from plait.interpreter.machine import Fault, Frame, rule


def _cells(
    frame: Frame, memref: MemRef, operands: Sequence[Any], mask: np.ndarray
) -> tuple[Any, ...]:
    """Where the lanes in the mask are. After the indices may come a gather's offsets."""
    rank = memref.array.ndim
    indices, steps = operands[:rank], operands[rank:] or np.indices(mask.shape)
    if len(steps) > rank:
        raise Fault(f"the vector has more dimensions than the memref's {rank}")
    moves = [*[0] * (rank - len(steps)), *steps]
    cells = [np.broadcast_to(i + move, mask.shape)[mask] for i, move in zip(indices, moves)]
    return in_range(frame, memref.array.shape, cells)


@rule("vector.maskedload vector.gather")
def _masked_load(op: Operation, frame: Frame, source: MemRef, *operands: Any) -> np.ndarray:
    *indices, mask, others = operands
    result = np.array(others)
    result[mask] = source.array[_cells(frame, source, indices, mask)]
    return result


@rule("vector.maskedstore vector.scatter")
def _masked_store(op: Operation, frame: Frame, target: MemRef, *operands: Any) -> None:
    *indices, mask, values = operands
    target.writable()[_cells(frame, target, indices, mask)] = values[mask]


@rule("vector.load")
def _load(op: Operation, frame: Frame, source: MemRef, *indices: Any) -> np.ndarray:
    zeros = np.zeros(shape_of(op.results[0]), source.array.dtype)
    return _masked_load(op, frame, source, *indices, np.ones(zeros.shape, bool), zeros)


@rule("vector.store")
def _store(op: Operation, frame: Frame, values: Any, target: MemRef, *indices: Any) -> None:
    _masked_store(op, frame, target, *indices, np.ones(values.shape, bool), values)


@rule("vector.bitcast")
def _bitcast(op: Operation, frame: Frame, source: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(source).view(numpy_type(element_name(op.results[0])))


@rule("vector.broadcast")
def _broadcast(op: Operation, frame: Frame, source: Any) -> np.ndarray:
    return np.broadcast_to(source, shape_of(op.results[0]))


@rule("vector.step")
def _step(op: Operation, frame: Frame) -> np.ndarray:
    return np.arange(shape_of(op.results[0])[0], dtype=np.int64)


@rule("vector.create_mask")
def _mask(op: Operation, frame: Frame, *ends: Any) -> np.ndarray:
    shape = shape_of(op.results[0])
    inside = [lane < end for lane, end in zip(np.indices(shape or (1,)), ends)]
    return np.all(inside, axis=0).reshape(shape)


@rule("vector.shuffle")
def _shuffle(op: Operation, frame: Frame, *halves: Any) -> np.ndarray:
    return np.concatenate(np.atleast_1d(*halves))[list(ints(op, "mask"))]


def _position(op: Operation, frame: Frame, vector: Any, dynamic: Sequence[Any]) -> tuple[Any, ...]:
    return in_range(frame, vector.shape, filled(ints(op, "static_position"), iter(dynamic)))


@rule("vector.extract")
def _extract(op: Operation, frame: Frame, vector: Any, *dynamic: Any) -> Any:
    return vector[_position(op, frame, vector, dynamic)]


@rule("vector.insert")
def _insert(op: Operation, frame: Frame, part: Any, vector: Any, *dynamic: Any) -> np.ndarray:
    result = np.array(vector)
    result[_position(op, frame, vector, dynamic)] = part
    return result


@rule("vector.reduction")
def _reduction(op: Operation, frame: Frame, vector: Any, *initial: Any) -> Any:
    element = element_name(op.results[0])
    return reduce(
        binary(reduction_op(data(op, "kind")[1], element), element), vector.flat, *initial
    )
