"""Maps a stage to a team of threads for each row, which share the row's reductions.

Softmax and layer norm come out this way. What passes between their stages stays in shared memory.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from plait.autoschedule.gpu.writer import BUSY, SHARED_BYTES, GpuWriter, is_aligned, share
from plait.autoschedule.members import Follows, Members
from plait.autoschedule.survey import Survey
from plait.nest.tree import Stage
from plait.support.diagnostics import note
from plait.targets.gpu import MOST_THREADS, VECTOR_BYTES, WARP

_ONE_BLOCK = 2**17
"""Operations that may be left to a single block, to save a launch."""

_OWN_BYTES = 32
"""Of a row, for each thread. With less, too few loads are under way to keep the memory busy."""
_SMALLEST_TEAM, _LARGEST_TEAM = 8, 512
_BLOCK = 128
"""Short rows share a block, until it has this many threads."""
_UNROLLED_TURNS = 16


class Rows(Members):
    write: GpuWriter

    def __init__(
        self, write: GpuWriter, root: Survey, is_free: Callable[[Stage], bool], depth: int
    ) -> None:
        """A row is a point of the root's first `depth` axes that make several trips."""
        self.rows = root.long(root.stage.spatial)[:depth]
        super().__init__(write, root, is_free)

    def objection(self, survey: Survey, follows: Mapping[str, Follows]) -> str | None:
        if any(
            a not in follows or (follows[a].scale, follows[a].halo) != (1, 0) for a in self.rows
        ):
            return "a row of that stage does not read just a row of it"
        if not self.rows and survey.long(survey.stage.spatial) and survey.work > _ONE_BLOCK:
            return "that stage would keep it to one block"
        if survey.stage.reduction and self._is_long(survey, follows):
            return "a row of it does not fit in shared memory"
        return None

    def _in_row(self, survey: Survey, follows: Mapping[str, Follows] | None = None) -> list[str]:
        """Its axes that make several trips in one row."""
        follows = self.follows[survey.stage] if follows is None else follows
        fixed = {follows[axis].axis for axis in self.rows}
        return [axis for axis in survey.long(survey.stage.spatial) if axis not in fixed]

    def _is_long(self, survey: Survey, follows: Mapping[str, Follows] | None = None) -> bool:
        axes = self._in_row(survey, follows)
        size = survey.points(axes) * survey.bytes_each(survey.stage.accesses[0])
        return any(survey.static[axis] is None for axis in axes) or size > SHARED_BYTES // 2

    @property
    def too_long(self) -> list[str]:
        """The members that had better be computed again wherever they are read."""
        return [member.stage.name for member in self.members if self._is_long(member)]

    def _is_row_reduction(self, survey: Survey) -> bool:
        terms = survey.long(survey.stage.reduction)
        if survey.points(terms) < WARP or survey.points(self._in_row(survey)) > 4:
            return False
        is_few = survey.points(survey.stage.spatial) < 4 * self.write.target.multiprocessors
        strides = [survey.stride(access, terms[-1]) for access in survey.loads]
        return is_few or (1 in strides and all(stride <= 1 for stride in strides))

    @property
    def pays(self) -> bool:
        """Whether there is a row reduction, and something for the threads to share."""
        reductions = [survey for survey in self.everyone if self._is_row_reduction(survey)]
        is_wide = any(survey.points(self._in_row(survey)) >= WARP for survey in self.everyone)
        fills = self.rows or not self.axes or self.root.work <= _ONE_BLOCK
        return bool(fills and reductions and (is_wide or any(s.may_regroup for s in reductions)))

    def schedule(self) -> None:
        write, root = self.write, self.root
        loops = {survey.stage: write.loops(survey.stage.name) for survey in self.everyone}
        inner = self._in_row(root)
        outer = [loops[root.stage][axis] for axis in root.stage.spatial if axis not in inner]
        if root.stage.spatial:
            own = loops[root.stage]
            if not outer:
                *outer, own[inner[0]] = write("split", own[inner[0]], root.extents[inner[0]])
            block = self._bind_rows(outer, [own[axis] for axis in (*inner, *root.stage.reduction)])
            for member in self.members:
                write("compute_at", member.stage.name, block)
        for survey in self.everyone:
            self._share(survey, loops[survey.stage])
        write.require_modest(root.stage.name)

    def _is_folded(self, survey: Survey) -> bool:
        """Whether the threads share its terms, and not its points."""
        return self._is_row_reduction(survey) and survey.may_regroup

    def _shared_axes(self, survey: Survey) -> list[str]:
        terms = survey.long(survey.stage.reduction)
        return terms if self._is_folded(survey) else self._in_row(survey)

    @cached_property
    def _team(self) -> int | None:
        """The threads of a row. None leaves that to the launch, for rows of several axes or of
        sizes that the call decides."""
        rows = [(survey, self._shared_axes(survey)) for survey in self.everyone]
        if not self.rows or any(axes[1:] or None in map(s.static.get, axes) for s, axes in rows):
            return None
        longest = max(
            survey.points(axes) * survey.bytes_each(access)
            for survey, axes in rows
            for access in survey.stage.accesses
            if access.buffer not in self.member_buffers
        )
        # Few rows have to spread out, to give the card enough to do.
        spare = BUSY * self.write.target.multiprocessors // self.root.points(self.rows)
        count = max(longest // _OWN_BYTES, min(spare, longest // VECTOR_BYTES), _SMALLEST_TEAM)
        most = MOST_THREADS if count >= 4 * MOST_THREADS else _LARGEST_TEAM
        team = min(count - count % WARP or 1 << count.bit_length() - 1, most)
        others = (1 << n for n in range(2, 11))
        return self.write.choose(self.root.stage, "row threads", team, others)

    def _bind_rows(self, loops: list[str], inside: list[str]) -> str:
        """Returns the loop whose trip is one row."""
        write, root = self.write, self.root
        usual = share(root.static[self.rows[-1]], max(_BLOCK // self._team, 1)) if self._team else 1
        count = write.choose(root.stage, "rows", usual, (1, 2, 4, 8, 16, 32) if self._team else ())
        if count == 1:
            write.order(root.stage.name, inside)
            return write.bind(loops, "block.x")
        last = write.loops(root.stage.name)[self.rows[-1]]
        blocks, row = write("split", last, count)
        write.order(root.stage.name, [row, *inside])
        write.bind([blocks if loop == last else loop for loop in loops], "block.x")
        return write.bind([row], "thread.y")

    def _share(self, survey: Survey, loops: Mapping[str, str]) -> None:
        write, stage, axes = self.write, survey.stage, self._shared_axes(survey)
        if self._is_folded(survey):
            self._in_turns(survey, loops, axes, ())
        elif axes:
            last = self._in_turns(survey, loops, axes, stage.reduction)
            if stage.reduction:
                write("cache_write", stage.name, last)
        elif self._is_row_reduction(survey):
            remark_on_order(write, survey)

    def _in_turns(
        self, survey: Survey, loops: Mapping[str, str], axes: Sequence[str], inside: Sequence[str]
    ) -> str:
        """Give some axes to all the threads, around others. Returns the innermost such loop."""
        write, stage, last = self.write, survey.stage, axes[-1]
        start = max((n for n, axis in enumerate(axes) if survey.static[axis] is None), default=0)
        shared, rest = [loops[axis] for axis in axes[start:]], [loops[axis] for axis in inside]
        sizes = [survey.bytes_each(a) for a in stage.accesses if survey.stride(a, last)]
        lanes = min(VECTOR_BYTES // max(sizes, default=VECTOR_BYTES), 8)
        is_long = survey.points(axes) >= (self._team or WARP) * lanes
        is_whole = is_long and (survey.static[last] or 1) % lanes == 0
        aligned = all(is_aligned(survey, access, last, lanes) for access in stage.accesses)
        if lanes > 1 and is_whole and aligned and not inside:
            shared[-1], *rest = write("split", shared[-1], lanes)
            write("vectorize", *rest)
        if self._team:
            turns, team = write("split", *shared, self._team)
            write.order(stage.name, [team, turns, *rest])
            write("bind", team, "thread.x")
            if write.trips(turns) <= _UNROLLED_TURNS and not inside:
                write("unroll", turns)
            return turns
        write.order(stage.name, [*shared, *rest])
        for loop in shared:
            write("bind", loop, "threads")
        return shared[-1]


def remark_on_order(write: GpuWriter, survey: Survey) -> None:
    """For a long reduction of which one thread takes all the terms."""
    finding = "one thread takes all the terms of an element"
    if survey.is_associative:
        advice = note('--numerics relaxed, or numerics="relaxed", lets the threads share them')
        reason = "strict numerics keep a float reduction in order"
        write.remark([survey.stage], f"{finding}: {reason}", [advice])
    else:
        write.remark([survey.stage], f"{finding}: its result depends on their order")
