"""What the planners for all targets share: which nests are theirs, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from plait.autoschedule.inlining import inline_stages
from plait.autoschedule.operands import extract, shared_along
from plait.autoschedule.survey import Survey
from plait.autoschedule.writer import Writer
from plait.nest.affine import Affine
from plait.nest.constants import constant_buffers
from plait.nest.expr import TRUE, index
from plait.nest.reductions import factors
from plait.nest.tree import Loop, Node, Program, Stage, walk
from plait.transforms.directives import Scheduling
from plait.transforms.directives.constants import foldable

READS_WHOLE = "that nest is tiled for a contraction, and takes in no other producer"
NO_EPILOGUE = "a contraction is fused only into a sole reader that takes each element once"
KEEPS_SHAPE = "its loops keep the shape that they were given"

_REWRITES = ("inline", "extract_factor", "fold_constants", "numerics", "skip_zeros")
"""Directives that choose nothing about a stage's loops."""


def _named_stages(scheduling: Scheduling) -> set[str]:
    """The stages that a directive names, by themselves or by one of their loops."""

    def strings(values: Iterable[object]) -> Iterable[str]:
        for value in values:
            if isinstance(value, str):
                yield value
            elif isinstance(value, tuple):
                yield from strings(value)

    names = set(strings(d.arguments for d in scheduling.directives if d.name not in _REWRITES))
    prefixes = {name[:cut] for name in names for cut, mark in enumerate(name) if mark in ".#"}
    return names | prefixes


class Step(NamedTuple):
    """The scheduling of one stage's nest, with the producers that it takes in."""

    stage: str
    directives: range
    """Its places in the schedule."""


class Planner:
    def __init__(self, write: Writer) -> None:
        self.write, self.chosen = write, _named_stages(write.scheduling)
        self.done: set[str] = set()
        self.steps: list[Step] = []
        self.constants = constant_buffers(write.program)

    def _fold_constants(self) -> None:
        program, constants = self.write.program, constant_buffers(self.write.program)
        for stage in program.stages:
            if stage.name not in self.chosen and foldable(program, stage, constants):
                self.write("fold_constants", stage.name)

    def _extract_factors(self) -> None:
        write = self.write
        for stage in write.program.stages:
            if stage.name in self.done or stage.writes <= self.constants or not factors(stage):
                continue
            survey, root = Survey(stage, write.program), write.program.nests[stage.name]
            if self.is_plain(root) and survey.points() and (axis := self.lacking_operand(survey)):
                extract(write, survey, axis)

    def lacking_operand(self, survey: Survey) -> str | None:
        """An axis of a contraction along which a factor had better have a buffer of its own."""
        return shared_along(survey)

    def run(self) -> None:
        write = self.write
        write.attempt(inline_stages, write, self.chosen, self.restate)
        if write.program.numerics == "relaxed":
            write.attempt(self._fold_constants)
        self.constants = constant_buffers(write.program)
        self.claim()
        self._extract_factors()
        for root in [node for node in write.program.body if node.stages and self.is_plain(node)]:
            self.prepare(Survey(root.stages[0], write.program))
        self.schedule_nests()

    def schedule_nests(self) -> None:
        write = self.write
        for name in reversed([node.stages[-1].name for node in write.program.body if node.stages]):
            if name in self.done or name not in write.program.nests:
                continue
            stages = write.program.nests[name].stages
            # Inlining may have proved a nest's checks.
            if any(s.stores or any(c.condition is not TRUE for c in s.checks) for s in stages):
                start = len(write.scheduling.directives)
                self.schedule(name)
                self.steps.append(Step(name, range(start, len(write.scheduling.directives))))
            self.done.update(stage.name for stage in write.program.nests[name].stages)
            write.scheduling.finish(name)

    def restate(self) -> Iterable[str]:
        """Rewrite stages whose operands show, now that those which only move data are inlined.
        Gives the new stages that rearrange an operand on purpose."""
        return ()

    def claim(self) -> None:
        """Schedule the nests that have to be taken before any stage is reshaped."""

    def prepare(self, survey: Survey) -> None:
        """Reshape a plain stage before any nest is scheduled."""
        raise NotImplementedError

    def schedule(self, name: str) -> None:
        """Schedule the nest of a stage."""
        raise NotImplementedError

    def remark_on_producers(
        self, name: str, reason: str, applies: Callable[[Stage], object] = bool
    ) -> None:
        """About those that could have been computed in this stage's nest, and are not."""
        program = self.write.program
        nest = program.nests[name]
        for stage in program.stages:
            feeds = stage.pure and not stage.internal and not stage.writes.isdisjoint(nest.reads)
            if feeds and stage not in nest.stages and self.is_free(stage) and applies(stage):
                self.write.remark([stage], f"not fused into {name}: {reason}")

    def is_plain(self, root: Node) -> bool:
        """Whether it is one unscheduled stage that fills a box, in loops of its own."""
        stage, *others = root.stages
        if others or stage.name in self.chosen or stage.context or stage.role != "compute":
            return False
        nodes = [node for node, _ in walk([root])]
        loops = [n.variables for n in nodes if isinstance(n, Loop) and n.kind == "serial"]
        if loops != [(axis,) for axis in stage.axes] or len(nodes) != len(loops) + 1:
            return False
        boxed = all(len(c.variables & set(stage.axes)) <= 1 for c in stage.domain)
        own = tuple(map(index, stage.axes))
        return stage.pure or (
            boxed and bool(stage.stores) and all(s.indices == own for s in stage.stores)
        )

    def is_free(self, stage: Stage) -> bool:
        program = self.write.program
        return (
            self.is_plain(program.nests[stage.name])
            and stage.name not in self.done
            and not stage.checks
            and all(program.buffers[name].role == "temporary" for name in stage.writes)
            and not stage.writes <= self.constants
        )

    def finished_by(self, reader: Survey) -> Iterator[tuple[Survey, dict[str, str]]]:
        """The reductions to which a stage is an epilogue, each with its axes in that stage."""
        program = self.write.program
        for stage in reversed(program.stages):
            feeds = stage.reduction and stage.writes <= reader.stage.reads
            if feeds and stage is not reader.stage and self.is_free(stage):
                producer = self.write.survey(stage.name)
                if axes := _epilogue_axes(producer, reader, program):
                    yield producer, axes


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
