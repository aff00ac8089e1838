"""Float operations that LLVM would do slowly, through a support library, or leave undefined."""

from __future__ import annotations

from functools import partial
from typing import cast

from llvmlite import ir

from plait.lowering.llvm.builder import (
    F32,
    F64,
    HALVES,
    I16,
    I32,
    I64,
    Builder,
    Type,
    Value,
    constant,
    is_vector,
    lane_type,
    scalar_type,
    width,
)
from plait.targets import CpuTarget, GpuTarget, Target


class _BFloatType(ir.Type):
    """llvmlite lacks it."""

    def _to_string(self) -> str:
        return "bfloat"


HALF_TYPES = {"f16": ir.HalfType(), "bf16": _BFloatType()}
"""LLVM's own types for the halves, which only a target's instructions for them are given."""


def widen(b: Builder, value: Value, element: str) -> Value:
    """The value in the type that it is computed in: f32 for f16 and bf16, else its own."""
    if element == "bf16":
        return b.convert("bitcast", b.binary("shl", b.convert("zext", value, I32), 16), F32)
    if element != "f16":
        return value
    if _converts(b.target, element):
        return b.convert("fpext", b.convert("bitcast", value, HALF_TYPES[element]), F32)
    bits = b.convert("zext", value, I32)
    magnitude = b.binary("and", bits, 0x7FFF)
    # Moved into place, the fields make an f32 that is too small by the difference of the biases.
    moved = b.binary("shl", magnitude, 13)
    finite = b.bits(b.binary("fmul", b.convert("bitcast", moved, F32), 2.0**112))
    special = b.binary("or", moved, 0x7F800000)
    unsigned = b.select(b.compare("ult", magnitude, 0x7C00), finite, special)
    sign = b.binary("shl", b.binary("and", bits, 0x8000), 16)
    return b.convert("bitcast", b.or_(unsigned, sign), F32)


def narrow(b: Builder, value: Value, element: str) -> Value:
    """An f32 or f64 value as the float type `element`, rounded once, to nearest."""
    if element not in HALVES:
        wanted = scalar_type(element)
        return b.convert("fptrunc" if wanted == F32 else "fpext", value, wanted)
    if lane_type(value.type) == F64:
        value = _round_to_odd(b, value)
    if _converts(b.target, element):
        return b.convert("bitcast", b.convert("fptrunc", value, HALF_TYPES[element]), I16)
    if element == "f16":
        return _to_f16(b, value)
    rounded = _shift_to_nearest(b, b.bits(value), 16)
    return b.convert("trunc", b.choose(b.compare("uno", value, value), 0x7FC0, rounded), I16)


def narrow_directed(b: Builder, value: Value, element: str, mode: str) -> Value:
    """`narrow` in another of `arith.truncf`'s modes: it picks one of the value's neighbours."""

    def magnitude(bits: Value) -> Value:
        wide = widen(b, b.convert("bitcast", bits, scalar_type(element)), element)
        return b.intrinsic("fabs", b.convert("fpext", wide, lane_type(value.type)))

    nearest, size = b.bits(narrow(b, value, element)), b.intrinsic("fabs", value)
    integer = lane_type(nearest.type)
    inner = b.sub(nearest, b.convert("zext", b.compare("ogt", magnitude(nearest), size), integer))
    outer = b.add(nearest, b.convert("zext", b.compare("olt", magnitude(nearest), size), integer))
    if mode == "to_nearest_away":
        tie = b.compare("oeq", b.fsub(size, magnitude(inner)), b.fsub(magnitude(outer), size))
        bits = b.select(tie, outer, nearest)
    elif mode == "toward_zero":
        bits = inner
    else:
        bits = b.select(b.compare("ogt" if mode == "upward" else "olt", value, 0.0), outer, inner)
    return b.convert("bitcast", bits, scalar_type(element))


def from_integer(b: Builder, value: Value, element: str, signed: bool) -> Value:
    opcode = "sitofp" if signed else "uitofp"
    if element not in HALVES:
        full = partial(b.convert, opcode, value, scalar_type(element))
        if not (signed and _converts_singly(b, value, lane_type(value.type))):
            return full()
        low = b.convert("trunc", value, I32)
        fits = b.everywhere(b.compare("eq", b.resize(low, I64, True), value))
        return b.shortcut(fits, lambda: b.convert("sitofp", low, scalar_type(element)), full)
    # An integer that f32 cannot hold exactly is beyond f16's range in any case.
    if element == "f16" or width(value.type) <= 24:
        return narrow(b, b.convert(opcode, value, F32), element)
    if width(value.type) > 53:
        # Fold the bits that f64 would round off into one sticky bit.
        sticky = b.binary("add", b.binary("and", value, 0x7FF), 0x7FF)
        odd = b.binary("and", b.or_(value, sticky), ~0x7FF)
        size = b.intrinsic("abs", value, ir.IntType(1)(0)) if signed else value
        value = b.select(b.compare("ult", size, 1 << 53), value, odd)
    return narrow(b, b.convert(opcode, value, F64), element)


def _converts_singly(b: Builder, value: Value, integer: Type) -> bool:
    """Before AVX-512, x86 converts only 32-bit integers in vectors. Most numbers fit those."""
    if not (is_vector(value.type) and integer == I64 and isinstance(b.target, CpuTarget)):
        return False
    return b.target.architecture == "x86_64" and "avx512dq" not in b.target.features


