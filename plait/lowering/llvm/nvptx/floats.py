"""Rules for float operations that have a shorter way on a card."""

from __future__ import annotations

from functools import partial
from math import e, log2

from xdsl.ir import Operation

from plait.dialects.arith import APPROXIMATE, has_flag
from plait.lowering.llvm.builder import Value, constant, element_of, is_vector
from plait.lowering.llvm.emitter import emits
from plait.lowering.llvm.floats import narrow, widen
from plait.lowering.llvm.nvptx.emitter import KernelEmitter, device_emits


@device_emits("math.exp")
def _exponential(f: KernelEmitter, op: Operation, x: Value) -> Value:
    b = f.builder
    if element_of(op.results[0].type) != "f32" or not has_flag(op, "fastmath", APPROXIMATE, "fast"):
        return device_emits["math"](f, op, x)
    power, exp2 = b.binary("fmul", x, log2(e)), partial(b.intrinsic, "nvvm.ex2.approx.ftz")
    return b.vector([*map(exp2, b.lanes(power))]) if is_vector(x.type) else exp2(power)


@device_emits("arith.divf")
def _divide(f: KernelEmitter, op: Operation, x: Value, y: Value) -> Value:
    """In f32, a quotient of f16 values cannot overflow or be subnormal. So a reciprocal and one
    step of Newton's method round it correctly. A constant divisor, as GELU's, needs no branch."""
    b = f.builder
    if element_of(op.results[0].type) != "f16":
        return emits[op.name](f, op, x, y)
    x, y = widen(b, x, "f16"), widen(b, y, "f16")
    inverse = b.binary("fdiv", constant(y.type, 1.0), y)
    guess = b.fmul(x, inverse)
    rest = b.intrinsic("fma", b.fneg(guess), y, x)
    # The guess is right if nothing is left, and for zeros and infinities, which leave NaN.
    better = b.intrinsic("fma", rest, inverse, guess)
    return narrow(b, b.select(b.compare("one", rest, 0.0), better, guess), "f16")
