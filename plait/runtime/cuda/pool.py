"""Keeps a card's freed memory for reuse, so that a call neither allocates nor waits.

A block goes back to the stream that last used it. Its next user there is queued behind that work,
so it can be handed out at once. A block that other streams may be using is doubtful, and is held
until the whole card has been waited for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from plait.runtime.device import ANY_STREAM
from plait.support.diagnostics import note
from plait.support.errors import CallError

# Doubtful memory is worth waiting for once there is this much of it.
_DOUBTFUL_BYTES, _DOUBTFUL_BLOCKS = 256 * 2**20, 256
_SMALLEST = 512

_ADVICE = note(
    "use smaller arrays, let go of results and kernels that are no longer needed, or have other "
    "libraries give back what they cache, as torch.cuda.empty_cache() does"
)


class _Block(NamedTuple):
    size: int
    managed: bool
    allocation: Any


class Pool:
    """It takes no lock, because the garbage collector may call `give` in the middle of `take`.
    Threads share it through `append` and `pop`. All but `give` need the context to be current."""

    def __init__(self, api: Any) -> None:
        self._api = api
        self._blocks: dict[int, _Block] = {}
        self._idle: defaultdict[tuple[int, int, bool], list[int]] = defaultdict(list)
        self.doubtful: list[int] = []
        self._held = [self.doubtful]

    def take(self, size: int, stream: int, managed: bool = False) -> int:
        size = _size_class(size)
        idle = self._idle[stream, size, managed]
        try:
            return idle.pop()
        except IndexError:
            self.collect(stream, (size, managed))
        return next(drain(idle), None) or self._grow(size, managed)

    def give(self, address: int, stream: int) -> None:
        self.shelf(address, stream).append(address)

    def shelf(self, address: int, stream: int) -> list[int]:
        """Where a block goes when it is freed."""
        if stream == ANY_STREAM:
            return self.doubtful
        size, managed, _ = self._blocks[address]
        return self._idle[stream, size, managed]

    def new_shelf(self) -> list[int]:
        """For freed blocks that the caller will `give` later, unless they are released first."""
        self._held.append(shelf := [])
        return shelf

    def collect(self, stream: int, wanted: tuple[int, bool] | None = None) -> None:
        """If much is doubtful, free it, but keep for the stream the blocks that are as wanted."""
        blocks = [*filter(None, map(self._blocks.get, self.doubtful.copy()))]
        if len(blocks) < _DOUBTFUL_BLOCKS and sum(each.size for each in blocks) < _DOUBTFUL_BYTES:
            return
        for address in self._settled([self.doubtful]):
            if self._blocks[address][:2] == wanted:
                self.give(address, stream)
            else:
                self._blocks.pop(address).allocation.free()

    def release(self) -> None:
        """Give the driver all that is not in use."""
        for address in self._settled([*self._held, *self._idle.values()]):
            self._blocks.pop(address).allocation.free()

    def _settled(self, lists: list[list[int]]) -> list[int]:
        # Blocks are taken before the wait: one that is given back during it may still be in use.
        addresses = [address for each in lists for address in drain(each)]
        self._api.Context.synchronize()
        return addresses

    def _grow(self, size: int, managed: bool) -> int:
        allocation = self._allocate(size, managed)
        if allocation is None:
            self.release()
            allocation = self._allocate(size, managed)
        if allocation is None:
            free, total = self._api.mem_get_info()
            reason = f"{size:,} bytes are needed, and {free:,} of its {total:,} are free"
            raise CallError(f"the card is out of memory: {reason}", notes=[_ADVICE])
        self._blocks[int(allocation)] = _Block(size, managed, allocation)
        return int(allocation)

    def _allocate(self, size: int, managed: bool) -> Any:
        api = self._api
        try:
            if managed:
                return api.managed_empty(size, np.uint8, mem_flags=api.mem_attach_flags.GLOBAL).base
            return api.mem_alloc(size)
        except api.MemoryError:
            return None


@lru_cache(4096)
def _size_class(size: int) -> int:
    """There are eight classes between one power of two and the next."""
    step = max(_SMALLEST, 1 << size.bit_length() >> 4)
    return max(_SMALLEST, size + -size % step)


def drain(addresses: list[int]) -> Iterator[int]:
    while True:
        try:
            yield addresses.pop()
        except IndexError:
            return
