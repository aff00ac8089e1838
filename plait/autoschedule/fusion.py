"""Schedules a stage together with the producers that can be computed tile by tile inside it.

Softmax, layer norm and stencil chains all come out this way: the tiles are rows, or bands of rows,
small enough that what passes between the stages stays in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod

from plait.autoschedule.inner import folding_axis, runs_down_columns, share_of_row, vectorize_stage
from plait.autoschedule.survey import Survey, elements, estimate
from plait.autoschedule.writer import PARALLEL_WORK, Writer
from plait.nest.affine import Affine
from plait.nest.tree import Alloc, Stage, walk
from plait.transforms.derive import derive_node
from plait.transforms.directives.lookup import find_stage

_TILE_WORK = 4096
"""Scalar operations that a tile should have at least, to hide the cost of starting it."""

_OVERLAP = 8
"""A tile is this many times its halo, which bounds the repeated work."""

_MOST_MEMBERS = 24


@dataclass(frozen=True)
class _Follows:
    """A member's axis that moves with an axis of the root, and how many root steps it overlaps."""

    axis: str
    scale: float = 1
    halo: float = 0


class Group:
    def __init__(self, write: Writer, root: Survey, is_free: Callable[[Stage], bool]) -> None:
        """`is_free` tells which stages may be taken in."""
        self.write, self.root = write, root
        self.axes = root.long(root.stage.spatial)
        self.members: list[Survey] = []
        self._follows = {root.stage: {axis: _Follows(axis) for axis in self.axes}}
        program = write.program
        for stage in reversed(program.stages[: program.stages.index(root.stage)]):
            inside = [s for s in self._follows if not stage.writes.isdisjoint(s.reads)]
            if inside and stage.pure and is_free(stage) and (reason := self._take(stage, inside)):
                write.remark([stage], f"not fused into {root.stage.name}: {reason}")

    def _take(self, stage: Stage, inside: list[Stage]) -> str | None:
        """Make a member of a stage that these members read, or say why not."""
        program = self.write.program
        if len(self.members) == _MOST_MEMBERS:
            return f"that nest holds {_MOST_MEMBERS} producers already"
        readers = (s for s in program.stages if not stage.writes.isdisjoint(s.reads))
        if other := next((s for s in readers if s is not stage and s not in inside), None):
            return f"it has several readers, and {other.name} is outside that nest"
        if not self.root.stage.spatial:
            return "that stage has one element, and so no tiles"
        survey = Survey(stage, program)
        if not self.axes and survey.long(stage.spatial) and survey.work >= PARALLEL_WORK:
            return "that stage has one element, and would keep it from the threads"
        follows = self._following(stage, inside)
        if any(axis not in follows for axis in self.axes[:1]):
            return f"a tile along {self.axes[0]} does not read just a tile of it"
        self._follows[stage] = follows
        self.members.append(survey)
        return None

    def _following(self, stage: Stage, readers: list[Stage]) -> dict[str, _Follows]:
        surveys = [Survey(reader, self.write.program) for reader in readers]
        found = {}
        for axis in self.axes:
            for dimension, own in enumerate(stage.spatial):
                if follows := self._along(axis, stage, dimension, surveys):
                    found[axis] = _Follows(own, *follows)
        return found

    def _along(
        self, axis: str, stage: Stage, dimension: int, readers: list[Survey]
    ) -> tuple[float, float] | None:
        """The scale and halo with which one dimension of a stage follows an axis of the root."""
        scales, low, high, halo = set(), inf, -inf, 0.0
        for reader in readers:
            via = self._follows[reader.stage].get(axis)
            uses = [a.indices[dimension] for a in reader.loads if a.buffer in stage.writes]
            if any(not stage.writes.isdisjoint(value.reads) for value in reader.stage.init or ()):
                return None
            for index in uses:
                if not (
                    via
                    and index
                    and index.coefficient(via.axis) > 0
                    and index.is_linear_in(via.axis)
                ):
                    return None
                rest: Affine = index.without(via.axis)
                scales.add(via.scale * index.coefficient(via.axis))
                low, high = (
                    min(low, reader.facts.minimum(rest)),
                    max(high, reader.facts.maximum(rest)),
                )
                halo = max(halo, via.halo)
        if len(scales) != 1 or high - low == inf:
            return None
        [scale] = scales
        return scale, halo + max(0, high - low + 1 - scale) / scale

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
        held = self._held() if self.members else {}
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
        if axis == last or not self.members or any(last not in f for f in self._follows.values()):
            return None
        points = prod(extents[each] for each in self.axes[self.axes.index(axis) :])
        held = points * sum(member.bytes_each(member.stage.accesses[0]) for member in self.members)
        pieces = -(-held // (self.write.target.l2_bytes // 4))
        unit = 4 * self.write.lanes
        width = max(-(-extents[last] // (pieces * unit)), 2) * unit
        return width if width < extents[last] else None

    def _lay_out(self, member: Survey) -> None:
        """If the root and the group's input agree on an innermost axis, the members take it too."""
        own = self._follows[member.stage].get(self.axes[-1]) if self.axes else None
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
        own = self._follows[first.stage].get(self.axes[-1])
        largest = max(first.loads, key=lambda a: elements(buffers[a.buffer].shape), default=None)
        return bool(own and largest and first.stride(largest, own.axis) == 1)

    def _tile(self, work: int, threads: bool) -> tuple[str, int]:
        """The axis that tiles cut, and their size along it. They span all the axes after it."""
        write, root, extents = self.write, self.root, self.root.extents
        everyone = [root, *self.members]
        usable = self.axes[: max(len(self.axes) - 1, 1)]
        cut = next(
            (n for n, a in enumerate(usable) if any(a not in f for f in self._follows.values())),
            None,
        )
        usable = usable[:cut]
        most = _TILE_WORK * 16 if not self.members else _TILE_WORK
        for axis in reversed(usable):
            slices = prod(extents[a] for a in usable[: usable.index(axis) + 1])
            halo = max(follows[axis].halo for follows in self._follows.values())
            wanted = min(most, work // (8 * write.target.cores)) if threads else most
            size = max(1, int(halo * _OVERLAP), wanted * slices // max(work, 1))
            if any(runs_down_columns(s, self._follows[s.stage][axis].axis) for s in everyone):
                size = max(size, share_of_row(write, extents[axis], 4))
            if axis == self.axes[-1] or any(self._lanes_may_take(s, axis) for s in everyone):
                size = -(-size // write.lanes) * write.lanes
            if size < extents[axis] or axis == usable[0]:
                return axis, size
        raise AssertionError("every member follows the first axis")

    def _lanes_may_take(self, survey: Survey, root_axis: str) -> bool:
        """Whether a stage needs a vector's worth of this axis: it reduces whole rows in order, or
        reads memory along it."""
        axis, stage = self._follows[survey.stage][root_axis].axis, survey.stage
        last = survey.long(stage.spatial)[-1:]
        if stage.reduction:
            return last == [axis] and not folding_axis(self.write, survey)
        return last != [axis] and any(
            survey.stride(a, axis) == 1 and survey.stride(a, last[0]) > 4 for a in survey.loads
        )

    def _held(self) -> Mapping[str, list[int]]:
        """The extents of each member's part of a tile."""
        program = self.write.program
        nodes = walk(derive_node(program.nests[self.root.stage.name], program))
        allocations = (node for node, _ in nodes if isinstance(node, Alloc))
        return {a.buffer: [estimate(extent) for extent in a.extents or ()] for a in allocations}
