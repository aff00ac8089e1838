"""Lays out one launch for the native scheduler, and runs it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from ctypes import addressof, string_at
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple, cast

import numpy as np

from plait.runtime import buffers
from plait.runtime.simulator.memory import Heap, Shadow, Span, poisoned
from plait.runtime.simulator.native import (
    ATOMIC_CELL_BYTES,
    CELL_BYTES,
    THREAD_WORDS,
    TICK,
    Context,
    Executor,
    Fault,
    Native,
    Printer,
    Region,
)
from plait.support.errors import CallError
from plait.support.printf import render
from plait.targets.gpu import VECTOR_BYTES, Triple
from plait.targets.simulated_code import (
    BLOCK_SIZE_WORD,
    FIRST_ARGUMENT_WORD,
    SHARED_WORD,
    Instrumentation,
    MemrefArgument,
    PrintSite,
    Usage,
)

# Python runs between batches of about this many threads, to print and to notice an interrupt.
_BATCH_THREADS = 1 << 16


@dataclass
class _Extent:
    """Bytes that one or more of the kernel's memrefs cover."""

    start: int
    end: int
    usage: Usage
    words: list[int]
    """Where each of those memrefs' words begin."""

    def cell_bytes(self) -> int:
        return ATOMIC_CELL_BYTES if self.usage.atomic else CELL_BYTES

    def shadow_bytes(self) -> int:
        return -(-(self.end - self.start) // self.usage.granule) * self.cell_bytes()


class Array(NamedTuple):
    position: int
    name: str
    span: Span


def _merged(extents: list[_Extent]) -> list[_Extent]:
    """Arguments that overlap must note their accesses in the same cells."""
    merged: list[_Extent] = []
    for extent in sorted(extents, key=lambda extent: extent.start):
        if merged and extent.start < (last := merged[-1]).end:
            last.end, last.usage = max(last.end, extent.end), last.usage | extent.usage
            last.words += extent.words
        else:
            merged.append(extent)
    return merged


class Launch:
    def __init__(
        self, name: str, kernel: Instrumentation, grid: Triple, block: Triple, native: Native
    ) -> None:
        self.name, self.kernel, self.grid, self.block = name, kernel, grid, block
        self.native = native
        self.threads = np.zeros((prod(block), THREAD_WORDS), np.int64)
        numbers = np.arange(prod(block))
        self.threads[:, :4].T[:] = numbers, *np.unravel_index(numbers, block, order="F")
        self._words = np.zeros(FIRST_ARGUMENT_WORD + 3 * len(kernel.arguments), np.uint64)
        self._words[BLOCK_SIZE_WORD:SHARED_WORD] = *block, *grid
        self.shared = poisoned(0)
        self.arrays: list[Array] = []
        """The memref arguments that have elements."""
        self.regions: list[tuple[Region, int]] = []
        """Each with the end of its memory. That of shared memory comes first."""
        self.error: BaseException | None = None
        """What an instruction raised."""
        self._beginnings: list[np.ndarray] = []
        """The first stamp of each block that has begun, by batch."""
        self._printed: list[tuple[PrintSite, bytes]] = []
        self.context = Context(count=len(self.threads), threads=buffers.address(self.threads))
        self.context.words = buffers.address(self._words)

    def bind(self, words: Sequence[int], shared_bytes: int, heap: Heap, shadow: Shadow) -> None:
        """Give each memref its bounds, and a region of the shadow if the launch may write it."""
        extents = []
        for position, (argument, word) in enumerate(zip(self.kernel.arguments, words)):
            first = FIRST_ARGUMENT_WORD + 3 * position
            self._words[first] = word % (1 << 64)
            if argument and len(held := self._reached(argument, word, heap)):
                self._words[first + 1] = len(held) // argument.element_bytes
                self.arrays.append(Array(position, argument.name, Span(word, held)))
                extents.append(_Extent(word, word + len(held), argument.usage, [first]))
        memory = self.shared = poisoned(shared_bytes)
        self._words[SHARED_WORD : SHARED_WORD + 2] = memory.address, shared_bytes
        shared = _Extent(
            memory.address, memory.address + shared_bytes, self.kernel.shared, [SHARED_WORD]
        )
        tracked = [shared, *(extent for extent in _merged(extents) if extent.usage.written)]
        cells = shadow.reserve(sum(extent.shadow_bytes() for extent in tracked))
        for extent in tracked:
            shift, floor = extent.usage.granule.bit_length() - 1, shadow.clock + TICK
            region = Region(
                extent.start, cells, shift, extent.cell_bytes(), floor, extent is shared
            )
            self.regions.append((region, extent.end))
            self._words[[first + 2 for first in extent.words]] = addressof(region)
            cells += extent.shadow_bytes()
        self.context.shared, self.context.phase = int(self._words[SHARED_WORD + 2]), shadow.clock

    def _reached(self, argument: MemrefArgument, address: int, heap: Heap) -> np.ndarray:
        span = heap.find(address)
        if argument.count == 0 or (address == 0 and argument.count is None):
            return np.empty(0, buffers.BYTE)
        if span is None:
            reason = "is not in device memory, or has been freed"
        elif address % VECTOR_BYTES:
            reason = f"is not aligned to {VECTOR_BYTES} bytes"
        else:
            room = len(span.bytes) // argument.element_bytes
            return span.bytes[: min(room, argument.count or room) * argument.element_bytes]
        message = f"cannot launch @{self.name}: its argument {argument.name} {reason}"
        raise CallError(message, self.kernel.location)

    def run(self, code: int, left: int, execute: Callable[[], bool] | None) -> None:
        """Run some more blocks, or up to the first fault, which the context then describes.
        `execute` runs the PTX instructions at which threads wait, and says if there were any."""
        context = self.context
        context.kernel, context.print = code, Printer(self._print)
        context.execute = Executor(partial(self._execute, execute)) if execute else Executor()
        try:
            while left and not context.fault:
                count = min(left, _BATCH_THREADS // len(self.threads))
                self._beginnings.append(records := np.zeros(count, np.uint64))
                self.native.run_blocks(context, buffers.address(records), count)
                left -= count
                self._flush()
            if context.fault == Fault.UNWRITTEN:
                self._prefer_race()
        finally:
            self.native.free_frames(context)
            context.frames, context.print, context.execute = 0, Printer(), Executor()

    def _execute(self, execute: Callable[[], bool]) -> int:
        """An exception could not pass through the native code."""
        try:
            return int(execute())
        except BaseException as error:
            self.error = error
            return -1

    def _prefer_race(self) -> None:
        """A read may be of unwritten memory only because its thread ran before the writer.

        So the later threads run on to their next wait, and a race of theirs is reported instead.
        """
        context = self.context
        first = context.now, context.site, context.element
        while context.fault not in (Fault.NONE, Fault.RACE):
            context.fault = Fault.NONE
            self.native.run_later_threads(context)
        if context.fault == Fault.NONE:
            context.fault, (context.now, context.site, context.element) = Fault.UNWRITTEN, first

    def shared_name(self, offset: int) -> str:
        """That of the buffer in which a byte of shared memory is."""
        names = [name for start, name in self.kernel.attributions if start <= offset]
        return names[-1] if names else "a buffer"

    def block_of(self, stamp: int) -> int:
        """The number of the block that made a stamp."""
        beginnings = np.concatenate(self._beginnings)
        return int(np.count_nonzero((beginnings > 0) & (beginnings <= np.uint64(stamp)))) - 1

    def _print(self, number: int, words: int) -> None:
        """An exception could not pass through the native code, so this only takes a note."""
        site = cast(PrintSite, self.kernel.sites[number])
        self._printed.append((site, string_at(words, 8 * len(site.elements))))

    def _flush(self) -> None:
        for site, words in self._printed:
            values = [
                np.frombuffer(words, "f8" if "f" in element else "i8")[position].item()
                for position, element in enumerate(site.elements)
            ]
            sys.stdout.write(render(site.format, values))
        self._printed.clear()
