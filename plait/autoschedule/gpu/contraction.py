"""Tiles a contraction: a block's operands go through shared memory, and a thread's sums stay in
registers. Each element takes its terms in order.

for each block, and each of its threads:
  for each run of terms:     the threads copy the run's part of both operands, together
    for each term:           a thread updates its tile
  the epilogue, on the tile
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, prod
from typing import NamedTuple

from plait.autoschedule.gpu.writer import (
    SHARED_BYTES,
    THREADS,
    GpuWriter,
    is_aligned,
    share,
    shares,
)
from plait.autoschedule.survey import Epilogue, Survey, sole_dimension
from plait.nest.affine import Affine
from plait.nest.reductions import factors
from plait.nest.tree import Access, Stage
from plait.targets.gpu import VECTOR_BYTES

_SIDE = 16
"""Threads along each side of a block's tile."""

_RUN = 16
"""Terms between two copies, for the largest tiles. Smaller ones take more, to outlast a load."""

_UNPADDED_BYTES = SHARED_BYTES * 2 // 3
"""Of one run's copies. Their layouts have gaps."""

_UNROLLED = 1024
"""The most multiply-adds in a row."""

_FEWEST_RUNS = 4
"""From this many runs, each one's operands are loaded while the run before is in use."""

_CHEAP = 8
"""A producer of this cost is computed in the copy, although each block that needs it does so."""


class Sides(NamedTuple):
    """The axes along which only one operand moves, the innermost first."""

    across: list[str]
    down: list[str]


def sides_of(survey: Survey, innermost: str | None = None) -> Sides | None:
    """None unless the stage is a contraction in which a tile reuses both operands. Threads next to
    each other go along `innermost`, which by default is the result's last axis."""
    stage, operands = survey.stage, factors(survey.stage)
    spatial = survey.long(stage.spatial)[::-1]
    if operands is None:
        return None
    first, second = ([a for a in spatial if a not in side.variables] for side in operands)
    first, second = (
        [a for a in own if a not in other] for own, other in ((first, second), (second, first))
    )
    if min(survey.points(first), survey.points(second), survey.points(stage.reduction)) < 4:
        return None
    if any(not limit.variables.isdisjoint([*first, *second]) for limit in stage.terms):
        return None
    innermost = innermost or spatial[0]
    across, down = (second, first) if innermost in second else (first, second)
    return Sides(sorted(across, key=lambda axis: axis != innermost), down)


