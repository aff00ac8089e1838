"""What tensors and memrefs have in common: checked indexing, slices and reshapes of arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation

from plait.dialects.base import ints
from plait.dialects.limits import MOST_ELEMENTS
from plait.dialects.shapes import (
    SLICE_KEYS,
    compatible,
    is_ranked,
    kept_dimensions,
    reassociation,
    shape_of,
)
from plait.interpreter.machine import Fault, Frame, rule


@dataclass(frozen=True, slots=True)
class MemRef:
    array: np.ndarray
    storage: np.ndarray
    """The flat allocation that `array` is a view of."""
    owner: str = "the memref"

    @property
    def offset(self) -> int:
        return (self.array.ctypes.data - self.storage.ctypes.data) // self.array.itemsize

    def writable(self) -> np.ndarray:
        if not self.storage.flags.writeable:
            raise Fault(f"{self.owner} is read-only, but is written")
        return self.array


def array_of(value: Any) -> np.ndarray:
    return value.array if type(value) is MemRef else np.asarray(value)


def viewed(source: Any, view: np.ndarray) -> Any:
    """A view of a tensor's or memref's array, as a value of the same kind."""
    return replace(source, array=view) if type(source) is MemRef else view


def filled(static: Iterable[int], dynamic: Iterator[Any]) -> list[int]:
    """A list of sizes or offsets, with the next operand in each dynamic place."""
    return [int(next(dynamic)) if entry == DYNAMIC_INDEX else entry for entry in static]


def valid_shape(sizes: Iterable[Any]) -> tuple[int, ...]:
    shape = tuple(map(int, sizes))
    if min(shape, default=0) < 0:
        raise Fault(f"the shape {shape} has a negative size")
    if math.prod(filter(None, shape)) > MOST_ELEMENTS:
        raise Fault(f"the shape {shape} is too large")
    return shape


def result_shape(op: Operation, sizes: Iterable[Any]) -> tuple[int, ...]:
    """The shape of an op's result, given its dynamic sizes."""
    return valid_shape(filled(shape_of(op.results[0]), iter(sizes)))


def conforming(array: np.ndarray, declared: Attribute) -> np.ndarray:
    """The array, once its shape is known to be one that the type allows."""
    if is_ranked(declared) and not compatible(array.shape, shape_of(declared)):
        raise Fault(f"the shape {array.shape} does not fit {declared}")
    return array


def same_shape(source: np.ndarray, target: np.ndarray) -> None:
    if source.shape != target.shape:
        raise Fault(f"the shapes {source.shape} and {target.shape} must agree")


def out_of_range(index: int, axis: int, size: int) -> Fault:
    return Fault(f"index {index} is out of range for dimension {axis}, of size {size}")


def in_range(frame: Frame, shape: Sequence[int], indices: Sequence[Any]) -> tuple[Any, ...]:
    """The indices, checked in the active lanes and made harmless in the others."""
    checked = list(indices)
    for axis, (index, size) in enumerate(zip(indices, shape)):
        if type(index) is not np.ndarray:
            if not 0 <= index < size:
                raise out_of_range(index, axis, size)
        elif (outside := (index < 0) | (index >= size)).any():
            if (wrong := frame.active(outside)).any():
                raise out_of_range(np.broadcast_to(index, wrong.shape)[wrong][0], axis, size)
            checked[axis] = np.where(outside, 0, index)
    return tuple(checked)


def read(frame: Frame, array: np.ndarray, indices: Sequence[Any]) -> Any:
    return array[in_range(frame, array.shape, indices)]


def write(frame: Frame, target: MemRef, indices: Sequence[Any], value: Any) -> None:
    array, cell = target.writable(), in_range(frame, target.array.shape, indices)
    if frame.adapt:
        # The new axis lets many threads write a memref of rank 0.
        active = frame.active(np.ones(frame.lanes, bool))
        value, *cells = (np.broadcast_to(x, frame.lanes)[active] for x in (value, 0, *cell))
        array, cell = array[None], tuple(cells)
    array[cell] = value


