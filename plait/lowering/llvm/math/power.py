"""Powers and roots."""

from __future__ import annotations

from collections.abc import Callable
from math import nan

from plait.lowering.llvm.math.control import inlined, loop, outlined, patched
from plait.lowering.llvm.math.exponential import exp, exp_of_pair
from plait.lowering.llvm.math.logarithm import log, log_as_pair
from plait.lowering.llvm.math.values import Float, Int


def _power(x: Float, exponent: Float, general: Callable[[], Float]) -> Float:
    """Multiplies out the commonest exponents. For a constant one, LLVM keeps only its product.

    The choice follows the exponent's value, never whether it is a constant, so that a program's
    bits do not depend on how far it has been folded.
    """
    square = x * x
    products = {-1: 1 / x, 1: x, 2: square, 3: square * x, 4: square * square}
    result, known = x.like(1), exponent.equals(0)
    for n, product in products.items():
        matches = exponent.equals(n)
        result, known = result.where(matches, product), known | matches
    return patched(result, ~known, general)


@outlined
def _power_of_magnitude(x: Float, y: Float) -> Float:
    """|x|^y, for an f64 y other than zero."""
    a = abs(x)
    if x.width == 32:
        result = exp(y * log(a.resized(64))).resized(32)
    else:
        result = exp_of_pair(log_as_pair(a) * y)
    return result.where(a.equals(1), 1)


def _is_whole(y: Float) -> Int:
    return y.trunc().equals(y)


@inlined
def powf(x: Float, y: Float) -> Float:
    def general() -> Float:
        result = _power_of_magnitude(x, y.resized(64))
        result = result.where(_is_whole(y) & ~_is_whole(y * 0.5), result.with_sign_of(x))
        return result.where((x < 0) & x.is_finite() & ~_is_whole(y), nan)

    return _power(x, y, general)


@inlined
def fpowi(x: Float, n: Int) -> Float:
    def general() -> Float:
        result = _power_of_magnitude(x, n.to_float(64))
        return result.where(n.is_odd(), result.with_sign_of(x))

    return _power(x, n.to_float(x.width), general)


@inlined
def ipowi(x: Int, n: Int) -> Int:
    """Wraps around. A negative power is truncated to 0 unless x is 1 or -1, even if x is 0."""
    width = max(x.width, 8)  # an i1 cannot be shifted by 1
    base, exponent = x.resized(width), n.resized(width)
    negative = exponent < 0

    def step(total: Int, square: Int, rest: Int) -> tuple[Int, ...]:
        return total.where(rest.is_odd(), total * square), square * square, rest >> 1

    initial = base.like(1), base, exponent.where(negative, exponent & 1)
    result, *_ = loop(initial, lambda _total, _square, rest: rest > 0, step)
    return result.where(negative & ~abs(base).equals(1), 0).resized(x.width)


@outlined
def cbrt(x: Float) -> Float:
    a = abs(x)
    guess = exp(log(a) * (1 / 3))
    root = guess - guess.fma(guess, -(a / guess)) / (3 * guess)  # one step of Newton's method
    return root.with_sign_of(x).where(a.equals(0) | a.is_infinite(), x)
