"""Calls and times a kernel's candidates, on arrays that are where its target wants them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from plait.runtime import buffers
from plait.runtime.cuda.arrays import DeviceArray, no_library
from plait.runtime.cuda.card import CardMemory
from plait.runtime.cuda.context import context_of
from plait.targets.cpu import LINE_BYTES

Function = Callable[..., object]

TURN_SECONDS = 0.002

_SETTLING_CALLS, _SETTLING_SECONDS = 8, 0.008
"""A turn has that many calls, unless they take this long. After a rival that streams its stores,
it is several calls before a result is back in the last cache."""


def _as_a_caller_has(array: np.ndarray) -> np.ndarray:
    """A copy that starts one line into its page, as PyTorch's large arrays do. Results start their
    pages. Were inputs to do so too, loads would wait for stores, and other schedules would win."""
    room = buffers.empty((array.nbytes + LINE_BYTES,), buffers.BYTE)
    copy = np.ndarray(array.shape, array.dtype, room, LINE_BYTES)
    copy[...] = array
    return copy


class OnHost:
    def __init__(self, inputs: Sequence[np.ndarray], written: Sequence[int], updated: bool) -> None:
        """`updated` says that a call reads what it writes, and so needs fresh copies each time."""
        self._inputs, self._written, self._updated = inputs, written, updated
        self._arrays = [
            buffers.plain_copy(array) if position in written else _as_a_caller_has(array)
            for position, array in enumerate(inputs)
        ]

    def outputs(self, function: Function) -> list[np.ndarray]:
        """They start as noise, so that a cell that is not written cannot pass for a right one."""
        self._restore()
        function(*self._arrays)
        return [np.array(self._arrays[position]) for position in self._written]

    def turn(self, function: Function, length: float = TURN_SECONDS) -> float:
        """Seconds for one call. A short one is repeated, and then only the later half counts."""
        times: list[float] = []
        total = 0.0
        while total < length or (len(times) < _SETTLING_CALLS and total < _SETTLING_SECONDS):
            if self._updated:
                self._restore()
            times.append(self._time(function))
            total += times[-1]
        return median(times[len(times) // 2 :])

    def _time(self, function: Function) -> float:
        start = perf_counter()
        function(*self._arrays)
        return perf_counter() - start

    def _restore(self) -> None:
        for position in self._written:
            self._arrays[position][...] = self._inputs[position]


class OnCard(OnHost):
    _CALLS = 8
    """Queued together, so that the time of a launch hides behind the last one's work."""

    def __init__(
        self,
        inputs: Sequence[np.ndarray],
        written: Sequence[int],
        updated: bool,
        scalars: Sequence[int],
    ) -> None:
        super().__init__(inputs, written, updated)
        self._context = context_of(None)
        self._memory, self._queue = CardMemory(self._context), self._context.default
        self._arrays: list[Any] = [*inputs]
        for position, array in enumerate(inputs):
            if position not in scalars:
                with self._queue:
                    address = self._memory.allocate(array.nbytes, self._queue.own)
                placed = DeviceArray(address, array.shape, array.dtype, self._queue, no_library)
                self._arrays[position] = placed
                self._upload(position)

    def _time(self, function: Function) -> float:
        calls, start = 1 if self._updated else self._CALLS, perf_counter()
        for _ in range(calls):
            function(*self._arrays)
        with self._queue:
            self._memory.synchronize(self._queue.own)
        return (perf_counter() - start) / calls

    def _restore(self) -> None:
        for position in self._written:
            self._upload(position)

    def _upload(self, position: int) -> None:
        if size := (source := self._inputs[position]).nbytes:
            with self._queue:
                address = self._arrays[position].address
                self._memory.upload(address, buffers.address(source), size, self._queue.own)
