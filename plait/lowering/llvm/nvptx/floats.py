"""Rules for float operations that start from one of a card's approximate instructions."""

from __future__ import annotations

from collections.abc import Callable
from math import e, log2

from xdsl.ir import Operation

from plait.dialects.arith import APPROXIMATE, has_flag
from plait.lowering.llvm.builder import F32, Builder, Value, element_of, is_vector
from plait.lowering.llvm.emitter import emits
from plait.lowering.llvm.floats import narrow, widen
from plait.lowering.llvm.nvptx.emitter import KernelEmitter, device_emits


def _by_lane(b: Builder, function: Callable[[Value], Value], x: Value) -> Value:
    return b.vector([*map(function, b.lanes(x))]) if is_vector(x.type) else function(x)


@device_emits("math.exp")
def _exponential(f: KernelEmitter, op: Operation, x: Value) -> Value:
    b = f.builder
    if element_of(op.results[0].type) != "f32" or not has_flag(op, "fastmath", APPROXIMATE, "fast"):
        return device_emits["math"](f, op, x)
    power = b.binary("fmul", x, log2(e))
    return _by_lane(b, lambda lane: b.intrinsic("nvvm.ex2.approx.ftz", lane), power)


@device_emits("arith.divf")
def _divide(f: KernelEmitter, op: Operation, x: Value, y: Value) -> Value:
    """In f32, a quotient of f16 values cannot overflow or be subnormal. So one step of Newton's
    method rounds it correctly, without the branch and the call of a full division."""
    b = f.builder
    if element_of(op.results[0].type) != "f16":
        return emits[op.name](f, op, x, y)
    x, y = widen(b, x, "f16"), widen(b, y, "f16")
    inverse = _by_lane(b, lambda lane: b.external("llvm.nvvm.rcp.approx.ftz.f", F32, lane), y)
    guess = b.fmul(x, inverse)
    rest = b.intrinsic("fma", b.fneg(guess), y, x)
    # The guess is right if nothing is left, and for zeros and infinities, which leave NaN.
    better = b.intrinsic("fma", rest, inverse, guess)
    return narrow(b, b.select(b.compare("one", rest, 0.0), better, guess), "f16")
