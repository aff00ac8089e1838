"""`wgmma`, whose results exist, and whose reads of shared memory end, only at its wait.

Until then each accumulator holds a *ticket*: a NaN that names the instruction. Another `wgmma` may
take a ticket, and the wait exchanges it for the value. One that does neither was used too early.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from plait.runtime.simulator.instructions.issue import Issue
from plait.runtime.simulator.instructions.matrices import TYPES, dealt, gathered, unpacked
from plait.runtime.simulator.instructions.memories import Memories, swizzled
from plait.runtime.simulator.instructions.stamps import FLYING, READ, SECOND_READ, WRITE
from plait.runtime.simulator.native import TICK
from plait.targets.simulated_code import InstructionSite

WARPGROUP = 128
_TICKET, _MOST_TICKETS = 0x7FD80000, 1 << 12
"""A ticket adds its number << 7, and the register's position."""
_WIDTHS = {1: 128, 2: 64, 3: 32}


@dataclass
class _Running:
    issue: Issue
    warpgroup: int
    group: int
    granules: np.ndarray


class Warpgroups:
    def __init__(self, memories: Memories) -> None:
        self._memories, self._stamps = memories, memories.stamps
        count = len(memories.launch.threads) // WARPGROUP
        self._committed, self._fenced = np.zeros(count, int), np.zeros(count, bool)
        self._running: list[_Running] = []
        self._tickets: dict[int, tuple[_Running, np.ndarray]] = {}
        self._issued = 0
        self._readers = np.zeros(len(self._stamps.cells), np.int32)
        """How many running instructions read each granule."""
        sites = memories.launch.kernel.sites
        self._is_bulk = np.array(
            [isinstance(s, InstructionSite) and ".bulk." in s.text for s in sites]
        )

    def fence(self, issue: Issue) -> None:
        self._fenced[issue.threads // WARPGROUP] = True

    def commit(self, issue: Issue) -> None:
        self._committed[issue.threads[::WARPGROUP] // WARPGROUP] += 1

    def start(self, issue: Issue) -> None:
        form = re.fullmatch(r".*\.m64n(\d+)k16\.f32\.(f16|bf16)\.\2", issue.name)
        scales = [issue.scalar(position) for position in (3, 4, 5)]
        issue.require(
            bool(form) and np.all(np.equal(scales, 1)),
            "the simulator does not know that form of it",
        )
        assert form is not None
        columns, element = int(form[1]), form[2]
        issue.require(len(issue.operands[0]) == columns // 2, "its registers do not fit its shape")
        in_registers, registers = len(issue.operands[1]) > 1, issue.vector(0)
        for first in range(0, len(issue.threads), WARPGROUP):
            own, warpgroup = slice(first, first + WARPGROUP), int(issue.threads[first]) // WARPGROUP
            running = _Running(issue, warpgroup, self._committed[warpgroup], np.empty(0, np.int64))
            sums = self._exchanged(registers[own], running=True)
            is_chained = not np.array_equal(sums, registers[own])
            message = "no wgmma.fence comes after its registers were written"
            issue.require(is_chained or self._fenced[warpgroup], message, "missing fence")
            with np.errstate(all="ignore"):
                b = self._matrix(running, first, 2, len(issue.operands) - 1, columns, element)
                if in_registers:
                    a = gathered(unpacked(issue.vector(1)[own], element), 2, 2)
                else:
                    a = self._matrix(running, first, 1, 6, 64, element).reshape(4, 16, 16)
                values = dealt(gathered(unpacked(sums, "f32"), 2, 2) + a @ b.T, "f32")
            self._issued += 1
            ticket = _TICKET + (self._issued % _MOST_TICKETS << 7)
            registers[own] = ticket + np.arange(columns // 2)
            self._tickets[ticket] = running, values
            self._running.append(running)
        issue.put(0, registers)

    def _matrix(
        self, running: _Running, row: int, operand: int, flag: int, size: int, element: str
    ) -> np.ndarray:
        """What a descriptor describes, with the 16 terms along its rows."""
        issue, memories, stamps = running.issue, self._memories, self._stamps
        descriptors = issue.scalar(operand)[row : row + WARPGROUP]
        word = int(descriptors[0])
        issue.require((descriptors == word).all(), "the threads' descriptors differ")
        start, leading, stride = ((word >> bit & 0x3FFF) << 4 for bit in (0, 16, 32))
        width = _WIDTHS.get(word >> 62 & 3, 0)
        issue.require(width > 0, "the simulator knows only swizzled descriptors")
        along, terms = np.indices((size, 16))
        if issue.scalar(flag)[0]:
            panel, column = np.divmod(2 * along, width)
            addresses = start + panel * leading + column + terms // 8 * stride + terms % 8 * width
        else:
            addresses = start + along // 8 * stride + along % 8 * width + 2 * terms
        offsets = memories.offsets(issue, swizzled(addresses, width), 2)
        granules, now = stamps.granules(offsets, 2, issue.stamps[row])
        stamps.require_order(issue, granules, now, is_write=False)
        written = stamps.cells[granules, WRITE]
        is_fenced = memories.fenced[written % TICK >> 16] >= written - written % TICK
        message = "the writer of its operand has made no fence.proxy.async since"
        issue.require((is_fenced | self._is_bulk[written & 0xFFFF]).all(), message, "missing fence")
        stamps.cells[granules, READ] = now | FLYING
        np.add.at(self._readers, granules, 1)
        running.granules = np.concatenate([running.granules, granules])
        return memories.bytes.view(TYPES[element])[offsets // 2].astype(np.float64)

    def _exchanged(self, registers: np.ndarray, running: bool) -> np.ndarray:
        """One warpgroup's registers with values for tickets, perhaps only those that are done."""
        registers, tickets = registers.copy(), registers[0] & ~127
        for ticket in self._tickets.keys() & {*tickets.tolist()}:
            source, values = self._tickets[ticket]
            if running or not any(source is each for each in self._running):
                columns = tickets == ticket
                registers[:, columns] = values[:, registers[0, columns] & 127]
                del self._tickets[ticket]
        return registers

    def wait(self, issue: Issue) -> None:
        for first in range(0, len(issue.threads), WARPGROUP):
            warpgroup, stamp = int(issue.threads[first]) // WARPGROUP, int(issue.stamps[first])
            done = self._committed[warpgroup] - issue.scalar(0)[0]
            running, self._running = self._running, []
            for each in running:
                if each.warpgroup == warpgroup and each.group < done:
                    self._release(each, stamp - (stamp & 0xFFFF) + (each.issue.stamps[0] & 0xFFFF))
                else:
                    self._running.append(each)
            self._fenced[warpgroup] = False
            own = issue.words[first : first + WARPGROUP]
            own[:] = self._exchanged(own, running=False)

    def _release(self, finished: _Running, stamp: int) -> None:
        """It has read until now, as far as any other warp knows. So two threads' stamps stay."""
        np.subtract.at(self._readers, finished.granules, 1)
        free = finished.granules[self._readers[finished.granules] == 0]
        self._stamps.cells[free, READ] = stamp
        self._stamps.cells[free, SECOND_READ] = stamp + (32 << 16)

    def require_collected(self) -> None:
        """The block has ended."""
        for source, _ in self._tickets.values():
            source.issue.require(False, "nothing waits before its results are used", "missing wait")
