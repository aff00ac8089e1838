"""Asynchronous copies: `cp.async` with its groups, and TMA with its mbarriers.

A copy reads its source at once, and lands only when a thread waits for it. Until then, any access
to its destination is reported.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from plait.runtime.simulator.instructions.issue import Issue
from plait.runtime.simulator.instructions.memories import Memories, swizzled
from plait.runtime.simulator.instructions.stamps import FLYING, WRITE
from plait.runtime.simulator.native import TICK


class _Pieces(NamedTuple):
    """Each array has a row for each piece."""

    offsets: np.ndarray
    data: np.ndarray
    stamps: np.ndarray


@dataclass
class _Barrier:
    count: int
    initialised: int
    """The stamp of that."""
    missing: int
    """Arrivals, in this phase."""
    phase: int = 0
    expected: int = 0
    boxes: list[_Pieces] = field(default_factory=list)


class Copies:
    def __init__(self, memories: Memories) -> None:
        self._memories, self._stamps = memories, memories.stamps
        self._committed = np.zeros(len(memories.launch.threads), np.int64)
        self._flying: list[tuple[_Pieces, np.ndarray, np.ndarray]] = []
        """With the thread of each piece, and its group among that thread's."""
        self._barriers: dict[int, _Barrier] = {}
        self._blocked: Issue | None = None

    def _take_off(self, issue: Issue, pieces: _Pieces) -> None:
        granules, now = self._stamps.granules(pieces.offsets, pieces.data.shape[1], pieces.stamps)
        self._stamps.require_order(issue, granules, now, is_write=True)
        self._stamps.cells[granules, WRITE] = now | FLYING
        is_alone = self._stamps.cells[granules, WRITE] == now | FLYING
        issue.require(is_alone.all(), "another thread copies to the same place", "race")

    def _land(self, pieces: _Pieces, tick: int) -> None:
        offsets, data, stamps = pieces
        self._memories.bytes[offsets[:, None] + np.arange(data.shape[1])] = data
        granules, now = self._stamps.granules(offsets, data.shape[1], stamps % TICK | tick)
        self._stamps.cells[granules, WRITE] = now

    def start(self, issue: Issue) -> None:
        memories, size, sources = self._memories, int(issue.scalar(2)[0]), issue.scalar(1)
        wanted = issue.scalar(3) if len(issue.operands) > 3 else issue.scalar(2)
        issue.require(
            np.isin(wanted, (0, size)), "the simulator copies a whole piece or none of it"
        )
        offsets, reads = memories.offsets(issue, issue.scalar(0), size), wanted > 0
        data = np.zeros((len(offsets), size), memories.bytes.dtype)
        if reads.any():
            array = memories.array_at(issue, int(sources[reads][0]))
            data[reads] = memories.read_global(
                issue, array, sources[reads], size, issue.stamps[reads]
            )
            if memories.tally:
                accesses = issue.threads[reads], sources[reads]
                memories.tally.instruction(issue.site, array.name, "global", size, *accesses)
        memories.count(issue, np.arange(len(offsets)), offsets, size)
        self._take_off(issue, pieces := _Pieces(offsets, data, issue.stamps))
        self._flying.append((pieces, issue.threads, self._committed[issue.threads]))

    def commit(self, issue: Issue) -> None:
        self._committed[issue.threads] += 1

    def wait(self, issue: Issue) -> None:
        """What lands is then the waiting thread's write, which the others see after a barrier."""
        done, flying, self._flying = np.zeros_like(self._committed), self._flying, []
        done[issue.threads] = self._committed[issue.threads] - issue.scalar(0)
        for pieces, threads, groups in flying:
            if (lands := groups < done[threads]).any():
                self._land(_Pieces(*(part[lands] for part in pieces)), issue.launch.context.phase)
            if not lands.all():
                rest = _Pieces(*(part[~lands] for part in pieces))
                self._flying.append((rest, threads[~lands], groups[~lands]))

    def initialise(self, issue: Issue) -> None:
        offsets = self._memories.offsets(issue, issue.scalar(0), 8).tolist()
        for offset, count, stamp in zip(offsets, issue.scalar(1).tolist(), issue.stamps.tolist()):
            self._barriers[offset] = _Barrier(count, stamp, count)

    def _barriers_at(self, issue: Issue, position: int) -> list[_Barrier]:
        """One for each thread."""
        offsets = self._memories.offsets(issue, issue.scalar(position), 8).tolist()
        issue.require(self._barriers.keys() >= {*offsets}, "its mbarrier is not initialised")
        barriers = [self._barriers[offset] for offset in offsets]
        moved = np.array([each.initialised for each in barriers]) ^ issue.stamps
        message = "no barrier comes between that and its mbarrier's initialisation"
        issue.require((moved < 1 << 16) | (moved >= TICK), message, "race")
        return barriers

    def invalidate(self, issue: Issue) -> None:
        idle = np.array([not barrier.boxes for barrier in self._barriers_at(issue, 0)])
        issue.require(idle, "nothing has waited for that mbarrier's copies", "missing wait")
        for offset in self._memories.offsets(issue, issue.scalar(0), 8).tolist():
            self._barriers.pop(offset, None)

    def arrive(self, issue: Issue) -> None:
        for barrier, size in zip(self._barriers_at(issue, 1), issue.scalar(2).tolist()):
            message = "nothing has waited for the mbarrier's last phase"
            issue.require(barrier.missing > 0, message, "missing wait")
            barrier.missing, barrier.expected = barrier.missing - 1, barrier.expected + size

    def start_box(self, issue: Issue) -> None:
        memories, launch = self._memories, issue.launch
        issue.require(issue.scalar(0) % 128 == 0, "its box is not aligned", "misaligned access")
        for row, barrier in enumerate(self._barriers_at(issue, 2)):
            number, *corner = issue.vector(1)[row].tolist()
            described = launch.kernel.tensor_maps[number]
            array = next(each for each in launch.arrays if each.position == described.argument)
            # The contiguous dimension runs fastest, as in shared memory.
            steps = np.indices(described.box[::-1]).reshape(len(corner), -1)[::-1].T
            indices = steps + np.array(corner).astype(np.int32)
            issue.require(indices[0, 0] % 8 == 0, "its source is not aligned", "misaligned access")
            inside = ((indices >= 0) & (indices < described.sizes)).all(axis=1)
            sources = array.span.address + 2 * (indices[inside] @ described.strides)
            data = np.zeros((len(indices), 2), memories.bytes.dtype)
            data[inside] = memories.read_global(issue, array, sources, 2, issue.stamps[row])
            addresses = swizzled(
                issue.scalar(0)[row] + 2 * np.arange(len(data)), 2 * described.box[0]
            )
            stamps = np.full(len(data), issue.stamps[row])
            barrier.boxes.append(_Pieces(memories.offsets(issue, addresses, 2), data, stamps))
            self._take_off(issue, barrier.boxes[-1])

    def wait_for_phase(self, issue: Issue) -> np.ndarray:
        """What lands is visible to all at once, so it is stamped with the block's first tick."""
        barriers, parities = self._barriers_at(issue, 1), issue.scalar(2).tolist()
        for barrier, parity in zip(barriers, parities):
            if barrier.phase % 2 != parity or barrier.missing:
                continue
            if barrier.expected == sum(box.data.nbytes for box in barrier.boxes):
                while barrier.boxes:
                    self._land(barrier.boxes.pop(), issue.launch.context.began)
                barrier.phase += 1
                barrier.missing, barrier.expected = barrier.count, 0
        going = np.array([each.phase % 2 != parity for each, parity in zip(barriers, parities)])
        self._blocked = self._blocked if going.all() else issue
        return going

    def require_progress(self, sites: Sequence[int]) -> None:
        """No thread can go on, and some wait at these sites."""
        if (issue := self._blocked) and issue.stamps[0] & 0xFFFF in sites:
            issue.require(False, "nothing will complete that phase of its mbarrier", "deadlock")
