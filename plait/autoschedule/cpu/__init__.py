"""Schedules for a CPU's lanes, registers, caches and cores."""

from __future__ import annotations

from plait.autoschedule.cpu.completion import complete
from plait.autoschedule.cpu.contraction import Contraction
from plait.autoschedule.cpu.fusion import Group
from plait.autoschedule.cpu.long_reductions import cut_into_parts, needs_parts
from plait.autoschedule.cpu.products import best_tile
from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.planner import NO_EPILOGUE, READS_WHOLE, Planner
from plait.autoschedule.survey import Survey
from plait.nest.tree import Stage


class CpuPlanner(Planner):
    write: CpuWriter

    def prepare(self, survey: Survey) -> None:
        if needs_parts(self.write, survey):
            self.write.attempt(cut_into_parts, self.write, survey, about=[survey.stage])

    def schedule(self, name: str) -> None:
        write, root = self.write, self.write.program.nests[name]
        if not self.is_plain(root):
            complete(write, root)
            self.remark_on_producers(name, "its loops keep the shape that they were given")
        elif root.stages[0].reduction or not root.writes <= self.constants:
            survey = Survey(root.stages[0], write.program)
            plans = (self._with_producers, self._alone) if survey.points() else ()
            if not any(write.attempt(plan, survey, about=root.stages) for plan in plans):
                complete(write, root)

    def _alone(self, survey: Survey) -> None:
        if tile := best_tile(survey, self.write.target, self.constants):
            Contraction(self.write, survey, tile, self.constants, None).schedule()
            self.remark_on_producers(survey.stage.name, READS_WHOLE)
        else:
            Group(self.write, survey, lambda _: False).schedule()

    def _with_producers(self, survey: Survey) -> None:
        write, program = self.write, self.write.program

        def tile_of(stage: Stage) -> object:
            return best_tile(Survey(stage, program), write.target, self.constants)

        if tile_of(survey.stage):
            self._alone(survey)
            return
        for producer, axes in self.finished_by(survey):
            if tile := best_tile(producer, write.target, self.constants):
                Contraction(write, producer, tile, self.constants, (survey, axes)).schedule()
                self.remark_on_producers(survey.stage.name, READS_WHOLE)
                return
        Group(write, survey, lambda stage: self.is_free(stage) and not tile_of(stage)).schedule()
        self.remark_on_producers(survey.stage.name, NO_EPILOGUE, tile_of)
