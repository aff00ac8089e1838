"""Reads and makes DLPack capsules."""

from __future__ import annotations

from ctypes import (
    POINTER,
    PYFUNCTYPE,
    Structure,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
    pythonapi,
)
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

CPU, CUDA, MANAGED = 1, 2, 13
NO_WAIT = -1
"""The stream of a consumer that does its own waiting."""
VERSION = (1, 0)
_READ_ONLY, _COPIED = 1, 2

DTYPES = {
    **{(0, bits): np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{(1, bits): np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{(2, bits): np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    (4, 16): np.dtype(ml_dtypes.bfloat16),
    **{(5, bits): np.dtype(f"complex{bits}") for bits in (64, 128)},
    (6, 8): np.dtype(bool),
}
_CODES = {dtype: code for (code, _), dtype in DTYPES.items()}


class _Tensor(Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
_pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))


def _open(capsule: Any) -> tuple[_Tensor, int]:
    """The tensor, which lasts as long as the capsule does, and its flags."""
    if _name_of(capsule) != b"dltensor_versioned":
        return _Tensor.from_address(_pointer_in(capsule, b"dltensor")), 0
    managed = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if managed.major != VERSION[0]:
        raise BufferError(f"it has DLPack version {managed.major}, and not {VERSION[0]}")
    return managed.tensor, managed.flags


class Contents(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...] | None
    """In bytes."""
    writable: bool


def read(capsule: Any) -> Contents:
    """The capsule is left unconsumed, so that its own destructor releases the memory."""
    tensor, flags = _open(capsule)
    dtype, rank = DTYPES.get((tensor.code, tensor.bits)), tensor.ndim
    if dtype is None or tensor.lanes != 1:
        raise BufferError(f"plait has no type for DLPack's code {tensor.code}, {tensor.bits} bits")
    strides = tuple(n * dtype.itemsize for n in tensor.strides[:rank]) if tensor.strides else None
    address, writable = tensor.data + tensor.byte_offset, not flags & (_READ_ONLY | _COPIED)
    return Contents(address, tuple(tensor.shape[:rank]), dtype, strides, writable)


def export(
    words: np.ndarray, dtype: np.dtype, device: tuple[int, int], version: tuple[int, int] | None
) -> Any:
    """A capsule for an array of unsigned integers, as if it had this dtype and device.

    NumPy makes it, because its deleter is native code, and one written with ctypes would crash a
    consumer that calls it while the interpreter shuts down.
    """
    exporter: Any = words
    versioned = version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = exporter.__dlpack__(max_version=version) if versioned else exporter.__dlpack__()
    tensor, _ = _open(capsule)
    tensor.device_type, tensor.device_id = device
    tensor.code = _CODES[dtype]
    return capsule
