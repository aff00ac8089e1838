"""Arrays on a card: views of other libraries' arrays, and those that calls return."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NoReturn

import numpy as np

from plait.runtime import buffers
from plait.runtime.cuda import dlpack
from plait.runtime.cuda.card import CardMemory
from plait.runtime.cuda.context import DEFAULT_STREAM, LEGACY_STREAM, Queue, identify

Library = Callable[[int], int]
"""Gives an array library's current stream on a card."""


def no_library(card: int) -> int:
    return DEFAULT_STREAM


class View:
    """Where an array's elements are. `strides` are in bytes, and None if they are C's. `card` is
    None if no card holds any of them. `stream`, if there is one, may not have written them yet."""

    __slots__ = (
        *("address", "card", "dtype", "library", "owner"),
        *("shape", "stream", "strides", "writable"),
    )

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        dtype: Any,
        strides: tuple[int, ...] | None,
        card: int | None,
        stream: int | None = None,
        library: Library = no_library,
        writable: bool = True,
        owner: object = None,
    ) -> None:
        self.address = address
        self.shape = shape
        self.dtype = dtype
        self.strides = strides
        self.card = card
        self.stream = stream
        self.library = library
        self.writable = writable
        self.owner = owner

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def current_stream(self) -> int:
        """The stream of a call that names none."""
        return self.stream or DEFAULT_STREAM

    def steps(self) -> tuple[int, ...]:
        return self.strides or c_strides(self.shape, self.dtype.itemsize)

    def bounds(self) -> tuple[int, int]:
        """The address of its lowest byte, and that after its highest."""
        if self.strides is None:
            return self.address, self.address + self.nbytes
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        below, above = sum(min(n, 0) for n in reaches), sum(max(n, 0) for n in reaches)
        return self.address + below, self.address + above + self.dtype.itemsize

    def outline(self, dtype: np.dtype | None = None) -> np.ndarray:
        """A NumPy array at the same addresses, which keeps this alive. It must never be read."""
        start, end = self.bounds()
        memory = np.asarray(buffers.Foreign(start, end - start, None, self))
        offset = self.address - start
        return np.ndarray(self.shape, dtype or self.dtype, memory, offset, self.strides)


def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))


class DeviceArray(View):
    """A call's result on a card, in C order. `torch.from_dlpack` and the like take it with no
    copy, and keep its memory alive. `np.asarray` waits for it and copies it to the host."""

    __slots__ = ("_queue", "_shelf")

    def __init__(
        self, address: int, shape: tuple[int, ...], dtype: np.dtype, queue: Queue, library: Library
    ) -> None:
        """It takes over a block of the pool's, which work on the queue is filling."""
        self.address = address
        self.shape = shape
        self.dtype = dtype
        self.strides = self.owner = None
        self.card = queue.context.card
        self.stream = queue.own
        self.library = library
        self.writable = True
        self._queue = queue
        self._shelf = queue.context.pool.shelf(address, queue.own)

    def __del__(self) -> None:
        self._shelf.append(self.address)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, card={self.card})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray cannot be pickled or copied: take np.asarray of it first")

    def current_stream(self) -> int:
        """That of the library whose arrays it was made from. Its own may have been destroyed."""
        return self.library(self._queue.context.card)

    def move_to(self, queue: Queue) -> None:
        """Note that another queue, which has waited for it, is now the last to use it."""
        self._queue, self.stream, self._shelf = queue, queue.own, queue.context.pool.doubtful

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an array on a card cannot be brought to the host without a copy")
        array, queue = buffers.empty(self.shape, self.dtype), self._queue
        if array.size:
            with queue.context.default:
                memory = CardMemory(queue.context)
                memory.download(buffers.address(array), self.address, array.nbytes, queue.own)
        return array if dtype is None else array.astype(dtype, copy=False)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # The consumer does not say which stream it will use.
        self._shelf = self._queue.context.pool.doubtful
        return {
            "version": 3,
            "data": (self.address if self.nbytes else 0, False),
            "shape": self.shape,
            "strides": None,
            "typestr": self.dtype.str,
            "stream": self.stream or LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._queue.context.card

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device == (dlpack.CPU, 0) and copy is not False:
            on_host = np.asarray(self).view(f"u{self.dtype.itemsize}")
            return dlpack.export(on_host, self.dtype, (dlpack.CPU, 0), max_version)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"the array is on card {self.card}, not on the device {dl_device}")
        if stream is not None and (not isinstance(stream, int) or stream < dlpack.NO_WAIT):
            raise BufferError(f"{stream!r} is not a CUDA stream")
        array = self._copy() if copy else self
        array._lend(stream or DEFAULT_STREAM)
        outline = array.outline(np.dtype(f"u{self.dtype.itemsize}"))
        return dlpack.export(outline, self.dtype, self.__dlpack_device__(), max_version)

    def _lend(self, stream: int) -> None:
        queue, consumer = self._queue, identify(stream)
        doubtful = queue.context.pool.doubtful
        if consumer != queue.identity:
            self._shelf = doubtful
        elif queue.own and self._shelf is not doubtful:
            self._shelf = queue.lent
        if stream != dlpack.NO_WAIT and consumer != queue.own:
            with queue.context.default:
                queue.context.order(queue.own, stream)

    def _copy(self) -> DeviceArray:
        queue, memory = self._queue, CardMemory(self._queue.context)
        with queue.context.default:
            address = memory.allocate(self.nbytes, queue.own)
            copy = DeviceArray(address, self.shape, self.dtype, queue, self.library)
            memory.copy(address, self.address, self.nbytes, queue.own)
        return copy
