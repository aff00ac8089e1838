"""Scalar types by name (`"f32"`, `"i1"`, `"index"`), as MLIR types and as NumPy types."""

from __future__ import annotations

from functools import cache

import ml_dtypes
import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute

_FLOATS: dict[str, tuple[Attribute, type]] = {
    "f16": (builtin.f16, np.float16),
    "bf16": (builtin.bf16, ml_dtypes.bfloat16),
    "f32": (builtin.f32, np.float32),
    "f64": (builtin.f64, np.float64),
}
_FLOAT_NAMES = {type(attribute): name for name, (attribute, _) in _FLOATS.items()}


def is_float(name: str) -> bool:
    return name in _FLOATS


def bit_width(name: str) -> int:
    return 64 if name == "index" else int(name.lstrip("bfisu"))


def scalar_name(attribute: Attribute) -> str | None:
    """The name of a scalar type that plait computes with, or None for any other type."""
    if isinstance(attribute, builtin.IndexType):
        return "index"
    if isinstance(attribute, builtin.IntegerType):
        signless = attribute.signedness.data == builtin.Signedness.SIGNLESS
        return f"i{attribute.bitwidth}" if signless and 1 <= attribute.bitwidth <= 64 else None
    return _FLOAT_NAMES.get(type(attribute))


@cache
def scalar_type(name: str) -> Attribute:
    if name == "index":
        return builtin.IndexType()
    return _FLOATS[name][0] if is_float(name) else builtin.IntegerType(bit_width(name))


@cache
def numpy_type(name: str) -> np.dtype:
    """How an element is stored. An odd-width integer is sign-extended to the next NumPy width."""
    if is_float(name):
        return np.dtype(_FLOATS[name][1])
    if name == "i1":
        return np.dtype(np.bool_)
    return np.dtype(f"int{next(n for n in (8, 16, 32, 64) if n >= bit_width(name))}")
