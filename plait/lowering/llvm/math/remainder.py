"""C's fmod, which is always exact: long division, with nearly a whole significand for a digit."""

from __future__ import annotations

from math import nan

from plait.lowering.llvm.math.control import loop, outlined
from plait.lowering.llvm.math.exact import decompose, ldexp
from plait.lowering.llvm.math.values import Float


@outlined
def remf(x: Float, y: Float) -> Float:
    divisor = abs(y)
    significand, _ = decompose(divisor)
    digit_bits = x.fraction_bits - 2

    def step(rest: Float) -> tuple[Float]:
        _, exponent = decompose(rest)
        multiple = ldexp(significand, exponent - digit_bits).at_least(divisor)
        # The quotient may have been rounded up to the next integer, but never down past one.
        rest = (-(rest / multiple).trunc()).fma(multiple, rest)
        return (rest.where(rest < 0, rest + multiple),)

    dividend = abs(x).where(~(x.is_finite() & (divisor > 0)), nan)
    (result,) = loop((dividend,), lambda rest: rest >= divisor, step)
    return result.with_sign_of(x)
