"""The types of fixed-point results: the narrowest that hold every value that can arise.

Where that would take more than 64 bits, fraction bits go first, but none that an operand's type
has. Integer bits go next, and then a result may wrap.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from plait.support.fixed_point import MOST_BITS, MOST_FRACTION, Format, integer_format, signed_bits
from plait.te.graph import mistake


@dataclass(frozen=True)
class Range:
    """The multiples of `2 ** -fraction` from `least` to `most`."""

    least: Fraction
    most: Fraction
    fraction: int
    kept: int = 0
    """The fraction bits that are not given up for range. A Python number insists on none."""

    @staticmethod
    def of_type(dtype: str) -> Range:
        held = integer_format(dtype)
        return Range(held.value(held.least), held.value(held.most), held.fraction, held.fraction)

    @staticmethod
    def of_number(number: float) -> Range:
        """A float is exactly the binary fraction that it holds."""
        if -(2**63) <= number < 2**64:
            exact = Fraction(number)
            if (fraction := exact.denominator.bit_length() - 1) <= MOST_FRACTION:
                return Range(exact, exact, fraction)
        raise mistake(f"no fixed-point type holds {number}")

    @property
    def dtype(self) -> str:
        signed = self.least < 0
        for fraction in range(min(self.fraction, MOST_FRACTION), self.kept - 1, -1):
            if (width := self._width(fraction) - (not signed)) <= MOST_BITS:
                return Format(signed, max(width, 1), fraction).name
        return Format(signed, MOST_BITS, self.kept).name

    def _width(self, fraction: int) -> int:
        return signed_bits(*(math.floor(end * 2**fraction) for end in (self.least, self.most)))


def _holding(values: list[Fraction], fraction: int, *operands: Range) -> Range:
    return Range(min(values), max(values), fraction, max(operand.kept for operand in operands))


def union(*operands: Range) -> Range:
    ends = [end for operand in operands for end in (operand.least, operand.most)]
    return _holding(ends, max(operand.fraction for operand in operands), *operands)


def repeated(term: Range, count: int) -> Range:
    """Of the partial sums of this many terms."""
    return _holding([term.least * max(count, 1), term.most * max(count, 1)], term.fraction, term)


def _negation(a: Range) -> Range:
    return _holding([-a.least, -a.most], a.fraction, a)


def _sum(a: Range, b: Range) -> Range:
    return _holding([a.least + b.least, a.most + b.most], max(a.fraction, b.fraction), a, b)


def _product(a: Range, b: Range) -> Range:
    corners = [x * y for x in (a.least, a.most) for y in (b.least, b.most)]
    return _holding(corners, a.fraction + b.fraction, a, b)


def _quotient(a: Range, b: Range) -> Range:
    """No fraction makes every quotient exact, so it has the longer of the operands' types'."""
    step = Fraction(1, 2**b.fraction)
    divisors = [y for y in (b.least, -step, step, b.most) if y and b.least <= y <= b.most]
    quotients = [x / y for x in (a.least, a.most) for y in divisors]
    return _holding(quotients, max(a.kept, b.kept), a, b)


RESULTS: dict[str, Callable[..., Range]] = {
    "neg": _negation,
    "add": _sum,
    "sub": lambda a, b: _sum(a, _negation(b)),
    "mul": _product,
    "div": _quotient,
    "max": union,
    "min": union,
}
"""For each op of the fixed dialect."""


def whole(values: Range) -> Range:
    """Of the integers that the values round to, in any mode."""
    return Range(Fraction(math.floor(values.least)), Fraction(math.ceil(values.most)), 0)
