"""Writes the directives that give loops to a GPU's blocks and threads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from xdsl.ir.affine import AffineExpr

from plait.analysis.checker.bindings import check_bindings
from plait.autoschedule.survey import Survey, rounded_up
from plait.autoschedule.writer import Writer
from plait.nest.tree import Access
from plait.support.errors import ScheduleError
from plait.targets import GpuTarget
from plait.transforms.derive import derive, derive_node
from plait.transforms.directives import Scheduling
from plait.transforms.launches import Plan

THREADS = 256
"""A block's, unless the work is too small. Each can then have all 255 registers."""

BUSY = 1024
"""Threads for each multiprocessor, past which a thread does better to take several points."""

SHARED_BYTES = 48 * 1024
"""A block that takes no more leaves room for others on its multiprocessor."""

_PRIVATE_BYTES = 16 * 1024
"""A card sets local memory aside for every thread that it can hold, used or not."""

WINDOW = 27
"""A reduction of up to this many terms is unrolled."""


class Cut(NamedTuple):
    """The loops of a stage that has been cut into tiles."""

    block: str
    thread: str
    """The innermost loop on threads."""
    own: dict[str, str]
    """For each axis of which a thread has several points, the loop over those."""


def share(count: int | None, most: int, unit: int = 1) -> int:
    """How many of `count` things to take at once: near to `most`, with little waste in the last
    lot, and a multiple of `unit` if that costs little."""
    if count is None or count <= most:
        return max(count or most, 1)

    def waste(size: int) -> float:
        return rounded_up(count, size) / count + 0.1 * (size % unit > 0) + 0.1 * (1 - size / most)

    return min(range(most // 2 + 1, most + 1), key=waste)


def shares(counts: Mapping[str, int | None], most: int, unit: int = 1) -> dict[str, int]:
    """Divide up to `most` threads among axes, the first as many as it can use."""
    found = {}
    for axis, count in counts.items():
        found[axis] = share(count, most, unit)
        most //= found[axis]
    return found


def is_aligned(survey: Survey, access: Access, axis: str, lanes: int) -> bool:
    """Whether a run of `lanes` points along an axis makes one access, or one whole vector's."""
    stride, rest = survey.stride(access, axis), survey.offset(access).without(axis)
    if any(axis in condition.variables for condition in access.conditions):
        return False
    whole_rows = None not in access.indices or survey.extents[axis] % lanes == 0
    return stride == 0 or (stride == 1 and (rest % lanes).value == 0 and whole_rows)


class GpuWriter(Writer):
    def __init__(self, scheduling: Scheduling, target: GpuTarget) -> None:
        super().__init__(scheduling)
        self.target = target

    def bind(self, loops: Sequence[str], axis: str) -> str:
        """Bind adjacent loops as one, and return its name."""
        for loop in loops:
            self("bind", loop, axis)
        return self.joined(loops)

    def cut(
        self,
        survey: Survey,
        across: Mapping[str, int],
        down: Mapping[str, int],
        own: Mapping[str, int],
        in_pairs: bool = False,
    ) -> Cut:
        """Give a stage's tiles to blocks. `across` and `down` have the threads that each axis gets
        along x and y, the fastest first, and `own` each thread's points. With `in_pairs`,
        neighbouring threads take two rows in turn."""
        stage, threads = survey.stage, {**across, **down}
        loops, blocks, teams, inner = self.loops(stage.name), [], {}, {}
        for axis in stage.spatial:
            loop, count, points = loops[axis], threads.get(axis, 1), own.get(axis, 1)
            is_first = axis == next(iter(across))
            if count * points == 1 and not is_first:
                blocks.append(loop)
                continue
            if survey.static[axis] is None or count * points < survey.extents[axis] or is_first:
                around, loop = self("split", loop, count * points)
                blocks.append(around)
            if points == 1:
                teams[axis] = loop
            elif count == 1 and not is_first:
                inner[axis] = loop
            else:
                teams[axis], inner[axis] = self("split", loop, points)
        x, y = ([teams[a] for a in reversed([*side]) if a in teams] for side in (across, down))
        terms = [loops[axis] for axis in stage.reduction]
        sides = {"thread.y": y, "thread.x": x}
        if in_pairs and y and self.trips(y[-1]) % 2 == 0:
            y[-1], pair = self("split", y[-1], 2)
            sides = {"thread.z": y, "thread.y": x, "thread.x": [pair]}
        self.order(stage.name, [*blocks, *chain(*sides.values()), *terms, *inner.values()])
        block = self.bind(blocks, "block.x")
        bound = [self.bind(side, axis) for axis, side in sides.items() if side]
        return Cut(block, bound[-1], inner)

    def in_registers(self, stage: str, loops: Iterable[str], vector: str | None = None) -> None:
        """Make these a stage's innermost loops, and unroll them, but for one that is a vector."""
        unrolled = [loop for loop in loops if loop != vector]
        self.order(stage, [*unrolled, *([vector] if vector else [])])
        for loop in unrolled:
            self("unroll", loop)
        if vector:
            self("vectorize", vector)

    def accumulate(self, survey: Survey, cut: Cut, vector: str | None) -> None:
        """Keep a reduction's running values in its thread, where `vector` may name an axis."""
        back = self("cache_write", survey.stage.name, cut.thread)
        loops = dict(zip(survey.stage.spatial, self.loops(back).values()))
        self.in_registers(back, [loops[axis] for axis in cut.own], vector and loops[vector])

    def put_first(self, buffer: str, dimension: int) -> None:
        self._lay_out(buffer, dimension, [AffineExpr.dimension(dimension)], [])

    def pad(self, buffer: str, last: int, cells: int) -> None:
        """Lay a buffer out with one dimension innermost, and some cells between its rows."""
        self._lay_out(buffer, last, [], [AffineExpr.dimension(last) + cells])

    def round_rows(self, buffer: str, last: int, unit: int) -> None:
        """Lay a buffer out with one dimension innermost, in rows of a multiple of `unit` cells."""
        moved = AffineExpr.dimension(last)
        self._lay_out(buffer, last, [], [moved // unit, moved % unit])

    def interleave(self, buffer: str, last: int, points: int, lanes: int) -> None:
        """Where each thread reads `points` adjacent elements along a dimension, put the threads'
        first vectors side by side, then their second, and so on. Those miss each other's banks."""
        rank, moved = len(self.program.buffers[buffer].shape), AffineExpr.dimension(last)
        # The gaps are for the threads that fill it, which go along its rows or down its columns.
        gap = 4 if last == rank - 1 else 1
        parts = moved // lanes % (points // lanes), moved // points + gap, moved % lanes
        self._lay_out(buffer, last, [], parts)

    def require_modest(self, stage: str, shared_bytes: int = SHARED_BYTES) -> None:
        """Refuse the plan for a stage's nest if a launch of it would be too large."""
        nests = derive_node(self.program.nests[stage], self.program)
        for nest in nests:  # The plan has not been checked yet, and only a sound launch has a size.
            check_bindings(nest, self.program)
        for launch in Plan(derive(self.program), nests).launches.values():
            launch.require_within(self.target)
            shared, private = launch.memory()
            if shared > shared_bytes or private > _PRIVATE_BYTES:
                message = f"it needs {shared:,} bytes for a block, and {private:,} for a thread"
                raise ScheduleError(message)
