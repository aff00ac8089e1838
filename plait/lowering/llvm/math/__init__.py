"""MLIR's math dialect as LLVM IR that needs no libm.

Only IEEE 754 operations, integer operations and selects are used, so a value gets the same bits
as a scalar, in any lane of any vector, and on any target (NaN payloads aside).
"""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from plait.lowering.llvm.math.control import Formula
from plait.lowering.llvm.math.error_function import erf, erfc
from plait.lowering.llvm.math.exponential import cosh, exp, exp2, expm1, sinh, tanh
from plait.lowering.llvm.math.logarithm import acosh, asinh, atanh, log, log1p, log2, log10
from plait.lowering.llvm.math.power import cbrt, fpowi, ipowi, powf
from plait.lowering.llvm.math.remainder import remf
from plait.lowering.llvm.math.trigonometric import acos, asin, atan, atan2, cos, sin, tan
from plait.lowering.llvm.math.values import Float, Int, wrap


def _round_half_away(x: Float) -> Float:
    # Adding a full half would carry the float just below one half up to 1.
    almost_half = x.like(0.5 - 2.0 ** -(x.fraction_bits + 2))
    return (x + almost_half.with_sign_of(x)).trunc()


FUNCTIONS: dict[str, Formula] = {
    "arith.remf": remf,
    "math.absf": Float.__abs__,
    "math.absi": Int.__abs__,
    "math.acos": acos,
    "math.acosh": acosh,
    "math.asin": asin,
    "math.asinh": asinh,
    "math.atan": atan,
    "math.atan2": atan2,
    "math.atanh": atanh,
    "math.cbrt": cbrt,
    "math.ceil": lambda x: x.intrinsic("ceil"),
    "math.clampf": lambda x, low, high: x.intrinsic("minimum", high).intrinsic("maximum", low),
    "math.copysign": Float.with_sign_of,
    "math.cos": cos,
    "math.cosh": cosh,
    "math.ctlz": lambda n: n.intrinsic("ctlz", flags=[False]),
    "math.ctpop": lambda n: n.intrinsic("ctpop"),
    "math.cttz": lambda n: n.intrinsic("cttz", flags=[False]),
    "math.erf": erf,
    "math.erfc": erfc,
    "math.exp": exp,
    "math.exp2": exp2,
    "math.expm1": expm1,
    "math.floor": lambda x: x.intrinsic("floor"),
    "math.fma": Float.fma,
    "math.fpowi": fpowi,
    "math.ipowi": ipowi,
    "math.isfinite": Float.is_finite,
    "math.isinf": Float.is_infinite,
    "math.isnan": Float.is_nan,
    "math.isnormal": lambda x: x.is_finite() & (abs(x) >= x.smallest_normal),
    "math.log": log,
    "math.log10": log10,
    "math.log1p": log1p,
    "math.log2": log2,
    "math.powf": powf,
    "math.round": _round_half_away,
    "math.roundeven": lambda x: x.intrinsic("roundeven"),
    "math.rsqrt": lambda x: 1 / x.sqrt(),
    "math.sin": sin,
    "math.sinh": sinh,
    "math.sqrt": Float.sqrt,
    "math.tan": tan,
    "math.tanh": tanh,
    "math.trunc": Float.trunc,
}


def emit(builder: ir.IRBuilder, name: str, operands: Sequence[ir.Value]) -> ir.Value:
    """Builds the op `name`, a key of `FUNCTIONS`, on scalars or on vectors of one length.

    Floats are f32 or f64. The builder stays in its block: whatever takes more than a few
    instructions is a call to an internal function, added to the module once for each type.
    """
    return FUNCTIONS[name](*(wrap(builder, operand) for operand in operands)).raw
