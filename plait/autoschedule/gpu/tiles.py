"""Maps a stage to a thread for each point or small tile, with the producers that follow its tiles.

Neighbouring threads write neighbouring elements. What they would read with a stride goes through
shared memory. A producer is kept in registers, unless its halo is worth sharing in the block.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

from plait.autoschedule.gpu.writer import (
    BUSY,
    SHARED_BYTES,
    THREADS,
    WINDOW,
    Cut,
    GpuWriter,
    is_aligned,
    share,
    shares,
)
from plait.autoschedule.members import Follows, Members
from plait.autoschedule.survey import Survey, sole_dimension
from plait.nest.tree import Access, Stage
from plait.targets.gpu import VECTOR_BYTES, WARP

_WIDEST_HALO = 8
_MOST_HELD = 128
"""Elements of its producers that a thread may keep in registers."""

_WORTH_STAGING = 16_384
"""Points of a stage from which a copy through shared memory repays its barrier."""


class _Strided(NamedTuple):
    """A load that neighbouring threads would make far apart."""

    survey: Survey
    access: Access
    along: str
    """The reader's axis along which it runs through memory."""


class Tiles(Members):
    write: GpuWriter

    def __init__(
        self, write: GpuWriter, root: Survey, is_free: Callable[[Stage], bool], staging: bool
    ) -> None:
        super().__init__(write, root, is_free)
        stored = root.stores[0]
        self.x = min(reversed(self.axes or root.stage.spatial), key=partial(root.stride, stored))
        self.strided = {each.access.buffer: each for each in self._strided()} if staging else {}

    def objection(self, survey: Survey, follows: Mapping[str, Follows]) -> str | None:
        if missing := [a for a in self.axes if a not in follows or follows[a].halo > _WIDEST_HALO]:
            return f"a tile along {missing[0]} does not read just a tile of it"
        rest = set(survey.stage.spatial) - {each.axis for each in follows.values()}
        if survey.points(rest) * prod(each.scale for each in follows.values()) > WINDOW:
            return "each thread would compute too much of it"
        return None

    def _own(self, survey: Survey, axis: str) -> str | None:
        follows = self.follows[survey.stage].get(axis)
        return follows and follows.axis

    def _halo(self, axis: str) -> float:
        return max(each[axis].halo for each in self.follows.values()) if self.axes else 0

    def _outside(self, survey: Survey) -> list[Access]:
        """Its accesses to memory."""
        held = self.member_buffers
        return [access for access in survey.stage.accesses if access.buffer not in held]

    def _strided(self) -> Iterator[_Strided]:
        for survey in self.everyone:
            x, others = self._own(survey, self.x), survey.long(survey.stage.axes)
            for access in (a for a in self._outside(survey) if a in survey.loads):
                if not x or None in access.indices or survey.points() < _WORTH_STAGING:
                    continue
                along = next((a for a in others if survey.stride(access, a) == 1), None)
                is_far = 4 < survey.stride(access, x) < float("inf")
                if is_far and along and access.buffer not in self.root.stage.writes:
                    yield _Strided(survey, access, along)

    def _is_table(self, load: _Strided) -> bool:
        """Whether a block reads the same few elements of it for each row of its tile."""
        survey, moving = load.survey, load.survey.offset(load.access).variables
        is_short = survey.points(survey.stage.reduction) <= WINDOW
        return is_short and moving <= {self._own(survey, self.x), *survey.stage.reduction}

    @cached_property
    def lanes(self) -> int:
        """How many points along x a thread takes as one vector."""
        sizes = [s.bytes_each(a) for s in self.everyone for a in self._outside(s)]
        lanes = min(VECTOR_BYTES // max(sizes, default=VECTOR_BYTES), 8)
        tables = {name for name, load in self.strided.items() if self._is_table(load)}
        if not self.axes or (self.root.static[self.x] or 1) % lanes or self._spare() < lanes:
            return 1
        for survey in self.everyone:
            follows = self.follows[survey.stage][self.x]
            ragged = any(follows.axis in term.variables for term in survey.stage.terms)
            direct = (a for a in self._outside(survey) if a.buffer not in tables)
            aligned = all(is_aligned(survey, a, follows.axis, lanes) for a in direct)
            if ragged or not aligned or (follows.scale, follows.halo) != (1, 0):
                return 1
        return lanes

    def _spare(self) -> int:
        """How many points a thread can take with the card still full."""
        return self.root.points(self.axes) // (BUSY * self.write.target.multiprocessors)

    def _shape(self, rows: int) -> tuple[dict[str, int], dict[str, int]]:
        """The threads of a block along each axis, and the points of a thread. It takes up to so
        many rows of a stencil."""
        root, x, lanes = self.root, self.x, self.lanes
        others = [axis for axis in reversed(self.axes) if axis != x]
        turning = [
            a
            for a in others
            if any(self._own(s.survey, a) == s.along for s in self.strided.values())
        ]
        sliding = [axis for axis in others if self._halo(axis)]
        order = list(
            dict.fromkeys([*turning, *(a for a in others if a not in sliding[:1]), *others])
        )
        budget = root.points(self.axes) // (lanes * 2 * self.write.target.multiprocessors)
        budget = min(max(1 << budget.bit_length() >> 1, 2 * WARP), THREADS)
        own = {x: lanes}
        if turning:
            budget, own[turning[0]] = THREADS, self._points(8 if self._spare() >= 8 else 4)
        elif sliding and self._spare() > lanes:
            own[sliding[0]] = share(root.static[sliding[0]], rows)
        elif others and lanes == 1 and self._spare() >= 4 and not self._has_long_terms():
            long = next((axis for axis in others if root.extents[axis] >= 2 * WARP), others[-1])
            own[long] = share(root.static[long], self._points(8 if self._spare() >= 32 else 4))
        if any(not self._is_table(load) for load in self.strided.values()) and not turning:
            budget = min(budget, THREADS // 2)

        def count(axis: str) -> int | None:
            size = root.static[axis]
            return size and -(-size // own.get(axis, 1))

        is_square = turning or self._shares(own) or any(map(self._is_table, self.strided.values()))
        wide = share(count(x), WARP if is_square and others else budget, max(8 // lanes, 1))
        return {x: wide} | shares({axis: count(axis) for axis in order}, budget // wide), own

    def _points(self, usual: int) -> int:
        return self.write.choose(self.root.stage, "points", usual, (1, 2, 4, 8, 16))

    def _fits(self, threads: Mapping[str, int], own: Mapping[str, int]) -> bool:
        """Whether the producers' tiles, if the block shares them, leave room for other blocks."""
        sides = {axis: count * own.get(axis, 1) for axis, count in threads.items()}
        size = sum(
            prod((sides[a] + each.halo) * each.scale for a, each in self.follows[m.stage].items())
            * m.bytes_each(m.stores[0])
            for m in self.members
        )
        return size <= SHARED_BYTES or not self._shares(own)

    def _has_long_terms(self) -> bool:
        return any(survey.points(survey.stage.reduction) > WINDOW for survey in self.everyone)

    def _shares(self, own: Mapping[str, int]) -> bool:
        """Whether threads that each computed their own halos would repeat or hold too much."""
        once = repeated = held = 0.0
        for survey in self.everyone:
            follows = self.follows[survey.stage]
            points = prod((own.get(a, 1) + each.halo) * each.scale for a, each in follows.items())
            least = prod(own.get(a, 1) * each.scale for a, each in follows.items())
            each = (1 + survey.cost) * survey.points(survey.stage.reduction)
            once, repeated, held = once + least * each, repeated + points * each, held + points
        return repeated > 2.5 * once or held > _MOST_HELD

    def schedule(self) -> None:
        write, root, x = self.write, self.root, self.x
        rows = (1, 2, 4, 8, 16) if any(map(self._halo, self.axes)) else ()
        most = write.choose(root.stage, "rows of a stencil", 8 if self.lanes == 1 else 4, rows)
        shapes = (self._shape(most >> n) for n in range(most.bit_length()))
        threads, own = next((shape for shape in shapes if self._fits(*shape)), self._shape(1))
        down = {axis: count for axis, count in threads.items() if axis != x}
        terms = {survey.stage: write.loops(survey.stage.name) for survey in self.everyone}
        cut = write.cut(root, {x: threads[x]}, down, own)
        shares_halos = self._shares(own)
        in_block = [
            member
            for member in self.members
            if shares_halos and any(each.halo for each in self.follows[member.stage].values())
        ]
        for member in self.members:
            write("compute_at", member.stage.name, cut.block if member in in_block else cut.thread)
        held = write.held(root.stage.name) if self.members else {}
        for survey in self.everyone:
            name, loops = survey.stage.name, terms[survey.stage]
            if survey is root:
                vector = x if self.lanes > 1 else None
                write.in_registers(name, cut.own.values(), vector and cut.own[vector])
                if root.stage.reduction:
                    write.accumulate(root, cut, vector)
            elif survey in in_block:
                self._in_block(survey, loops)
            else:
                self._in_thread(survey, loops, held[survey.stage.stores[0].buffer])
            self._terms(survey, loops, cut, survey not in in_block)
        write.require_modest(root.stage.name)

    def _in_block(self, member: Survey, loops: Mapping[str, str]) -> None:
        stage, x = member.stage, self._own(member, self.x)
        order = sorted(stage.spatial, key=lambda axis: axis == x)
        self.write.order(stage.name, [loops[axis] for axis in (*order, *stage.reduction)])
        for axis in order:
            self.write("bind", loops[axis], "threads")
        if x:
            self.write.put_axis_last(stage, x)

    def _in_thread(self, member: Survey, loops: Mapping[str, str], extents: list[int]) -> None:
        stage, x = member.stage, self._own(member, self.x) if self.lanes > 1 else None
        long = [loops[axis] for axis, extent in zip(stage.spatial, extents) if extent > 1]
        self.write.in_registers(stage.name, long, x and loops[x])
        if x:
            self.write.put_axis_last(stage, x)

    def _terms(self, survey: Survey, loops: Mapping[str, str], cut: Cut, in_thread: bool) -> None:
        """Unroll a window, and copy what the stage would read with a stride."""
        write, stage, chunks = self.write, survey.stage, {}
        if survey.points(stage.reduction) <= WINDOW:
            for axis in survey.long(stage.reduction):
                write("unroll", loops[axis])
        for name, load in self.strided.items():
            if load.survey is not survey:
                continue
            where, rank = cut.block, len(load.access.indices)
            if in_thread and load.along in stage.reduction and survey.extents[load.along] > WINDOW:
                if load.along not in chunks:
                    chunks[load.along] = write("split", loops[load.along], WARP)[0]
                where = chunks[load.along]
            copy = write("cache_read", name, where, "shared")
            last = sole_dimension(load.access, self._own(survey, self.x) or "")
            if self._is_table(load) and last is not None:
                write.put_last(copy, last)
            elif write.held(stage.name)[copy][-1] % 2 == 0:
                # With rows of an odd length, a column is spread over all the banks.
                write.pad(copy, rank - 1, 1)
