"""What a memref is once it is flat: a base, and numbers that place its elements there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects.base import unsupported
from plait.dialects.memref import has_default_layout
from plait.dialects.shapes import DYNAMIC, INDEX, Mixed, Typed, element_of, is_memref, shape_of
from plait.transforms.integers import Integers, described, known

NO_SPACE = builtin.NoneAttr()


def flat_type(like: Typed, count: Mixed | None = None, space: Attribute = NO_SPACE) -> Attribute:
    size = count if isinstance(count, int) else DYNAMIC
    return builtin.MemRefType(cast(Any, element_of(like)), [size], memory_space=space)


def memory_space(base: SSAValue) -> Attribute:
    return cast(builtin.MemRefType, base.type).memory_space


def row_major(build: Integers, sizes: Sequence[Mixed]) -> list[Mixed]:
    return [build.multiply(*sizes[axis + 1 :]) for axis in range(len(sizes))]


@dataclass(frozen=True)
class Descriptor:
    """Every element lies in the buffer: each view is checked when it is made."""

    base: SSAValue
    first: Mixed
    end: Mixed
    """The part of the base that is the buffer, which `memref.reinterpret_cast` may reach."""
    offset: Mixed
    sizes: Sequence[Mixed]
    steps: Sequence[Mixed] | None = None
    """The strides, unless they are row-major."""

    @staticmethod
    def whole(build: Integers, base: SSAValue, sizes: Sequence[Mixed]) -> Descriptor:
        return Descriptor(base, 0, build.multiply(*sizes), 0, sizes)

    def strides(self, build: Integers) -> Sequence[Mixed]:
        return row_major(build, self.sizes) if self.steps is None else self.steps

    def position(self, build: Integers, indices: Sequence[Mixed]) -> Mixed:
        pairs = zip(indices, self.strides(build))
        return build.add(self.offset, *(build.multiply(*pair) for pair in pairs))

    def contiguous(self, build: Integers, message: str) -> Descriptor:
        """The same view, checked to be row-major."""
        if self.steps is None:
            return self
        agree = (
            build.any_of([build.compare("eq", step, wanted), build.compare("eq", size, 1)])
            for size, step, wanted in zip(self.sizes, self.steps, row_major(build, self.sizes))
        )
        require_unless_empty(build, self.sizes, build.all_of(agree), message)
        return replace(self, steps=None)

    def typed(self, build: Integers, op: Operation, memref: SSAValue) -> Descriptor:
        """The same view, checked to have the sizes that a type gives, and its default layout.
        Other layouts are never relied on, since an argument's array is made row-major."""
        if not is_memref(memref):
            return self
        name, shape = described(memref), shape_of(memref)
        if len(shape) != len(self.sizes):
            raise unsupported(op, f"the memref has rank {len(self.sizes)}, and not {len(shape)}")
        sizes = [
            known(size) if wanted == DYNAMIC else wanted for size, wanted in zip(self.sizes, shape)
        ]
        for axis, (size, wanted) in enumerate(zip(self.sizes, sizes)):
            message = f"dimension {axis} of {name} does not have the size that its type gives"
            build.require(build.compare("eq", size, wanted), message)
        sized = replace(self, sizes=sizes)
        if has_default_layout(memref):
            return sized.contiguous(build, f"{name} does not have the layout that its type gives")
        return sized

    def fields(self, build: Integers, memref: SSAValue) -> list[SSAValue]:
        """The values that carry it across a region's boundary, as a memref of this type."""
        base, wanted = self.base, flat_type(self.base, space=memory_space(self.base))
        if base.type != wanted:
            base = build.value("memref.cast", base, type=wanted)
        sizes = [size for size, static in zip(self.sizes, shape_of(memref)) if static == DYNAMIC]
        strides = () if has_default_layout(memref) else self.strides(build)
        return [base, *map(build.ssa, (self.first, self.end, self.offset, *sizes, *strides))]

    @staticmethod
    def field_types(memref: SSAValue) -> list[Attribute]:
        shape = shape_of(memref)
        strides = 0 if has_default_layout(memref) else len(shape)
        return [flat_type(memref), *[INDEX] * (3 + shape.count(DYNAMIC) + strides)]

    @staticmethod
    def of_fields(memref: SSAValue, fields: Iterator[SSAValue]) -> Descriptor:
        base, first, end, offset = (next(fields) for _ in range(4))
        sizes = [next(fields) if size == DYNAMIC else size for size in shape_of(memref)]
        strides = None if has_default_layout(memref) else [next(fields) for _ in sizes]
        return Descriptor(base, first, end, offset, sizes, strides)


def require_unless_empty(
    build: Integers, sizes: Sequence[Mixed], condition: Mixed, message: str
) -> None:
    if condition is not True:
        empty = (build.compare("eq", size, 0) for size in sizes)
        build.require(build.any_of([condition, *empty]), message)


def checked_count(build: Integers, sizes: Sequence[Mixed]) -> Mixed:
    """The number of elements of a shape, which is checked to be one that a buffer can have."""
    count: Mixed = 1
    for size in sizes:
        build.require(build.compare("sge", size, 0), "a size is negative")
        build.require(build.product_fits(count, size), "a buffer is too large")
        count = build.multiply(count, size)
    return count
