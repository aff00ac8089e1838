"""Integers of any width, and correctly rounded floats, on NumPy scalars and arrays alike."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from plait.dialects.scalars import bit_width, is_float, numpy_type

NEAREST_EVEN, DOWNWARD, UPWARD, TOWARD_ZERO, NEAREST_AWAY = range(5)


class Integer:
    """Converts between an integer type's storage and the 64 bits that ops are computed in."""

    def __init__(self, name: str) -> None:
        self.width = bit_width(name)
        self.storage = numpy_type(name).type
        self.spare = 64 - self.width
        self.ones = np.uint64((1 << self.width) - 1)

    def signed(self, x: Any) -> Any:
        return -np.int64(x) if self.width == 1 else np.int64(x)

    def unsigned(self, x: Any) -> Any:
        return np.uint64(x) & self.ones

    def wrap(self, x: Any) -> Any:
        if issubclass(self.storage, np.unsignedinteger):
            x = self.unsigned(x)
        elif self.width % 8 or self.width & self.width - 1:
            x = np.int64(x) << self.spare >> self.spare
        return self.storage(x)

    def saturate(self, x: Any, signed: bool) -> Any:
        """From a float: towards zero, clamped to the type's range, and 0 for NaN."""
        x, wide = np.float64(x), np.int64 if signed else np.uint64
        end = 1 << self.width - signed
        least = -end if signed else 0
        inside = wide(np.where(x < float(end), np.maximum(x, float(least)), 0.0))
        return self.wrap(np.where(x >= float(end), wide(end - 1), inside))


integer_type = cache(Integer)


def constant(value: float, name: str) -> Any:
    if is_float(name):
        return rounded(np.float64(value), name)
    return integer_type(name).wrap(np.uint64(int(value) % 2**64))


def to_bits(x: Any, name: str) -> Any:
    if is_float(name):
        return np.uint64(np.asarray(x).view(f"uint{bit_width(name)}"))
    return integer_type(name).unsigned(x)


def from_bits(bits: Any, name: str) -> Any:
    if is_float(name):
        return np.asarray(bits).astype(f"uint{bit_width(name)}").view(numpy_type(name))[()]
    return integer_type(name).wrap(bits)


def rounded(x: Any, name: str, mode: int = NEAREST_EVEN) -> Any:
    """An f64 in a float type, rounded once."""
    dtype = numpy_type(name)
    if name == "bf16":
        # The cast to bf16 goes through f32, and would round twice.
        single = np.float32(x)
        nearest = dtype.type(_to_odd(single, x - single))
    else:
        nearest = dtype.type(x)
    if mode == NEAREST_EVEN:
        return nearest
    near = np.float64(nearest)
    other = np.nextafter(nearest, dtype.type(np.where(x > near, np.inf, -np.inf)))
    far = np.float64(other)
    switch = {
        DOWNWARD: near > x,
        UPWARD: near < x,
        TOWARD_ZERO: abs(near) > abs(x),
        NEAREST_AWAY: (x - near == far - x) & (abs(far) > abs(near)),
    }
    return np.where(switch[mode], other, nearest)


def _to_odd(nearest: Any, error: Any) -> Any:
    """Of the two floats around `nearest + error`, the odd one: it rounds again without harm."""
    nearest = np.asarray(nearest)
    even = nearest.view(f"u{nearest.itemsize}") & 1 == 0
    inexact = np.isfinite(error) & (error != 0)
    other = np.nextafter(nearest, nearest.dtype.type(np.copysign(np.inf, error)))
    return np.where(even & inexact, other, nearest)


def from_integer(x: Any, name: str) -> Any:
    """An int64 or uint64 in a float type, rounded once."""
    if name in ("f32", "f64"):
        return numpy_type(name).type(x)
    low = x & 0x7FF
    high = np.float64(x - low)
    total = high + low
    return rounded(_to_odd(total, low - (total - high)), name)


def fused_multiply_add(a: Any, b: Any, c: Any, name: str) -> Any:
    if name == "f64":
        return np.vectorize(_exact_multiply_add, [np.float64])(a, b, c)
    product, c = np.float64(a) * np.float64(b), np.float64(c)  # The product is exact.
    total = product + c
    part = total - product
    return rounded(_to_odd(total, (product - (total - part)) + (c - part)), name)


def _exact_multiply_add(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c  # A fraction has no negative zero.
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
