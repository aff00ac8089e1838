"""Maps a program to a GPU's blocks and threads, with as few launches as its data allows."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import cast

from plait.autoschedule.gpu.attention import schedule_attention, scores_of
from plait.autoschedule.gpu.completion import complete
from plait.autoschedule.gpu.contraction import Contraction, Sides, sides_of
from plait.autoschedule.gpu.rows import Rows, remark_on_order
from plait.autoschedule.gpu.tensor_cores import TensorProduct, half_of, widenings
from plait.autoschedule.gpu.tiles import Tiles
from plait.autoschedule.gpu.writer import BUSY, THREADS, GpuWriter
from plait.autoschedule.planner import KEEPS_SHAPE, NO_EPILOGUE, READS_WHOLE, Planner
from plait.autoschedule.survey import Epilogue, Survey, rounded_up
from plait.nest.tree import Stage
from plait.support import remarks
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.transforms.launches.consent import unbound_stages

_NEARLY_FREE = 2
"""A stage of this cost is better computed again wherever it is read than launched."""

_LONG = 256
"""Terms for one thread from which a reduction is worth cutting into parts, or a remark."""

_TILED = 16
"""The fewest results of a contraction with which a thread makes good use of what it loads."""


class GpuPlanner(Planner):
    write: GpuWriter

    def __init__(self, write: GpuWriter) -> None:
        super().__init__(write)
        self.parts: set[str] = set()
        """The stages of partial results, each of which needs a launch of its own."""
        self.tiles: set[str] = set()
        """The shared caches from which tensor cores read."""

    def run(self) -> None:
        super().run()
        for stage in unbound_stages(self.write.scheduling):
            self.write("sequential", stage.name)
            self.write.remark([stage], "runs on one GPU thread: none of its loops could be bound")

    def claim(self) -> None:
        reductions = [stage.name for stage in self.write.program.stages if stage.reduction]
        for name in reversed(reductions):
            root = self.write.program.nests.get(name)
            if root and name not in self.done and self.is_plain(root) and root.stages[0].pure:
                self._try_tensor_cores(root.stages[0])

    def _try_tensor_cores(self, stage: Stage) -> None:
        write, half = self.write, half_of(self.write.program, stage)
        if not (half and write.target.has("sm_80") and sides_of(write.survey(stage.name))):
            return
        if write.program.numerics != "relaxed":
            advice = note('numerics="relaxed", or --numerics relaxed, allows them')
            write.remark([stage], "uses no tensor cores, which would reorder its terms", [advice])
            return
        scores, tiles = scores_of(write.program, stage), list[str]()
        plans = (
            [(scores, "is not fused with its softmax")] if scores and self.is_free(scores) else []
        )
        for first, failure in (*plans, (None, "uses no tensor cores")):
            plan = partial(self._on_tensor_cores, stage.name, half, first, tiles)
            if write.attempt(plan, about=[stage], failure=failure):
                self.done.update(each.name for each in write.program.nests[tiles[0]].stages)
                self.tiles.update(tiles)
                return

    def _on_tensor_cores(
        self, name: str, half: str, scores: Stage | None, tiles: list[str]
    ) -> None:
        """Leaves the names of the nest's shared caches in `tiles`."""
        write = self.write
        for widening in widenings(write.program, write.survey(name).stage):
            write("inline", widening.name)
        survey, epilogue = write.survey(name), self._epilogue_of(name)
        if scores:
            tiles[:] = schedule_attention(write, survey, scores, half, epilogue)
        else:
            root, axes = epilogue or (survey, {a: a for a in survey.long(survey.stage.spatial)})
            innermost = root.long(root.stage.spatial)[-1]
            sides = sides_of(survey, next(own for own in axes if axes[own] == innermost))
            tiles[:] = TensorProduct(write, survey, cast(Sides, sides), half, epilogue).schedule()

    def _epilogue_of(self, name: str) -> Epilogue | None:
        program, written = self.write.program, self.write.survey(name).stage.writes
        for stage in (s for s in program.stages if s.name != name and written <= s.reads):
            if (
                stage.pure
                and stage.name not in self.done
                and self.is_plain(program.nests[stage.name])
            ):
                reader = self.write.survey(stage.name)
                found = (axes for made, axes in self.finished_by(reader) if made.stage.name == name)
                if axes := next(found, None):
                    return reader, axes
        return None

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
            is_operand = any(
                s.name in self.tiles or (s is not stage and sides_of(Survey(s, program)))
                for s in readers
            )
            if is_plain and survey.cost <= _NEARLY_FREE and not is_operand:
                with suppress(ScheduleError):
                    write("inline", stage.name)

    def _cut_into_parts(self, survey: Survey) -> None:
        """A reduction with few results and many terms gets a launch for partial results."""
        write, stage = self.write, survey.stage
        terms = survey.long(stage.reduction)
        if not (terms and survey.may_regroup and survey.is_static):
            return
        is_tiled = bool(sides_of(survey))
        along_rows = not is_tiled and all(survey.stride(a, terms[-1]) <= 1 for a in survey.loads)
        team = THREADS if along_rows else 1
        threads = max(team * survey.points(stage.spatial) // (_TILED if is_tiled else 1), 1)
        shortest = _LONG // 2 if is_tiled else 16 * team
        most = min(survey.points(terms) // shortest, survey.extents[terms[0]])
        parts = min(BUSY * write.target.multiprocessors // threads, most)
        if parts >= 4 and survey.points(terms) >= _LONG * team:
            size = -(-survey.extents[terms[0]] // parts)
            size = rounded_up(size, 8) if len(terms) == 1 else size

            def plan() -> None:
                loop = write.loops(stage.name)[terms[0]]
                made = write("rfactor", write("split", loop, size)[0] if size > 1 else loop)
                self.parts.add(made)
                if not along_rows:
                    write.put_first(made, len(stage.spatial))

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
        self.remark_on_producers(name, KEEPS_SHAPE)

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
            with remarks.muted():
                trial = Rows(write, survey, may_join, depth)
            if trial.pays:
                for member in trial.too_long:
                    write("inline", member)
                Rows(write, write.survey(name), may_join, depth).schedule()
                return
        everyone = [survey]
        if survey.stage.spatial:
            tiles = Tiles(write, survey, may_join, staging=ambitious)
            tiles.schedule()
            everyone = tiles.everyone
        few = THREADS * write.target.multiprocessors
        for each in everyone:
            is_long = each.points(each.stage.reduction) >= _LONG and not each.may_regroup
            if is_long and each.points(each.stage.spatial) < few:
                remark_on_order(write, each)
