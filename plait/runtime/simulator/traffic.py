"""Counts what a call's accesses would cost a card: bank conflicts, and sectors that are not needed.

A *request* is one access of a warp: what its lanes do at one place in the code, in one trip of the
loops around it. They are counted as they are lowered, before LLVM joins adjacent ones.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple, cast

import numpy as np

from plait.runtime import buffers
from plait.runtime.simulator.launch import Launch
from plait.runtime.simulator.native import TICK
from plait.runtime.simulator.reports import opcode
from plait.support.diagnostics import Location
from plait.targets.gpu import WARP
from plait.targets.simulated_code import AccessSite, InstructionSite

_BANKS, _BANK_BYTES, _SECTOR_BYTES = 32, 4, 32
_MOST_ACCESSES = 1 << 21
"""A launch ends where one of its blocks has made so many, besides those of PTX instructions."""


class Traffic(NamedTuple):
    kernel: str
    location: Location | None
    buffer: str
    space: str
    """Either "shared" or "global"."""
    access: str
    """Such as "read", "write" or "ldmatrix"."""
    requests: int
    conflicts: int
    """The further passes that shared memory makes, because lanes want different words of a bank."""
    uncoalesced: int
    """The requests to global memory that touch more sectors of 32 bytes than their data would fill,
    apart from one for a start that is not aligned."""


@dataclass
class _Counts:
    blocks: int | None
    totals: defaultdict[tuple[str, Location | None, str, str, str], np.ndarray] = field(
        default_factory=lambda: defaultdict(lambda: np.zeros(3, np.int64))
    )


COUNTS: ContextVar[_Counts | None] = ContextVar("counts", default=None)


def counted(call: Callable[[], object], blocks: int | None) -> list[Traffic]:
    token = COUNTS.set(counts := _Counts(blocks))
    try:
        call()
    finally:
        COUNTS.reset(token)
    return [Traffic(*key, *total.tolist()) for key, total in counts.totals.items()]


class Tally:
    """For one launch."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._counts = launch, cast(_Counts, COUNTS.get())

    def count(self, run: Callable[[int], None]) -> None:
        """`run` runs the next so many blocks."""
        context, trace = self._launch.context, np.empty((_MOST_ACCESSES, 3), np.int64)
        start, blocks = buffers.address(trace), prod(self._launch.grid)
        for _ in range(min(blocks, self._counts.blocks or blocks)):
            context.trace, context.trace_end = start, start + trace.nbytes
            run(1)
            self._read(trace[: (context.trace - start) // trace[0].nbytes])
            if context.fault:
                return

    def _read(self, trace: np.ndarray) -> None:
        stamps, addresses, trips = trace[np.lexsort((trace[:, 2], trace[:, 0]))].T
        # A thread may be there several times: in a `while`, or for each lane of a masked access.
        order, is_new = np.arange(len(stamps)), (np.diff(stamps) != 0) | (np.diff(trips) != 0)
        turns = order - np.maximum.accumulate(order * np.append(False, is_new)[: len(order)])
        sites, threads = stamps & 0xFFFF, stamps % TICK >> 16
        moments = _numbered(_numbered(stamps // TICK, _numbered(trips)), turns)
        for number in np.unique(sites).tolist():
            site, own = cast(AccessSite, self._launch.kernel.sites[number]), sites == number
            key = site.location, site.buffer, site.space or "global", site.access
            self._add(
                key, site.element_bytes * site.lanes, moments[own], threads[own], addresses[own]
            )

    def instruction(
        self, site: InstructionSite, buffer: str, space: str, size: int, *accesses: np.ndarray
    ) -> None:
        """`accesses` are the threads that run it at once, and their addresses."""
        name = opcode(site).partition(".sync")[0].removesuffix(".shared.global")
        self._add((site.location, buffer, space, name), size, accesses[0] * 0, *accesses)

    def _add(
        self,
        key: tuple[Location | None, str, str, str],
        size: int,
        moments: np.ndarray,
        threads: np.ndarray,
        addresses: np.ndarray,
    ) -> None:
        found, requests = np.unique(moments * WARP + threads // WARP, return_inverse=True)
        is_shared = key[2] == "shared"
        conflicts = _conflicts(requests, threads % WARP, addresses, size) if is_shared else 0
        uncoalesced = 0 if is_shared else _uncoalesced(requests, addresses, size)
        self._counts.totals[self._launch.name, *key] += len(found), conflicts, uncoalesced


def _numbered(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    """A small number for each distinct value, or for each pair whose second is such a number."""
    numbers = np.unique(first, return_inverse=True)[1]
    return numbers if second is None else _numbered(numbers * _MOST_ACCESSES + second)


def _distinct(groups: np.ndarray, addresses: np.ndarray, size: int, unit: int) -> np.ndarray:
    """Rows of a group and a unit of memory that its accesses touch, each once."""
    units = addresses[:, None] // unit + np.arange(max(size // unit, 1))
    least = units.min() // _BANKS * _BANKS
    span = units.max() - least + 1
    return np.stack(np.divmod(np.unique(groups[:, None] * span + (units - least)), span))


def _conflicts(requests: np.ndarray, lanes: np.ndarray, addresses: np.ndarray, size: int) -> int:
    """Wide accesses are served for half or a quarter of the warp at a time."""
    phases = requests * WARP + lanes * min(max(size // _BANK_BYTES, 1), 4) // WARP
    phases, words = _distinct(_numbered(phases), addresses, size, _BANK_BYTES)
    depths = np.bincount(phases * _BANKS + words % _BANKS, minlength=(phases.max() + 1) * _BANKS)
    least = max(size // 16, 1)
    return int(np.maximum(depths.reshape(-1, _BANKS).max(axis=1) - least, 0).sum())


def _uncoalesced(requests: np.ndarray, addresses: np.ndarray, size: int) -> int:
    sectors = np.bincount(_distinct(requests, addresses, size, _SECTOR_BYTES)[0])
    wanted = np.bincount(_distinct(requests, addresses, 1, 1)[0]) * size
    return int(np.count_nonzero(sectors > -(-wanted // _SECTOR_BYTES) + 1))
