"""Reads shapes, element types and the static-or-dynamic lists that describe slices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects.base import ints, segments
from plait.dialects.scalars import scalar_name

DYNAMIC = builtin.DYNAMIC_INDEX
INDEX = builtin.IndexType()
RANKED = (builtin.TensorType, builtin.MemRefType, builtin.VectorType)
UNRANKED = (builtin.UnrankedTensorType, builtin.UnrankedMemRefType)
SLICE_KEYS = ("static_offsets", "static_sizes", "static_strides")

Typed = SSAValue | Attribute
Mixed = int | SSAValue
"""A size, offset or stride: a constant, or a value of type index."""


def type_of(typed: Typed) -> Attribute:
    return typed if isinstance(typed, Attribute) else typed.type


def is_tensor(typed: Typed) -> bool:
    return isinstance(type_of(typed), builtin.TensorType)


def is_memref(typed: Typed) -> bool:
    return isinstance(type_of(typed), builtin.MemRefType)


def is_any_memref(typed: Typed) -> bool:
    return isinstance(type_of(typed), builtin.MemRefType | builtin.UnrankedMemRefType)


def is_ranked(typed: Typed) -> bool:
    return isinstance(type_of(typed), RANKED)


def shape_of(typed: Typed) -> tuple[int, ...]:
    """The sizes of a ranked type, with DYNAMIC for `?`. A scalar has none."""
    shaped = type_of(typed)
    return shaped.get_shape() if isinstance(shaped, RANKED) else ()


def rank_of(typed: Typed) -> int:
    return len(shape_of(typed))


def element_of(typed: Typed) -> Attribute:
    """The type of the elements. A scalar is its own element."""
    shaped = type_of(typed)
    return shaped.element_type if isinstance(shaped, RANKED + UNRANKED) else shaped


def element_name(typed: Typed) -> str:
    """Such as "f32", or "" if plait does not compute with the elements."""
    return scalar_name(element_of(typed)) or ""


def compatible(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes can be equal at run time."""
    return len(first) == len(second) and all(
        a == b or DYNAMIC in (a, b) for a, b in zip(first, second)
    )


def mixed(static: Iterable[int], dynamic: Iterable[SSAValue]) -> list[Mixed]:
    """The static list, with each DYNAMIC replaced by the next of the values."""
    values = iter(dynamic)
    return [next(values) if entry == DYNAMIC else entry for entry in static]


def slice_of(op: Operation) -> list[list[Mixed]]:
    """The offsets, sizes and strides of an op such as `tensor.extract_slice`."""
    return [mixed(ints(op, key), values) for key, values in zip(SLICE_KEYS, segments(op)[-3:])]


def kept_dimensions(sizes: Sequence[int], shape: Sequence[int]) -> list[int] | None:
    """Which of a slice's static sizes remain in `shape`, if it only drops sizes of 1."""
    kept: list[int] = []
    for dimension, size in enumerate(sizes):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(dimension)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None


def reassociation(op: Operation) -> list[list[int]]:
    """For each dimension of the collapsed side of a reshape, those of the expanded side."""
    groups = cast(Any, op.properties["reassociation"])
    return [[entry.value.data for entry in group] for group in groups]
