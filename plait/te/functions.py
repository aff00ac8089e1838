"""Math functions, logic, and the limits of types."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from plait.dialects.scalars import bit_width, is_fixed, is_float
from plait.support.fixed_point import Mode
from plait.te import dtypes, widths
from plait.te.choices import if_then_else
from plait.te.dtypes import BOOL
from plait.te.expr import (
    Constant,
    Expr,
    Fitted,
    Operand,
    as_condition,
    as_expr,
    cast,
    fixed_operands,
    integer_division,
    raw_bits,
    unified,
    whole_division,
)
from plait.te.graph import mistake


def _on_floats(op: str, arity: int = 1, result: str | None = None) -> Callable[..., Expr]:
    """A function that takes integers as f32."""

    def function(*values: Operand) -> Expr:
        if len(values) != arity:
            raise mistake(f"{op} takes {arity} operand{'s' * (arity > 1)}, not {len(values)}")
        operands = unified(*values, lift=dtypes.floating)
        return Expr(op, operands, result or operands[0].dtype)

    return function


def _rounding(op: str, mode: str) -> Callable[[Operand], Expr]:
    """A function that leaves integers as they are."""

    def function(value: Operand) -> Expr:
        x = as_expr(value)
        if dtypes.has_fraction(x.dtype):
            return Fitted(
                "cast", [x], widths.whole(widths.Range.of_type(x.dtype)).dtype, Mode(mode)
            )
        return Expr(op, [x], x.dtype) if is_float(x.dtype) else x

    return function


def _math(names: str) -> list[Callable[..., Expr]]:
    return [_on_floats(f"math.{name}") for name in names.split()]


exp, exp2, expm1, log, log2, log10, log1p = _math("exp exp2 expm1 log log2 log10 log1p")
sin, cos, tan, asin, acos, atan = _math("sin cos tan asin acos atan")
sinh, cosh, tanh, asinh, acosh, atanh = _math("sinh cosh tanh asinh acosh atanh")
sqrt, rsqrt, cbrt, erf, erfc = _math("sqrt rsqrt cbrt erf erfc")
atan2 = _on_floats("math.atan2", 2)
copysign = _on_floats("math.copysign", 2)
fmod = _on_floats("arith.remf", 2)
fma = _on_floats("math.fma", 3)
isnan = _on_floats("math.isnan", result=BOOL)
isinf = _on_floats("math.isinf", result=BOOL)
isfinite = _on_floats("math.isfinite", result=BOOL)
floor, ceil = _rounding("math.floor", "floor"), _rounding("math.ceil", "ceil")
trunc = _rounding("math.trunc", "toward_zero")
round = _rounding("math.round", "nearest_away")
"""Ties go away from zero."""
nearbyint = _rounding("math.roundeven", "nearest_even")


def abs(x: Operand) -> Expr:
    return as_expr(x).__abs__()


def sigmoid(x: Operand) -> Expr:
    [value] = unified(x, lift=dtypes.floating)
    return 1 / (1 + exp(-value))


def _integers(name: str, *values: Operand) -> list[Expr]:
    operands = unified(*values, lift=dtypes.arithmetic)
    if is_float(operands[0].dtype):
        raise mistake(f"te.{name} needs integers, not {operands[0].dtype}")
    return operands


def popcount(x: Operand) -> Expr:
    [value] = _integers("popcount", x)
    width = bit_width(value.dtype)
    if is_fixed(value.dtype):
        count = Expr("math.ctpop", [raw_bits(value)], f"i{width}")
        return Expr("arith.bitcast", [count], f"ui{width}")
    return Expr("math.ctpop", [cast(value, f"i{width}")], f"i{width}")


def truncdiv(a: Operand, b: Operand) -> Expr:
    """C's `a / b`, which rounds towards zero."""
    if values := fixed_operands(a, b):
        return whole_division(values, "toward_zero", remainder=False)
    return integer_division("arith.divsi", *_integers("truncdiv", a, b))


def truncmod(a: Operand, b: Operand) -> Expr:
    """C's `a % b`, which has the sign of `a`."""
    if values := fixed_operands(a, b):
        return whole_division(values, "toward_zero", remainder=True)
    return integer_division("arith.remsi", *_integers("truncmod", a, b))


def all(*conditions: Operand) -> Expr:
    """Like Python's `and`: a condition reads nothing unless those before it hold."""
    total, *rest = map(as_condition, conditions or [True])
    for test in rest:
        total = if_then_else(total, test, False) if test.may_fail else total & test
    return total


def any(*conditions: Operand) -> Expr:
    """Like Python's `or`: a condition reads nothing if one before it holds."""
    total, *rest = map(as_condition, conditions or [False])
    for test in rest:
        total = if_then_else(total, True, test) if test.may_fail else total | test
    return total


def min_value(dtype: Any) -> Expr:
    """The least finite value of a type."""
    return Constant(dtypes.limits(name := dtypes.named(dtype))[0], name)


def max_value(dtype: Any) -> Expr:
    """The greatest finite value of a type."""
    return Constant(dtypes.limits(name := dtypes.named(dtype))[1], name)


def infinity(dtype: Any) -> Expr:
    return Constant(math.inf, dtypes.named(dtype))
