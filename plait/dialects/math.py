"""The math dialect. Its ops take scalars, and vectors and tensors element by element."""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.arith import check_test, define_elementwise
from plait.dialects.signature import expect_types


def _check_fpowi(op: Operation) -> None:
    expect_types(op, "a result", op.results, op.operands[:1])


define_elementwise(
    "math",
    """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log
    log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc""",
    "floats -> floats",
)
define_elementwise("math", "atan2 copysign powf", "floats floats -> floats")
define_elementwise("math", "clampf fma", "floats floats floats -> floats")
define_elementwise("math", "sincos", "floats -> floats floats")
define_elementwise("math", "isfinite isinf isnan isnormal", "floats -> integers", check_test)
define_elementwise("math", "fpowi", "floats integers -> floats", _check_fpowi)
define_elementwise("math", "absi ctlz ctpop cttz", "integers -> integers")
define_elementwise("math", "ipowi", "integers integers -> integers")
