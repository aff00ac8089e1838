"""The automatic scheduler. It chooses by access pattern and target, and only writes directives.

After inlining, it takes the nests from the last to the first, each with the producers that it can
hold. Should the checker refuse a plan, the nest gets a plainer one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from plait.autoschedule.completion import complete
from plait.autoschedule.contraction import Contraction
from plait.autoschedule.fusion import Group
from plait.autoschedule.inlining import inline_stages
from plait.autoschedule.long_reductions import cut_into_parts, needs_parts
from plait.autoschedule.products import best_tile
from plait.autoschedule.survey import Survey, constant_buffers
from plait.autoschedule.writer import Writer
from plait.nest.affine import Affine
from plait.nest.expr import TRUE, index
from plait.nest.tree import Loop, Node, Program, Stage, walk
from plait.targets import CpuTarget
from plait.transforms.directives import Scheduling

_READS_WHOLE = "that nest is tiled for a contraction, and takes in no other producer"
_NO_EPILOGUE = "a contraction is fused only into a sole reader that takes each element once"


def complete_schedule(scheduling: Scheduling, target: CpuTarget) -> None:
    """Schedule what the directives so far have left alone, and keep all that they chose."""
    if scheduling.program.derived:
        return
    write = Writer(scheduling, target)
    chosen = _named_stages(scheduling)
    write.attempt(inline_stages, write, chosen)
    planner = _Planner(write, chosen)
    planner.part_long_reductions()
    for name in reversed([node.stages[-1].name for node in write.program.body if node.stages]):
        if name not in planner.done:
            planner.schedule(name)


def _named_stages(scheduling: Scheduling) -> set[str]:
    """The stages that a directive names, by themselves or by one of their loops."""

    def strings(values: Iterable[object]) -> Iterable[str]:
        for value in values:
            if isinstance(value, str):
                yield value
            elif isinstance(value, tuple):
                yield from strings(value)

    names = set(
        strings(d.arguments for d in scheduling.directives if d.name not in ("inline", "numerics"))
    )
    prefixes = {name[:cut] for name in names for cut, mark in enumerate(name) if mark in ".#"}
    return names | prefixes


class _Planner:
    def __init__(self, write: Writer, chosen: Collection[str]) -> None:
        self.write, self.chosen = write, chosen
        self.constants = constant_buffers(write.program)
        self.done: set[str] = set()

    def part_long_reductions(self) -> None:
        write = self.write
        for root in [node for node in write.program.body if node.stages and self._is_plain(node)]:
            survey = Survey(root.stages[0], write.program)
            if needs_parts(write, survey):
                write.attempt(cut_into_parts, write, survey, about=root.stages)

    def schedule(self, name: str) -> None:
        write, root = self.write, self.write.program.nests[name]
        if all(not s.stores and all(c.condition is TRUE for c in s.checks) for s in root.stages):
            pass  # Inlining has proved these checks.
        elif not self._is_plain(root):
            complete(write, root)
            self._remark_on_producers(name, "its loops keep the shape that they were given")
        elif root.stages[0].reduction or not root.writes <= self.constants:
            survey = Survey(root.stages[0], write.program)
            plans = (self._with_producers, self._alone) if survey.points() else ()
            if not any(write.attempt(plan, survey, about=root.stages) for plan in plans):
                complete(write, root)
        self.done.update(stage.name for stage in write.program.nests[name].stages)

    def _remark_on_producers(
        self, name: str, reason: str, applies: Callable[[Stage], object] = bool
    ) -> None:
        """About those that could have been computed in this stage's nest, and are not."""
        program = self.write.program
        nest = program.nests[name]
        for stage in program.stages:
            feeds = stage.pure and not stage.internal and not stage.writes.isdisjoint(nest.reads)
            if feeds and stage not in nest.stages and self._is_free(stage) and applies(stage):
                self.write.remark([stage], f"not fused into {name}: {reason}")

    def _is_plain(self, root: Node) -> bool:
        """Whether it is one unscheduled stage that fills a box, in loops of its own."""
        stage, *others = root.stages
        if others or stage.name in self.chosen or stage.context or stage.role != "compute":
            return False
        loops = [
            node.variables
            for node, _ in walk([root])
            if isinstance(node, Loop) and node.kind == "serial"
        ]
        if (
            loops != [(axis,) for axis in stage.axes]
            or sum(1 for _ in walk([root])) != len(loops) + 1
        ):
            return False
        boxed = all(len(c.variables & set(stage.axes)) <= 1 for c in stage.domain)
        own = tuple(map(index, stage.axes))
        return stage.pure or (
            boxed and bool(stage.stores) and all(s.indices == own for s in stage.stores)
        )

    def _is_free(self, stage: Stage) -> bool:
        program = self.write.program
        return (
            self._is_plain(program.nests[stage.name])
            and stage.name not in self.done
            and not stage.checks
            and all(program.buffers[name].role == "temporary" for name in stage.writes)
            and not stage.writes <= self.constants
        )

    def _alone(self, survey: Survey) -> None:
        if tile := best_tile(survey, self.write.target, self.constants):
            Contraction(self.write, survey, tile, self.constants, None).schedule()
            self._remark_on_producers(survey.stage.name, _READS_WHOLE)
        else:
            Group(self.write, survey, lambda _: False).schedule()

    def _with_producers(self, survey: Survey) -> None:
        write, program = self.write, self.write.program

        def tile_of(stage: Stage) -> object:
            return best_tile(Survey(stage, program), write.target, self.constants)

        if tile_of(survey.stage):
            self._alone(survey)
            return
        for stage in reversed(program.stages):
            if (
                stage.reduction
                and stage.writes <= survey.stage.reads
                and stage is not survey.stage
                and self._is_free(stage)
            ):
                producer = Survey(stage, program)
                axes = _epilogue_axes(producer, survey, program)
                if axes and (tile := best_tile(producer, write.target, self.constants)):
                    Contraction(write, producer, tile, self.constants, (survey, axes)).schedule()
                    self._remark_on_producers(survey.stage.name, _READS_WHOLE)
                    return
        Group(write, survey, lambda stage: self._is_free(stage) and not tile_of(stage)).schedule()
        self._remark_on_producers(survey.stage.name, _NO_EPILOGUE, tile_of)


def _epilogue_axes(producer: Survey, reader: Survey, program: Program) -> dict[str, str] | None:
    """The reader's axis for each of the producer's, if it alone reads each element just once."""
    written = producer.stage.writes
    readers = [
        s for s in program.stages if s is not producer.stage and not written.isdisjoint(s.reads)
    ]
    uses = {(a.indices, a.conditions) for a in reader.loads if a.buffer in written}
    if reader.stage.reduction or readers != [reader.stage] or len(uses) != 1:
        return None
    [(indices, conditions)] = uses
    free = {Affine.of(axis): axis for axis in reader.long(reader.stage.axes)}
    units = {axis: Affine(0) for axis in reader.stage.axes if reader.extents[axis] == 1}
    axes = {}
    for axis, position in zip(producer.stage.spatial, indices):
        if producer.extents[axis] > 1:
            match = free.pop(position.substitute(units), None) if position else None
            if match is None or reader.extents[match] != producer.extents[axis]:
                return None
            axes[axis] = match
    return None if free or conditions else axes
