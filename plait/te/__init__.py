"""Tensor expressions, in TVM's spelling.

a = te.placeholder((64, 32), name="a")
k = te.reduce_axis((0, 32), name="k")
total = te.compute((64,), lambda i: te.sum(a[i, k], axis=k), name="total")
module = te.module([a], [total])
"""

from plait.te.choices import if_then_else
from plait.te.expr import Expr, const, floordiv, floormod, maximum, minimum, power
from plait.te.functions import (
    abs,
    acos,
    acosh,
    all,
    any,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    ceil,
    copysign,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    fma,
    fmod,
    infinity,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    log10,
    max_value,
    min_value,
    nearbyint,
    popcount,
    round,
    rsqrt,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
    truncdiv,
    truncmod,
)  # fmt: skip
from plait.te.lowerings import lowering
from plait.te.program import module
from plait.te.reductions import comm_reducer, max, min, reduce_axis, sum
from plait.te.tensors import Tensor, compute, placeholder, size_var, var

__all__ = [
    "Expr", "Tensor", "abs", "acos", "acosh", "all", "any", "asin", "asinh", "atan", "atan2",
    "atanh", "cbrt", "ceil", "comm_reducer", "compute", "const", "copysign", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "expm1", "floor", "floordiv", "floormod", "fma", "fmod", "if_then_else",
    "infinity", "isfinite", "isinf", "isnan", "log", "log10", "log1p", "log2", "lowering", "max",
    "max_value", "maximum", "min", "min_value", "minimum", "module", "nearbyint", "placeholder",
    "popcount", "power", "reduce_axis", "round", "rsqrt", "sigmoid", "sin", "sinh", "size_var",
    "sqrt", "sum", "tan", "tanh", "trunc", "truncdiv", "truncmod", "var",
]  # fmt: skip
