"""Cuts a contraction into tasks for threads, blocks for caches and tiles for registers.

parallel for each panel of lanes:      pack the panel
  for each block of rows:
    for each tile of the block:        accumulate in registers, over all the terms in order
    the epilogue, on the block
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from math import gcd, prod

from plait.autoschedule.choices import sizes_near
from plait.autoschedule.cpu.fusion import Group
from plait.autoschedule.cpu.inner import runs_down_columns, share_of_row, vectorize_map
from plait.autoschedule.cpu.products import Tile
from plait.autoschedule.cpu.windows import is_padded_in_tasks
from plait.autoschedule.cpu.writer import PARALLEL_WORK, CpuWriter
from plait.autoschedule.survey import Epilogue, Survey, rounded_up, sole_dimension
from plait.nest.tree import Access, Stage
from plait.targets.cpu import LINE_BYTES, PAGE_BYTES

_STREAMS = 16
"""A hardware prefetcher follows about this many rows at once."""

_SMALL_TILE = 16
"""Accumulators up to which a loop's own counting takes a share of the time."""

_MANY_TERMS = 64
"""From this many, unrolling terms pays even though the last trip is short."""

_FEW_TERMS = 64
"""Up to this many, the misses of a tile's stores take a good share of its time."""

_MANY_COLUMNS = 64
"""Uses of each element, from which transposing an operand takes little of a product's time.
It must also be read by more than two panels."""

_FEWEST_ROWS = 48
"""Rows that a packed panel must serve, for packing it again to be worth another task."""


