"""Checks and notes the accesses of PTX instructions in a region's shadow, by shadow.ll's rules."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from plait.runtime import buffers
from plait.runtime.simulator.instructions.issue import Issue
from plait.runtime.simulator.native import IN_FLIGHT, TICK, Region
from plait.runtime.simulator.reports import race, thread_text
from plait.support.errors import CallError

FLYING = np.int64(-IN_FLIGHT)
WRITE, READ, SECOND_READ = range(3)


class Stamps:
    """An access is given as its granules, and a stamp for each."""

    def __init__(self, region: Region, end: int, describe: Callable[[int], str]) -> None:
        """`describe` names the buffer that holds a byte, from the region's start."""
        self._region, self._describe = region, describe
        size = -((region.start - end) >> region.shift) * region.cell_bytes
        cells = np.asarray(buffers.Foreign(region.cells, size, None)) if size else np.empty(0)
        self.cells = cells.view(np.int64).reshape(-1, region.cell_bytes // 8)

    def granules(
        self, offsets: np.ndarray, size: int, stamps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For accesses of one size, at these bytes from the region's start."""
        each = np.arange(max(size >> self._region.shift, 1))
        granules = (offsets.reshape(-1, 1) >> self._region.shift) + each
        return granules.ravel(), np.broadcast_to(stamps, offsets.shape).repeat(len(each))

    def _unordered(self, old: np.ndarray, now: np.ndarray, began: int) -> np.ndarray:
        floor, moved = self._region.floor, old ^ now
        concurrent = (moved >= 1 << 16) & (moved < TICK)
        return concurrent | ((old >= floor) & (old < began)) | (old ^ FLYING >= floor)

    def require_order(
        self, issue: Issue, granules: np.ndarray, now: np.ndarray, is_write: bool
    ) -> None:
        launch, old = issue.launch, self.cells[granules]
        races = self._unordered(old, now[:, None], launch.context.began)
        races[:, READ : SECOND_READ + 1] &= is_write
        blank = (old[:, WRITE] < self._region.floor) & bool(self._region.blank and not is_write)
        if not (races.any() or blank.any()):
            return
        row, slot = np.argwhere(races if races.any() else blank[:, None])[0]
        name = self._describe(int(granules[row]) << self._region.shift)
        who, verb = thread_text(launch, int(now[row])), "writes" if is_write else "reads"
        access = f"with {issue.name}, {who} {verb} an element of {name}"
        if races.any():
            raise race(launch, issue.site, access, int(old[row, slot]) % 2**64, name)
        message = f"{access}, which no thread of the block has written"
        raise CallError(
            f"read of unwritten memory in @{launch.name}: {message}", issue.site.location
        )

    def read(self, issue: Issue, granules: np.ndarray, now: np.ndarray) -> None:
        self.require_order(issue, granules, now, is_write=False)
        cells, began = self.cells, issue.launch.context.began
        free = ~self._unordered(cells[granules, READ], now, began)
        cells[granules[free], READ] = now[free]
        other = self._unordered(cells[granules, READ], now, began)
        cells[granules[other], SECOND_READ] = now[other]
