"""Logarithms and inverse hyperbolic functions.

With x = 2^k (1 + f) and s = f / (2 + f), log x = k ln 2 + 2 atanh(s), an odd series in s.
"""

from __future__ import annotations

import math
from math import inf, nan

from plait.lowering.llvm.math.coefficients import (
    LN2,
    LOG,
    LOG2_E,
    LOG10_2,
    LOG10_E,
    LOG_PRECISE,
    TWO_THIRDS,
)
from plait.lowering.llvm.math.control import inlined, outlined
from plait.lowering.llvm.math.exact import Pair, decompose, small_to_float
from plait.lowering.llvm.math.values import Float, Table


def _reduce(x: Float) -> tuple[Float, Float]:
    m, k = decompose(x)
    return m - 1, small_to_float(k)


def _series(f: Float) -> tuple[Float, Float]:
    """s and t such that log(1 + f) = f + s t. The exact f carries most of the result."""
    s = f / (2 + f)
    z = s * s
    return s, z.fma(z.polynomial(LOG), -f)


def _with_special_cases(result: Float, x: Float) -> Float:
    return result.where(~(x < inf), x).where(x < 0, nan).where(x.equals(0), -inf)


def _scaled_log1p(f: Float, factor: Table) -> Float:
    high, low = factor[f.width]
    s, t = _series(f)
    return f.fma(high, (s * t).fma(high, f * low))


@inlined
def log(x: Float) -> Float:
    high, low = LN2[x.width]
    f, k = _reduce(x)
    s, t = _series(f)
    return _with_special_cases(k.fma(high, f + s.fma(t, k * low)), x)


@inlined
def log2(x: Float) -> Float:
    f, k = _reduce(x)
    return _with_special_cases(k + _scaled_log1p(f, LOG2_E), x)


@inlined
def log10(x: Float) -> Float:
    high, low = LOG10_2[x.width]
    f, k = _reduce(x)
    return _with_special_cases(k.fma(high, k.fma(low, _scaled_log1p(f, LOG10_E))), x)


@inlined
def log1p(x: Float) -> Float:
    high, low = LN2[x.width]
    u = 1 + x
    lost = (x - (u - 1)) / u
    f, k = _reduce(u)
    s, t = _series(f)
    result = k.fma(high, f + s.fma(t, k.fma(low, lost)))
    return _with_special_cases(result, u).where(x.equals(0), x)


def log_as_pair(x: Float) -> Pair:
    """The logarithm of an f64 to some 64 bits: a power multiplies its error by up to 745."""
    f, k = _reduce(x)
    divisor = Pair.sum(f.like(2), f)
    quotient = f / divisor.high
    remainder = (-quotient).fma(divisor.low, (-quotient).fma(divisor.high, f))
    s = Pair(quotient, remainder / divisor.high)
    z = s * s
    series = Pair.constant(TWO_THIRDS, x) + z * z.high.polynomial(LOG_PRECISE)
    total = Pair.constant(LN2, x) * k + (s * x.like(2) + s * z * series)
    return Pair(_with_special_cases(total.high, x), total.low)


def _log1p_or_log_twice(argument: Float, a: Float) -> Float:
    """log1p(argument), or log(2a), which it tends to, where a^2 might overflow."""
    huge = a > 2.0 ** (a.fraction_bits + 2)
    result = log1p(argument.where(huge, a))
    return result.where(huge, result + math.log(2))


@outlined
def asinh(x: Float) -> Float:
    a = abs(x)
    return _log1p_or_log_twice(a.fma(a / (1 + a.fma(a, 1).sqrt()), a), a).with_sign_of(x)


@outlined
def acosh(x: Float) -> Float:
    t = x - 1
    return _log1p_or_log_twice(t + t.fma(t, 2 * t).sqrt(), x).where(x < 1, nan)


@outlined
def atanh(x: Float) -> Float:
    a = abs(x)
    return (0.5 * log1p(2 * a / (1 - a))).with_sign_of(x)