def to_integer(b: Builder, value: Value, integer: Type, signed: bool) -> Value:
    full = partial(_saturated, b, value, integer, signed)
    if not (signed and _converts_singly(b, value, integer)):
        return full()
    fits = b.everywhere(b.compare("olt", b.intrinsic("fabs", value), float(1 << 31)))
    return b.shortcut(fits, lambda: b.resize(b.convert("fptosi", value, I32), I64, True), full)


def _saturated(b: Builder, value: Value, integer: Type, signed: bool) -> Value:
    """Saturates, and gives 0 for NaN. `llvm.fptosi.sat` does too, but lane by lane on x86."""
    end = 1 << integer.width - signed
    least = -end if signed else 0
    result = b.convert("fptosi" if signed else "fptoui", value, integer)
    result = b.choose(b.compare("oge", value, float(end)), end - 1, result)
    result = b.choose(b.compare("ole", value, float(least)), least, result)
    return b.choose(b.compare("uno", value, value), 0, result)


def extremum(b: Builder, x: Value, y: Value, greatest: bool) -> Value:
    """IEEE 754's maximum or minimum: NaN if either is, and -0 is below +0.

    On x86 the path from x to the result is short, since x is a reduction's accumulator: a maximum
    and one logic instruction with AVX-512, against five instructions for `llvm.maximum`.
    """
    if b.target.architecture != "x86_64" or not is_vector(x.type):
        return b.intrinsic("maximum" if greatest else "minimum", x, y)

    def pick(first: Value, second: Value) -> Value:
        """One `maxps` or `minps`, which gives `second` for a NaN and for two zeros."""
        wins = b.compare("ogt" if greatest else "olt", first, second)
        return b.bits(b.select(wins, first, second))

    if isinstance(x, ir.Constant) or isinstance(y, ir.PhiInstr):
        x, y = y, x
    magnitude = (1 << width(x.type) - 1) - 1
    # What `pick(y, x)` gets wrong depends on y alone: its sign, and whether it is a NaN.
    if greatest:
        bits = b.or_(b.and_(pick(y, x), b.binary("or", b.bits(y), magnitude)), _nan_bits(b, y))
    elif isinstance(y, ir.Constant):
        bits = b.or_(pick(y, x), b.or_(b.binary("and", b.bits(y), ~magnitude), _nan_bits(b, y)))
    else:
        # The two orders differ only for NaNs and zeros. Their union keeps a NaN, and a -0.
        bits = b.or_(pick(x, y), pick(y, x))
    return b.convert("bitcast", bits, lane_type(x.type))


def numeric_extremum(b: Builder, x: Value, y: Value, greatest: bool) -> Value:
    """`extremum`, except that a NaN gives way to a number."""
    first = b.select(b.compare("uno", x, x), y, x)
    return extremum(b, first, b.select(b.compare("uno", y, y), x, y), greatest)


def _nan_bits(b: Builder, value: Value) -> Value:
    """The bits of a NaN in the lanes that hold one, and 0 in the others."""
    if not cast(CpuTarget, b.target).has_masks:
        return b.convert("sext", b.compare("uno", value, value), ir.IntType(width(value.type)))
    # A comparison would end in a mask register, which a logic instruction cannot read.
    size = b.intrinsic("fabs", value)
    return b.bits(b.choose(b.compare("ogt", size, 0.0), 0.0, size))


def _converts(target: Target, half: str) -> bool:
    """Whether one instruction rounds f32 to this type, subnormals included."""
    if isinstance(target, GpuTarget):
        return half == "f16" or target.capability >= 80
    return half == "f16" and (target.architecture == "aarch64" or "f16c" in target.features)


def _round_to_odd(b: Builder, value: Value) -> Value:
    """f64 to f32, with a last bit that records any loss, so that rounding again is harmless."""
    nearest = b.convert("fptrunc", value, F32)
    back = b.convert("fpext", nearest, F64)
    grew = b.compare("ogt", b.intrinsic("fabs", back), b.intrinsic("fabs", value))
    truncated = b.sub(b.bits(nearest), b.convert("zext", grew, I32))
    inexact = b.convert("zext", b.compare("one", back, value), I32)
    return b.convert("bitcast", b.or_(truncated, inexact), F32)


def _shift_to_nearest(b: Builder, bits: Value, count: int) -> Value:
    """Drop the low bits, rounding ties to even."""
    odd = b.binary("and", b.binary("lshr", bits, count), 1)
    return b.binary("lshr", b.add(b.binary("add", bits, (1 << count - 1) - 1), odd), count)


def _to_f16(b: Builder, value: Value) -> Value:
    size = b.intrinsic("fabs", value)
    normal = _shift_to_nearest(b, b.binary("sub", b.bits(size), 112 << 23), 13)
    # At 0.5, f32's spacing is that of f16's subnormals, so the addition rounds to one.
    subnormal = b.binary("sub", b.bits(b.fadd(size, constant(size.type, 0.5))), 0x3F000000)
    bits = b.select(b.compare("olt", size, 2.0**-14), subnormal, normal)
    bits = b.choose(b.compare("oge", size, 2.0**16), 0x7C00, bits)
    bits = b.choose(b.compare("uno", size, size), 0x7E00, bits)
    sign = b.binary("and", b.binary("lshr", b.bits(value), 16), 0x8000)
    return b.convert("trunc", b.or_(bits, sign), I16)
