"""Scalar types by name (`"f32"`, `"i1"`, `"index"`, `"fixed16_8"`), as MLIR and NumPy types."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import Signedness
from xdsl.ir import Attribute

from plait.dialects.attributes import FixedType
from plait.support.fixed_point import fixed_format, integer_format

_FLOATS: dict[str, Attribute] = {
    "f16": builtin.f16,
    "bf16": builtin.bf16,
    "f32": builtin.f32,
    "f64": builtin.f64,
}
_FLOAT_NAMES = {type(attribute): name for name, attribute in _FLOATS.items()}
_PREFIXES = {Signedness.SIGNLESS: "i", Signedness.SIGNED: "si", Signedness.UNSIGNED: "ui"}


def is_float(name: str) -> bool:
    return name in _FLOATS


def is_fixed(name: str) -> bool:
    """Whether it is a type of the fixed dialect, which has the integers with a signedness too."""
    return fixed_format(name) is not None


def is_signless(name: str) -> bool:
    """Whether it is an integer that arith computes with, or index."""
    return name.startswith("i")


def bit_width(name: str) -> int:
    return int(name.lstrip("bf")) if is_float(name) else integer_format(name).width


def scalar_name(attribute: Attribute) -> str | None:
    """The name of a scalar type that plait computes with, or None for any other type."""
    if isinstance(attribute, builtin.IndexType):
        return "index"
    if isinstance(attribute, builtin.IntegerType):
        prefix = _PREFIXES[attribute.signedness.data]
        return f"{prefix}{attribute.bitwidth}" if 1 <= attribute.bitwidth <= 64 else None
    if isinstance(attribute, FixedType):
        return attribute.data.name
    return _FLOAT_NAMES.get(type(attribute))


def is_foreign(type: Attribute) -> bool:
    """Whether it is a type of a dialect that is not built in."""
    return "." in type.name and not type.name.startswith(("fixed.", "gpu."))


@cache
def scalar_type(name: str) -> Attribute:
    if name == "index":
        return builtin.IndexType()
    if held := fixed_format(name):
        signedness = Signedness.SIGNED if held.signed else Signedness.UNSIGNED
        return FixedType(held) if held.fraction else builtin.IntegerType(held.width, signedness)
    return _FLOATS[name] if is_float(name) else builtin.IntegerType(bit_width(name))


@cache
def numpy_type(name: str) -> np.dtype:
    """How an element is stored. An odd-width integer is extended to the next NumPy width."""
    if name == "bf16":
        return np.dtype(_ml_dtypes().bfloat16)
    if is_float(name):
        return np.dtype(f"float{bit_width(name)}")
    if name == "i1":
        return np.dtype(np.bool_)
    return integer_format(name).storage


def float_limits(dtype: np.dtype) -> Any:
    """`np.finfo`, for bf16 too."""
    return _ml_dtypes().finfo(dtype) if dtype.name == "bfloat16" else np.finfo(dtype)


def _ml_dtypes() -> Any:
    """Importing it takes longer than all the rest of plait, and only bf16 needs it."""
    return import_module("ml_dtypes")
