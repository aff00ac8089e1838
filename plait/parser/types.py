"""Builds types from their written parts, or raises `ValueError`.

The caches make equal types mostly one object, so that comparing them is quick.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, get_args

from xdsl.dialects import builtin
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineMap

from plait.dialects import scalars
from plait.dialects.attributes import FixedType
from plait.parser.source import shorten
from plait.support.fixed_point import Format

MAX_INTEGER_WIDTH = 1024

_NAMED: dict[str, Attribute] = {
    "index": builtin.IndexType(),
    "none": builtin.NoneType(),
    **{float_type.name: float_type() for float_type in get_args(builtin.AnyFloat)},
}
_SIGNEDNESS = {
    "": builtin.Signedness.SIGNLESS,
    "s": builtin.Signedness.SIGNED,
    "u": builtin.Signedness.UNSIGNED,
}
_SCALARS = builtin.IntegerType | builtin.IndexType | builtin.AnyFloat
_ELEMENTS = {
    "vector": _SCALARS,
    "tensor": _SCALARS | FixedType | builtin.ComplexType | builtin.VectorType,
    "memref": _SCALARS | FixedType | builtin.ComplexType | builtin.VectorType | builtin.MemRefType,
}
_NONE = builtin.NoneAttr()


@lru_cache(maxsize=256)
def scalar_type(name: str) -> Attribute:
    if name in _NAMED:
        return _NAMED[name]
    match = re.fullmatch(r"([su]?)i(\d{1,9})", name)
    if not match:
        raise ValueError(f"unknown type '{shorten(name)}'")
    if not 1 <= int(match[2]) <= MAX_INTEGER_WIDTH:
        raise ValueError(f"an integer type has 1 to {MAX_INTEGER_WIDTH} bits")
    return builtin.IntegerType(int(match[2]), _SIGNEDNESS[match[1]])


def fixed_type(keyword: str, width: int, fraction: int) -> Attribute:
    return scalars.scalar_type(Format(keyword == "!fixed.signed", width, fraction).name)


@lru_cache(maxsize=4096)
def simple_shaped_type(text: str) -> Attribute:
    """A type such as `tensor<4x?xf32>`."""
    keyword, _, rest = text[:-1].partition("<")
    sizes, x, element = rest.rpartition("x")
    return shaped_type(keyword, sizes + x, scalar_type(element))


@lru_cache(maxsize=4096)
def shaped_type(keyword: str, sizes: str, element: Any, *extras: Attribute) -> Attribute:
    """`keyword<sizes element, extras>`, where `sizes` is like `4x?x`."""
    if not isinstance(element, _ELEMENTS[keyword]) and (
        keyword == "vector" or not scalars.is_foreign(element)
    ):
        raise ValueError(f"a {keyword} cannot hold {element}")
    written = [size.strip() for size in sizes.split("x")[:-1]]
    ranked = written != ["*"]
    if len(extras) > {"vector": 0, "tensor": ranked, "memref": 1 + ranked}[keyword]:
        raise ValueError(f"the {keyword} type has too many parameters")
    if keyword == "vector":
        return _vector(written, element)
    if "[" in sizes:
        raise ValueError("only a vector has scalable sizes")
    shape = [_size(size) for size in written] if ranked else None
    if keyword == "memref":
        return _memref(shape, element, list(extras))
    if shape is None:
        return builtin.UnrankedTensorType(element)
    return builtin.TensorType(element, shape, *extras)


def _size(text: str) -> int:
    if text == "?":
        return builtin.DYNAMIC_INDEX
    if len(text) > 19 or int(text) >= 2**63:
        raise ValueError(f"the size {shorten(text)} does not fit in 64 bits")
    return int(text)


def _vector(written: list[str], element: Any) -> Attribute:
    shape = [0 if size == "*" else _size(size.strip("[]")) for size in written]
    if any(size <= 0 for size in shape):
        raise ValueError("a vector's sizes must be static and positive")
    scalable = builtin.ArrayAttr(builtin.BoolAttr.from_bool("[" in size) for size in written)
    return builtin.VectorType(element, shape, scalable)


def _memref(shape: list[int] | None, element: Any, extras: list[Attribute]) -> Attribute:
    layouts = builtin.StridedLayoutAttr | builtin.AffineMapAttr
    layout: Any = extras.pop(0) if extras and isinstance(extras[0], layouts) else _NONE
    space = extras.pop() if extras else _NONE
    if extras or isinstance(space, layouts):
        raise ValueError("a memref has at most one layout, and then at most one memory space")
    if isinstance(space, builtin.IntegerAttr) and space.value.data == 0:
        space = _NONE
    if shape is None:
        if layout is not _NONE:
            raise ValueError("an unranked memref has no layout")
        return builtin.UnrankedMemRefType.from_type(element, space)
    if layout is not _NONE:
        is_map = isinstance(layout, builtin.AffineMapAttr)
        rank = layout.data.num_dims if is_map else len(layout.strides)
        if rank != len(shape):
            raise ValueError(f"the layout has rank {rank}, but the memref has rank {len(shape)}")
        if is_map and layout == builtin.AffineMapAttr(AffineMap.identity(rank)):
            layout = _NONE
    return builtin.MemRefType(element, shape, layout, space)
