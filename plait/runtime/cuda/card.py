"""A real card as a `Device`. Its methods are for use inside `with queue:`, on `queue.own`."""

from __future__ import annotations

import struct
import sys
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from plait.runtime import buffers
from plait.runtime.cuda.context import Context, context_of
from plait.runtime.cuda.driver import Driver
from plait.support.errors import CallError, TargetError
from plait.targets.device_code import TENSOR_MAP_OFFSET, DeviceCode, DeviceKernel, TensorMap
from plait.targets.gpu import GpuTarget, Triple

_KEPT_MAPS = 64


class CardMemory:
    def __init__(self, context: Context) -> None:
        self._api, self._pool, self._streams = context.api, context.pool, context.streams

    def allocate(self, size: int, stream: int, managed: bool = False) -> int:
        return self._pool.take(size, stream, managed)

    def free(self, address: int, stream: int) -> None:
        self._pool.give(address, stream)

    def upload(self, destination: int, source: int, size: int, stream: int) -> None:
        self._api.memcpy_htod_async(destination, _host_bytes(source, size), self._streams[stream])
        self._wait(stream)

    def download(self, destination: int, source: int, size: int, stream: int) -> None:
        self._api.memcpy_dtoh_async(_host_bytes(destination, size), source, self._streams[stream])
        self._wait(stream)

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        self._api.memcpy_dtod_async(destination, source, size, self._streams[stream])

    def fill(self, destination: int, element: bytes, count: int, stream: int) -> None:
        size, width = count * len(element), min(len(element), 4)
        memset, on = getattr(self._api, f"memset_d{8 * width}_async"), self._streams[stream]
        low, high = (int.from_bytes(half, sys.byteorder) for half in (element[:4], element[-4:]))
        if low == high:
            memset(destination, low, size // width, on)
            return
        # The driver's widest pattern is half of this one: set one element, and keep doubling it.
        memset(destination, low, 1, on)
        memset(destination + width, high, 1, on)
        done = len(element)
        while done < size:
            self.copy(destination + done, destination, min(done, size - done), stream)
            done *= 2

    def synchronize(self, stream: int) -> None:
        self._wait(stream)
        self._pool.collect(stream)

    def _wait(self, stream: int) -> None:
        if stream:
            self._streams[stream].synchronize()
        else:
            # PyCUDA has no object for the default stream, and other streams are not to be awaited.
            self._api.Event().record().synchronize()


def _host_bytes(address: int, size: int) -> np.ndarray:
    return np.asarray(buffers.Foreign(address, size, None))


class Card(CardMemory):
    """One module's kernels, on the card that is current when it is made."""

    def __init__(self, ptx: str, code: DeviceCode, target: GpuTarget) -> None:
        context = context_of(None)
        super().__init__(context)
        self._target = context.driver.target(context.card)
        if not target.runs_on(context.driver.capability(context.card)):
            name = context.driver.cards[context.card].name()
            raise TargetError(
                f"this code is for {target.architecture}, which the {name} cannot run: "
                f'compile it for "cuda", or for "cuda:{self._target.architecture}"'
            )
        with context.default:
            context.unload_retired()
            try:
                module = self._api.module_from_buffer(ptx.encode() + b"\0")
            except self._api.Error as error:
                advice = "it may be too old for this code, or the card may be out of memory"
                raise TargetError(
                    f"the driver cannot load the kernels ({error}): {advice}"
                ) from None
            weakref.finalize(self, context.retired.append, module)
            self._kernels = {
                name: _Kernel(module, each, context.driver) for name, each in code.kernels.items()
            }

    def launch(
        self,
        kernel: str,
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        words: Sequence[int],
        stream: int,
    ) -> None:
        loaded = self._kernels[kernel]
        shared_bytes += loaded.launch_bytes
        if shared_bytes > loaded.allowed:
            self._opt_in(loaded, shared_bytes)
        loaded.launch(grid, block, loaded.pack(*words), shared_bytes, self._streams[stream])

    def _opt_in(self, kernel: _Kernel, dynamic: int) -> None:
        """A kernel has to ask for more than 48 KiB. Asking for all there is needs no lock."""
        names = self._api.function_attribute
        static = kernel.function.get_attribute(names.SHARED_SIZE_BYTES)
        if excess := self._target.excess((1, 1, 1), (1, 1, 1), static + dynamic):
            raise CallError(excess)
        most = self._target.shared_bytes - static
        kernel.function.set_attribute(names.MAX_DYNAMIC_SHARED_SIZE_BYTES, most)
        kernel.allowed = most


class _Kernel:
    def __init__(self, module: Any, kernel: DeviceKernel, driver: Driver) -> None:
        self.function = module.get_function(kernel.symbol)
        # PyCUDA's public calls all end in this one, after several microseconds of Python.
        self.launch = self.function._launch_kernel
        self.pack: Callable[..., bytes] = struct.Struct(f"{kernel.words}Q").pack
        if kernel.tensor_maps:
            self.pack = _with_tensor_maps(self.pack, kernel.tensor_maps, driver)
        self.launch_bytes = kernel.launch_bytes
        self.allowed = 0
        """The dynamic shared memory that it is known to be allowed."""


def _with_tensor_maps(
    pack: Callable[..., bytes], maps: Sequence[TensorMap], driver: Driver
) -> Callable[..., bytes]:
    """A map says nothing of the array's contents, so it serves whatever comes to lie there."""
    encoders = [
        (each.argument, lru_cache(_KEPT_MAPS)(partial(driver.encode, each))) for each in maps
    ]
    gap = bytes(TENSOR_MAP_OFFSET)
    return lambda *words: b"".join([gap, *(each(words[n]) for n, each in encoders), pack(*words)])
