"""A block's view of shared and global memory, for the instructions that take addresses."""

from __future__ import annotations

import numpy as np

from plait.runtime.simulator.instructions.issue import Issue
from plait.runtime.simulator.instructions.stamps import Stamps
from plait.runtime.simulator.launch import Array, Launch
from plait.runtime.simulator.traffic import Tally
from plait.targets.simulated_code import SHARED_BASE


def swizzled(addresses: np.ndarray, width: int) -> np.ndarray:
    """In rows of 32, 64 or 128 bytes, an address's bits from 7 up flip those from 4 up."""
    return addresses ^ (addresses >> 3 & (width - 16))


class Memories:
    def __init__(self, launch: Launch, tally: Tally | None) -> None:
        self.launch, self.tally, self.bytes = launch, tally, launch.shared.bytes
        self.stamps = Stamps(*launch.regions[0], launch.shared_name)
        self.fenced = np.zeros(len(launch.threads), np.int64)
        """The tick of each thread's last proxy fence."""

    def fence(self, issue: Issue) -> None:
        self.fenced[issue.threads] = self.launch.context.phase

    def offsets(self, issue: Issue, addresses: np.ndarray, size: int) -> np.ndarray:
        """Of accesses to shared memory, which must be aligned to their size."""
        offsets, has_rows = addresses - SHARED_BASE, addresses.shape == issue.threads.shape
        inside = (offsets >= 0) & (offsets + size <= len(self.bytes))
        for holds, reason, kind in (
            (inside, "outside", "access out of bounds"),
            (addresses % size == 0, f"not a multiple of {size} in", "misaligned access"),
        ):
            message = f"its address is {reason} shared memory"
            issue.require(holds if has_rows else holds.all(), message, kind)
        return offsets

    def count(self, issue: Issue, rows: np.ndarray, offsets: np.ndarray, size: int) -> None:
        if self.tally:
            name = self.launch.shared_name(int(offsets[0]))
            self.tally.instruction(issue.site, name, "shared", size, issue.threads[rows], offsets)

    def array_at(self, issue: Issue, address: int) -> Array:
        spans = ((array, array.span) for array in self.launch.arrays)
        found = [a for a, span in spans if 0 <= address - span.address < len(span.bytes)]
        issue.require(bool(found), "its source is in no argument", "access out of bounds")
        return max(found, key=lambda array: array.span.address + len(array.span.bytes))

    def read_global(
        self, issue: Issue, array: Array, addresses: np.ndarray, size: int, stamps: np.ndarray
    ) -> np.ndarray:
        """A row of bytes for each address."""
        start, held = array.span
        inside = (addresses >= start) & (addresses + size <= start + len(held))
        issue.require(inside.all(), f"it reads outside {array.name}", "access out of bounds")
        message = f"its source is not aligned to {size} bytes"
        issue.require((addresses % size == 0).all(), message, "misaligned access")
        for region, end in self.launch.regions[1:]:
            if region.start <= start < end:
                shadow = Stamps(region, end, lambda _: array.name)
                shadow.read(issue, *shadow.granules(addresses - region.start, size, stamps))
        return held[(addresses - start)[:, None] + np.arange(size)]
