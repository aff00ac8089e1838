"""Casts between floats and raw integers. Scaling by a power of two is exact in f64."""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from plait.dialects.arith import FLOAT_PREDICATES
from plait.dialects.builder import Builder
from plait.dialects.scalars import scalar_type
from plait.support.fixed_point import MOST_BITS, Format, Mode
from plait.transforms.lower_fixed.exact import Raw
from plait.transforms.lower_fixed.words import Words, resize

_ROUNDERS = {
    "floor": "math.floor",
    "ceil": "math.ceil",
    "toward_zero": "math.trunc",
    "nearest_even": "math.roundeven",
    "nearest_up": "math.floor",
    "nearest_away": "math.round",
}
_F32_EXPONENTS, _F64_DIGITS = 126, 53


def _scaled(build: Builder, x: SSAValue, exponent: int) -> SSAValue:
    return build.value("arith.mulf", x, build.constant(2.0**exponent, x.type)) if exponent else x


def _at_least(build: Builder, x: SSAValue, bound: float) -> SSAValue:
    code = builtin.IntegerAttr(FLOAT_PREDICATES.index("oge"), builtin.i64)
    limit = build.constant(bound, x.type)
    return build.value("arith.cmpf", x, limit, type=builtin.i1, predicate=code)


def from_float(build: Builder, x: SSAValue, target: Format, mode: Mode) -> SSAValue:
    if x.type != builtin.f64:
        x = build.value("arith.extf", x, type=builtin.f64)
    x = _scaled(build, x, target.fraction)
    whole = build.value(_ROUNDERS[mode.rounding], x)
    if mode.rounding == "nearest_up":
        up = _at_least(build, build.value("arith.subf", x, whole), 0.5)
        whole = build.value("arith.select", up, build.value("math.ceil", x), whole)
    if mode.saturates:
        name = "arith.fptosi" if target.signed else "arith.fptoui"
        return build.value(name, whole, type=scalar_type(f"i{target.width}"))

    # The size modulo 2 ** width is exact. An infinity becomes NaN here, and so 0.
    size = build.value("math.absf", whole)
    turns = build.value("math.floor", _scaled(build, size, -target.width))
    rest = build.value("arith.subf", size, _scaled(build, turns, target.width))
    w = Words(build, target.width)
    bits = build.value("arith.fptoui", rest, type=scalar_type(f"i{target.width}"))
    return w.op("select", _at_least(build, whole, 0.0), bits, w.op("subi", 0, bits))


def to_float(build: Builder, raw: Raw, target: str) -> SSAValue:
    """The nearest float, by one rounding."""
    held, bits = raw.format, raw.bits
    # A narrow float's range may not hold the raw integer, or the scaled one as a normal number.
    direct = target == "f64" or (target == "f32" and held.fraction <= _F32_EXPONENTS)
    if not direct and held.width > _F64_DIGITS:
        bits = _with_sticky_bit(build, raw)
    name = "arith.sitofp" if held.signed else "arith.uitofp"
    x = build.value(name, bits, type=scalar_type(target if direct else "f64"))
    x = _scaled(build, x, -held.fraction)
    return x if direct else build.value("arith.truncf", x, type=scalar_type(target))


def _with_sticky_bit(build: Builder, raw: Raw) -> SSAValue:
    """An integer that f64 holds, and that rounds to a narrower float as this one does."""
    w, low = Words(build, MOST_BITS), 2 ** (MOST_BITS - _F64_DIGITS) - 1
    x = resize(build, raw.bits, MOST_BITS, raw.format.signed)
    odd = w.op("andi", w.op("ori", x, w.op("addi", w.op("andi", x, low), low)), ~low)
    size = build.value("math.absi", x) if raw.format.signed else x
    return w.op("select", w.test("ult", size, 2**_F64_DIGITS), x, odd)
