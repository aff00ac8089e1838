"""Writes strings, numbers and constant data so that they read back exactly."""

from __future__ import annotations

import math
import re

import numpy as np
from xdsl.ir import Attribute

from plait.dialects.scalars import numpy_type, scalar_name

LONGEST_LIST = 100
"""Constants with more elements are written in hexadecimal."""

_IDENTIFIER = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)


def quoted(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in match[0].encode(errors="surrogateescape"))

    return '"' + re.sub(r'[^ -~]|["\\]', escape, text) + '"'


def identifier(text: str) -> str:
    """A key or a symbol's name, in quotes only if it needs them."""
    return text if _IDENTIFIER.fullmatch(text) else quoted(text)


def storage_type(element: Attribute) -> np.dtype | None:
    """How constants of a type are held, or None if plait cannot hold them."""
    return numpy_type(name) if (name := scalar_name(element)) else None


def number_text(number: np.generic) -> str:
    if isinstance(number, np.bool_):
        return "true" if number else "false"
    if isinstance(number, np.integer):
        return str(number)
    value = float(number.item())
    if not math.isfinite(value):
        return f"0x{int.from_bytes(number.tobytes(), 'little'):0{2 * number.itemsize}X}"
    candidates = (f"{value:.{digits}e}" for digits in (6, 7, 8, 14, 15, 16))
    with np.errstate(over="ignore"):
        return next(text for text in candidates if number.dtype.type(float(text)) == number)


def is_splat(array: np.ndarray) -> bool:
    # Slicing away the broadcast axes keeps a huge splat from being read.
    stored = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    bits = np.asarray(stored).view(f"u{array.itemsize}")
    return bool(array.size and (bits == bits.flat[0]).all())


def dense_text(array: np.ndarray, width: int) -> str:
    """What stands inside `dense<…>`. `width` is the number of bits in an element."""
    if array.size == 0:
        return ""
    if is_splat(array):
        return number_text(array[(0,) * array.ndim])
    if array.size > LONGEST_LIST and (array.dtype == np.bool_ or width == 8 * array.itemsize):
        packed = np.packbits(array, bitorder="little") if array.dtype == np.bool_ else array
        return f'"0x{packed.tobytes().hex().upper()}"'
    return _nested(array)


def _nested(array: np.ndarray) -> str:
    return f"[{', '.join(map(number_text if array.ndim == 1 else _nested, array))}]"


def blob_text(array: np.ndarray) -> str:
    """A resource: its alignment in four bytes, then its elements."""
    alignment = array.itemsize.to_bytes(4, "little")
    return f'"0x{alignment.hex()}{array.tobytes().hex().upper()}"'
