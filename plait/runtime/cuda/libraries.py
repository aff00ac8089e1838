"""Recognises other libraries' device arrays and streams, without importing any of them."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Any

import ml_dtypes
import numpy as np

from plait.runtime.cuda import dlpack
from plait.runtime.cuda.arrays import DeviceArray, Library, View, c_strides, no_library
from plait.runtime.cuda.context import LEGACY_STREAM, context_of
from plait.runtime.cuda.driver import driver
from plait.support.errors import CallError

Reader = Callable[[Any, int | None], Any]
"""Given an argument and the call's stream, if it names one: a `View`, or else the argument."""
Glance = Callable[[Any], tuple[Hashable, int]]
"""Gives all that a call could depend on in an argument but its address, and then the address."""

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_bits_of = struct.Struct("d").pack


def handle_of(stream: Any) -> int:
    """The driver's handle for a stream of PyTorch, CuPy or PyCUDA, or for a handle."""
    handle = stream
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif name := next((n for n in ("cuda_stream", "ptr", "handle") if hasattr(stream, n)), None):
        handle = getattr(stream, name)
    if isinstance(handle, bool) or not isinstance(handle, int | np.integer):
        raise CallError(
            f"'stream' must be a CUDA stream or its handle, not {type(stream).__name__}"
        )
    if not 0 <= handle < 2**64:
        raise CallError(f"'stream' must be a CUDA stream or its handle, not {handle}")
    return int(handle)


@lru_cache(256)
def reader_for(kind: type) -> Reader:
    if issubclass(kind, View | np.ndarray | np.generic | int | float):
        return lambda arg, _: arg
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and issubclass(kind, torch.Tensor):
        return _torch_reader(torch)
    library = _cupy_stream if cupy and issubclass(kind, cupy.ndarray) else no_library

    def read(arg: Any, stream: int | None) -> Any:
        if hasattr(arg, "__dlpack_device__"):
            device, card = arg.__dlpack_device__()
            if device not in (dlpack.CUDA, dlpack.MANAGED):
                return arg
            return _from_dlpack(arg, card, library(card) if stream is None else stream, library)
        interface = getattr(arg, "__cuda_array_interface__", None)
        return arg if interface is None else _from_interface(arg, interface)

    return read


def glance(arguments: Iterable[Any]) -> tuple[Hashable, list[int]]:
    """A key for the arguments, and 0 followed by their addresses. The key is None if one is a host
    array, or has to be read through a protocol."""
    key, addresses = [], [0]
    for argument in arguments:
        kind = type(argument)
        facts, address = _glance_for(kind)(argument)
        if facts is None:
            return None, addresses
        key += kind, facts
        addresses.append(address)
    return (*key,), addresses


@lru_cache(256)
def _glance_for(kind: type) -> Glance:
    torch = sys.modules.get("torch")
    if torch and issubclass(kind, torch.Tensor):
        return _torch_glance(_torch_library(torch))
    if issubclass(kind, np.generic):
        return lambda scalar: (scalar.tobytes(), 0)
    return _GLANCES.get(kind, lambda _: (None, 0))


def _view_glance(view: View) -> tuple[Hashable, int]:
    layout = view.dtype, view.shape, view.strides, view.writable
    return (layout, view.card, view.stream, view.library), view.address


def _result_glance(array: DeviceArray) -> tuple[Hashable, int]:
    place = array.card, array.stream, array.library, array.current_stream()
    return (array.dtype, array.shape, place), array.address


_GLANCES: dict[type, Glance] = {
    View: _view_glance,
    DeviceArray: _result_glance,
    bool: lambda number: (number, 0),
    int: lambda number: (number, 0),
    # The two zeros are equal, and a NaN is not equal to itself.
    float: lambda number: (_bits_of(number), 0),
}


def _cupy_stream(card: int) -> int:
    cuda = sys.modules["cupy"].cuda
    with cuda.Device(card):
        return cuda.get_current_stream().ptr


def _torch_library(torch: Any) -> Library:
    def public(card: int) -> int:
        return torch.cuda.current_stream(card).cuda_stream

    return getattr(torch._C, "_cuda_getCurrentRawStream", public)


def _torch_glance(library: Library) -> Glance:
    def look(tensor: Any) -> tuple[Hashable, int]:
        if not tensor.is_cuda or tensor.requires_grad or not tensor.is_contiguous():
            return None, 0
        card = tensor.get_device()
        return (tensor.dtype, tensor.shape, card, library(card)), tensor.data_ptr()

    return look


def _torch_reader(torch: Any) -> Reader:
    """Each of PyTorch's protocols takes several times as long as asking the tensor does."""
    library = _torch_library(torch)
    dtypes = {getattr(torch, dtype.name, None): dtype for dtype in dlpack.DTYPES.values()}

    def read(tensor: Any, _: int | None) -> Any:
        if not tensor.is_cuda:
            return tensor
        if tensor.requires_grad:
            raise BufferError("it requires a gradient, which plait does not record: use detach()")
        card, dtype, strides = tensor.get_device(), dtypes.get(tensor.dtype), None
        if dtype is None:
            raise BufferError(f"plait has no type for {tensor.dtype}")
        if not tensor.is_contiguous():
            strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
        shape = (*tensor.shape,)
        return View(tensor.data_ptr(), shape, dtype, strides, card, library(card), library)

    return read


def _from_dlpack(arg: Any, card: int, stream: int, library: Library) -> View:
    """The producer makes the stream wait for the data."""
    try:
        capsule = arg.__dlpack__(stream=stream or LEGACY_STREAM, max_version=dlpack.VERSION)
    except TypeError:
        capsule = arg.__dlpack__(stream=stream or LEGACY_STREAM)
    address, shape, dtype, strides, writable = dlpack.read(capsule)
    strides = _unless_in_order(strides, shape, dtype)
    return View(address, shape, dtype, strides, card, stream, library, writable, capsule)


def _from_interface(arg: Any, interface: dict[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise BufferError("it has a mask")
    (address, read_only), shape = interface["data"], tuple(map(int, interface["shape"]))
    # The protocol has no name for bf16, and libraries give that of two raw bytes.
    dtype = _BFLOAT16 if interface["typestr"][1:] == "V2" else np.dtype(interface["typestr"])
    strides = _unless_in_order(interface.get("strides"), shape, dtype)
    card = None if 0 in shape else _card_holding(address)
    stream = interface.get("stream")
    return View(address or 0, shape, dtype, strides, card, stream, no_library, not read_only, arg)


def _card_holding(address: int) -> int:
    if (place := driver().place_of(address)) is None:
        raise BufferError(f"the driver knows of no memory at {address:#x}")
    card, context = place
    if context not in (None, context_of(card).primary.handle):
        advice = "with PyCUDA, import pycuda.autoprimaryctx in place of pycuda.autoinit"
        raise BufferError(f"it is not in the card's primary context: {advice}")
    return card


def _unless_in_order(strides: Any, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    if strides is None or 0 in shape:
        return None
    axes = zip(shape, strides, c_strides(shape, dtype.itemsize))
    return None if all(size == 1 or a == b for size, a, b in axes) else tuple(map(int, strides))
