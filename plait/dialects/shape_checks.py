"""The checks on elements, slices and reshapes that tensors and memrefs share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, invalid, require, segments
from plait.dialects.scalars import is_signless
from plait.dialects.shapes import (
    DYNAMIC,
    SLICE_KEYS,
    compatible,
    element_name,
    element_of,
    is_memref,
    is_ranked,
    is_tensor,
    kept_dimensions,
    rank_of,
    reassociation,
    shape_of,
)
from plait.dialects.signature import expect_count, expect_types
from plait.dialects.structure import constant_integer

SLICE: dict[str, str] = dict.fromkeys(SLICE_KEYS, "ints")


def spell(shape: Iterable[int]) -> str:
    return f"[{', '.join('?' if size == DYNAMIC else str(size) for size in shape)}]"


def product(sizes: Sequence[int]) -> int:
    return DYNAMIC if DYNAMIC in sizes else math.prod(sizes)


def total(sizes: Sequence[int]) -> int:
    return DYNAMIC if DYNAMIC in sizes else sum(sizes)


def expect_shape(op: Operation, what: str, value: SSAValue, shape: Sequence[int]) -> None:
    if not compatible(shape_of(value), shape):
        raise invalid(op, f"needs {what} of shape {spell(shape)}, but has {value.type}")


def expect_elements(op: Operation, first: SSAValue, *others: SSAValue) -> None:
    for other in others:
        if element_of(other) != element_of(first):
            raise invalid(op, f"needs one element type, but has {first.type} and {other.type}")


def expect_dimensions(op: Operation, key: str, rank: int, increasing: bool = False) -> None:
    """Check that a property lists distinct dimensions."""
    listed = list(ints(op, key))
    distinct = sorted(set(listed))
    valid = (listed if increasing else sorted(listed)) == distinct
    if not valid or not all(0 <= dimension < rank for dimension in listed):
        order = "increasing" if increasing else "distinct"
        raise invalid(op, f"needs {order} dimensions below {rank} as '{key}', but has {listed}")


def expect_mixed(op: Operation, key: str, length: int, dynamic: Sequence[SSAValue]) -> None:
    """Check a static list, and that there is a value for each of its dynamic entries."""
    static = ints(op, key)
    expect_count(op, f"'{key}' item", len(static), length)
    expect_count(op, f"dynamic '{key}' operand", len(dynamic), static.count(DYNAMIC))


def expect_sizes(op: Operation, dynamic: Sequence[SSAValue]) -> None:
    """Check that there is a value for each `?` in the result's type."""
    expect_count(op, "dynamic size", len(dynamic), shape_of(op.results[0]).count(DYNAMIC))


def expect_destinations(op: Operation, outputs: Sequence[SSAValue]) -> None:
    """Check that an op on tensors has a result like each output, and one on memrefs none."""
    if any(map(is_tensor, op.operands)) and any(map(is_memref, op.operands)):
        raise invalid(op, "cannot mix tensors and memrefs")
    expect_types(op, "results", op.results, filter(is_tensor, outputs))


def check_access(
    op: Operation, shaped: SSAValue, indices: Sequence[object], *elements: SSAValue
) -> None:
    expect_count(op, "index", len(indices), rank_of(shaped))
    expect_types(op, "an element", elements, [element_of(shaped)] * len(elements))


def check_read(op: Operation) -> None:
    check_access(op, op.operands[0], op.operands[1:], *op.results)


def check_write(op: Operation) -> None:
    check_access(op, op.operands[1], op.operands[2:], op.operands[0])


def check_dim(op: Operation) -> None:
    shaped, dimension = op.operands[0], constant_integer(op.operands[1]) or 0
    if is_ranked(shaped) and not 0 <= dimension < rank_of(shaped):
        raise invalid(op, f"asks for dimension {dimension} of {shaped.type}")


def check_same_contents(op: Operation) -> None:
    """The first operand can hold the same array as the last operand or result."""
    source, target = op.operands[0], (*op.operands, *op.results)[-1]
    expect_elements(op, source, target)
    if is_ranked(source) and is_ranked(target):
        expect_shape(op, "a target", target, shape_of(source))


def check_slice_lists(op: Operation, lengths: Sequence[int]) -> None:
    for key, length, dynamic in zip(SLICE, lengths, segments(op)[-3:]):
        expect_mixed(op, key, length, dynamic)
    sizes = ints(op, "static_sizes")
    require(all(size >= 0 or size == DYNAMIC for size in sizes), op, "has a negative size")


def check_slice(op: Operation, whole: SSAValue, part: SSAValue) -> None:
    expect_elements(op, whole, part)
    check_slice_lists(op, [rank_of(whole)] * 3)
    offsets, sizes, strides = (ints(op, key) for key in SLICE)
    if kept_dimensions(sizes, shape_of(part)) is None:
        raise invalid(op, f"has sizes {spell(sizes)}, which do not give {part.type}")
    for dimension, entry in enumerate(zip(offsets, sizes, strides, shape_of(whole))):
        offset, size, stride, extent = entry
        if offset == DYNAMIC:
            continue
        reached = [offset] if size > 0 or offset < 0 else []
        if size > 0 and stride != DYNAMIC:
            reached.append(offset + (size - 1) * stride)
        for index in reached:
            if index < 0 or DYNAMIC != extent <= index:
                raise invalid(op, f"reaches index {index} in dimension {dimension} of {whole.type}")


def _check_groups(op: Operation, collapsed: SSAValue, expanded: SSAValue) -> None:
    expect_elements(op, collapsed, expanded)
    groups, shape = reassociation(op), shape_of(expanded)
    expect_count(op, "reassociation group", len(groups), rank_of(collapsed))
    if not groups:
        require(set(shape) <= {1}, op, "can only reshape between rank 0 and sizes of 1")
        return
    listed = [dimension for group in groups for dimension in group]
    if not all(groups) or listed != list(range(len(shape))):
        raise invalid(op, f"needs groups that list the dimensions of {expanded.type} in order")
    sizes = [product([shape[dimension] for dimension in group]) for group in groups]
    expect_shape(op, "a collapsed side", collapsed, sizes)


def check_collapse(op: Operation) -> None:
    _check_groups(op, op.results[0], op.operands[0])


def check_expand(op: Operation) -> None:
    (source, *dynamic), (result,) = op.operands, op.results
    _check_groups(op, source, result)
    expect_mixed(op, "static_output_shape", rank_of(result), dynamic)
    sizes = ints(op, "static_output_shape")
    require(all(size >= 0 or size == DYNAMIC for size in sizes), op, "has a negative size")
    expect_shape(op, "a result", result, sizes)


def check_reshape(op: Operation) -> None:
    (source, shape), (result,) = op.operands, op.results
    expect_elements(op, source, result)
    if rank_of(shape) != 1 or not is_signless(element_name(shape)):
        raise invalid(op, f"needs a list of integers as its shape, not {shape.type}")
    if is_ranked(result) and shape_of(shape) != (rank_of(result),):
        raise invalid(op, f"needs a shape of length {rank_of(result)}, not {shape.type}")
    counts = [product(shape_of(v)) if is_ranked(v) else DYNAMIC for v in (source, result)]
    if not compatible(counts[:1], counts[1:]):
        raise invalid(op, f"cannot reshape {counts[0]} elements to {counts[1]}")
