"""Measures what a process keeps of the kernels that it drops. A fresh process imports this."""

import ctypes
import gc
import os
import sys
from pathlib import Path

import numpy as np

import plait


class Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]


def held():
    """Bytes of the C heap, Python's blocks, mappings and threads."""
    gc.collect()
    heap = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))().counts
    mappings, threads = Path("/proc/self/maps").read_text(), os.listdir("/proc/self/task")
    return np.array(
        [heap[4] + heap[7], sys.getallocatedblocks(), mappings.count("\n"), len(threads)]
    )


def growth_for_each_kernel(text, size, target):
    x, readings = np.ones(size, np.float32), []
    for _ in range(3):
        for _ in range(16):
            plait.compile(text, target=target)(x)
        readings.append(held())
    return np.diff(readings, axis=0).min(axis=0) / 16
