"""The simulated card's memory, and the shadow memory in which a launch notes its accesses."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from plait.runtime import buffers
from plait.support.errors import CallError
from plait.targets.simulated_code import POISON

_ALIGNMENT = 256
# Only the pages that a launch touches take memory. Python names the flag from 3.13 on.
_SPARSE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_KEPT_SHADOW_BYTES = 1 << 30
_KEPT_CLOCK = 1 << 62


class Span(NamedTuple):
    """From an address to the end of its allocation, which lasts for as long as this is held."""

    address: int
    bytes: np.ndarray


def poisoned(size: int) -> Span:
    if size < 0:
        raise CallError(f"cannot allocate {size:,} bytes of device memory")
    raw = buffers.aligned((size + _ALIGNMENT,), buffers.BYTE)
    skipped = -buffers.address(raw) % _ALIGNMENT
    memory = raw[skipped : skipped + size]
    memory.fill(POISON)
    return Span(buffers.address(raw) + skipped, memory)


class Heap:
    """Takes no lock, since the garbage collector may call `free` in the midst of anything."""

    def __init__(self) -> None:
        self._blocks: dict[int, np.ndarray] = {}

    def allocate(self, size: int) -> int:
        span = poisoned(size)
        self._blocks[span.address] = span.bytes
        return span.address

    def free(self, address: int) -> None:
        if self._blocks.pop(address, None) is None:
            raise CallError("cannot free memory that is not an allocation on the device")

    def find(self, address: int) -> Span | None:
        if (whole := self._blocks.get(address)) is not None:
            return Span(address, whole)
        for start, block in self._blocks.copy().items():
            if start <= address <= start + len(block):
                return Span(address, block[address - start :])
        return None

    def part(self, address: int, size: int, action: str) -> np.ndarray:
        """These bytes, for an action such as `"copy to"`."""
        span = self.find(address)
        if size == 0:
            return np.empty(0, buffers.BYTE)
        if span is None:
            raise CallError(f"cannot {action} memory that is not on the device, or has been freed")
        if not 0 <= size <= len(span.bytes):
            room = f"{len(span.bytes):,} are left in the allocation"
            raise CallError(f"cannot {action} {size:,} bytes out of bounds: {room}")
        return span.bytes[:size]


class Shadow:
    """Holds no stamp later than its clock, so one launch after another uses it uncleared."""

    def __init__(self) -> None:
        self.clock = 0
        self._memory = np.empty(0, buffers.BYTE)

    def reserve(self, size: int) -> int:
        """The address of this many bytes."""
        if size > len(self._memory):
            try:
                flags = mmap.MAP_PRIVATE | _SPARSE
                pages = mmap.mmap(-1, 1 << (size - 1).bit_length(), flags)
            except (OSError, OverflowError):
                message = f"the simulator cannot reserve {size:,} bytes to look for races"
                raise CallError(message) from None
            self._memory = np.frombuffer(pages, buffers.BYTE)
        return buffers.address(self._memory)

    def is_worth_keeping(self) -> bool:
        return len(self._memory) <= _KEPT_SHADOW_BYTES and self.clock < _KEPT_CLOCK


_idle: list[Shadow] = []


@contextmanager
def borrowed_shadow() -> Iterator[Shadow]:
    """There are as many as there have been launches at once. One that is interrupted loses its."""
    try:
        shadow = _idle.pop()
    except IndexError:
        shadow = Shadow()
    yield shadow
    if shadow.is_worth_keeping():
        _idle.append(shadow)
