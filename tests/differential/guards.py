"""Puts a kernel's memory against pages that end the process when they are touched."""

import mmap
from contextlib import ExitStack, contextmanager
from ctypes import CDLL, CFUNCTYPE, c_int64, c_size_t, c_void_p, cast
from math import prod
from unittest.mock import patch

import numpy as np

import plait
from plait import te
from plait.lowering import plan_memory
from plait.runtime import buffers
from plait.runtime.native import native
from plait.targets.translation import ALLOCATE, FREE

_MARGIN = 16 * mmap.PAGESIZE
_protect = CDLL(None).mprotect


def guarded(shape, dtype, at_end=True):
    """An array that ends, or else starts, at such a page. It is filled with a pattern."""
    size = prod(shape) * np.dtype(dtype).itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * _MARGIN), np.uint8)
    memory[_MARGIN:-_MARGIN] = 0xA5
    for start in (0, _MARGIN + room):
        assert _protect(c_void_p(memory.ctypes.data + start), c_size_t(_MARGIN), 0) == 0
    return np.ndarray(shape, dtype, memory, _MARGIN + (room - size) * at_end)


def guarded_copy(array, at_end=True):
    copy = guarded(array.shape, array.dtype, at_end)
    copy[...] = array
    return copy


@contextmanager
def guarding(at_end, apart):
    """For the results and workspace of kernels that are compiled and called meanwhile. If `apart`,
    there is no arena, so each buffer that is not on the stack has pages of its own."""
    blocks = []

    def make(shape, dtype):
        return guarded(shape, dtype, at_end)

    @CFUNCTYPE(c_void_p, c_void_p, c_int64, c_int64)
    def allocate(frame, count, element_bytes):
        blocks.append(block := make((count * element_bytes,), np.uint8))
        return block.ctypes.data

    free = CFUNCTYPE(None, c_void_p, c_void_p)(lambda frame, address: None)
    routines = {ALLOCATE: cast(allocate, c_void_p).value, FREE: cast(free, c_void_p).value}
    with ExitStack() as stack:
        stack.enter_context(patch.dict(native().symbols, routines))
        stack.enter_context(patch.dict("os.environ", PLAIT_CACHE="off"))
        stack.enter_context(patch.object(buffers, "aligned", make))
        stack.enter_context(patch.object(buffers, "maker", lambda *form: lambda: make(*form)))
        if apart:
            stack.enter_context(patch.object(plan_memory, "_static_buffer", lambda *_: None))
        yield


def overrun(extra):
    """A planted fault: runs a kernel over 21 guarded elements, and `extra` more."""
    x = te.placeholder((te.var("n"),))
    kernel = plait.compile(te.module([x], [te.compute(x.shape, lambda i: -x[i])]))
    array = guarded_copy(np.ones(21, np.float32))
    return kernel(np.lib.stride_tricks.as_strided(array, (21 + extra,))).sum()
