"""Chooses the stages to inline: those that cost little or nothing more when computed on demand."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from plait.autoschedule.products import factors
from plait.autoschedule.survey import Survey, constant_buffers
from plait.autoschedule.writer import Writer
from plait.nest.affine import Affine
from plait.nest.expr import guarded_loads, postorder
from plait.nest.tree import Program, Stage
from plait.support.errors import ScheduleError

_SPARE_OPERATIONS = 4
"""Recomputing is worth this many more operations for each element, to save storing it."""


def inline_stages(write: Writer, kept: Collection[str]) -> None:
    """First the stages that only move data, so that the others' real readers show; then those
    with no repeated work; then those with a little. Readers go before what they read."""
    constants = constant_buffers(write.program)
    for spare in (None, 0, _SPARE_OPERATIONS):
        for name in reversed([stage.name for stage in write.program.stages]):
            program = write.program
            stage = next(s for s in program.nests[name].stages if s.name == name)
            if not stage.pure or stage.init is not None or name in kept:
                continue
            if _is_worth_it(stage, program, constants, spare):
                with suppress(ScheduleError):
                    write("inline", name)


def _is_worth_it(stage: Stage, program: Program, constants: set[str], spare: int | None) -> bool:
    survey = Survey(stage, program)
    if spare is None and survey.cost:
        return False
    readers = [s for s in program.stages if not stage.writes.isdisjoint(s.reads)]
    if _tangles_indices(stage, readers):
        return False
    tests = any(expr.op == "if" for expr in postorder(stage.expressions))
    gathers = any(None in access.indices for access in survey.loads)
    if not (survey.cost or tests or gathers):
        return True
    if (
        stage.writes <= constants
        and stage.reads
        and not all(r.writes <= constants for r in readers)
    ):
        return False
    uses = sum(_evaluations(stage, Survey(reader, program)) for reader in readers)
    repeats = uses / max(survey.points(stage.spatial), 1) - 1
    if repeats > 0 and any(factors(reader) for reader in readers):
        return False
    if not survey.cost and not gathers:
        return spare is not None and repeats <= 2
    streams = sum(
        a.buffer not in constants and survey.stride(a, _last(survey)) > 0 for a in survey.loads
    )
    return (
        spare is not None and repeats * (survey.cost + 2 * max(streams - 1, 0) + gathers) <= spare
    )


def _last(survey: Survey) -> str:
    return ["", *survey.long(survey.stage.spatial)][-1]


def _evaluations(stage: Stage, reader: Survey) -> int:
    """How often the reader would evaluate the stage."""
    initial = {
        load for load, _ in guarded_loads(reader.stage.init or ()) if load.attribute in stage.writes
    }
    each_point = {a.indices for a in reader.loads if a.buffer in stage.writes}
    return len(each_point) * reader.points() + len(initial) * reader.points(reader.stage.spatial)


def _tangles_indices(stage: Stage, readers: list[Stage]) -> bool:
    """Whether quotients would be nested in quotients, which is slow to run and hard to prove."""

    def divides(indices: Collection[Affine | None]) -> set[str]:
        quotients = (atom for index in indices if index for atom, _ in index.quotients())
        return {name for atom in quotients for name in atom.numerator.variables}

    divided = divides([index for access in stage.accesses for index in access.indices])
    places = [n for n, axis in enumerate(stage.spatial) if axis in divided]
    uses = (a for reader in readers for a in reader.accesses if a.buffer in stage.writes)
    return any(
        len(divides([access.indices[n] for n in places])) > 0 and len(places) > 1 for access in uses
    )
