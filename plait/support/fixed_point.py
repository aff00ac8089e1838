"""Fixed-point formats: their names, their ranges, and how an exact number is fitted to one.

A value is a *raw* integer divided by `2 ** fraction`. With no fraction, a format is an integer that
has a signedness, and is named as MLIR's builtin one: "ui8", "si8".
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

MOST_BITS, MOST_FRACTION = 64, 255

_ROUNDS_UP: dict[str, Callable[[int, int], bool]] = {
    # For an inexact number, from its floor and the sign of its distance from the halfway point.
    "floor": lambda below, past: False,
    "ceil": lambda below, past: True,
    "toward_zero": lambda below, past: below < 0,
    "nearest_even": lambda below, past: past > 0 or (past == 0 and below % 2 == 1),
    "nearest_up": lambda below, past: past >= 0,
    "nearest_away": lambda below, past: past > 0 or (past == 0 and below >= 0),
}
ROUNDINGS = tuple(_ROUNDS_UP)
OVERFLOWS = ("wrap", "saturate")


@dataclass(frozen=True)
class Mode:
    """What becomes of a number that a format does not hold. Raises `ValueError`."""

    rounding: str = "floor"
    overflow: str = "wrap"

    def __post_init__(self) -> None:
        for key, choices in (("rounding", ROUNDINGS), ("overflow", OVERFLOWS)):
            if not isinstance(given := getattr(self, key), str) or given not in choices:
                raise ValueError(f"{key} must be one of {', '.join(choices)}, and not {given!r}")

    @property
    def saturates(self) -> bool:
        return self.overflow == "saturate"


@dataclass(frozen=True)
class Format:
    """Raises `ValueError` for a width or a fraction that is out of range."""

    signed: bool
    width: int
    fraction: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.width <= MOST_BITS:
            raise ValueError(f"the width must be from 1 to {MOST_BITS} bits")
        if not 0 <= self.fraction <= MOST_FRACTION:
            raise ValueError(f"the fraction must be from 0 to {MOST_FRACTION} bits")

    @property
    def name(self) -> str:
        if not self.fraction:
            return f"{'us'[self.signed]}i{self.width}"
        return f"{'' if self.signed else 'u'}fixed{self.width}_{self.fraction}"

    def __str__(self) -> str:
        """The type as MLIR text."""
        kind = "signed" if self.signed else "unsigned"
        return f"!fixed.{kind}<{self.width}, {self.fraction}>" if self.fraction else self.name

    @cached_property
    def least(self) -> int:
        """The least raw integer."""
        return -(1 << self.width - 1) if self.signed else 0

    @cached_property
    def most(self) -> int:
        return self.least + (1 << self.width) - 1

    @property
    def storage(self) -> np.dtype:
        """The smallest NumPy type that holds the raw integers."""
        return np.dtype(f"{'ui'[self.signed]}{storage_bits(self.width) // 8}")

    def value(self, raw: int) -> Fraction:
        return Fraction(raw, 1 << self.fraction)

    def fit(self, numerator: int, denominator: int, mode: Mode) -> int:
        """The raw integer for a ratio."""
        if denominator < 0:
            numerator, denominator = -numerator, -denominator
        raw, rest = divmod(numerator << self.fraction, denominator)
        raw += rest and _ROUNDS_UP[mode.rounding](raw, 2 * rest - denominator)
        if mode.saturates:
            return min(max(raw, self.least), self.most)
        return (raw - self.least) % (1 << self.width) + self.least

    def quantize(self, number: float | Fraction, mode: Mode) -> int:
        """The raw integer for a number. NaN gives 0, and so does an infinity that wraps."""
        if not isinstance(number, float) or math.isfinite(number):
            return self.fit(*number.as_integer_ratio(), mode)
        if math.isnan(number) or not mode.saturates:
            return 0
        return self.most if number > 0 else self.least


def storage_bits(width: int) -> int:
    """The width of the machine integer that holds this many bits."""
    return max(8, 1 << (width - 1).bit_length())


def signed_bits(*numbers: int) -> int:
    """The width that holds all the numbers in two's complement."""
    return 1 + max(max(number, ~number).bit_length() for number in numbers)


_NAME = re.compile(r"(u?)fixed([0-9]{1,9})_([0-9]{1,9})|(ui|uint|si)([0-9]{1,9})")


@cache
def fixed_format(name: str) -> Format | None:
    """For a name such as "fixed48_14", "ufixed8_4", "uint5", "ui5" or "si5", and else None."""
    if not (match := _NAME.fullmatch(name)):
        return None
    if match[4]:
        return Format(match[4] == "si", int(match[5]))
    return Format(not match[1], int(match[2]), int(match[3]))


@cache
def integer_format(name: str) -> Format:
    """For any scalar type but a float. Signless integers count as signed, and i1 as 0 or 1."""
    return fixed_format(name) or Format(name != "i1", 64 if name == "index" else int(name[1:]))
