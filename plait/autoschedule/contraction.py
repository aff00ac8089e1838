"""Cuts a contraction into tasks for threads, blocks for caches and tiles for registers.

parallel for each panel of lanes:      pack the panel
  for each block of rows:
    for each tile of the block:        accumulate in registers, over all the terms in order
    the epilogue, on the block
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from math import prod

from xdsl.ir.affine import AffineExpr, AffineMap

from plait.autoschedule.inner import vectorize_map
from plait.autoschedule.products import Tile
from plait.autoschedule.survey import Survey, elements
from plait.autoschedule.writer import Writer
from plait.transforms.directives.lookup import find_stage

_TASKS_EACH = 4
"""Tasks for each core, at which an uneven split stops mattering."""

_FEWEST_ROWS = 48
"""Rows that a packed panel must serve, for packing it again to be worth another task."""


def _last(rank: int, dimension: int, block: int | None = None) -> AffineMap:
    """The layout with one dimension innermost: whole, or in blocks that are kept apart."""
    moved = AffineExpr.dimension(dimension)
    others = tuple(AffineExpr.dimension(d) for d in range(rank) if d != dimension)
    results = (moved // block, *others, moved % block) if block else (*others, moved)
    return AffineMap(rank, 0, results)


class Contraction:
    def __init__(
        self,
        write: Writer,
        survey: Survey,
        tile: Tile,
        constants: Collection[str],
        epilogue: tuple[Survey, Mapping[str, str]] | None,
    ) -> None:
        """`epilogue` is the only reader, with its axis for each of the contraction's long ones."""
        self.write, self.survey, self.tile, self.epilogue = write, survey, tile, epilogue
        self.name = survey.stage.name
        self.is_fixed = tile.operand.buffer in constants
        self.packs_each_call = tile.packed is not None and not self.is_fixed
        self.block = dict.fromkeys(survey.stage.spatial, 1)
        """The extent of each axis in one block."""
        self.block[tile.lane_axis] = min(tile.width, survey.extents[tile.lane_axis])

        # The terms are cut into runs where the whole panel would not stay in L2.
        room = write.target.l2_bytes // 2 // (tile.width * survey.bytes_each(tile.operand))
        first = (survey.long(survey.stage.reduction) or survey.stage.reduction)[0]
        runs = -(-survey.points(survey.stage.reduction) // room)
        worthwhile = runs > 1 and survey.points(tile.row_axes) > 2 * tile.rows
        self.run = (first, -(-survey.extents[first] // (2 * runs))) if worthwhile else None

    def schedule(self) -> None:
        write, tile, stage = self.write, self.tile, self.survey.stage
        loops = write.loops(self.name)
        if self.epilogue:
            reader, axes = self.epilogue
            outer = write.loops(reader.stage.name)
            root, inside = reader.stage.name, {axis: outer[axes[axis]] for axis in axes}
        else:
            root, inside = (
                self.name,
                {axis: loops[axis] for axis in self.survey.long(stage.spatial)},
            )
        task, block = self._cut_into_blocks(
            root, inside, [] if self.epilogue else [loops[a] for a in stage.reduction]
        )

        dimension, rank = stage.spatial.index(tile.lane_axis), len(stage.spatial)
        turned = tile.lane_axis != self.survey.long(stage.spatial)[-1]
        result = stage.stores[0].buffer
        if self.epilogue:
            write("compute_at", self.name, block)
        else:
            loops |= inside
            result = write("cache_write", self.name, block) if turned else result
        if turned:
            write("transform_layout", result, _last(rank, dimension))
        run = self._tile_for_registers(loops)
        if tile.packed is not None:
            self._pack(run or task)
        if self.epilogue:
            reader, axes = self.epilogue
            extents = {axes[axis]: self.block[axis] for axis in axes}
            names = {axes[axis]: loop for axis, loop in inside.items()}
            vectorize_map(write, Survey(reader.stage, write.program), names, extents)
        elif turned:
            self._vectorize_copy(result, [self.block[axis] for axis in stage.spatial])

    def _cut_into_blocks(
        self, root: str, inside: dict[str, str], terms: list[str]
    ) -> tuple[str, str]:
        """Returns the loops over tasks and over blocks, and leaves in `inside` those of a block."""
        write, tile, survey = self.write, self.tile, self.survey
        size = survey.bytes_each(survey.stage.accesses[0])
        room = write.target.l2_bytes // 4 if self.run else write.target.l1_bytes // 2
        points = max(room // (tile.width * size), tile.rows)
        shared = [a for a in inside if a != tile.lane_axis and a not in tile.row_axes]
        panels = [(inside.pop(axis), survey.extents[axis]) for axis in shared]
        across, inside[tile.lane_axis] = write("split", inside[tile.lane_axis], tile.width)
        panels.append((across, -(-survey.extents[tile.lane_axis] // tile.width)))
        stages = [survey.stage, *([self.epilogue[0].stage] if self.epilogue else [])]
        threads = write.threads_pay(survey.points() // 4, stages)
        wanted = _TASKS_EACH * write.target.cores if threads else 1
        count = prod(trips for _, trips in panels)
        parts = 1 if count % write.target.cores == 0 else -(-wanted // count)
        if self.packs_each_call:
            parts = max(1, min(parts, survey.points(tile.row_axes) // _FEWEST_ROWS))
        points = max(min(points, survey.points(tile.row_axes) // parts), tile.rows)

        blocks: list[tuple[str, int]] = []
        for axis in sorted(reversed(tile.row_axes), key=lambda axis: axis != tile.row_axis):
            extent, unit = survey.extents[axis], tile.rows if axis == tile.row_axis else 1
            if survey.static[axis] and extent <= points:
                self.block[axis] = extent
            elif points > 1 or unit > 1:
                pieces = -(-extent // max(points, unit))
                self.block[axis] = -(-extent // (pieces * unit)) * unit
                around, inside[axis] = write("split", inside[axis], self.block[axis])
                blocks.insert(0, (around, -(-extent // self.block[axis])))
            else:
                blocks.insert(0, (inside.pop(axis), extent))
            points //= self.block[axis]

        if self.packs_each_call and not self.run:
            tasks, serial = [name for name, _ in panels], [name for name, _ in blocks]
            if parts > 1 and blocks:
                part, serial[0] = write("split", serial[0], -(-blocks[0][1] // parts))
                tasks.append(part)
        else:
            # A vector operand that stays in the cache is better swept again than the other one.
            operand = write.program.buffers[tile.operand.buffer]
            small = elements(operand.shape) * size <= write.target.l2_bytes // 2
            order = [*panels[:-1], *blocks, panels[-1]] if small else [*panels, *blocks]
            tasks, serial = [name for name, _ in order], []
        write.order(root, [*tasks, *serial, *inside.values(), *terms])
        task = write.spread(tasks) if threads else tasks[-1]
        return task, [task, *serial][-1]

    def _tile_for_registers(self, loops: dict[str, str]) -> str | None:
        """Returns the loop over runs of terms, if there is one."""
        write, tile, survey, stage = self.write, self.tile, self.survey, self.survey.stage
        terms, outside = [loops[axis] for axis in stage.reduction], []
        if self.run:
            at = stage.reduction.index(self.run[0])
            run, terms[at] = write("split", terms[at], self.run[1])
            outside, terms = [*terms[:at], run], terms[at:]
        others = [loops[a] for a in tile.row_axes if a != tile.row_axis and self.block[a] > 1]
        vectors, lanes = write("split", loops[tile.lane_axis], tile.lanes)
        if tile.row_axis:
            tiles, rows = write("split", loops[tile.row_axis], tile.rows)
            unrolled = [rows, vectors]
        else:
            tiles, vectors = write("split", vectors, tile.vectors)
            unrolled = [vectors]
        write.order(self.name, [*outside, *others, tiles, *terms, *unrolled, lanes])
        for loop in unrolled:
            write("unroll", loop)
        write("vectorize", lanes)
        window = survey.static[stage.reduction[-1]]
        if len(terms) > 1 and window and 1 < window <= 3:
            write("unroll", terms[-1])

        registers = write("cache_write", self.name, tiles)
        dimension = stage.spatial.index(tile.lane_axis)
        if dimension != len(stage.spatial) - 1:
            write("transform_layout", registers, _last(len(stage.spatial), dimension))
        own = list(write.loops(registers).values())
        vectors, lanes = write("split", own[dimension], tile.lanes)
        unrolled = (
            [own[stage.spatial.index(tile.row_axis)], vectors] if tile.row_axis else [vectors]
        )
        write.order(registers, [*unrolled, lanes])
        for loop in unrolled:
            write("unroll", loop)
        write("vectorize", lanes)
        return outside[-1] if outside else None

    def _pack(self, loop: str) -> None:
        write, tile = self.write, self.tile
        buffer, dimension = write.program.buffers[tile.operand.buffer], tile.packed or 0
        rank = len(buffer.shape)
        if self.is_fixed:
            packed = write("cache_read", buffer.name, self.name)
            write("transform_layout", packed, _last(rank, dimension, tile.width))
            return
        packed = write("cache_read", buffer.name, loop)
        if dimension != rank - 1:
            write("transform_layout", packed, _last(rank, dimension))
        extents = self.survey.extents | self.block | dict([self.run] if self.run else [])
        spans = [
            1 + sum(extents.get(v, 1) - 1 for v in index.variables) if index else 2
            for index in tile.operand.indices
        ]
        self._vectorize_copy(packed, spans)

    def _vectorize_copy(self, name: str, extents: list[int]) -> None:
        survey = Survey(find_stage(self.write.program, name).stage, self.write.program)
        vectorize_map(
            self.write, survey, self.write.loops(name), dict(zip(survey.stage.axes, extents))
        )
