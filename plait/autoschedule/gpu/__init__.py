"""Maps a program to a GPU's blocks and threads, with as few launches as its data allows."""

from __future__ import annotations

from contextlib import suppress

from plait.autoschedule.gpu.completion import complete
from plait.autoschedule.gpu.contraction import Contraction, sides_of
from plait.autoschedule.gpu.rows import Rows, remark_on_order
from plait.autoschedule.gpu.tiles import Tiles
from plait.autoschedule.gpu.writer import THREADS, GpuWriter
from plait.autoschedule.planner import NO_EPILOGUE, READS_WHOLE, Planner
from plait.autoschedule.survey import Survey
from plait.nest.tree import Stage
from plait.support import remarks
from plait.support.errors import ScheduleError
from plait.transforms.launches.consent import unbound_stages

_NEARLY_FREE = 2
"""A stage of this cost is better computed again wherever it is read than launched."""

_LONG = 256
"""Terms for one thread from which a reduction is worth cutting into parts, or a remark."""


class GpuPlanner(Planner):
    write: GpuWriter

    def __init__(self, write: GpuWriter) -> None:
        super().__init__(write)
        self.parts: set[str] = set()
        """The stages of partial results, each of which needs a launch of its own."""

    def run(self) -> None:
        super().run()
        for stage in unbound_stages(self.write.scheduling):
            self.write("sequential", stage.name)
            self.write.remark([stage], "runs on one GPU thread: none of its loops could be bound")

    def prepare(self, survey: Survey) -> None:
        write, survey = self.write, self.write.survey(survey.stage.name)
        stage = survey.stage
        if stage.reduction:
            self._cut_into_parts(survey)
        elif stage.pure and self.is_free(stage) and len(survey.loads) == 1:
            program, is_plain = write.program, not survey.loads[0].conditions
            readers = (
                s for s in program.stages if any(a.buffer in stage.writes for a in s.accesses)
            )
            is_operand = any(s is not stage and sides_of(Survey(s, program)) for s in readers)
            if is_plain and survey.cost <= _NEARLY_FREE and not is_operand:
                with suppress(ScheduleError):
                    write("inline", stage.name)

    def _cut_into_parts(self, survey: Survey) -> None:
        """A reduction with few results and many terms gets a launch for partial results."""
        write, stage = self.write, survey.stage
        terms = survey.long(stage.reduction)
        if (
            not terms
            or not survey.may_regroup
            or sides_of(survey)
            or None in survey.static.values()
        ):
            return
        along_rows = all(survey.stride(access, terms[-1]) <= 1 for access in survey.loads)
        team = THREADS if along_rows else 1
        wanted = (
            4
            * THREADS
            * write.target.multiprocessors
            // (team * max(survey.points(stage.spatial), 1))
        )
        parts = min(wanted, survey.points(terms) // (16 * team), survey.extents[terms[0]])
        if parts >= 4 and survey.points(terms) >= _LONG * team:
            size = -(-survey.extents[terms[0]] // parts)
            size = -(-size // 8) * 8 if terms[1:] == [] else size

            def plan() -> None:
                loop = write.loops(stage.name)[terms[0]]
                parts = write("rfactor", write("split", loop, size)[0] if size > 1 else loop)
                self.parts.add(parts)
                if not along_rows:
                    write.put_first(parts, len(stage.spatial))

            write.attempt(plan, about=[stage])

    def schedule(self, name: str) -> None:
        write, root = self.write, self.write.program.nests[name]
        if not (root.reads or root.writes):
            return  # The host tests sizes.
        if self.is_plain(root) and root.stages[0].axes and write.survey(name).points():
            for plan in (self._with_producers, self._alone):
                if write.attempt(plan, name, about=root.stages):
                    return
        complete(write, name)
        self.remark_on_producers(name, "its loops keep the shape that they were given")

    def _may_join(self, stage: Stage) -> bool:
        is_free = self.is_free(stage) and stage.name not in self.parts
        return is_free and not sides_of(Survey(stage, self.write.program))

    def _with_producers(self, name: str) -> None:
        write, survey = self.write, self.write.survey(name)
        if sides := sides_of(survey):
            Contraction(write, survey, sides, self.is_free, None).schedule()
            self.remark_on_producers(name, READS_WHOLE)
            return
        for producer, axes in self.finished_by(survey):
            last = survey.long(survey.stage.axes)[-1]
            if sides := sides_of(producer, next(own for own in axes if axes[own] == last)):
                Contraction(write, producer, sides, self.is_free, (survey, axes)).schedule()
                self.remark_on_producers(name, READS_WHOLE)
                return
        self._grouped(name, True)
        self.remark_on_producers(name, NO_EPILOGUE, lambda s: sides_of(Survey(s, write.program)))

    def _alone(self, name: str) -> None:
        self._grouped(name, False)

    def _grouped(self, name: str, ambitious: bool) -> None:
        write, survey = self.write, self.write.survey(name)

        def may_join(stage: Stage) -> bool:
            return ambitious and self._may_join(stage)

        for depth in reversed(range(len(survey.long(survey.stage.spatial)) + 1)):
            with remarks.listening(lambda _: None):
                trial = Rows(write, survey, may_join, depth)
            if trial.pays:
                for member in trial.too_long:
                    write("inline", member)
                Rows(write, write.survey(name), may_join, depth).schedule()
                return
        if survey.stage.spatial:
            tiles = Tiles(write, survey, may_join, staging=ambitious)
            tiles.schedule()
        else:
            tiles = None
        few = THREADS * write.target.multiprocessors
        for each in tiles.everyone if tiles else [survey]:
            is_long = each.points(each.stage.reduction) >= _LONG and not each.may_regroup
            if is_long and each.points(each.stage.spatial) < few:
                remark_on_order(write, each)
