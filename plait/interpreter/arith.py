"""The arith and math dialects, and cf.assert. Each op works on scalars, lanes and tensors alike."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.dialects.attributes import ElementsAttr
from plait.dialects.scalars import float_limits, numpy_type
from plait.dialects.shapes import element_name
from plait.interpreter import numbers
from plait.interpreter.machine import (
    Fault,
    Frame,
    Step,
    attribute,
    integer,
    is_scalar,
    planner,
    rule,
)
from plait.interpreter.numbers import Integer, integer_type, rounded

Function = Callable[..., Any]
Builder = Callable[..., Step]


def elementwise(rows: str | Mapping[str, Any]) -> Callable[[Builder], Builder]:
    """Register `build(op)` for some names, or `build(op, row)` for the rows of a table."""

    def register(build: Builder) -> Builder:
        @planner(rows if isinstance(rows, str) else " ".join(rows), lanewise=True)
        def plan(op: Operation) -> Step:
            step = build(op) if isinstance(rows, str) else build(op, rows[op.name])
            shaped = [n for n, operand in enumerate(op.operands) if not is_scalar(operand)]
            if len(shaped) < 2 or (op.name == "arith.select" and is_scalar(op.operands[0])):
                return step

            def checked(frame: Frame, *operands: Any) -> Any:
                if len(shapes := {operands[n].shape for n in shaped}) > 1:
                    raise Fault(f"the operands' shapes differ: {' and '.join(map(str, shapes))}")
                return step(frame, *operands)

            return checked

        return build

    return register


def _types(op: Operation) -> tuple[str, str]:
    """The element types of the first operand and the first result."""
    return element_name(op.operands[0]), element_name(op.results[0])


@planner("arith.constant", lanewise=True)
def _constant(op: Operation) -> Step:
    value = attribute(op, "value")
    if isinstance(value, ElementsAttr):
        result = value.data.array
    else:
        result = numbers.constant(value.value.data, element_name(op.results[0]))
    return lambda frame: result


@rule("cf.assert", lanewise=True)
def _assert(op: Operation, frame: Frame, condition: Any) -> None:
    frame.forbid(~condition, f"assertion failed: {attribute(op, 'msg').data}")


@elementwise("arith.select")
def _select(op: Operation) -> Step:
    return lambda frame, test, a, b: np.where(test, a, b) if test.ndim else (a if test else b)


# Floats


def maximum(a: Any, b: Any, of: Function = np.maximum) -> Any:
    """NumPy does not say which zero is the greater."""
    return np.where(a == b, np.where(np.signbit(a), b, a), of(a, b))


def minimum(a: Any, b: Any, of: Function = np.minimum) -> Any:
    return np.where(a == b, np.where(np.signbit(a), a, b), of(a, b))


def _is_normal(x: Any) -> Any:
    return np.isfinite(x) & (abs(x) >= float_limits(x.dtype).smallest_normal)


IN_OWN_TYPE: dict[str, Function] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.negf": operator.neg,
    "arith.maximumf": maximum,
    "arith.minimumf": minimum,
    "arith.maxnumf": lambda a, b: maximum(a, b, np.fmax),
    "arith.minnumf": lambda a, b: minimum(a, b, np.fmin),
    "math.absf": abs,
    "math.copysign": np.copysign,
    "math.clampf": lambda x, least, most: maximum(minimum(x, most), least),
    "math.isnan": np.isnan,
    "math.isinf": np.isinf,
    "math.isfinite": np.isfinite,
    "math.isnormal": _is_normal,
}

_NUMPY_NAMES = """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh exp exp2 expm1 floor
    log log10 log1p log2 sin sinh sqrt tan tanh trunc"""
IN_F64: dict[str, Function] = {
    **{f"math.{name}": getattr(np, name) for name in _NUMPY_NAMES.split()},
    "arith.remf": np.fmod,
    "math.powf": np.float_power,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.roundeven": np.rint,
    "math.round": lambda x: np.trunc(x + np.copysign(math.nextafter(0.5, 0), x)),
    "math.erf": np.vectorize(math.erf, [np.float64]),
    "math.erfc": np.vectorize(math.erfc, [np.float64]),
}


@elementwise(IN_OWN_TYPE)
def _in_own_type(op: Operation, function: Function) -> Step:
    return lambda frame, *operands: function(*operands)


@elementwise(IN_F64)
def _in_f64(op: Operation, function: Function) -> Step:
    name = element_name(op.results[0])
    return lambda frame, *operands: rounded(function(*map(np.float64, operands)), name)


@elementwise("math.sincos")
def _sincos(op: Operation) -> Step:
    name = element_name(op.results[0])
    return lambda frame, x: [rounded(f(np.float64(x)), name) for f in (np.sin, np.cos)]


@elementwise("math.fma")
def _fma(op: Operation) -> Step:
    name = element_name(op.results[0])
    return lambda frame, a, b, c: numbers.fused_multiply_add(a, b, c, name)


@elementwise("math.fpowi")
def _fpowi(op: Operation) -> Step:
    name, exponents = element_name(op.results[0]), integer_type(element_name(op.operands[1]))

    def step(frame: Frame, x: Any, exponent: Any) -> Any:
        x, n = np.float64(x), exponents.signed(exponent)
        # The sign is set apart because f64 cannot tell a large odd exponent from an even one.
        return rounded(np.copysign(np.float_power(abs(x), n), np.where(n & 1, x, 1.0)), name)

    return step


_FLOAT_PREDICATES: list[Function] = [
    lambda a, b: (a < b) & False,
    operator.eq,
    operator.gt,
    operator.ge,
    operator.lt,
    operator.le,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: (a == a) & (b == b),
    lambda a, b: ~((a < b) | (a > b)),
    lambda a, b: ~(a <= b),
    lambda a, b: ~(a < b),
    lambda a, b: ~(a >= b),
    lambda a, b: ~(a > b),
    operator.ne,
    lambda a, b: (a != a) | (b != b),
    lambda a, b: (a < b) | True,
]
"""false, oeq, ogt, oge, olt, ole, one, ord, ueq, ugt, uge, ult, ule, une, uno, true."""


@elementwise("arith.cmpf")
def _cmpf(op: Operation) -> Step:
    predicate = _FLOAT_PREDICATES[integer(op, "predicate")]
    return lambda frame, a, b: predicate(a, b)


# Integers. A row says how the operands are widened to 64 bits, and the result is wrapped.

SIGNED, UNSIGNED = Integer.signed, Integer.unsigned
Row = tuple[Function, Function]

INTEGER: dict[str, Row] = {
    "arith.addi": (SIGNED, operator.add),
    "arith.subi": (SIGNED, operator.sub),
    "arith.muli": (SIGNED, operator.mul),
    "arith.andi": (SIGNED, operator.and_),
    "arith.ori": (SIGNED, operator.or_),
    "arith.xori": (SIGNED, operator.xor),
    "arith.maxsi": (SIGNED, np.maximum),
    "arith.minsi": (SIGNED, np.minimum),
    "arith.maxui": (UNSIGNED, np.maximum),
    "arith.minui": (UNSIGNED, np.minimum),
    # NumPy's shifts give 0 or the sign fill for any amount outside 0..63.
    "arith.shli": (UNSIGNED, np.left_shift),
    "arith.shrui": (UNSIGNED, np.right_shift),
    "arith.shrsi": (SIGNED, np.right_shift),
    "math.absi": (SIGNED, abs),
    "math.ctpop": (UNSIGNED, np.bitwise_count),
    "arith.extsi": (SIGNED, operator.pos),
    "arith.extui": (UNSIGNED, operator.pos),
    "arith.trunci": (SIGNED, operator.pos),
    "arith.index_cast": (SIGNED, operator.pos),
    "arith.index_castui": (UNSIGNED, operator.pos),
}
_DIVISION: dict[str, Row] = {
    "arith.divsi": (SIGNED, lambda a, b: (a - np.fmod(a, b)) // b),
    "arith.divui": (UNSIGNED, operator.floordiv),
    "arith.floordivsi": (SIGNED, operator.floordiv),
    "arith.ceildivsi": (SIGNED, lambda a, b: a // b + (a % b != 0)),
    "arith.ceildivui": (UNSIGNED, lambda a, b: a // b + (a % b != 0)),
    "arith.remsi": (SIGNED, np.fmod),
    "arith.remui": (UNSIGNED, operator.mod),
}
_ORDERS = [operator.lt, operator.le, operator.gt, operator.ge]
_INTEGER_PREDICATES: list[Row] = [
    *((SIGNED, compare) for compare in [operator.eq, operator.ne, *_ORDERS]),
    *((UNSIGNED, compare) for compare in _ORDERS),
]


def on_integers(row: Row, source: str, target: str) -> Function:
    (widen, function), given, wrap = row, integer_type(source), integer_type(target).wrap
    return lambda *operands: wrap(function(*[widen(given, operand) for operand in operands]))


def binary(name: str, element: str) -> Function:
    """What an op that cannot fail, such as "arith.addi", does to operands of one type."""
    return IN_OWN_TYPE.get(name) or on_integers(INTEGER[name], element, element)


@elementwise(INTEGER)
def _integer(op: Operation, row: Row) -> Step:
    function = on_integers(row, *_types(op))
    return lambda frame, *operands: function(*operands)


@elementwise(_DIVISION)
def _division(op: Operation, row: Row) -> Step:
    divide = on_integers(row, *_types(op))

    def step(frame: Frame, a: Any, b: Any) -> Any:
        frame.forbid(b == 0, "integer division by zero")
        return divide(a, b)

    return step


@elementwise("arith.cmpi")
def _cmpi(op: Operation) -> Step:
    widen, compare = _INTEGER_PREDICATES[integer(op, "predicate")]
    given = integer_type(element_name(op.operands[0]))
    return lambda frame, a, b: compare(widen(given, a), widen(given, b))


@elementwise("math.ctlz math.cttz")
def _count_zeros(op: Operation) -> Step:
    given = integer_type(element_name(op.operands[0]))

    def step(frame: Frame, x: Any) -> Any:
        bits = given.unsigned(x)
        if op.name == "math.cttz":
            return given.wrap(np.bitwise_count(~bits & (bits - 1) & given.ones))
        for shift in (1, 2, 4, 8, 16, 32):
            bits = bits | bits >> shift
        return given.wrap(given.width - np.bitwise_count(bits))

    return step


@elementwise("math.ipowi")
def _ipowi(op: Operation) -> Step:
    given = integer_type(element_name(op.operands[0]))

    def step(frame: Frame, base: Any, exponent: Any) -> Any:
        base, exponent = given.signed(base), given.signed(exponent)
        frame.forbid((base == 0) & (exponent < 0), "integer division by zero")
        power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
        return given.wrap(np.where((exponent < 0) & (base != 1) & (base != -1), 0, power))

    return step


@elementwise("arith.addui_extended")
def _add_extended(op: Operation) -> Step:
    given = integer_type(element_name(op.operands[0]))

    def step(frame: Frame, a: Any, b: Any) -> list[Any]:
        total = given.wrap(given.unsigned(a) + given.unsigned(b))
        return [total, given.unsigned(total) < given.unsigned(a)]

    return step


@elementwise({"arith.mulsi_extended": SIGNED, "arith.mului_extended": UNSIGNED})
def _multiply_extended(op: Operation, widen: Function) -> Step:
    given = integer_type(element_name(op.operands[0]))
    high = np.vectorize(lambda a, b: (int(a) * int(b) >> given.width) % 2**64, [np.uint64])

    def step(frame: Frame, a: Any, b: Any) -> list[Any]:
        a, b = widen(given, a), widen(given, b)
        return [given.wrap(a * b), given.wrap(high(a, b))]

    return step


# Conversions


@elementwise("arith.extf")
def _extend(op: Operation) -> Step:
    convert = numpy_type(element_name(op.results[0])).type
    return lambda frame, x: convert(x)


@elementwise("arith.truncf")
def _truncate(op: Operation) -> Step:
    name, mode = element_name(op.results[0]), integer(op, "roundingmode")
    return lambda frame, x: rounded(np.float64(x), name, mode)


@elementwise({"arith.sitofp": SIGNED, "arith.uitofp": UNSIGNED})
def _to_float(op: Operation, widen: Function) -> Step:
    source, target = _types(op)
    return lambda frame, x: numbers.from_integer(widen(integer_type(source), x), target)


@elementwise({"arith.fptosi": True, "arith.fptoui": False})
def _to_integer(op: Operation, signed: bool) -> Step:
    target = integer_type(element_name(op.results[0]))
    return lambda frame, x: target.saturate(x, signed)


@elementwise("arith.bitcast tensor.bitcast")
def _bitcast(op: Operation) -> Step:
    source, target = _types(op)
    return lambda frame, x: numbers.from_bits(numbers.to_bits(x, source), target)
