"""Trigonometric functions, from x = n pi/2 + r, and their inverses, from atan on [0, 1]."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from math import pi
from operator import add

from llvmlite import ir

from plait.lowering.llvm.math.coefficients import (
    ATAN,
    COS,
    HALF_PI,
    SIN,
    TURN_BITS,
    TURNS_PER_RADIAN,
)
from plait.lowering.llvm.math.control import call, inlined, lane_by_lane, outlined, patched
from plait.lowering.llvm.math.exact import Pair, nearest_integer
from plait.lowering.llvm.math.values import Float, Int

# Up to here, three words of pi/2 leave r accurate however close x is to a multiple of it.
_MODERATE = {32: 2.0**17, 64: 2.0**40}

# No f64 is within 2^-62 of a multiple of pi/2. The window has room for those zeros, for the 53
# bits of r, and for the 53 that the significand's product spoils.
_WINDOW = 192
_CHUNK = 48


def _reduce_moderate(x: Float) -> tuple[Float, Int]:
    n, quadrant = nearest_integer(x, 2 / pi)
    r = x
    for word in HALF_PI[x.width]:
        r = n.fma(-word, r)
    return r, quadrant


def _turn_window(skipped: Int) -> Int:
    """The bits of 1 / 2 pi above the last `skipped`. One long shift would go through the stack."""
    width = _WINDOW + 64
    words = Int(skipped.builder, ir.Constant(ir.IntType(width), TURNS_PER_RADIAN % 2**width))
    for start in range(64, TURN_BITS, 64):
        words = words.where(skipped > start - 1, (TURNS_PER_RADIAN >> start) % 2**width)
    return (words >> (skipped & 63).resized(width)).resized(_WINDOW)


def _reduce_huge(x: Float) -> tuple[Float, Int]:
    """Payne and Hanek's reduction of a scalar f64: x / 2 pi in fixed point, less whole turns."""
    bits, shift = abs(x).bits(), x.fraction_bits
    exponent = (bits >> shift) - (x.bias + shift)
    significand = (bits & (2**shift - 1)) | 2**shift
    significand = significand.where(x < 0, 0 - significand)
    # A lane that is not huge comes here with its neighbours; its shift must stay in range.
    skipped = ((TURN_BITS - _WINDOW) - exponent).intrinsic("smin", TURN_BITS - 1)
    turns = _turn_window(skipped) * significand.resized(_WINDOW)
    quadrant = (turns + 2 ** (_WINDOW - 3)) >> (_WINDOW - 2)

    fraction, chunks = turns << 2, []
    for end in range(_CHUNK, _WINDOW, _CHUNK):
        chunk = (fraction >> (_WINDOW - end)).resized(64)
        chunk = chunk if end == _CHUNK else chunk & (2**_CHUNK - 1)
        chunks.append(Pair(chunk.to_float(64) * 2.0**-end, x.like(0)))
    r = (reduce(add, chunks) * Pair.constant(HALF_PI, x)).rounded()
    return r + (x - x), quadrant.resized(64)  # x - x makes NaN of an infinity


def _periodic(name: str, from_reduced: Callable[[Float, Int], Float], x: Float) -> Float:
    def scalar(lane: Float) -> Float:
        return from_reduced(*_reduce_huge(lane.resized(64))).resized(lane.width)

    def huge() -> Float:
        return call(f"{name}_huge", lambda v: lane_by_lane(scalar, v), "noinline", x)

    return patched(from_reduced(*_reduce_moderate(x)), abs(x) > _MODERATE[x.width], huge)


def _sin_and_cos(r: Float) -> tuple[Float, Float]:
    z = r * r
    return (r * z).fma(z.polynomial(SIN), r), z.fma(z.polynomial(COS), 1)


def _sin_reduced(r: Float, quadrant: Int) -> Float:
    sine, cosine = _sin_and_cos(r)
    sign = (quadrant & 2) << (r.width - 2)
    return (sine.where(quadrant.is_odd(), cosine).bits() ^ sign).as_float()


def _tan_reduced(r: Float, quadrant: Int) -> Float:
    sine, cosine = _sin_and_cos(r)
    odd = quadrant.is_odd()
    return sine.where(odd, -cosine) / cosine.where(odd, sine)


@inlined
def sin(x: Float) -> Float:
    return _periodic("sin", _sin_reduced, x).where(x.equals(0), x)


@inlined
def cos(x: Float) -> Float:
    return _periodic("cos", lambda r, quadrant: _sin_reduced(r, quadrant + 1), x)


@outlined
def tan(x: Float) -> Float:
    return _periodic("tan", _tan_reduced, x).where(x.equals(0), x)


@outlined
def atan2(y: Float, x: Float) -> Float:
    rise, run = abs(y), abs(x)
    steep = rise > run
    q = rise.where(steep, run) / run.where(steep, rise)
    q = q.where(rise.equals(run), x.like(1).where(rise.equals(0), 0))  # for 0/0 and inf/inf
    z = q * q
    angle = (q * z).fma(z.polynomial(ATAN), q)

    # The octant's angle is added to, or taken from, a number of right angles.
    leftward = x.has_sign_bit()
    right_angles = x.like(0).where(leftward, 2).where(steep, 1)
    high, low, _ = HALF_PI[x.width]
    angle = right_angles.fma(low, angle.where(steep ^ leftward, -angle))
    return right_angles.fma(high, angle).with_sign_of(y)


@inlined
def atan(x: Float) -> Float:
    return atan2(x, x.like(1))


@inlined
def asin(x: Float) -> Float:
    return atan2(x, (-x).fma(x, 1).sqrt())


@inlined
def acos(x: Float) -> Float:
    return atan2((-x).fma(x, 1).sqrt(), x)
