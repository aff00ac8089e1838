"""Gives the threads something to share in a long reduction that has a single result."""

from __future__ import annotations

from plait.autoschedule.cpu.writer import PARALLEL_WORK, CpuWriter
from plait.autoschedule.survey import Survey

_PARTS = 64
"""It does not depend on the number of threads, and so neither does the result."""


def needs_parts(survey: Survey) -> bool:
    is_long = survey.points() >= 4 * PARALLEL_WORK and survey.is_static
    return is_long and not survey.long(survey.stage.spatial) and survey.may_regroup


def cut_into_parts(write: CpuWriter, survey: Survey) -> None:
    name, axis = survey.stage.name, survey.long(survey.stage.reduction)[0]
    loop, size = write.loops(name)[axis], -(-survey.extents[axis] // _PARTS)
    write("rfactor", write("split", loop, size)[0] if size > 1 else loop)
