"""Describes a function's arrays to entry.ll, which checks them faster than Python can."""

from __future__ import annotations

from collections.abc import Iterator
from ctypes import c_void_p, sizeof
from itertools import count

import numpy as np

from plait.runtime.signature import Signature
from plait.targets.translation import FIRST_ARGUMENT_WORD

# NumPy's flags: C-contiguous and aligned; writeable.
_PLAIN, _WRITEABLE = 0x0101, 0x0400


def plan(function: int, signature: Signature) -> np.ndarray:
    """For a tuple of the arguments, and then the results of static shape. It holds the addresses
    of the signature's dtypes."""
    arrays = len(signature.parameters) + len(signature.static_results)
    # An object's header ends with its type.
    offsets = object.__basicsize__ - sizeof(c_void_p), object.__basicsize__, tuple.__basicsize__
    return np.array([function, id(np.ndarray), *offsets, arrays, *_wanted(signature)], np.int64)


def _wanted(signature: Signature) -> Iterator[int]:
    words = count(FIRST_ARGUMENT_WORD + len(signature.parameters))
    for position, parameter in enumerate(signature.parameters):
        flags = _PLAIN | _WRITEABLE * (position in signature.written)
        yield from _array(FIRST_ARGUMENT_WORD + position, parameter.dtype, flags)
        yield len(parameter.shape)
        yield from (-next(words) if size is None else size for size in parameter.shape)
    for _, shape, dtype in signature.static_results:
        yield from (*_array(next(words), dtype, _PLAIN | _WRITEABLE), len(shape), *shape)


def _array(word: int, dtype: np.dtype, flags: int) -> tuple[int, ...]:
    return word, id(dtype), dtype.itemsize, flags
