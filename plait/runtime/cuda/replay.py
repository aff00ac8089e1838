"""Repeats a call on device arrays that differs from an earlier one only in their addresses.

All else that the checks and the host code could depend on is in the call's key, so neither runs.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

from plait.runtime.cuda.arrays import DeviceArray, Library, View
from plait.runtime.cuda.context import Queue
from plait.runtime.device import Device
from plait.runtime.script import Script
from plait.runtime.signature import Signature
from plait.targets.gpu import VECTOR_BYTES

_MOST_KEYS = 256


class Replay:
    def __init__(
        self,
        script: Script,
        signature: Signature,
        given: Sequence[View],
        device: Device,
        queue: Queue,
        library: Library,
    ) -> None:
        """`given` are the arguments, and then the arrays of `out` if there is one."""
        self._script, self._launch = script, device.launch
        self._queue, self._library = queue, library
        count = len(signature.parameters)
        self._results = [
            (prod(shape) * result.dtype.itemsize, shape, result.dtype)
            for shape, result in zip(script.results, signature.results)
            if len(given) == count
        ]
        self._apart = [
            (1 + written, given[written].nbytes, 1 + other, view.nbytes)
            for written in (*signature.written, *range(count, len(given)))
            for other, view in enumerate(given)
            if other != written
        ]

    def __call__(self, bases: list[int]) -> list[DeviceArray] | None:
        """The new results, or None if these addresses need a copy or a refusal. `bases` are 0 and
        the given arrays' addresses, and are used up."""
        for address in bases:
            if address % VECTOR_BYTES:
                return None
        for written, size, other, other_size in self._apart:
            if -other_size < bases[other] - bases[written] < size:
                return None
        queue, results, (launches, _, workspace) = self._queue, [], self._script
        pool, own = queue.context.pool, queue.own
        with queue:
            for size, shape, dtype in self._results:
                bases.append(address := pool.take(size, own))
                results.append(DeviceArray(address, shape, dtype, queue, self._library))
            kept = len(bases)
            try:
                for size in workspace:
                    bases.append(pool.take(size, own))
                for kernel, grid, block, shared, sources in launches:
                    words = [bases[base] + offset for base, offset in sources]
                    self._launch(kernel, grid, block, shared, words, own)
            finally:
                for address in bases[kept:]:
                    pool.give(address, own)
        return results


class Replays(dict[Hashable, Any]):
    """By key: a `Replay`, None if the call has been made once, or False if it cannot have one."""

    def is_due(self, key: Hashable) -> bool:
        """Note a call. Recording waits for the second, since a scalar may never come again."""
        if key in self:
            return self.get(key) is None
        if len(self) >= _MOST_KEYS:
            self.clear()
        self[key] = None
        return False
