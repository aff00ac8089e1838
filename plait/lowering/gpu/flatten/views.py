"""Rules for the ops that view a memref in another way, or ask about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, unsupported
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import (
    INDEX,
    Mixed,
    element_name,
    element_of,
    is_memref,
    kept_dimensions,
    mixed,
    rank_of,
    reassociation,
    shape_of,
    slice_of,
)
from plait.dialects.structure import data
from plait.lowering.gpu.flatten.descriptors import (
    Descriptor,
    checked_count,
    flat_type,
    memory_space,
    require_unless_empty,
    row_major,
)
from plait.lowering.gpu.flatten.rewriter import Flattener, flattens
from plait.transforms.integers import described, known


@flattens("memref.cast memref.memory_space_cast memref.assume_alignment memref.distinct_objects")
def _unchanged(f: Flattener, op: Operation, *sources: Descriptor) -> Sequence[Descriptor]:
    return sources


@flattens("memref.rank")
def _rank(f: Flattener, op: Operation, source: Descriptor) -> int:
    return len(source.sizes)


@flattens("memref.dim")
def _dim(f: Flattener, op: Operation, source: Descriptor, axis: SSAValue) -> Mixed:
    message = f"a dimension is out of bounds for {described(op.operands[0])}"
    f.require(f.compare("ult", axis, len(source.sizes)), message)
    found: Mixed = 0
    for candidate, size in enumerate(source.sizes):
        found = f.select(f.compare("eq", axis, candidate), size, found)
    return found


@flattens("memref.extract_strided_metadata")
def _metadata(f: Flattener, op: Operation, source: Descriptor) -> list[Descriptor | Mixed]:
    if any(use.operation.name != "memref.reinterpret_cast" for use in op.results[0].uses):
        message = f"{described(op.operands[0])} has no first element"
        f.require(f.compare("slt", source.first, source.end), message)
    base = replace(source, offset=source.first, sizes=(), steps=None)
    return [base, f.subtract(source.offset, source.first), *source.sizes, *source.strides(f)]


@flattens("memref.subview")
def _subview(f: Flattener, op: Operation, source: Descriptor, *_: SSAValue) -> Descriptor:
    offsets, sizes, steps = map(f.resolve, slice_of(op))
    for size in sizes:
        f.require(f.compare("sge", size, 0), "a size is negative")
    for axis, (offset, size, step, whole) in enumerate(zip(offsets, sizes, steps, source.sizes)):
        others = f.subtract(size, 1)
        last = f.add(offset, f.multiply(others, step))
        tests = [f.compare("ult", end, whole) for end in dict.fromkeys((offset, last))]
        if known(step) != 1:
            tests.append(f.product_fits(others, step))
        message = f"a slice is out of bounds in dimension {axis} of {described(op.operands[0])}"
        require_unless_empty(f, sizes, f.all_of(tests), message)
    kept = kept_dimensions(ints(op, "static_sizes"), shape_of(op.results[0])) or []
    strides = source.strides(f)
    return replace(
        source,
        offset=source.position(f, offsets),
        sizes=[sizes[axis] for axis in kept],
        steps=[f.multiply(strides[axis], steps[axis]) for axis in kept],
    )


@flattens("memref.reinterpret_cast")
def _reinterpret(f: Flattener, op: Operation, source: Descriptor, *_: SSAValue) -> Descriptor:
    [offset], sizes, strides = map(f.resolve, slice_of(op))
    checked_count(f, sizes)
    others, length = [f.subtract(size, 1) for size in sizes], f.subtract(source.end, source.first)
    spans = [f.multiply(*pair) for pair in zip(others, strides)]
    ends = [f.add(offset, *(f.apply(pick, s, 0) for s in spans)) for pick in ("minsi", "maxsi")]
    tests = [*map(f.product_fits, others, strides), *(f.compare("ult", e, length) for e in ends)]
    message = f"a view is out of bounds of the buffer behind {described(op.operands[0])}"
    require_unless_empty(f, sizes, f.all_of(tests), message)
    return replace(source, offset=f.add(source.first, offset), sizes=sizes, steps=strides)


@flattens("memref.transpose")
def _transpose(f: Flattener, op: Operation, source: Descriptor) -> Descriptor:
    order = [result.position for result in data(op, "permutation").results]
    sizes, strides = ([each[axis] for axis in order] for each in (source.sizes, source.strides(f)))
    return replace(source, sizes=sizes, steps=strides)


@flattens("memref.collapse_shape")
def _collapse(f: Flattener, op: Operation, source: Descriptor) -> Descriptor:
    groups = reassociation(op)
    sizes = [f.multiply(*(source.sizes[axis] for axis in group)) for group in groups]
    if (steps := source.steps) is None:
        return replace(source, sizes=sizes)
    strides: list[Mixed] = []
    for group in groups:
        # The stride is that of the innermost dimension with more than one element.
        stride = steps[group[0]]
        for axis in group[1:]:
            stride = f.select(f.compare("eq", source.sizes[axis], 1), stride, steps[axis])
        strides.append(stride)
        parts = [source.sizes[axis] for axis in group]
        for axis, count in zip(group[:-1], row_major(f, parts)):
            follows = f.compare("eq", steps[axis], f.multiply(stride, count))
            fits = f.any_of([follows, f.compare("eq", source.sizes[axis], 1)])
            message = (
                f"dimension {axis} of {described(op.operands[0])} has gaps, and cannot collapse"
            )
            require_unless_empty(f, sizes, fits, message)
    return replace(source, sizes=sizes, steps=strides)


@flattens("memref.expand_shape")
def _expand(f: Flattener, op: Operation, source: Descriptor, *dynamic: SSAValue) -> Descriptor:
    sizes = mixed(ints(op, "static_output_shape"), dynamic)
    groups = [[sizes[axis] for axis in group] for group in reassociation(op)]
    for axis, (size, parts) in enumerate(zip(source.sizes, groups)):
        name = f"dimension {axis} of {described(op.operands[0])}"
        message = f"the sizes that {name} is expanded to must multiply to its own"
        f.require(f.compare("eq", checked_count(f, parts), size), message)
    if not source.steps:
        return replace(source, sizes=sizes, steps=None)
    strides = [
        f.multiply(step, n) for step, g in zip(source.steps, groups) for n in row_major(f, g)
    ]
    return replace(source, sizes=sizes, steps=strides)


@flattens("memref.reshape")
def _reshape(f: Flattener, op: Operation, source: Descriptor, shape: Descriptor) -> Descriptor:
    if not is_memref(op.results[0]):
        raise unsupported(op, "the rank is not known")
    places = (f.ssa(shape.position(f, [axis])) for axis in range(rank_of(op.results[0])))
    read = (f.value("memref.load", shape.base, at, type=element_of(shape.base)) for at in places)
    sizes, name = [f.cast(size, INDEX) for size in read], described(op.operands[0])
    same = f.compare("eq", checked_count(f, sizes), f.multiply(*source.sizes))
    f.require(same, f"reshaping {name} must keep its number of elements")
    return replace(source.contiguous(f, f"{name} must be contiguous to be reshaped"), sizes=sizes)


@flattens("memref.view")
def _view(
    f: Flattener, op: Operation, source: Descriptor, shift: SSAValue, *rest: Any
) -> Descriptor:
    """The new base starts where the old one does, so that it is as well aligned."""
    result, name = op.results[0], described(op.operands[0])
    sizes, width = mixed(shape_of(result), rest), numpy_type(element_name(result)).itemsize
    count, [length] = checked_count(f, sizes), source.sizes
    ends = shift, f.add(shift, f.multiply(count, width))
    inside = f.all_of(f.compare("ule", end, length) for end in ends)
    f.require(inside, f"a view is out of bounds of {name}")
    start = f.add(source.offset, shift)
    aligned = f.compare("eq", f.apply("remui", start, width), 0)
    f.require(aligned, f"a view of {name} must start at a multiple of {width} bytes")
    first = f.apply("divui", start, width)
    end = f.add(first, count)
    type = flat_type(result, end, memory_space(source.base))
    dynamic = [end] if isinstance(end, SSAValue) else []
    base = f.value("memref.view", source.base, f.ssa(0), *dynamic, type=type)
    return Descriptor(base, first, end, first, sizes)
