"""Element types: their spellings, ranges, promotions and conversions.

A dtype is a scalar type's MLIR name: "f32", "i48", "i1" for truth values, "index" for axes. The
fixed dialect's types are "fixed48_14", "ufixed8_4", "ui8" and "si8", and `widths` promotes those.
"""

from __future__ import annotations

import re
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from plait.dialects.scalars import (
    bit_width,
    float_limits,
    is_fixed,
    is_float,
    is_signless,
    numpy_type,
)
from plait.support.diagnostics import note
from plait.support.fixed_point import Mode, fixed_format, integer_format
from plait.te.graph import mistake

BOOL, INDEX, DEFAULT_INTEGER, DEFAULT_FLOAT = "i1", "index", "i32", "f32"
DEFAULT_MODE, FLOAT_TO_INTEGER = Mode(), Mode("toward_zero", "saturate")
Number = bool | int | float

_SPELLINGS = {
    **{name: name for name in ("f16", "bf16", "f32", "f64", INDEX)},
    **{"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "bool": BOOL},
}


def named(spelling: Any) -> str:
    """The dtype for MLIR's name, TVM's name, or a NumPy type."""
    text = spelling
    if isinstance(spelling, np.dtype | type):
        with suppress(TypeError):
            text = np.dtype(spelling).name
    if isinstance(text, str):
        if text in _SPELLINGS:
            return _SPELLINGS[text]
        if (match := re.fullmatch(r"i(?:nt)?([1-9][0-9]?)", text)) and int(match[1]) <= 64:
            return f"i{match[1]}"
        try:
            if held := fixed_format(text):
                return held.name
        except ValueError as error:
            raise mistake(f"unknown dtype {text!r}", note(str(error))) from None
    known = (
        "the dtypes are f16, bf16, f32, f64, bool, index, int2 to int64, uint1 to uint64, and "
        "fixedW_F and ufixedW_F, with W bits in all and F after the point"
    )
    raise mistake(f"unknown dtype {text!r}", note(known))


def has_fraction(dtype: str) -> bool:
    return is_fixed(dtype) and integer_format(dtype).fraction > 0


def mode(rounding: Any, overflow: Any, default: Mode = DEFAULT_MODE) -> Mode:
    """From the keywords of a conversion, which are None where they are not given."""
    try:
        return Mode(
            default.rounding if rounding is None else rounding,
            default.overflow if overflow is None else overflow,
        )
    except ValueError as error:
        raise mistake(str(error)) from None


def limits(dtype: str) -> tuple[Number | Fraction, Number | Fraction]:
    """The least and the greatest finite value."""
    if is_float(dtype):
        most = float(float_limits(numpy_type(dtype)).max)
        return -most, most
    held = integer_format(dtype)
    if held.fraction:
        return held.value(held.least), held.value(held.most)
    return (False, True) if dtype == BOOL else (held.least, held.most)


def represented(number: Number | Fraction, dtype: str) -> Number | Fraction:
    """A number as the type holds it. Floats and fractions are rounded, and the rest must fit."""
    least, most = limits(dtype)
    if has_fraction(dtype) and least <= number < most + (held := integer_format(dtype)).value(1):
        return held.value(held.quantize(number, DEFAULT_MODE))
    with np.errstate(over="ignore"), suppress(OverflowError):
        if is_float(dtype):
            return float(numpy_type(dtype).type(float(number)))
        if least <= number <= most and number == int(number):
            return int(number)
    raise mistake(f"{number} is not a value of type {dtype}")


def for_number(number: Number, beside: str | None = None) -> str:
    """The type of a Python number: that of the other operand, unless it is of a lesser kind."""
    if isinstance(number, bool):
        return beside or BOOL
    if isinstance(number, int):
        return arithmetic(beside or BOOL)
    return beside if beside and has_fraction(beside) else floating(beside or BOOL)


def arithmetic(dtype: str) -> str:
    """Truth values count as 0 and 1."""
    return DEFAULT_INTEGER if dtype == BOOL else dtype


def floating(dtype: str) -> str:
    return dtype if is_float(dtype) else DEFAULT_FLOAT


def promoted(first: str, second: str) -> str:
    """The type in which two operands meet: a float over an integer, and else the wider."""
    if {first, second} == {"f16", "bf16"}:
        return "f32"
    return max(first, second, key=lambda dtype: (is_float(dtype), bit_width(dtype), dtype != INDEX))


def narrows(source: str, target: str) -> bool:
    if has_fraction(source) and not is_float(target):
        return True
    return promoted(source, target) != target and {source, target} != {INDEX, "i64"}


def conversion(source: str, target: str) -> list[tuple[str, str]]:
    """The ops that convert a value, each with its result type. The target is not BOOL."""
    if source == target:
        return []
    if {source, target} == {"f16", "bf16"}:
        return conversion(source, "f32") + conversion("f32", target)
    if INDEX in (source, target):
        if not (is_signless(source) and is_signless(target)) or source == BOOL:
            return conversion(source, "i64") + conversion("i64", target)
        return [("arith.index_cast", target)]
    if is_fixed(source) or is_fixed(target):
        return [("fixed.cast", target)]
    widens = bit_width(target) > bit_width(source)
    if is_float(source):
        name = ("extf" if widens else "truncf") if is_float(target) else "fptosi"
    elif source == BOOL:
        name = "uitofp" if is_float(target) else "extui"
    else:
        name = "sitofp" if is_float(target) else "extsi" if widens else "trunci"
    return [(f"arith.{name}", target)]
