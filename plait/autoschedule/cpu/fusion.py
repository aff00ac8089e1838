"""Schedules a stage together with the producers that can be computed tile by tile inside it.

Softmax, layer norm and stencil chains all come out this way: the tiles are rows, or bands of rows,
small enough that what passes between the stages stays in the cache.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from math import prod

from plait.autoschedule.cpu.inner import (
    folding_axis,
    runs_down_columns,
    share_of_row,
    vectorize_stage,
)
from plait.autoschedule.cpu.writer import PARALLEL_WORK, CpuWriter
from plait.autoschedule.members import Follows, Members
from plait.autoschedule.survey import Survey, elements
from plait.transforms.directives.lookup import find_stage

_TILE_WORK = 4096
"""Scalar operations that a tile should have at least, to hide the cost of starting it."""

_OVERLAP = 8
"""A tile is this many times its halo, which bounds the repeated work."""


class Group(Members):
    write: CpuWriter

    def objection(self, survey: Survey, follows: Mapping[str, Follows]) -> str | None:
        if not self.axes and survey.long(survey.stage.spatial) and survey.work >= PARALLEL_WORK:
            return "that stage has one element, and would keep it from the threads"
        if any(axis not in follows for axis in self.axes[:1]):
            return f"a tile along {self.axes[0]} does not read just a tile of it"
        return None

    def schedule(self) -> None:
        write, root, name = self.write, self.root, self.root.stage.name
        loops, extents = write.loops(name), dict(root.extents)
        work = sum(survey.work for survey in (root, *self.members))
        stages = [survey.stage for survey in (root, *self.members)]
        threads = write.threads_pay(work, stages)
        if threads and not self.axes:
            write.remark(stages, f"not threaded: {name} has only one element to compute")
        tiles: list[str] = []
        if self.axes and (threads or self.members):
            axis, size = self._tile(work, threads)
            outer = root.stage.spatial[: root.stage.spatial.index(axis)]
            tiles = [loops.pop(each) for each in outer]
            tiles = [loop for loop, each in zip(tiles, outer) if each in self.axes]
            if size > 1:
                around, loops[axis] = write("split", loops[axis], size)
                extents[axis] = min(size, extents[axis])
            else:
                around = loops.pop(axis)
            tiles.append(around)
            if width := self._width(axis, extents):
                last = self.axes[-1]
                around, loops[last] = write("split", loops[last], width)
                tiles, extents[last] = [*tiles, around], width
            write.order(name, [*tiles, *loops.values()])
        if threads and tiles:
            tiles = [write.spread(tiles)]
        tiles = tiles or [*loops.values()][:1]
        for member in self.members:
            write("compute_at", member.stage.name, tiles[-1])
        held = write.held(name) if self.members else {}
        for member in self.members:
            self._lay_out(member)
        for member in self.members:
            stage = find_stage(write.program, member.stage.name).stage
            sizes = dict(zip(stage.spatial, held[stage.stores[0].buffer]))
            survey = Survey(stage, write.program)
            vectorize_stage(write, survey, write.loops(stage.name), member.extents | sizes)
        vectorize_stage(write, Survey(root.stage, write.program), loops, extents)

    def _width(self, axis: str, extents: Mapping[str, int]) -> int | None:
        """How much of the last axis a tile takes, if all of it would overflow the cache."""
        last = self.axes[-1]
        if axis == last or not self.members or any(last not in f for f in self.follows.values()):
            return None
        points = prod(extents[each] for each in self.axes[self.axes.index(axis) :])
        held = points * sum(member.bytes_each(member.stage.accesses[0]) for member in self.members)
        pieces = -(-held // (self.write.target.l2_bytes // 4))
        unit = 4 * self.write.lanes
        width = max(-(-extents[last] // (pieces * unit)), 2) * unit
        return width if width < extents[last] else None

    def _lay_out(self, member: Survey) -> None:
        """If the root and the group's input agree on an innermost axis, the members take it too."""
        own = self.follows[member.stage].get(self.axes[-1]) if self.axes else None
        if (
            own
            and [own.axis] != member.long(member.stage.spatial)[-1:]
            and self._input_runs_along_last
        ):
            for buffer in sorted(member.stage.writes):
                self.write.put_last(buffer, member.stage.spatial.index(own.axis))

    @cached_property
    def _input_runs_along_last(self) -> bool:
        first, buffers = self.members[-1], self.write.program.buffers
        own = self.follows[first.stage].get(self.axes[-1])
        largest = max(first.loads, key=lambda a: elements(buffers[a.buffer].shape), default=None)
        return bool(own and largest and first.stride(largest, own.axis) == 1)

    def _tile(self, work: int, threads: bool) -> tuple[str, int]:
        """The axis that tiles cut, and their size along it. They span all the axes after it."""
        write, root, extents = self.write, self.root, self.root.extents
        everyone = [root, *self.members]
        usable = self.axes[: max(len(self.axes) - 1, 1)]
        cut = next(
            (n for n, a in enumerate(usable) if any(a not in f for f in self.follows.values())),
            None,
        )
        usable = usable[:cut]
        most = _TILE_WORK * 16 if not self.members else _TILE_WORK
        for axis in reversed(usable):
            slices = prod(extents[a] for a in usable[: usable.index(axis) + 1])
            halo = max(follows[axis].halo for follows in self.follows.values())
            wanted = min(most, work // (8 * write.target.cores)) if threads else most
            size = max(1, int(halo * _OVERLAP), wanted * slices // max(work, 1))
            if any(runs_down_columns(s, self.follows[s.stage][axis].axis) for s in everyone):
                size = max(size, share_of_row(write, extents[axis], 4))
            if axis == self.axes[-1] or any(self._lanes_may_take(s, axis) for s in everyone):
                size = -(-size // write.lanes) * write.lanes
            if size < extents[axis] or axis == usable[0]:
                return axis, size
        raise AssertionError("every member follows the first axis")

    def _lanes_may_take(self, survey: Survey, root_axis: str) -> bool:
        """Whether a stage needs a vector's worth of this axis: it reduces whole rows in order, or
        reads memory along it."""
        axis, stage = self.follows[survey.stage][root_axis].axis, survey.stage
        last = survey.long(stage.spatial)[-1:]
        if stage.reduction:
            return last == [axis] and not folding_axis(self.write, survey)
        return last != [axis] and any(
            survey.stride(a, axis) == 1 and survey.stride(a, last[0]) > 4 for a in survey.loads
        )
