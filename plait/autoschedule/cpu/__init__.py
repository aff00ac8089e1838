"""Schedules for a CPU's lanes, registers, caches and cores."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from plait.autoschedule.cpu.chains import Chain
from plait.autoschedule.cpu.completion import complete
from plait.autoschedule.cpu.contraction import Contraction
from plait.autoschedule.cpu.fusion import Group
from plait.autoschedule.cpu.layouts import choose_layout
from plait.autoschedule.cpu.long_reductions import cut_into_parts, needs_parts
from plait.autoschedule.cpu.products import Tile, best_tile, chosen_tile
from plait.autoschedule.cpu.windows import is_box_window
from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.planner import KEEPS_SHAPE, NO_EPILOGUE, READS_WHOLE, Planner
from plait.autoschedule.survey import Epilogue, Survey
from plait.nest.tree import Stage
from plait.support.errors import ScheduleError
from plait.transforms.directives.zeros import sparse_factor


class CpuPlanner(Planner):
    write: CpuWriter

    def __init__(self, write: CpuWriter) -> None:
        super().__init__(write)
        self._tiles: dict[Stage, Tile | None] = {}

    def restate(self) -> Iterable[str]:
        write = self.write
        for stage in write.program.stages if write.program.numerics == "relaxed" else ():
            if stage.name not in self.chosen and (sparse := sparse_factor(write.program, stage)):
                with suppress(ScheduleError):
                    yield write("skip_zeros", stage.name)[1]
                    if sparse.source not in self.chosen:
                        write("inline", sparse.source)

    def lacking_operand(self, survey: Survey) -> str | None:
        """Also where a tile would gather its vectors, as from the rows of a flattened batch."""
        if axis := super().lacking_operand(survey):
            return axis
        tile = best_tile(survey, self.write.target, self.constants)
        gathers = tile and tile.packed is None and survey.stride(tile.operand, tile.lane_axis) > 4
        return tile.lane_axis if tile and gathers else None

    def prepare(self, survey: Survey) -> None:
        write, survey = self.write, self.write.survey(survey.stage.name)
        if needs_parts(survey):
            write.attempt(cut_into_parts, write, survey, about=[survey.stage])
        elif not any(name in self.chosen for name in survey.stage.writes):
            choose_layout(write, survey, self.constants)

    def schedule(self, name: str) -> None:
        write, root = self.write, self.write.program.nests[name]
        if not root.writes and root.reads <= self.constants and root.reads:
            return  # Checks of constants run once, at load.
        if not self.is_plain(root):
            complete(write, root)
            self.remark_on_producers(name, KEEPS_SHAPE)
        elif root.stages[0].reduction or not root.writes <= self.constants:
            survey = write.survey(name)
            plans = (self._with_producers, self._alone) if survey.points() else ()
            if chain := plans and self._chain(survey):
                plans = (lambda _: self._in_blocks(*chain), *plans)
            if not any(write.attempt(plan, survey, about=root.stages) for plan in plans):
                complete(write, root)

    def is_free(self, stage: Stage) -> bool:
        """The plans divide by extents, so none takes in a stage that has no points or no terms."""
        return super().is_free(stage) and Survey(stage, self.write.program).points() > 0

    def tile_of(self, stage: Stage) -> Tile | None:
        """For the whole stage, even if it is being computed in blocks."""
        if stage not in self._tiles:
            survey = Survey(stage, self.write.program)
            self._tiles[stage] = chosen_tile(self.write, survey, self.write.target, self.constants)
        return self._tiles[stage]

    def _chain(self, root: Survey) -> tuple[Chain, int] | None:
        """The chain that ends in this stage, and its blocks' rows, if it is worth making."""
        for depth in range(len(root.long(root.spatial)) - 1, 0, -1):
            chain = Chain(self.write, root, self.is_free, self.tile_of, depth)
            if chain.is_possible and (rows := chain.chosen_rows()):
                return chain, rows
        return None

    def _in_blocks(self, chain: Chain, rows: int) -> None:
        write, block = self.write, chain.open(rows)

        def is_free(stage: Stage) -> bool:
            return stage.writes <= block.members and self.is_free(stage)

        with write.inside(block):
            self._with_producers(write.survey(block.root), is_free)
            for name in (member.stage.name for member in chain.members):
                if is_free(write.survey(name).stage):
                    write("compute_at", name, block.loop)
                    self._with_producers(write.survey(name), is_free)

    def _alone(self, survey: Survey) -> None:
        if tile := self.tile_of(survey.stage):
            self._contract(survey, tile, None)
        else:
            Group(self.write, survey, lambda _: False).schedule()

    def _contract(self, survey: Survey, tile: Tile, epilogue: Epilogue | None) -> None:
        contraction = Contraction(self.write, survey, tile, self.constants, epilogue)
        contraction.schedule()
        contraction.take_in_producers(self.is_free)
        self.remark_on_producers((epilogue[0] if epilogue else survey).stage.name, READS_WHOLE)

    def _with_producers(
        self, survey: Survey, is_free: Callable[[Stage], bool] | None = None
    ) -> None:
        write, is_free = self.write, is_free or self.is_free
        if self.tile_of(survey.stage):
            self._alone(survey)
            return
        finished = [pair for pair in self.finished_by(survey) if is_free(pair[0].stage)]
        for producer, axes in finished:
            if tile := self.tile_of(producer.stage):
                self._contract(producer, tile, (survey, axes))
                return
        window = next((pair for pair in finished if is_box_window(pair[0])), None)
        Group(write, survey, lambda s: is_free(s) and not self.tile_of(s), window).schedule()
        self.remark_on_producers(survey.stage.name, NO_EPILOGUE, self.tile_of)

    def remark_on_producers(
        self, name: str, reason: str, applies: Callable[[Stage], object] = bool
    ) -> None:
        members = self.write.block.members if self.write.block else frozenset()
        super().remark_on_producers(name, reason, lambda s: applies(s) and not s.writes & members)
