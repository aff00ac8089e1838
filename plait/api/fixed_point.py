"""Converts between numbers and the raw integers in which fixed-point values cross a call."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.support.errors import PlaitError
from plait.support.fixed_point import Format, Mode, fixed_format


def to_fixed(
    values: Any, dtype: str, rounding: str = "floor", overflow: str = "wrap"
) -> np.ndarray:
    """The raw integers for an array of numbers, or for one. It converts as `.astype` does in te."""
    held = _format(dtype)
    try:
        mode = Mode(rounding, overflow)
    except ValueError as error:
        raise PlaitError(str(error)) from None
    numbers = _array(values, np.float64, "real numbers").astype(object)
    return np.asarray(np.frompyfunc(lambda x: held.quantize(x, mode), 1, 1)(numbers), held.storage)


def from_fixed(raw: Any, dtype: str) -> np.ndarray:
    """The values of raw integers, as the nearest float64s. Up to 53 bits, they are exact."""
    fraction, integers = _format(dtype).fraction, _array(raw, np.int64, "raw integers")
    return np.asarray(np.ldexp(integers.astype(np.float64), -fraction))


def _format(dtype: Any) -> Format:
    try:
        if isinstance(dtype, str) and (held := fixed_format(dtype)):
            return held
    except ValueError as error:
        raise PlaitError(f"there is no dtype {dtype!r}: {error}") from None
    raise PlaitError(
        f'expected a dtype such as "fixed48_14", "ufixed8_4" or "uint5", not {dtype!r}'
    )


def _array(values: Any, widest: type, wanted: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise PlaitError(f"expected an array of {wanted}: {error}") from None
    if array.dtype.kind in "iub":
        return array
    if not np.can_cast(array.dtype, widest):
        raise PlaitError(f"expected {wanted}, not {array.dtype}")
    return array.astype(widest)
