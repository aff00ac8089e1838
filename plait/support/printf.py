"""Formats numbers as C's `printf` does."""

from __future__ import annotations

import re
from collections.abc import Sequence

_CONVERSION = re.compile(r"%%|(%[-+ #0]*\d{0,4}(?:\.\d{0,4})?)(hh|h|ll|l|z|j|t|)([a-zA-Z])")
_BITS = {"hh": 8, "h": 16, "": 32}


def conversions(format_: str) -> list[str] | None:
    """The length and letter of each, such as `"ld"`. None if some `%` starts no conversion."""
    if "%" in _CONVERSION.sub("", format_):
        return None
    return [length + letter for _, length, letter in _CONVERSION.findall(format_) if letter]


def render(format_: str, values: Sequence[int | float]) -> str:
    """A conversion that has no value, or that does not suit its value, is left as it is."""
    remaining = iter(values)

    def convert(match: re.Match[str]) -> str:
        options, length, letter = match.groups()
        if letter is None:
            return "%"
        value = next(remaining, None)
        if isinstance(value, float) and letter in "eEfFgG":
            return f"{options}{letter}" % value
        if not isinstance(value, int) or letter not in "diuoxXc":
            return match[0]
        bits = 8 if letter == "c" else _BITS.get(length, 64)
        least = -(1 << bits - 1) if letter in "di" else 0
        return f"{options}{letter}" % ((value - least) % (1 << bits) + least)

    return _CONVERSION.sub(convert, format_)