def slice_lists(op: Operation, dynamic: Iterable[Any]) -> list[list[int]]:
    """The offsets, sizes and strides of a slice or a subview."""
    operands = iter(dynamic)
    return [filled(ints(op, key), operands) for key in SLICE_KEYS]


def strided(
    array: np.ndarray, start: Sequence[int], shape: Sequence[int], byte_strides: Sequence[int]
) -> np.ndarray:
    """A view from the element at `start`. The caller has checked that it stays in the array."""
    first = array[(*(slice(index, None) for index in start), ...)]
    # A stride that is never taken may be too large for NumPy.
    strides = [s if n > 1 or abs(s) < 2**63 else 0 for s, n in zip(byte_strides, shape)]
    return as_strided(first, shape, strides)


def sliced(op: Operation, array: np.ndarray, dynamic: Iterable[Any], small: Attribute) -> Any:
    """The view that a slicing op describes, without the unit dimensions that `small` lacks."""
    offsets, sizes, steps = slice_lists(op, dynamic)
    if math.prod(valid_shape(sizes)):
        for axis, (offset, size, step, extent) in enumerate(
            zip(offsets, sizes, steps, array.shape)
        ):
            for index in (offset, offset + (size - 1) * step):
                if not 0 <= index < extent:
                    raise out_of_range(index, axis, extent)
    view = strided(array, offsets, sizes, [a * b for a, b in zip(array.strides, steps)])
    kept = kept_dimensions(ints(op, "static_sizes"), shape_of(small)) or ()
    return view.squeeze(tuple(axis for axis in range(view.ndim) if axis not in kept))


def _reshaped(op: Operation, source: Any, sizes: Iterable[Any]) -> Any:
    array, shape = array_of(source), valid_shape(sizes)
    if math.prod(shape) != array.size:
        raise Fault(f"cannot reshape {array.shape} to {shape}")
    view = conforming(array.reshape(shape), op.results[0].type)
    if type(source) is MemRef and view.size and not np.may_share_memory(view, array):
        raise Fault("the dimensions to be joined are not contiguous")
    return viewed(source, view)


def _group_sizes(op: Operation, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis] for axis in group) for group in reassociation(op))


@rule("tensor.collapse_shape memref.collapse_shape")
def _collapse(op: Operation, frame: Frame, source: Any) -> Any:
    return _reshaped(op, source, _group_sizes(op, array_of(source).shape))


@rule("tensor.expand_shape memref.expand_shape")
def _expand(op: Operation, frame: Frame, source: Any, *sizes: Any) -> Any:
    shape = filled(ints(op, "static_output_shape"), iter(sizes))
    if _group_sizes(op, shape) != array_of(source).shape:
        raise Fault(f"cannot expand {array_of(source).shape} to {tuple(shape)}")
    return _reshaped(op, source, shape)


@rule("tensor.reshape memref.reshape")
def _reshape(op: Operation, frame: Frame, source: Any, shape: Any) -> Any:
    return _reshaped(op, source, array_of(shape))


@rule("tensor.extract_slice memref.subview")
def _slice(op: Operation, frame: Frame, source: Any, *dynamic: Any) -> Any:
    return viewed(source, sliced(op, array_of(source), dynamic, op.results[0].type))


@rule("tensor.cast memref.cast")
def _cast(op: Operation, frame: Frame, source: Any) -> Any:
    return viewed(source, conforming(array_of(source), op.results[0].type))


@rule("tensor.extract memref.load", lanewise=True)
def _extract(op: Operation, frame: Frame, source: Any, *indices: Any) -> Any:
    return read(frame, array_of(source), indices)


@rule("tensor.dim memref.dim", lanewise=True)
def _dim(op: Operation, frame: Frame, source: Any, axis: Any) -> Any:
    shape = np.array(array_of(source).shape, np.int64)
    frame.forbid((axis < 0) | (axis >= shape.size), f"the operand has only {shape.size} dimensions")
    return read(frame, shape, [axis])


@rule("tensor.rank memref.rank", lanewise=True)
def _rank(op: Operation, frame: Frame, source: Any) -> Any:
    return np.int64(array_of(source).ndim)
