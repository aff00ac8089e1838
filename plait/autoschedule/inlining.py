"""Chooses the stages to inline: those that cost little or nothing more when computed on demand."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import islice

from plait.autoschedule.survey import Survey
from plait.autoschedule.writer import Writer
from plait.nest.affine import Affine
from plait.nest.constants import constant_buffers
from plait.nest.directory import directory
from plait.nest.expr import guarded_loads, postorder
from plait.nest.reductions import factors
from plait.nest.tree import Stage
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_stage

_MOST_OPERATIONS = 200
"""A larger stage gains little from one buffer less, and each inlining rewrites all of it."""


def inline_stages(
    write: Writer, kept: Collection[str], restate: Callable[[], Iterable[str]]
) -> None:
    """First index tables, then the stages that only move data, so that the others' real readers
    show; then those with no repeated work; then those with a little. `restate` runs once the
    readers show, and gives the stages that it made to be kept."""
    constants = constant_buffers(write.program)
    for name in [stage.name for stage in write.program.stages if stage.name not in kept]:
        if _is_index_table(find_stage(write.program, name).stage):
            with suppress(ScheduleError):
                write("inline", name)
    reasons = dict.fromkeys(kept, "the schedule names it")
    for spare in (None, 0, write.spare_operations):
        if spare == 0:
            reasons |= dict.fromkeys(restate(), "it lays out the operand of a contraction")
        for name in reversed([stage.name for stage in write.program.stages]):
            program = write.program
            stage = find_stage(program, name).stage
            if not stage.pure:
                continue
            reason = reasons.get(name) or _objection(write, stage, constants, spare)
            if reason is None:
                try:
                    write("inline", name)
                except ScheduleError as error:
                    reason = error.diagnostic.message.removeprefix(f"cannot inline {name}: ")
            if reason and spare == write.spare_operations:
                write.remark([stage], f"not inlined: {reason}")


def _is_index_table(stage: Stage) -> bool:
    """Inlined, such a table turns the gathers through it back into affine accesses."""
    return stage.pure and all(store.value.affine for store in stage.stores)


def _objection(write: Writer, stage: Stage, constants: set[str], spare: int | None) -> str | None:
    """Why inlining the stage is not worth it, or None if it is."""
    program = write.program
    if any(program.buffers[name].role == "result" for name in stage.writes):
        return "it is a result"
    if stage.init is not None:
        return "it is a reduction"
    survey = Survey(stage, program)
    if spare is None and survey.cost:
        return "it does more than move data"
    near = (s for node in directory(program).users(stage.writes) for s in node.stages)
    readers = [s for s in near if not stage.writes.isdisjoint(s.reads)]
    if large := next((reader for reader in readers if _is_large(reader)), None):
        return f"{large.name} has over {_MOST_OPERATIONS} operations already"
    if _tangles_indices(stage, readers):
        return "its readers' indices would have quotients nested in quotients"
    tests = any(expr.op == "if" for expr in postorder(stage.expressions))
    gathers = any(None in access.indices for access in survey.loads)
    if not (survey.cost or tests or gathers):
        return None
    if stage.writes <= constants and not all(r.writes <= constants for r in readers):
        return "it depends only on constants, and so is computed once, at load"
    surveys = [Survey(reader, program) for reader in readers]
    uses = sum(_evaluations(stage, reader, write.rows_together) for reader in surveys)
    repeats = uses / max(survey.points(stage.spatial), 1) - 1
    who = readers[0].name if len(readers) == 1 else f"its {len(readers)} readers"
    recomputed = f"{who} would compute each element {round(repeats + 1, 1):,.12g} times"
    if spare is None:
        return recomputed
    if not survey.cost and not gathers:
        if any(write.masks_slowly(survey, reader) for reader in surveys):
            return f"{who} would mask the loads of each term, which is slower than a padded copy"
        if all(map(write.unrolls, surveys)):
            return None
    if repeats > 0 and any(factors(reader) for reader in readers):
        return recomputed
    if not survey.cost and not gathers:
        return None if repeats <= 2 else recomputed
    if len(readers) > 1 and any(factors(s) for s in program.stages if s.writes & stage.reads):
        return f"{recomputed}, and it is the epilogue of a contraction"
    streams = sum(
        a.buffer not in constants and survey.stride(a, _last(survey)) > 0 for a in survey.loads
    )
    extra = repeats * (survey.cost + 2 * max(streams - 1, 0) + gathers)
    return None if extra <= spare else recomputed


def _is_large(stage: Stage) -> bool:
    return any(islice(postorder(stage.expressions), _MOST_OPERATIONS, None))


def _last(survey: Survey) -> str:
    return ["", *survey.long(survey.stage.spatial)][-1]


def _evaluations(stage: Stage, reader: Survey, together: int) -> float:
    """How often the reader would evaluate the stage, if so many of a stencil's rows share that."""
    initial = {
        load for load, _ in guarded_loads(reader.stage.init or ()) if load.attribute in stage.writes
    }
    uses = {a.indices for a in reader.loads if a.buffer in stage.writes}
    rows, each = reader.long(reader.stage.spatial)[-2:-1], len(uses)
    if rows and each > 1 and not reader.stage.reduction:
        shifts = ({rows[0]: Affine.of(rows[0]) + n} for n in range(together))
        shifted = {tuple(i and i.substitute(s) for i in use) for s in shifts for use in uses}
        each = max(len(shifted) / together, 1)
    return each * reader.points() + len(initial) * reader.points(reader.stage.spatial)


def _tangles_indices(stage: Stage, readers: list[Stage]) -> bool:
    """Whether quotients would be nested in quotients, which is slow to run and hard to prove."""

    def divides(indices: Collection[Affine | None]) -> set[str]:
        quotients = (atom for index in indices if index for atom, _ in index.quotients())
        return {name for atom in quotients for name in atom.numerator.variables}

    divided = divides([index for access in stage.accesses for index in access.indices])
    places = [n for n, axis in enumerate(stage.spatial) if axis in divided]
    uses = (a for reader in readers for a in reader.accesses if a.buffer in stage.writes)
    return len(places) > 1 and any(divides([use.indices[n] for n in places]) for use in uses)
