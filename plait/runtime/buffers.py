"""Makes the arrays that compiled code works on."""

from __future__ import annotations

import math
from collections.abc import Callable
from ctypes import c_size_t
from functools import partial

import numpy as np

from plait.runtime.native import HEADER_BYTES, native
from plait.support.errors import CallError
from plait.targets.cpu import PAGE_BYTES
from plait.targets.translation import ALIGNMENT, Global

BYTE = np.dtype(np.uint8)

# Below this size, aligning a result costs more than the split cache lines do.
_ALIGN_FROM = 4096
# From this size, malloc may hand out pages that have yet to fault.
_RECYCLE_FROM = 1 << 16
# From this size, an array starts a page. NumPy's and PyTorch's start just after one, and a load
# waits for any streamed store that is a little ahead of it in its own page.
_PAGE_FROM = 1 << 20


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, several times faster. NumPy's ABI puts it after the object's header."""
    return c_size_t.from_address(id(array) + object.__basicsize__).value


def _alignment(size: int) -> int:
    return PAGE_BYTES if size >= _PAGE_FROM else ALIGNMENT


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    try:
        raw = np.empty(size + _alignment(size), BYTE)
    except (MemoryError, ValueError):
        raise CallError(f"cannot allocate {size} bytes") from None
    return np.ndarray(shape, dtype, raw, -address(raw) % _alignment(size))


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that is aligned to a cache line, unless it is small."""
    return maker(shape, dtype)()


def maker(shape: tuple[int, ...], dtype: np.dtype) -> Callable[[], np.ndarray]:
    """`empty`, with its choices made beforehand."""
    size = math.prod(shape) * dtype.itemsize
    if size >= _RECYCLE_FROM:
        return partial(_recycled, shape, dtype, size)
    return partial(np.empty if size < _ALIGN_FROM else aligned, shape, dtype)


def _recycled(shape: tuple[int, ...], dtype: np.dtype, size: int) -> np.ndarray:
    alignment = _alignment(size)
    if size >> 56 or not (block := native().obtain(size + alignment - ALIGNMENT)):
        raise CallError(f"cannot allocate {size} bytes")
    return in_block(block, shape, dtype, -(block + HEADER_BYTES) % alignment)


def in_block(block: int, shape: tuple[int, ...], dtype: np.dtype, skip: int = 0) -> np.ndarray:
    """An array that owns a block of the native heap, which has it back after the last view."""
    size, release = math.prod(shape) * dtype.itemsize, partial(native().retire, block)
    start = block + HEADER_BYTES + skip
    return np.ndarray(shape, dtype, np.asarray(Foreign(start, size, release)))


def is_plain(array: np.ndarray) -> bool:
    """Whether compiled code can take the array as one pointer."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def plain_copy(array: np.ndarray) -> np.ndarray:
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays share an element. Interleaved views of one buffer do not."""
    try:
        return np.shares_memory(a, b, max_work=100_000)  # pyright: ignore[reportArgumentType]
    except np.exceptions.TooHardError:
        return True


def storage(variable: Global) -> np.ndarray:
    """A global's memory. A constant's own array serves if it is laid out well enough."""
    data = variable.data
    if data is None:
        return aligned((variable.size,), BYTE)
    placed = variable.cold or address(data) % ALIGNMENT == 0
    if placed and is_plain(data) and not variable.mutable:
        return data
    copy = aligned(data.shape, data.dtype)
    copy[...] = data
    return copy


class Foreign:
    """Native memory as the base of NumPy arrays. When the last has gone, `release` is called, and
    `owner` is let go."""

    def __init__(
        self, start: int, size: int, release: Callable[[], None] | None, owner: object = None
    ) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (start, False),
            "shape": (size,),
            "typestr": BYTE.str,
        }
        self._release, self._owner = release, owner

    def __del__(self) -> None:
        if self._release:
            self._release()
