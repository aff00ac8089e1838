"""Runs a GPU program's host code, and serves the requests that it makes of a device."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from ctypes import CFUNCTYPE, addressof, c_int64, c_uint64, c_void_p, cast, memmove, py_object
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.device import ANY_STREAM, Device
from plait.runtime.native import native
from plait.support.errors import CallError
from plait.targets import GpuTarget
from plait.targets.device_code import DeviceCode
from plait.targets.gpu import Triple
from plait.targets.translation import (
    ARENA_WORD,
    CALL_WORD,
    DEVICE_ALLOCATE,
    DEVICE_COPY,
    DEVICE_FILL,
    DEVICE_FREE,
    DEVICE_LAUNCH,
    FAILURE_WORD,
    FIRST_ARGUMENT_WORD,
    HEAP_WORD,
    Translation,
)

Span = tuple[int, int]
"""An address, and a size in bytes."""

_MOST_BYTES = 2**48


class HostProgram:
    """Host code linked to one device, with its globals uploaded and its init function run."""

    def __init__(
        self,
        translation: Translation,
        host_code: jit.MachineCode,
        code: DeviceCode,
        target: GpuTarget,
        device: Device,
        stream: int,
    ) -> None:
        self.translation, self.code, self.device = translation, code, device
        self.excess = lru_cache(1024)(target.excess)
        self.globals: dict[int, int] = {}
        # Other streams may still be reading the weights when the program goes.
        weakref.finalize(self, _free_all, device, self.globals).atexit = False
        with Call(self, stream) as call:
            addresses = {
                each.symbol: call.reserve(each.size) if each.data is None else call.send(each.data)
                for each in translation.globals
            }
            exports = [each for each in (translation.entry, translation.initializer) if each]
            symbols = [each.symbol for each in exports]
            imports = native().symbols | _ROUTINE_ADDRESSES | addresses
            self._library = jit.load(host_code, imports, symbols)
            # ctypes releases the GIL for a call, and takes it again for each request.
            self.entry, *initializers = (
                Function(CFUNCTYPE(None, c_void_p)(self._library[each.symbol]), each.arena_bytes)
                for each in exports
            )
            for initializer in initializers:
                call.run(initializer, [])
            for each in translation.globals:
                if not each.cold:
                    self.globals[addresses[each.symbol]] = call.owned.pop(addresses[each.symbol])
            # No call will want these again, so they are not to wait in the stream's pool.
            _free_all(device, call.owned)
        device.synchronize(stream)


def _free_all(device: Device, blocks: dict[int, int]) -> None:
    while blocks:
        device.free(blocks.popitem()[0], ANY_STREAM)


class Function(NamedTuple):
    enter: Callable[[Any], None]
    arena_bytes: int


class Call:
    """The device memory of one call, which is freed on leaving it, and what its host code asks."""

    __slots__ = (
        *("borrowed", "device", "error", "frame", "managed", "owned"),
        *("program", "status", "stream", "unchecked"),
    )

    def __init__(
        self, program: HostProgram, stream: int, borrowed: Callable[[], list[Span]] = list
    ) -> None:
        self.program, self.device, self.stream = program, program.device, stream
        self.managed = program.translation.host_access
        self.borrowed = borrowed
        """Gives the caller's arrays that are on the device."""
        self.owned: dict[int, int] = {}
        """The size of each block, by its address."""
        self.status: list[int] = []
        """The address of the status word, once a kernel has taken it."""
        self.unchecked = False
        """Whether such a kernel has been launched since the status word was read."""
        self.error: BaseException | None = None
        self.frame: Any = None

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        while self.owned:
            self.device.free(self.owned.popitem()[0], self.stream)

    def reserve(self, size: int, managed: bool = False) -> int:
        if size > _MOST_BYTES:
            raise CallError(f"{size:,} bytes are more than any card has")
        address = self.device.allocate(size, self.stream, managed or self.managed)
        self.owned[address] = size
        return address

    def send(self, array: np.ndarray) -> int:
        """The address of a copy on the device."""
        address = self.reserve(array.nbytes)
        if array.size:
            plain = array if buffers.is_plain(array) else buffers.plain_copy(array)
            self.device.upload(address, buffers.address(plain), plain.nbytes, self.stream)
        return address

    def fetch(self, array: np.ndarray, address: int) -> None:
        if array.size:
            self.device.download(buffers.address(array), address, array.nbytes, self.stream)

    def run(self, function: Function, words: list[int], returned: int = 0) -> list[int]:
        """Call the function, and give the words that it returns."""
        length = FIRST_ARGUMENT_WORD + len(words)
        self.frame = frame = (c_int64 * (length + returned))()
        frame[FIRST_ARGUMENT_WORD:length], frame[CALL_WORD] = words, id(self)
        if function.arena_bytes:
            frame[ARENA_WORD] = self.reserve(function.arena_bytes)
        if self.managed:
            self.device.synchronize(self.stream)
        try:
            function.enter(frame)
        finally:
            if frame[HEAP_WORD]:
                native().free_all(frame)
        if frame[FAILURE_WORD]:
            raise self._failure(frame[FAILURE_WORD])
        if self.unchecked:
            self._check_status()
        return frame[length:]

    def _failure(self, code: int) -> BaseException:
        error, self.error = self.error, None
        site = self.program.translation.failures[code - 1]
        if error is not None and not isinstance(error, CallError):
            return error
        if self.unchecked:
            self._check_status()  # A kernel's failure came first.
        if error is None:
            return CallError(site.message, site.location)
        if error.diagnostic.location:
            return error
        message = f"{site.message}: {error.diagnostic.message}"
        return CallError(message, site.location, error.diagnostic.notes)

    def _check_status(self) -> None:
        self.unchecked, code = False, c_int64()
        self.device.download(addressof(code), self.status[0], 8, self.stream)
        if code.value:
            failure = self.program.code.failures[code.value - 1]
            raise CallError(failure.message, failure.location, failure.notes)

    def _settle(self) -> None:
        """Wait for the device, because host code is about to act on what it has done."""
        if self.unchecked:
            self._check_status()
        else:
            self.device.synchronize(self.stream)

    def _is_on_device(self, start: int, size: int) -> bool:
        blocks = chain(self.borrowed(), self.owned.items(), self.program.globals.items())
        ends = [base + length for base, length in blocks if base <= start < base + length]
        if ends and start + size > max(ends):
            raise CallError(f"{size:,} bytes do not fit in the {max(ends) - start:,} that are left")
        return bool(ends)

    # What follows are the routines of `plait.targets.translation`.

    def allocate(self, count: int, element_bytes: int, managed: int) -> int:
        return self.reserve(_size(count, element_bytes), bool(managed))

    def free(self, address: int) -> None:
        if self.owned.pop(address, None) is None:
            raise CallError("this call did not allocate it, or has freed it already")
        self.device.free(address, self.stream)

    def copy(self, destination: int, source: int, count: int, element_bytes: int) -> None:
        if not (size := _size(count, element_bytes)):
            return
        device = self.device
        match self._is_on_device(destination, size), self._is_on_device(source, size):
            case True, True:
                device.copy(destination, source, size, self.stream)
            case True, False:
                device.upload(destination, source, size, self.stream)
            case False, True:
                if self.unchecked:
                    self._check_status()
                device.download(destination, source, size, self.stream)
            case _:
                memmove(destination, source, size)
        if self.managed:
            self._settle()

    def fill(self, destination: int, bits: int, count: int, element_bytes: int) -> None:
        if not (size := _size(count, element_bytes)):
            return
        element = (bits % 2**64).to_bytes(element_bytes, sys.byteorder)
        if self._is_on_device(destination, size):
            self.device.fill(destination, element, count, self.stream)
        else:
            memmove(destination, element * count, size)
        if self.managed:
            self._settle()

    def launch(self, kernel: int, record: int, count: int) -> None:
        words: Any = (c_uint64 * count).from_address(record)[:]
        grid, block, shared = (*words[:3],), (*words[3:6],), words[6]
        if 0 in grid or 0 in block:
            return
        program = self.program
        name = program.translation.kernels[kernel]
        static = program.code.kernels[name].shared_bytes
        if excess := program.excess(grid, block, static + shared):
            negative = [size - 2**64 for size in words[:7] if size >= 2**63]
            raise CallError(f"one of its sizes is {negative[0]:,}" if negative else excess)
        self.start(name, grid, block, shared, words[7:])

    def start(self, name: str, grid: Triple, block: Triple, shared: int, words: list[int]) -> None:
        if is_checked := self.program.code.kernels[name].is_checked:
            if not self.status:
                self.status = [self.reserve(8)]
                self.device.fill(self.status[0], bytes(8), 1, self.stream)
            words = words + self.status
        self.device.launch(name, grid, block, shared, words, self.stream)
        self.unchecked |= is_checked
        if self.managed:
            self._settle()


def _size(count: int, element_bytes: int) -> int:
    if count < 0:
        raise CallError(f"its size is {count:,}")
    return count * element_bytes


def _routine(method: str, words: int) -> Any:
    """What host code calls for a method of `Call`. An exception cannot cross native frames."""

    def serve(call: Call, *arguments: int) -> int:
        try:
            answer = getattr(call, method)(*arguments)
            call.frame[FAILURE_WORD] = 0
        except BaseException as error:
            call.error = error
            return 0
        return answer or 0

    return CFUNCTYPE(c_int64, py_object, *[c_int64] * words)(serve)


_ROUTINES = {
    DEVICE_ALLOCATE: _routine("allocate", 3),
    DEVICE_FREE: _routine("free", 1),
    DEVICE_COPY: _routine("copy", 4),
    DEVICE_FILL: _routine("fill", 4),
    DEVICE_LAUNCH: _routine("launch", 3),
}
_ROUTINE_ADDRESSES: dict[str, Any] = {
    symbol: cast(routine, c_void_p).value for symbol, routine in _ROUTINES.items()
}
