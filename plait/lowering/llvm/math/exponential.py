"""Exponentials and hyperbolic functions: e^x = 2^n e^r, with a polynomial in the small r."""

from __future__ import annotations

from math import e, log, log2

from plait.lowering.llvm.math.coefficients import EXP, EXPM1, LN2
from plait.lowering.llvm.math.control import inlined, outlined
from plait.lowering.llvm.math.exact import Pair, from_exponent_field, ldexp, nearest_integer
from plait.lowering.llvm.math.values import Float, Int

# The same polynomial for expm1(2r) / 2, which saves tanh a doubling.
_HALF_EXPM1 = {width: [c * 2 ** (k + 1) for k, c in enumerate(row)] for width, row in EXPM1.items()}


def _exponent_limit(x: Float) -> int:
    """2 to this power overflows, and its reciprocal rounds to zero."""
    return x.bias + x.fraction_bits + 2


def _saturation(x: Float) -> float:
    """Beyond this, e^-x vanishes beside 1."""
    return (x.fraction_bits + 4) * log(2)


def _clamped(x: Float, limit: float) -> Float:
    return x.at_least(-limit).at_most(limit)


def _nearest(x: Float, factor: float) -> tuple[Float, Int]:
    """The integer nearest to `x * factor`, as a float and as an integer."""
    n, bits = nearest_integer(x, factor)
    return n, bits - nearest_integer(x.like(0), 0)[1]


def _expm1_near_zero(r: Float) -> Float:
    return (r * r).fma(r.polynomial(EXPM1), r)


def _reduce(x: Float) -> tuple[Float, Int]:
    """p and n such that e^x = 2^n (1 + p)."""
    high, low = LN2[x.width]
    n, exponent = _nearest(x, log2(e))
    return _expm1_near_zero(n.fma(-low, n.fma(-high, x))), exponent


@inlined
def exp(x: Float) -> Float:
    """e^x = 2^n 2^n e^r.

    Reducing by 2 ln 2 costs a longer polynomial, but 2^n is then always a normal number, so
    that overflow and gradual underflow come out of the last product with no further work.
    """
    high, low = LN2[x.width]
    x = _clamped(x, _exponent_limit(x) * log(2))
    n, field = nearest_integer(x, log2(e) / 2, x.bias)
    r = n.fma(-2 * low, n.fma(-2 * high, x))
    scale = from_exponent_field(field)
    return (r * scale).fma(r.polynomial(EXP), scale) * scale


def exp_of_pair(x: Pair) -> Float:
    """e^x, so close before its last rounding that a representable result is exact."""
    high, low = LN2[x.high.width]
    head = _clamped(x.high, _exponent_limit(x.high) * log(2))
    tail = x.low.where(~head.equals(x.high), 0)
    n, exponent = _nearest(head, log2(e))
    r = Pair.sum(n.fma(-high, head), n.fma(-low, tail))
    rest = (r.high * r.high).fma(r.high.polynomial(EXPM1), r.low.fma(r.high, r.low))
    linear = Pair.sum(head.like(1), r.high)
    return ldexp(linear.high + (linear.low + rest), exponent)


@inlined
def exp2(x: Float) -> Float:
    x = _clamped(x, _exponent_limit(x))
    n, exponent = _nearest(x, 1)
    return ldexp(1 + _expm1_near_zero((x - n) * log(2)), exponent)


@inlined
def expm1(x: Float) -> Float:
    # Halved until the end, because 2^n alone may overflow where the result does not.
    p, n = _reduce(x.at_least(-_saturation(x)).at_most((x.bias + 1.25) * log(2)))
    half_scale = from_exponent_field(n + (x.bias - 1))
    result = 2 * half_scale.fma(p, half_scale - 0.5)
    return result.where(abs(x) < 2.0 ** -(x.fraction_bits + 2), x)


def _half_exp(a: Float) -> Float:
    p, n = _reduce(a.at_most(_exponent_limit(a) * log(2)))
    return ldexp(1 + p, n - 1)


@outlined
def sinh(x: Float) -> Float:
    a = abs(x)
    grown = expm1(a)
    moderate = 0.5 * (grown + grown / (grown + 1))
    return moderate.where(a > _saturation(a), _half_exp(a)).with_sign_of(x)


@outlined
def cosh(x: Float) -> Float:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@inlined
def tanh(x: Float) -> Float:
    """h / (h + 1), where h = expm1(2|x|) / 2."""
    a = abs(x).at_most(_saturation(x) / 2)
    n, field = nearest_integer(a, 2 * log2(e), x.bias)
    # One word of ln 2 is enough: its error grows with n, but tanh flattens far faster.
    r = n.fma(-log(2) / 2, a)
    scale = from_exponent_field(field)
    h = scale.fma((r * r).fma(r.polynomial(_HALF_EXPM1), r), scale.fma(0.5, -0.5))
    ratio = h / (h + 1)
    # The ratio is also h - h * ratio, which for a small h damps the two roundings in it.
    return ratio.where(h < 0.5, (-h).fma(ratio, h)).with_sign_of(x)