class Contraction:
    def __init__(
        self,
        write: CpuWriter,
        survey: Survey,
        tile: Tile,
        constants: Collection[str],
        epilogue: Epilogue | None,
    ) -> None:
        self.write, self.survey, self.tile, self.epilogue = write, survey, tile, epilogue
        self.name = survey.stage.name
        self.axes = {tile.lane_axis, tile.row_axis}
        self.is_fixed = tile.operand.buffer in constants
        self.block = dict.fromkeys(survey.stage.spatial, 1)
        """The extent of each axis in one block."""
        self.width, self.run = self._chosen_panel()
        self.block[tile.lane_axis] = min(self.width, survey.extents[tile.lane_axis])
        self.packed_ahead = self._place_ahead() if tile.packed is not None else None
        """The loop or the nest at whose start all the panels are packed, if they are at once."""
        self.packs_in_tasks = tile.packed is not None and not self.packed_ahead
        self.places: dict[str, str] = {}
        """The loops in which an operand can be copied or computed, once they are made."""
        self._row_tiles: str | None = None
        self._is_threaded = False

    @property
    def _operand_bytes(self) -> int:
        """The size of the vector operand, for one batch entry."""
        survey, tile = self.survey, self.tile
        points = survey.points([*survey.stage.reduction, tile.lane_axis])
        return points * survey.bytes_each(tile.operand)

    @property
    def _streams_panels(self) -> bool:
        """Whether panels come from beyond the cache, so that the next is worth fetching early."""
        survey, write = self.survey, self.write
        is_large = survey.buffer_bytes(self.tile.operand) > write.target.l2_bytes // 2
        return self.tile.packed is not None and survey.is_static and is_large and not write.block

    def _place_ahead(self) -> str | None:
        write, survey, tile, buffer = self.write, self.survey, self.tile, self.tile.operand.buffer
        if self.is_fixed:
            return self.name
        if block := write.block:
            nest = write.program.nests[block.root]
            others = (stage for stage in nest.stages if stage.name != self.name)
            if buffer in block.members or any(buffer in stage.reads for stage in others):
                return None
            moves = any(
                i and not i.variables.isdisjoint(block.limits) for i in tile.operand.indices
            )
            return block.batch_loop if moves else self.name
        # Several tasks would each pack the same panel.
        panels = -(-survey.extents[tile.lane_axis] // self.width)
        is_batched = len(survey.long(survey.spatial)) > 1 + len(tile.row_axes)
        is_shared = not is_batched and write.parts_for(panels) > 1
        is_middling = write.target.l1_bytes < self._operand_bytes <= write.target.l2_bytes
        pays = is_shared and (is_middling or (self._is_shallow and panels == 1))
        return self.name if write.whether(survey.stage, "packing ahead", pays) else None

    def _chosen_panel(self) -> tuple[int, tuple[str, int] | None]:
        write, survey, tile, stage = self.write, self.survey, self.tile, self.survey.stage
        width, run = self._panel()
        first = (survey.long(stage.reduction) or stage.reduction)[0]
        tiles, terms = -(-survey.extents[tile.lane_axis] // tile.width), survey.extents[first]
        counts = sizes_near(width // tile.width, tiles)
        width = tile.width * write.choose(stage, "tiles in a panel", width // tile.width, counts)
        usual = run[1] if run else terms
        length = write.choose(stage, "run of terms", usual, sizes_near(usual, terms, min(usual, 4)))
        return width, run if length == usual else (first, length) if length < terms else None

    @property
    def _streams_rows(self) -> bool:
        """Whether a large vector operand is read where it lies, a few long rows at a time."""
        survey, tile = self.survey, self.tile
        return (
            tile.packed is None
            and self._operand_bytes > self.write.target.l2_bytes
            and len(survey.long(survey.stage.reduction)) == 1
            and runs_down_columns(survey, tile.lane_axis)
        )

    @property
    def _sweeps_runs(self) -> bool:
        """With few registers, several tiles of rows read each run of such an operand. Each then
        sweeps along the whole run, which is halved so that it stays near."""
        return self._streams_rows and self.write.target.vector_registers <= 16

    @property
    def _rereads_runs(self) -> bool:
        """Memory then idles during all of a run's sweeps but the first."""
        has_tiles = self.survey.points(self.tile.row_axes) > self.tile.rows
        return self._streams_rows and has_tiles and self.survey.is_static

    @property
    def _fetches_long_runs(self) -> bool:
        """With many registers, a run has more rows than the hardware follows, so that a tile loads
        and stores its sums less often. The next run is prefetched meanwhile."""
        return self._streams_rows and not self._sweeps_runs and self.survey.is_static

    @property
    def _is_shallow(self) -> bool:
        """Whether so few terms make so large a result that it had best be written row by row."""
        survey, axis, room = self.survey, self.tile.lane_axis, self.write.target.l2_bytes
        [store] = survey.stores
        return (
            survey.is_static
            and not self.write.block
            and survey.points(survey.stage.reduction) <= _FEW_TERMS
            and survey.buffer_bytes(store) > 4 * room
            and survey.stride(store, axis) == 1
            and survey.extents[axis] * survey.bytes_each(store) >= PAGE_BYTES // 2
        )

    def _panel(self) -> tuple[int, tuple[str, int] | None]:
        """How wide a panel is, and the axis and length of the runs that its terms are cut into."""
        survey, tile, target = self.survey, self.tile, self.write.target
        terms, size = survey.stage.reduction, survey.bytes_each(tile.operand)
        first, across = (survey.long(terms) or terms)[0], survey.extents[tile.lane_axis]
        if self._streams_rows:
            tiles = -(-share_of_row(self.write, across, size) // tile.width)
            rows = _STREAMS // 2 if self._sweeps_runs else _STREAMS
            return tiles * tile.width, (first, 2 * rows if self._fetches_long_runs else rows)
        if self._is_shallow:
            panels = -(-self._operand_bytes // (target.l2_bytes // 4))
            return rounded_up(-(-across // panels), tile.width), None
        runs = -(-survey.points(terms) * tile.width * size // (target.l2_bytes // 2))
        if runs > 1 and survey.points(tile.row_axes) > 2 * tile.rows:
            return tile.width, (first, -(-survey.extents[first] // (2 * runs)))
        return tile.width, None

    def schedule(self) -> None:
        write, tile, stage = self.write, self.tile, self.survey.stage
        loops = write.loops(self.name)
        long = [a for a in self.survey.spatial if self.survey.extents[a] > 1 or a in self.axes]
        if self.epilogue:
            reader, axes = self.epilogue
            outer = write.loops(reader.stage.name)
            inside = {axis: outer[axes[axis]] for axis in long}
            task, block = self._cut_into_blocks(reader.stage.name, inside, [])
            write("compute_at", self.name, block)
        else:
            inside = {axis: loops[axis] for axis in long}
            terms = [loops[axis] for axis in stage.reduction]
            task, block = self._cut_into_blocks(self.name, inside, terms)
            loops |= inside

        # With the lanes across the result's rows, a block is turned on its way out.
        turned, result = tile.lane_axis != long[-1], stage.stores[0].buffer
        is_copied = not self.epilogue and (turned or self._keeps_block_apart)
        if is_copied:
            result = write("cache_write", self.name, block)
        if turned:
            write.put_last(result, stage.spatial.index(tile.lane_axis))
        self.places = {"task": task, "block": block}
        run = self._tile_for_registers(loops)
        if turned_rows := self._turn_rows():
            self._prefetch_rows(turned_rows)
        elif (rows := self._broadcast) and not self._copy_rows(rows):
            self._prefetch_rows(rows.buffer)
        if tile.packed is not None:
            packed = self._pack(tile.packed, run or task)
            is_static = self.survey.is_static and not write.block
            if is_static and write.whether(stage, "prefetching panels", self._streams_panels):
                source = packed if self.packed_ahead else tile.operand.buffer
                write("prefetch", source, run or task, 1)
        elif run:
            pays = self._rereads_runs or self._fetches_long_runs
            if write.whether(stage, "prefetching runs", pays):
                write("prefetch", tile.operand.buffer, run, 1)
        if self.epilogue:
            reader, axes = self.epilogue
            extents = {axes[axis]: self.block[axis] for axis in axes}
            names = {axes[axis]: loop for axis, loop in inside.items()}
            vectorize_map(write, write.survey(reader.stage.name), names, extents)
        elif is_copied:
            back = write.survey(result)
            extents = dict(zip(back.stage.axes, map(self.block.__getitem__, stage.spatial)))
            vectorize_map(write, back, write.loops(result), extents)

    @property
    def _keeps_block_apart(self) -> bool:
        """Each run goes over all of a block's sums again. In the result, their rows may lie whole
        pages apart, and so push each other out of the cache."""
        stage = self.survey.stage
        return bool(self.run) and self.write.whether(stage, "a block apart", self._rereads_runs)

    @property
    def _broadcast(self) -> Access | None:
        """A load of the other operand, if that is one buffer, which is whole before this nest."""
        loads = {a.buffer: a for a in self.survey.loads if a.buffer != self.tile.operand.buffer}
        return next(iter(loads.values())) if len(loads) == 1 and not self.write.block else None

    def _turn_rows(self) -> str | None:
        """In `a.T @ b`, a tile takes a few elements of each of many far-apart lines. A transposed
        copy of the operand that is broadcast gives it whole rows."""
        write, survey, tile, rows = self.write, self.survey, self.tile, self._broadcast
        terms = survey.long(survey.stage.reduction)
        is_sized = all(map(survey.static.get, [*terms, *tile.row_axes[-2:], tile.lane_axis]))
        if not (rows and is_sized and len(terms) == 1 and tile.row_axes):
            return None
        dimension = sole_dimension(rows, terms[0])
        if dimension is None or survey.stride(rows, tile.row_axes[-1]) != 1:
            return None
        apart = survey.stride(rows, terms[0]) * survey.bytes_each(rows)
        is_large = survey.extents[terms[0]] * apart > write.target.l2_bytes // 2
        is_swept = survey.extents[tile.lane_axis] >= max(_MANY_COLUMNS, 2 * tile.width + 1)
        pays = is_large and apart > 2 * LINE_BYTES and is_swept
        if not write.whether(survey.stage, "turning rows", pays):
            return None
        name = write("cache_read", rows.buffer, self.name)
        write.put_last(name, dimension)
        Group(write, write.survey(name), lambda _: False).schedule()
        return name

    def _copy_rows(self, rows: Access) -> bool:
        """Only a search copies the operand that is broadcast, which seldom pays."""
        write, survey = self.write, self.survey
        place = write.choose(survey.stage, "copying rows", "no", self._distinct_places())
        if place != "no":
            copy = write.survey(write("cache_read", rows.buffer, self.places[place]))
            vectorize_map(write, copy, write.loops(copy.stage.name), self._held(copy))
        return place != "no"

    def _prefetch_rows(self, buffer: str) -> None:
        """Each tile starts on new rows of the operand that is broadcast. If those have left the
        cache since the last panel, the hardware only finds them after several misses.
        A window's are mostly those of the tile before it. Rows that are numbered by quotients, as
        in a flattened batch, lie in no small box."""
        write, survey, rows = self.write, self.survey, self._broadcast
        if not (rows and self._row_tiles and survey.is_static):
            return
        size, room = survey.buffer_bytes(rows), write.target.l2_bytes
        is_boxed = all(i and i.is_linear_in(self.tile.row_axis or "") for i in rows.indices)
        pays = size > 2 * room and len(survey.long(survey.stage.reduction)) == 1 and is_boxed
        if size > room // 2 and write.whether(survey.stage, "prefetching rows", pays):
            write("prefetch", buffer, self._row_tiles, 1)

    def take_in_producers(self, is_free: Callable[[Stage], bool]) -> None:
        """Compute an operand piece by piece. The pieces overlap, so that seldom pays."""
        write, own = self.write, self.survey.stage
        if write.block:
            return
        operands = own.reads - own.writes
        for number, stage in enumerate(s for s in write.program.stages if s.writes & operands):
            if stage.pure and not stage.reduction and is_free(stage):
                usual = "task" if self._pads_in_tasks(stage) else "no"
                places = ["no", *self._distinct_places()]
                place = write.choose(own, f"computing {number} in", usual, places)
                if place != "no":
                    write("compute_at", stage.name, self.places[place])
                    survey = write.survey(stage.name)
                    vectorize_map(write, survey, write.loops(stage.name), self._held(survey))

    def _pads_in_tasks(self, producer: Stage) -> bool:
        write, image = self.write, self._broadcast
        if not (image and self._is_threaded and producer.writes == {image.buffer}):
            return False
        panels = -(-self.survey.extents[self.tile.lane_axis] // self.width)
        return is_padded_in_tasks(write.survey(producer.name), self.survey, panels, write.target)

    def _distinct_places(self) -> list[str]:
        return list({loop: place for place, loop in self.places.items()}.values())

    def _held(self, survey: Survey) -> dict[str, int]:
        stage = survey.stage
        return dict(zip(stage.spatial, self.write.held(stage.name)[stage.stores[0].buffer]))

    def _cut_into_blocks(
        self, root: str, inside: dict[str, str], terms: list[str]
    ) -> tuple[str, str]:
        """Returns the loops over tasks and over blocks, and leaves in `inside` those of a block."""
        write, tile, survey = self.write, self.tile, self.survey
        size = survey.bytes_each(survey.stage.accesses[0])
        room = write.target.l2_bytes // 4 if self.run else write.target.l1_bytes // 2
        points = max(room // (self.width * size), tile.rows)
        shared = [a for a in inside if a != tile.lane_axis and a not in tile.row_axes]
        panels = [(inside.pop(axis), survey.extents[axis]) for axis in shared]
        across, inside[tile.lane_axis] = write("split", inside[tile.lane_axis], self.width)
        panels.append((across, -(-survey.extents[tile.lane_axis] // self.width)))
        stages = [survey.stage, *([self.epilogue[0].stage] if self.epilogue else [])]
        threads = self._is_threaded = write.threaded(survey.points() // 4, stages)
        parts = write.parts_for(prod(trips for _, trips in panels)) if threads else 1
        if self.packs_in_tasks:
            parts = max(1, min(parts, survey.points(tile.row_axes) // _FEWEST_ROWS))
        if threads and self.packs_in_tasks:
            parts = write.choose(survey.stage, "tasks for a panel", parts, (1, 2, 4))
        points = max(min(points, survey.points(tile.row_axes) // parts), tile.rows)
        sizes = sizes_near(points, survey.points(tile.row_axes), tile.rows)
        points = write.choose(survey.stage, "rows of a block", points, sizes)

        blocks: list[tuple[str, int]] = []
        row_axes = [axis for axis in tile.row_axes if axis in inside]
        for axis in sorted(reversed(row_axes), key=lambda axis: axis != tile.row_axis):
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

        keeps_panel = (self.packs_in_tasks or self._streams_panels) and not self.run
        if blocks and not self.run:
            keeps_panel = write.whether(survey.stage, "blocks inside a task", keeps_panel)
        if keeps_panel:
            tasks, serial = [name for name, _ in panels], [name for name, _ in blocks]
            if parts > 1 and blocks:
                part, serial[0] = write("split", serial[0], -(-blocks[0][1] // parts))
                tasks.append(part)
        else:
            # A vector operand that stays in the cache is better swept again than the other one.
            small = self._operand_bytes <= write.target.l2_bytes // 2
            small = bool(blocks) and write.whether(survey.stage, "blocks outermost", small)
            order = [*panels[:-1], *blocks, panels[-1]] if small else [*panels, *blocks]
            tasks, serial = [name for name, _ in order], []
        write.order(root, [*tasks, *serial, *inside.values(), *terms])
        task = write.spread(tasks) if threads else tasks[-1]
        return task, [task, *serial][-1]

    def _tile_for_registers(self, loops: dict[str, str]) -> str | None:
        """Returns the loop over runs of terms, if there is one."""
        write, tile, stage = self.write, self.tile, self.survey.stage
        terms, outside = [loops[axis] for axis in stage.reduction], []
        if self.run:
            at = stage.reduction.index(self.run[0])
            run, terms[at] = write("split", terms[at], self.run[1])
            outside, terms = [*terms[:at], run], terms[at:]
        others = [loops[a] for a in tile.row_axes if a != tile.row_axis and self.block[a] > 1]
        columns = loops[tile.lane_axis]
        if self.width > tile.width or not tile.row_axis:
            tiles, columns = write("split", columns, tile.width)
            others.append(tiles)
        vectors, lanes = write("split", columns, tile.lanes)
        unrolled = [vectors]
        if tile.row_axis:
            tiles, rows = write("split", loops[tile.row_axis], tile.rows)
            others, unrolled = [*others, tiles], [rows, vectors]
            self._row_tiles = tiles if self.block[tile.row_axis] > tile.rows else None
        by_rows = self._sweeps_runs or self._is_shallow
        if len(others) > 1 and write.whether(stage, "rows of tiles outermost", by_rows):
            others = [others[-1], *others[:-1]]
        self.places |= {"run": outside[-1]} if outside else {}
        few = self._few_terms(terms)
        write.order(self.name, [*outside, *others, *terms, *unrolled, lanes])
        for loop in (*few, *unrolled):
            write("unroll", loop)
        write("vectorize", lanes)

        registers = write("cache_write", self.name, others[-1])
        dimension = stage.spatial.index(tile.lane_axis)
        write.put_last(registers, dimension)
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

    def _few_terms(self, terms: list[str]) -> list[str]:
        """A loop to unroll, if one term is too little work for a trip. `terms` gains it."""
        survey, reduction = self.survey, self.survey.stage.reduction
        axis = next(reversed(survey.long(reduction)), None)
        if not (axis and survey.static[axis]):
            return []
        is_small = self.tile.rows * self.tile.vectors <= _SMALL_TILE
        if not self.write.whether(survey.stage, "unrolling terms", is_small):
            return []
        at = len(terms) - len(reduction) + reduction.index(axis)
        length = self.run[1] if self.run and self.run[0] == axis else survey.extents[axis]
        if length < 8:
            return [terms[at]] if survey.extents[axis] % length == 0 else []
        even = (n for n in (4, 3, 2) if gcd(length, survey.extents[axis]) % n == 0)
        if step := next(even, 4 if length >= _MANY_TERMS else 0):
            terms[at : at + 1] = self.write("split", terms[at], step)
            return [terms[at + 1]]
        return []

    def _pack(self, dimension: int, loop: str) -> str:
        write, tile = self.write, self.tile
        packed = write("cache_read", tile.operand.buffer, self.packed_ahead or loop)
        in_panels = self.packed_ahead or self.width > tile.width
        write.put_last(packed, dimension, tile.width if in_panels else None)
        if self.is_fixed:
            return packed
        extents = self.survey.extents | self.block | dict([self.run] if self.run else [])
        if self.packed_ahead:
            extents |= {axis: self.survey.extents[axis] for axis in self.survey.stage.reduction}
        spans = [
            1 + sum(extents.get(v, 1) - 1 for v in index.variables) if index else 2
            for index in tile.operand.indices
        ]
        loops, survey = write.loops(packed), write.survey(packed)
        if in_panels:
            axis = survey.stage.axes[dimension]
            panels, loops[axis] = write("split", loops[axis], tile.width)
            write.order(packed, [panels, *loops.values()])
            if tile.width & (tile.width - 1) and survey.stride(survey.loads[0], axis) == 1:
                # One wider vector would reach into the next panel, and so be scattered.
                _, loops[axis] = write("split", loops[axis], tile.lanes)
                spans[dimension] = tile.lanes
            is_outside = self.packed_ahead == self.name
            if is_outside and write.target.cores > 1 and survey.points() > PARALLEL_WORK:
                write("parallel", panels)
        vectorize_map(write, survey, loops, dict(zip(survey.stage.axes, spans)))
        return packed
