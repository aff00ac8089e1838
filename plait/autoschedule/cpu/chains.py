"""Runs several contractions, and the stages between them, on one block of rows at a time.

Attention so keeps no score matrix, and a small network takes a few images through all its layers.

parallel for each batch entry:      pack the vector operands
  for each block of rows:           every stage of the chain, scheduled as if it were alone
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import lcm, prod

from plait.autoschedule.choices import sizes_near
from plait.autoschedule.cpu.products import Tile
from plait.autoschedule.cpu.writer import Block, CpuWriter
from plait.autoschedule.members import Follows, Members
from plait.autoschedule.survey import Survey
from plait.nest.tree import Stage
from plait.support import remarks

_ROWS = 48
"""Rows that make it worth bringing a vector operand into the cache."""

_NARROW = 256
"""A product with no more terms than this, or no more columns, is bound by its other side's size."""

TileOf = Callable[[Stage], Tile | None]


class Chain(Members):
    write: CpuWriter

    def __init__(
        self,
        write: CpuWriter,
        root: Survey,
        is_free: Callable[[Stage], bool],
        tile_of: TileOf,
        depth: int,
    ) -> None:
        """Blocks cut the root's first `depth` axes: the last into rows, and the others singly."""
        self.tile_of, self.cut = tile_of, root.long(root.spatial)[:depth]
        self.tiles: dict[Stage, Tile] = {}
        self.operand_bytes = 0
        own = {axis: Follows(axis) for axis in self.cut}
        self.write, self.is_possible = write, False
        if self.objection(root, own) is None:
            with remarks.muted():
                super().__init__(write, root, is_free)
            self.is_possible = self._is_in_series()

    def _is_in_series(self) -> bool:
        """Whether one of the contractions depends on another."""
        derived: set[str] = set()
        for stage in reversed(self.follows):
            depends = not derived.isdisjoint(stage.reads)
            if depends and stage in self.tiles:
                return True
            if depends or stage in self.tiles:
                derived |= stage.writes
        return False

    def objection(self, survey: Survey, follows: Mapping[str, Follows]) -> str | None:
        own = [follows.get(axis) for axis in self.cut]
        if any(each is None or each != Follows(each.axis) for each in own):
            return "a block does not read just its own rows of it"
        if (tile := self.tile_of(survey.stage)) is None:
            return None
        if Follows(tile.lane_axis) in own:
            return "its lanes run across the blocks"
        if tile.row_axis and Follows(tile.row_axis) in own[:-1]:
            return "its tiles' rows run across the blocks"
        sides = survey.points(survey.stage.reduction), survey.extents[tile.lane_axis]
        size = prod(sides) * survey.bytes_each(tile.operand)
        is_narrow = min(sides) <= _NARROW and len(survey.long(survey.stage.reduction)) == 1
        if self.operand_bytes + size > self.write.target.l2_bytes // 2 and not is_narrow:
            return "each block would fetch its vector operand again"
        self.tiles[survey.stage], self.operand_bytes = tile, self.operand_bytes + size
        return None

    def chosen_rows(self) -> int | None:
        """How many rows a block has. None if blocks would be too few, or no smaller than it all."""
        write, root, axis = self.write, self.root, self.cut[-1]
        room = write.target.l2_bytes // 2
        unit = lcm(
            *(t.rows for s, t in self.tiles.items() if t.row_axis == self.follows[s][axis].axis)
        )
        held = sum(m.points(m.spatial) * m.bytes_each(m.stage.accesses[0]) for m in self.members)
        fit = room * root.points(self.cut) // max(held, 1)
        size = min(_ROWS if self.operand_bytes > room and unit > 1 else max(fit, 1), _ROWS)
        if unit <= _ROWS:
            size = max(size - size % unit, unit)
        blocks = root.points(self.cut[:-1]) * -(-root.extents[axis] // size)
        cores = write.target.cores
        pays = blocks >= 4 * cores or (blocks > 1 and blocks % cores == 0)
        if not write.whether(root.stage, f"chain of depth {len(self.cut)}", pays):
            return None
        others = sizes_near(size, root.extents[axis], unit if unit <= _ROWS else 1)
        powers = (n for n in (16, 32, 64, 128) if size / 2 < n <= root.extents[axis])
        return write.choose(root.stage, "rows of a block", size, [*others, *powers])

    def open(self, rows: int) -> Block:
        """Cut the root into tasks and blocks. The members are still to be placed."""
        write, root, name = self.write, self.root, self.root.stage.name
        (*batch, axis), loops = self.cut, write.loops(name)
        tasks = [loops.pop(each) for each in batch]
        block, loops[axis] = write("split", loops[axis], rows)
        inner = [block]
        if not batch:
            tasks, inner = inner, []
        elif (parts := write.parts_for(root.points(batch))) > 1:
            part, block = write("split", block, -(-root.extents[axis] // (rows * parts)))
            tasks, inner = [*tasks, part], [block]
        write.order(name, [*tasks, *inner, *loops.values()])
        everyone = self.everyone
        threads = write.threaded(sum(s.work for s in everyone), [s.stage for s in everyone])
        task = write.spread(tasks) if threads else tasks[-1]
        limits = {
            follows[each].axis: rows if each == axis else 1
            for follows in self.follows.values()
            for each in self.cut
        }
        batch_loop = task if batch else None
        return Block(name, loops, [task, *inner][-1], batch_loop, limits, self.member_buffers)
