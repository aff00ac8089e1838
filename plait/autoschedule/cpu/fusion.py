"""Schedules a stage together with the producers that can be computed tile by tile inside it.

Softmax, layer norm and stencil chains all come out this way: the tiles are rows, or bands of rows,
small enough that what passes between the stages stays in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from math import prod

from plait.autoschedule.choices import sizes_near
from plait.autoschedule.cpu.inner import (
    folding_axis,
    runs_down_columns,
    share_of_row,
    vectorize_stage,
    vectorize_with_window,
)
from plait.autoschedule.cpu.streaming import needs_staging, stream_from_cache, streams
from plait.autoschedule.cpu.windows import JAM, WINDOW, channels_at_once, sharing_axes
from plait.autoschedule.cpu.writer import PARALLEL_WORK, CpuWriter
from plait.autoschedule.members import Follows, Members
from plait.autoschedule.survey import Survey, elements, rounded_up
from plait.nest.tree import Stage

_TILE_WORK = 4096
"""Scalar operations that a tile should have at least, to hide the cost of starting it."""

_OVERLAP = 8
"""A tile is this many times its halo, which bounds the repeated work."""

_THIN_HALO = 2
"""That of a window of three. Where it is cheap to repeat, smaller tiles make up for it."""

_BAND = 64
"""The rows of a band, when its members slide. Only its first rows repeat any work."""

_MOST_SLIDING = 4
"""Each member that slides is emitted twice, and its ring has to be proved large enough."""

_LONG = 24
"""Operations for each element, from which arithmetic takes as long as memory does."""

_TURNED = 64, 256
"""A tile of a transposition, whose two sides then touch few pages."""

_TURNED_SMALL = 128, 64
"""The same, for a second-level cache of less than a megabyte."""

_TURNED_STREAMING = 512, 32
"""Streamed lines may go anywhere, so such a tile reads a few long rows."""

_TURNED_STAGED = 64, 128
"""One that is streamed from the cache has to fit there."""


class Group(Members):
    write: CpuWriter

    def __init__(
        self,
        write: CpuWriter,
        root: Survey,
        is_free: Callable[[Stage], bool],
        window: tuple[Survey, Mapping[str, str]] | None = None,
    ) -> None:
        """`window` is a small reduction that the root finishes, with the root's axis for each. It
        is expected to need no storage."""
        super().__init__(write, root, is_free)
        self._window = window

    def objection(self, survey: Survey, follows: Mapping[str, Follows]) -> str | None:
        if not self.axes and survey.long(survey.stage.spatial) and survey.work >= PARALLEL_WORK:
            return "that stage has one element, and would keep it from the threads"
        if any(axis not in follows for axis in self.axes[:1]):
            return f"a tile along {self.axes[0]} does not read just a tile of it"
        return None if self.write.whether(survey.stage, "fusion", True, True) else "it is slower so"

    def schedule(self) -> None:
        write, root, name, window = self.write, self.root, self.root.stage.name, self._window
        loops, extents = write.loops(name), dict(root.extents)
        members = [member.stage.name for member in self.members]
        if self._streams and not self._is_staged:
            write("stream_stores", name)
        tile, sliding = self._cut(loops, extents)
        if self._is_staged:
            stream_from_cache(write, root, tile)
        for member in members:
            write("compute_at", member, sliding or tile)
        held = write.held(name) if members else {}
        has_lanes = any(extents[axis] > 1 for axis in self.axes if axis in loops)
        window = window if window and has_lanes and window[0].stage.name in members else None
        if window and not write.whether(window[0].stage, "window in registers", True):
            window = None
        others = [m for m in self.members if not (window and m.stage.name == window[0].stage.name)]
        for member in others:
            self._lay_out(member)
        if window:
            inner = write.survey(window[0].stage.name)
            vectorize_with_window(write, write.survey(name), loops, extents, inner, window[1])
        for member in others:
            survey = write.survey(member.stage.name)
            sizes = dict(zip(survey.stage.spatial, held[survey.stage.stores[0].buffer]))
            if sliding:
                self._slide(survey, self.follows[member.stage][self.axes[-2]].axis, tile, sizes)
            else:
                own = write.loops(member.stage.name)
                vectorize_stage(write, survey, own, member.extents | sizes)
        if not window:
            vectorize_stage(write, write.survey(name), loops, extents)
        if others or (self.axes and tile not in loops.values()):
            points = prod(extents[axis] for axis in self.axes if axis in loops)
            self._prefetch(sliding or tile, -(-root.points(self.axes) // points), bool(others))

    def _prefetch(self, loop: str, tiles: int, has_members: bool) -> None:
        """Memory would idle during a tile's long arithmetic or later passes, so the next tile is
        fetched then. So is a transposition's, whose rows are too many and too short for the
        hardware to follow."""
        write, everyone = self.write, self.everyone
        passes = (s.points() for s in self.members if s.points(s.stage.reduction) > WINDOW)
        is_long = sum(s.work for s in everyone) >= _LONG * max([self.root.points(), *passes])
        has_passes = sum(bool(survey.stage.reduction) for survey in everyone) > 1
        is_needed = (has_members and is_long) or has_passes or self._is_transpose
        if write.block or not all(survey.is_static for survey in everyone):
            return
        room = write.target.l2_bytes
        large = (pair for pair in self._outside_bytes.items() if pair[1] > room // 2)
        for number, (buffer, size) in enumerate(large):
            if self._streams and buffer in self.root.stage.writes:
                continue
            # A tile that the cache cannot hold would be gone again before its turn.
            pays = is_needed and 4 * room < size <= room * tiles
            if write.whether(self.root.stage, f"prefetching buffer {number}", pays):
                write("prefetch", buffer, loop, 1)

    def _cut(self, loops: dict[str, str], extents: dict[str, int]) -> tuple[str, str | None]:
        """Returns the loop over tiles, and the one inside it along which the members slide, if
        they do. `loops` and `extents` are left with what is inside those."""
        write, root, name = self.write, self.root, self.root.stage.name
        work = sum(survey.work for survey in self.everyone)
        stages = [survey.stage for survey in self.everyone]
        threads = write.threaded(work, stages)
        if threads and not self.axes:
            write.remark(stages, f"not threaded: {name} has only one element to compute")
        is_transpose = self._is_transpose
        if not (self.axes and (threads or self.members or is_transpose)):
            return next(iter(loops.values()), ""), None
        axis, size = self._tile(work, threads)
        slides = self._slides_along(axis)
        if slides:
            size = max(size, min(_BAND, extents[axis] // (4 * write.target.cores * JAM) * JAM))
        unit = next(n for n in (write.lanes, JAM, 1) if size % n == 0)
        size = write.choose(root.stage, "tile", size, sizes_near(size, extents[axis], unit))
        outer = root.spatial[: root.spatial.index(axis)]
        around = {each: loops.pop(each) for each in outer if each in loops}
        tiles, rows = [around[each] for each in self.axes if each in around], []
        if size > 1:
            loop, loops[axis] = write("split", loops[axis], size)
            extents[axis] = min(size, extents[axis])
        else:
            loop = loops.pop(axis)
        tiles.append(loop)
        if slides and extents[axis] > 2 * JAM:
            step = write.choose(root.stage, "rows of a slide", JAM, (1, 2, 2 * JAM))
            loop, loops[axis] = write("split", loops[axis], step)
            rows, extents[axis] = [loop], step
        if width := self._chosen_width(axis, extents):
            last = self.axes[-1]
            loop, loops[last] = write("split", loops[last], width)
            tiles, extents[last] = [*tiles, loop], width
        write.order(name, [*tiles, *rows, *loops.values()])
        return write.spread(tiles) if threads else tiles[-1], next(iter(rows), None)

    @cached_property
    def _is_transpose(self) -> bool:
        """Whether the root reads a large buffer down its columns. A member's does not count if
        it is to be laid out like the root."""
        root, room = self.root, self.write.target.l2_bytes
        return len(self.axes) > 1 and any(
            root.stride(a, self.axes[-2]) == 1
            and root.stride(a, self.axes[-1]) > self.write.lanes
            and root.buffer_bytes(a) > room
            and not (a.buffer in self.member_buffers and self._input_runs_along_last)
            for a in (() if root.stage.reduction else root.loads)
        )

    @cached_property
    def _outside_bytes(self) -> dict[str, int]:
        """The size of each buffer that the group reads or writes, but for its members' own."""
        held = self.member_buffers
        return {
            access.buffer: survey.buffer_bytes(access)
            for survey in self.everyone
            for access in survey.stage.accesses
            if access.buffer not in held
        }

    @cached_property
    def _streams(self) -> bool:
        root, sizes = self.root, self._outside_bytes
        read = sum(size for buffer, size in sizes.items() if buffer not in root.stage.writes)
        return streams(self.write, root, read, self._is_transpose, bool(self.members))

    @cached_property
    def _is_staged(self) -> bool:
        """Whether a transposition's tile is made in the cache, and streamed from there by rows."""
        if self.members or not (self._streams and self._is_transpose):
            return False
        return self.write.whether(self.root.stage, "staging", needs_staging(self.write, self.root))

    @property
    def _turned_tile(self) -> tuple[int, int]:
        if self._streams:
            return _TURNED_STAGED if self._is_staged else _TURNED_STREAMING
        return _TURNED if self.write.target.l2_bytes >= 1 << 20 else _TURNED_SMALL

    def _slides_along(self, axis: str) -> bool:
        """Whether the members are a few stencils, whose last rows the next can reuse."""
        if not self.members or [axis] != self.axes[-2:-1]:
            return False
        follows = [self.follows[member.stage][axis] for member in self.members]
        is_plain = not any(survey.stage.reduction for survey in self.everyone)
        if not (is_plain and all(each.scale == 1 and each.halo for each in follows)):
            return False
        return self.write.whether(self.root.stage, "sliding", len(follows) <= _MOST_SLIDING)

    def _slide(self, member: Survey, axis: str, tile: str, sizes: Mapping[str, int]) -> None:
        """Keep a ring of the member's last rows. A step's new ones share their loads."""
        write, stage = self.write, member.stage
        write("store_at", stage.name, tile)
        for buffer in sorted(stage.writes):
            write("fold", buffer, stage.spatial.index(axis), 1 << (sizes[axis] - 1).bit_length())
        loops = write.loops(stage.name)
        vectorize_stage(write, member, loops, {**member.extents, **sizes, axis: 1})
        if sharing_axes(member, [axis]) and write.whether(stage, "new rows together", True, True):
            write.order(stage.name, [loops[axis]])
            write("unroll", loops[axis])

    def _chosen_width(self, axis: str, extents: Mapping[str, int]) -> int | None:
        last, usual = self.axes[-1], self._width(axis, extents)
        if axis == last or any(last not in follows for follows in self.follows.values()):
            return usual
        usual = usual or self._channels()
        width = usual or extents[last]
        others = sizes_near(width, extents[last], self.write.lanes)
        chosen = self.write.choose(self.root.stage, "width of a tile", width, others)
        return usual if chosen == width else chosen if chosen < extents[last] else None

    def _channels(self) -> int | None:
        """How much of the last axis a tile takes, if that holds the channels of a window."""
        for survey in (each for each in self.everyone if each.stage.reduction):
            own = self.follows[survey.stage][self.axes[-1]].axis
            if channels := channels_at_once(survey, own, self.write.target):
                return channels
        return None

    def _width(self, axis: str, extents: Mapping[str, int]) -> int | None:
        """How much of the last axis a tile takes, if all of it would overflow the cache."""
        last = self.axes[-1]
        if self._is_transpose and axis != last and extents[last] > self._turned_tile[1]:
            return self._turned_tile[1]
        if axis == last or not self.members or any(last not in f for f in self.follows.values()):
            return None
        points = prod(extents[each] for each in self.axes[self.axes.index(axis) :])
        stored = (
            m for m in self.members if not self._window or m.stage is not self._window[0].stage
        )
        held = points * sum(member.bytes_each(member.stage.accesses[0]) for member in stored)
        pieces = max(-(-held // (self.write.target.l2_bytes // 4)), 1)
        unit = 4 * self.write.lanes
        width = max(-(-extents[last] // (pieces * unit)), 2) * unit
        return width if max(width, 4 * unit) < extents[last] else None

    def _lay_out(self, member: Survey) -> None:
        """If the root and the group's input agree on an innermost axis, the members take it too."""
        own = self.follows[member.stage].get(self.axes[-1]) if self.axes else None
        if own and [own.axis] != member.long(member.spatial)[-1:] and self._input_runs_along_last:
            self.write.put_axis_last(member.stage, own.axis)

    @cached_property
    def _input_runs_along_last(self) -> bool:
        first, buffers = self.members[-1], self.write.program.buffers
        own = self.follows[first.stage].get(self.axes[-1])
        largest = max(first.loads, key=lambda a: elements(buffers[a.buffer].shape), default=None)
        return bool(own and largest and first.stride(largest, own.axis) == 1)

    def _tile(self, work: int, threads: bool) -> tuple[str, int]:
        """The axis that tiles cut, and their size along it. They span all the axes after it."""
        write, root, extents, everyone = self.write, self.root, self.root.extents, self.everyone
        usable = self._axes_to_cut(work)
        most = _TILE_WORK * 16 if not self.members else _TILE_WORK
        sharing = [
            axis
            for axis in usable
            if any(sharing_axes(s, [self.follows[s.stage][axis].axis]) for s in everyone)
        ]
        if (rows := write.axis_of_rows(root.stage.name, sharing)) and rows != sharing[-1]:
            usable = usable[: usable.index(rows) + 1]
        deepest = write.choose(
            root.stage, "axes that tiles cut", len(usable), range(1, len(usable))
        )
        for axis in reversed(usable[:deepest]):
            slices = prod(extents[a] for a in usable[: usable.index(axis) + 1])
            wanted = min(most, work // (8 * write.target.cores)) if threads else most
            size = max(1, self._size_for_halo(axis, slices), wanted * slices // max(work, 1))
            if axis in sharing:
                size = rounded_up(size, JAM)
            if any(runs_down_columns(s, self.follows[s.stage][axis].axis) for s in everyone):
                size = max(size, share_of_row(write, extents[axis], 4))
            if self._is_transpose and axis == self.axes[-2]:
                most_rows = extents[axis] // (2 * write.target.cores)
                size = max(size, min(self._turned_tile[0], most_rows))
            if axis == self.axes[-1] or any(self._lanes_may_take(s, axis) for s in everyone):
                size = rounded_up(size, write.lanes)
            if size < extents[axis] or axis == usable[0]:
                return axis, size
        raise AssertionError("every member follows the first axis")

    def _axes_to_cut(self, work: int) -> list[str]:
        """A tile takes one point of each axis before the one that it cuts, with all of its halo."""
        # Rows are kept whole, unless they are few and each of their points is a long reduction.
        is_few = self.root.points(self.axes[:-1]) < 8 * self.write.target.cores
        is_deep = any(s.points(s.stage.reduction) > WINDOW for s in self.everyone)
        usable = []
        for axis in self.axes if is_few and is_deep else self.axes[:-1] or self.axes:
            if any(axis not in follows for follows in self.follows.values()):
                break
            usable.append(axis)
            repeated = sum(s.work * self.follows[s.stage][axis].halo for s in self.members)
            if self._halo(axis) > _THIN_HALO or 2 * repeated > work:
                break
        return usable

    def _size_for_halo(self, axis: str, slices: int) -> int:
        """One that repeats little work, but leaves a tile for each core."""
        extents, size = self.root.extents, int(self._halo(axis) * _OVERLAP)
        pieces = -(-self.write.target.cores * extents[axis] // slices)
        return size if self._width(axis, extents) else min(size, -(-extents[axis] // pieces))

    def _halo(self, axis: str) -> float:
        return max(follows[axis].halo for follows in self.follows.values())

    def _lanes_may_take(self, survey: Survey, root_axis: str) -> bool:
        """Whether a stage needs a vector's worth of this axis: it reduces whole rows in order, or
        reads memory along it."""
        axis, stage = self.follows[survey.stage][root_axis].axis, survey.stage
        last = survey.long(survey.spatial)[-1:]
        if stage.reduction:
            return last == [axis] and not folding_axis(self.write, survey)
        return last not in ([], [axis]) and any(
            survey.stride(a, axis) == 1 and survey.stride(a, last[0]) > 4 for a in survey.loads
        )
