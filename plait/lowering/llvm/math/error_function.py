"""The error function and its complement."""

from __future__ import annotations

from plait.lowering.llvm.math.coefficients import ERF, ERFC, ERFC_ROOT
from plait.lowering.llvm.math.control import inlined, outlined
from plait.lowering.llvm.math.exact import Pair
from plait.lowering.llvm.math.exponential import exp_of_pair
from plait.lowering.llvm.math.values import Float


def _erf_up_to_one(x: Float) -> Float:
    return x.fma((x * x).polynomial(ERF), x)


def _erf_beyond_one(a: Float) -> Float:
    if a.width == 64:
        return 1 - erfc(a)
    # The sixth root of erfc is smooth enough for a short polynomial: no exp and no division.
    root = a.where(~(a < 4), 4).polynomial(ERFC_ROOT)
    cube = root * root * root
    return (-cube).fma(cube, 1)


@inlined
def erf(x: Float) -> Float:
    a = abs(x)
    return _erf_up_to_one(x).where(a > 1, _erf_beyond_one(a).with_sign_of(x))


@outlined
def erfc(x: Float) -> Float:
    a = abs(x).at_most(28)  # erfc(28) underflows to zero
    t = (a - 3) / (a + 3)
    tail = exp_of_pair(Pair.product(-a, a)) * (t.polynomial(ERFC) / (a + 0.5))
    return tail.where(x < 0, 2 - tail).where(a < 0.5, 1 - _erf_up_to_one(x))