class Contraction:
    def __init__(
        self,
        write: GpuWriter,
        survey: Survey,
        sides: Sides,
        is_free: Callable[[Stage], bool],
        epilogue: Epilogue | None,
    ) -> None:
        self.write, self.survey, self.sides = write, survey, sides
        self.is_free, self.epilogue = is_free, epilogue
        size = survey.bytes_each(survey.stage.accesses[0])
        options = [n for n in (8, 4)[size > 4 :] if self._has_room(n, 1)] + [2]
        usual = next(filter(self._fills_card, options), options[-1])
        self.points = write.choose(survey.stage, "points", usual, options)
        self.across, self.down, self.own = self._shape(self.points)

    def _shape(self, points: int) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
        """The threads along the axes of each side, and the points of each thread."""
        static = self.survey.static
        own = {side[0]: share(static[side[0]], points, 4) for side in self.sides}

        def counts(axes: list[str]) -> dict[str, int | None]:
            return {a: (size := static[a]) and -(-size // own.get(a, 1)) for a in axes}

        down = shares(counts(self.sides.down), _SIDE, _SIDE)
        most = min(THREADS // prod(down.values()), 4 * _SIDE)
        across = shares(counts(self.sides.across), most, _SIDE)
        return across, down, own

    def _tile(self, points: int) -> dict[str, int]:
        parts = self._shape(points)
        return {a: prod(part.get(a, 1) for part in parts) for a in self.survey.stage.spatial}

    def _fills_card(self, points: int) -> bool:
        blocks = prod(-(-self.survey.extents[a] // size) for a, size in self._tile(points).items())
        threads = prod(count for side in self._shape(points)[:2] for count in side.values())
        # Whole blocks that leave a few multiprocessors idle still beat those of smaller tiles.
        wanted = self.write.target.multiprocessors * (0.9 if threads == THREADS else 1)
        return blocks * threads >= wanted * THREADS

    def schedule(self) -> None:
        write, survey, stage = self.write, self.survey, self.survey.stage
        loops = write.loops(stage.name)
        root, axes = self.epilogue or (survey, {axis: axis for axis in stage.spatial})
        shape = (
            {axes[a]: n for a, n in part.items()} for part in (self.across, self.down, self.own)
        )
        # A vector from shared memory takes half as long if each thread shares it with a neighbour.
        in_pairs = write.whether(stage, "pairs", True)
        cut, x = write.cut(root, *shape, in_pairs=in_pairs), self.sides.across[0]
        lanes = self.own[x]
        is_whole = lanes in (2, 4, 8) and (survey.static[x] or 1) % lanes == 0
        outside = (a for a in root.stage.accesses if a.buffer not in stage.writes)
        accesses = outside if self.epilogue else stage.accesses[:1]
        vector = is_whole and all(is_aligned(root, a, axes[x], min(lanes, 4)) for a in accesses)
        if self.epilogue:
            write("compute_at", stage.name, cut.thread)
            write.in_registers(
                root.stage.name, cut.own.values(), cut.own[axes[x]] if vector else None
            )
            tile = [loops[axis] for axis in stage.spatial if self.own.get(axis, 1) > 1]
        else:
            write.accumulate(survey, cut, x if vector else None)
            tile = list(cut.own.values())

        first, *window = survey.long(stage.reduction)
        run = self._run(first, window)
        runs, term = write("split", loops[first], run)
        write.in_registers(stage.name, tile)
        ahead = write.target.has("sm_80") and survey.extents[first] > (_FEWEST_RUNS - 1) * run
        products = prod(self.own.values())
        counts = [(term, run), *((loops[axis], survey.static[axis]) for axis in window)]
        for loop, count in reversed(counts):
            # Only a cache that is loaded ahead lets a ragged tile's threads leave out their tests.
            if (products := products * (count or inf)) <= _UNROLLED // (1 if ahead else 4):
                write("unroll", loop)
        for access in (copied := self._copied()):
            self._copy(access, runs, None if window else term, ahead)
        if copied and ahead:
            write("pipeline", runs, write.choose(stage, "depth", 1, (1, 2, 3)))
        write.require_modest(stage.name, min(SHARED_BYTES * (1 + ahead), write.target.shared_bytes))

    def _run(self, first: str, window: list[str]) -> int:
        """The trips of the first reduction axis between two copies."""
        survey, stage = self.survey, self.survey.stage
        most = max(survey.points(stage.reduction) // _FEWEST_RUNS, _RUN)
        usual = min(_RUN * 8 // self.points, most)
        terms = self.write.choose(stage, "terms", usual, (16, 32, 64, 128))
        run = max(terms // survey.points(window), 1)
        while run > 1 and not self._has_room(self.points, run):
            run //= 2
        return share(survey.static[first], run, 4)

    def _has_room(self, points: int, run: int) -> bool:
        """Whether shared memory holds what a block reads in one run."""
        first, *window = self.survey.long(self.survey.stage.reduction)
        trips = self._tile(points) | {first: run} | {a: self.survey.extents[a] for a in window}

        def reach(index: Affine) -> int:
            return 1 + sum(abs(index.coefficient(axis)) * (n - 1) for axis, n in trips.items())

        sizes = ((self.survey.bytes_each(a), filter(None, a.indices)) for a in self._copied())
        return sum(size * prod(map(reach, indices)) for size, indices in sizes) <= _UNPADDED_BYTES

    def _copied(self) -> list[Access]:
        """An access to each buffer that only one of the factors reads, at affine indices."""
        operands = factors(self.survey.stage)
        assert operands
        first, second = operands
        loads = self.survey.loads
        gathered = {access.buffer for access in loads if None in access.indices}
        own = (
            side.reads - other.reads - gathered
            for side, other in ((first, second), (second, first))
        )
        return [*{a.buffer: a for names in own for a in loads if a.buffer in names}.values()]

    def _copy(self, access: Access, runs: str, term: str | None, ahead: bool) -> None:
        """`term` is the loop over a run's terms, if there is just one."""
        write, name = self.write, access.buffer
        source = write.program.buffers[name]
        copy = write("cache_read", name, runs, "shared")
        lanes, last = VECTOR_BYTES // self.survey.bytes_each(access), len(source.shape) - 1
        own = ((sole_dimension(access, axis), points) for axis, points in self.own.items())
        dimension, points = next(((d, n) for d, n in own if d is not None), (last, 1))
        is_sole = [each.buffer for each in self.survey.loads].count(name) == 1
        in_vectors = bool(term and is_sole and lanes > 1 and points % lanes == 0)
        if in_vectors and points > lanes:
            write.interleave(copy, dimension, points, lanes)
        elif dimension != last:
            # A thread reads its part in whole vectors, and the copy's columns miss each other.
            write.pad(copy, dimension, lanes)
        self._compute_in_copy(name, copy)
        if in_vectors:
            loop = [*write.loops(write("cache_read", copy, term)).values()][dimension]
            vectors, vector = write("split", loop, lanes)
            write("unroll", vectors)
            write("vectorize", vector)
        if ahead:
            return  # A copy that is loaded ahead finds its own vectors.
        survey = write.survey(copy)
        axis = survey.stage.axes[-1] if source.shape else ""
        is_whole = bool(axis) and write.held(copy)[copy][-1] % lanes == 0
        if is_whole and lanes > 1 and all(is_aligned(survey, a, axis, lanes) for a in survey.loads):
            write("vectorize", write("split", write.loops(copy)[axis], lanes)[1])

    def _compute_in_copy(self, buffer: str, copy: str) -> None:
        """A padding or a cast then needs no launch, and no buffer."""
        program = self.write.program
        for stage in program.stages:
            if (
                stage.writes == {buffer}
                and stage.pure
                and not stage.reduction
                and self.is_free(stage)
            ):
                readers = {other.name for other in program.stages if buffer in other.reads}
                if readers == {copy} and Survey(stage, program).cost <= _CHEAP:
                    self.write("inline", stage.name)
