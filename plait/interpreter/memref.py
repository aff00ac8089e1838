"""The memref dialect, apart from the ops that `arrays` shares with tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr
from xdsl.ir import Attribute, Operation

from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name
from plait.interpreter.arith import Function, binary
from plait.interpreter.arrays import (
    MemRef,
    array_of,
    in_range,
    result_shape,
    same_shape,
    slice_lists,
    strided,
    valid_shape,
    viewed,
    write,
)
from plait.interpreter.machine import (
    Fault,
    Frame,
    Plan,
    Step,
    attribute,
    integer,
    planner,
    rule,
)

_KINDS = """addf addi andi assign maximumf maxnumf maxsi maxui minimumf minnumf minsi minui
    mulf muli ori xori"""
ATOMIC_KINDS = _KINDS.split()
"""arith's AtomicRMWKind, each under the name of the op that it applies."""


def combiner(kind: str, element: str) -> Function:
    return (lambda old, new: new) if kind == "assign" else binary(f"arith.{kind}", element)


def allocate(declared: Attribute, shape: Sequence[int], dtype: np.dtype) -> MemRef:
    """Zeros, with the static offset and strides of the type's layout. The rest are row-major."""
    offset, wanted = 0, [None] * len(shape)
    if isinstance(declared, MemRefType) and isinstance(declared.layout, StridedLayoutAttr):
        offset, wanted = declared.layout.get_offset() or 0, declared.layout.get_strides()
    strides = [stride or 0 for stride in wanted]
    for axis in reversed(range(len(shape))):
        if not wanted[axis]:
            least, most = _reach(shape, strides)
            strides[axis] = most - least + 1
    least, most = _reach(shape, strides)
    offset = max(offset, -least)
    storage = np.zeros(valid_shape([offset + most + 1]), dtype)
    return MemRef(strided(storage, [offset], shape, [n * dtype.itemsize for n in strides]), storage)


def _reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The least and the greatest distance of an element from the first."""
    spans = [max(size - 1, 0) * stride for size, stride in zip(shape, strides)]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)


@rule("memref.alloc memref.alloca")
def _alloc(op: Operation, frame: Frame, *sizes: Any) -> MemRef:
    [result] = op.results
    return allocate(result.type, result_shape(op, sizes), numpy_type(element_name(result)))


@rule("memref.realloc")
def _realloc(op: Operation, frame: Frame, source: MemRef, *sizes: Any) -> MemRef:
    result = _alloc(op, frame, *sizes)
    kept = min(source.array.size, result.array.size)
    result.array[:kept] = source.array[:kept]
    return result


@rule("memref.dealloc memref.prefetch affine.prefetch")
@rule("gpu.dealloc gpu.wait gpu.host_register gpu.host_unregister gpu.set_default_device")
def _nothing(op: Operation, frame: Frame, *operands: Any) -> None:
    pass


@rule("memref.assume_alignment memref.distinct_objects memref.memory_space_cast")
def _unchanged(op: Operation, frame: Frame, *operands: MemRef) -> list[MemRef]:
    return list(operands)


@rule("memref.store")
def _store(op: Operation, frame: Frame, value: Any, target: MemRef, *indices: Any) -> None:
    write(frame, target, indices, value)


@rule("memref.copy te.store")
def _copy(op: Operation, frame: Frame, source: Any, target: MemRef) -> None:
    same_shape(array_of(source), target.array)
    target.writable()[...] = array_of(source)


@planner("memref.atomic_rmw")
def _atomic(op: Operation) -> Step:
    combine = combiner(ATOMIC_KINDS[integer(op, "kind")], element_name(op.results[0]))

    def step(frame: Frame, value: Any, target: MemRef, *indices: Any) -> Any:
        place = in_range(frame, target.array.shape, indices)
        old = target.array[place]
        target.writable()[place] = combine(old, value)
        return old

    return step


@planner("memref.generic_atomic_rmw")
def _generic_atomic(op: Operation) -> Step:
    body = Plan.of(op.regions[0])

    def step(frame: Frame, target: MemRef, *indices: Any) -> Any:
        place = in_range(frame, target.array.shape, indices)
        old = target.array[place]
        [target.writable()[place]] = body(frame, [old])
        return old

    return step


@rule("memref.transpose")
def _transpose(op: Operation, frame: Frame, source: MemRef) -> MemRef:
    order = [dim.position for dim in attribute(op, "permutation").data.results]
    return viewed(source, source.array.transpose(order))


@rule("memref.reinterpret_cast")
def _reinterpret(op: Operation, frame: Frame, source: MemRef, *dynamic: Any) -> MemRef:
    [offset], sizes, strides = slice_lists(op, dynamic)
    storage = source.storage
    for distance in _reach(sizes, strides) if math.prod(valid_shape(sizes)) else ():
        if not 0 <= offset + distance < storage.size:
            raise Fault(f"the view reaches element {offset + distance} of {storage.size}")
    byte_strides = [stride * storage.itemsize for stride in strides]
    return viewed(source, strided(storage, [offset], sizes, byte_strides))


@rule("memref.view")
def _view(op: Operation, frame: Frame, source: MemRef, shift: Any, *sizes: Any) -> MemRef:
    shape, dtype = result_shape(op, sizes), numpy_type(element_name(op.results[0]))
    start, end = int(shift), int(shift) + math.prod(shape) * dtype.itemsize
    if start < 0 or end > source.array.size:
        raise Fault(f"the view covers bytes {start} to {end} of {source.array.size}")
    storage = source.array[start:end].view(dtype)
    return replace(source, array=storage.reshape(shape), storage=storage)


@rule("memref.extract_strided_metadata")
def _metadata(op: Operation, frame: Frame, source: MemRef) -> list[Any]:
    array = source.array
    strides = [stride // array.itemsize for stride in array.strides]
    first = source.storage[:1] if source.storage.size else np.zeros(1, array.dtype)
    numbers = [source.offset, *array.shape, *strides]
    return [viewed(source, first.reshape(())), *map(np.int64, numbers)]


@rule("memref.extract_aligned_pointer_as_index")
def _pointer(op: Operation, frame: Frame, source: MemRef) -> Any:
    return np.int64(source.storage.ctypes.data)
