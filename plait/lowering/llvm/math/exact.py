"""Steps that lose nothing: moving exponents, and keeping the rounding error of a sum or product."""

from __future__ import annotations

from dataclasses import dataclass
from math import sqrt

from plait.lowering.llvm.math.values import Float, Int, Table


def nearest_integer(x: Float, factor: float, offset: int = 0) -> tuple[Float, Int]:
    """The integer n nearest to `x * factor`, and an `Int` whose low bits are `n + offset`.

    Adding 1.5 * 2^fraction_bits pushes the fraction out of the significand. Unlike a conversion,
    that means the same on every target for every input. n must be far smaller than that constant.
    """
    shifter = 1.5 * 2**x.fraction_bits + offset
    shifted = x.fma(factor, shifter)
    return shifted - shifter, shifted.bits()


def from_exponent_field(field: Int) -> Float:
    """2^(field - bias). Only the low bits of `field` count."""
    return (field << field.as_float().fraction_bits).as_float()


def ldexp(x: Float, n: Int) -> Float:
    """x * 2^n for x near 1. Two factors reach overflow and the subnormals, and round only once."""
    half = n >> 1
    return x * from_exponent_field(half + x.bias) * from_exponent_field(n - half + x.bias)


def decompose(x: Float) -> tuple[Float, Int]:
    """m in [sqrt(1/2), sqrt(2)) and k such that x = m * 2^k, for positive finite x."""
    subnormal, shift = x < x.smallest_normal, x.fraction_bits
    bits = x.where(subnormal, x * 2.0**shift).bits()
    k = (bits - x.like(sqrt(0.5)).bits()) >> shift
    return (bits - (k << shift)).as_float(), k.where(subnormal, k - shift)


def small_to_float(k: Int) -> Float:
    """Through i32, because AVX2 has no conversion from vectors of i64."""
    return k.resized(32).to_float(k.width)


@dataclass(frozen=True)
class Pair:
    """A number of twice the usual precision: `high + low`, with `low` the far smaller."""

    high: Float
    low: Float

    @staticmethod
    def constant(table: Table, like: Float) -> Pair:
        high, low, *_ = table[like.width]
        return Pair(like.like(high), like.like(low))

    @staticmethod
    def sum(a: Float, b: Float) -> Pair:
        high = a + b
        from_b = high - a
        return Pair(high, (a - (high - from_b)) + (b - from_b))

    @staticmethod
    def product(a: Float, b: Float) -> Pair:
        high = a * b
        return Pair(high, a.fma(b, -high))

    def __add__(self, other: Pair) -> Pair:
        head = Pair.sum(self.high, other.high)
        return Pair(head.high, head.low + (self.low + other.low))

    def __mul__(self, other: Pair | Float) -> Pair:
        if isinstance(other, Pair):
            head = self * other.high
            return Pair(head.high, self.high.fma(other.low, head.low))
        head = Pair.product(self.high, other)
        return Pair(head.high, self.low.fma(other, head.low))

    def rounded(self) -> Float:
        return self.high + self.low
