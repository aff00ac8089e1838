"""Gives a contraction's factor a buffer of its own, where it could not else be packed or staged."""

from __future__ import annotations

from contextlib import suppress

from plait.autoschedule.survey import Survey, elements
from plait.autoschedule.writer import Writer
from plait.nest.reductions import factors
from plait.support.errors import ScheduleError

_FEW_USES, _MANY_USES = 16, 128
"""Of each element, to pay for a copy: where vectors would otherwise be gathered, and elsewhere."""


def shared_along(survey: Survey) -> str | None:
    """The result's last axis, if both factors read one buffer, as in `x @ x.T`."""
    sides = factors(survey.stage)
    is_shared = sides and not sides[0].reads.isdisjoint(sides[1].reads)
    return next(reversed(survey.long(survey.spatial)), None) if is_shared else None


def extract(write: Writer, survey: Survey, axis: str) -> None:
    """The factor that moves along the axis, if it is used often and is no larger than its source.
    Its dimensions keep the source's order, so that making it is a plain copy."""
    stage, sides = survey.stage, factors(survey.stage) or ()
    moving = [side for side in sides if axis in side.variables]
    if len(moving) != 1:
        return
    [factor] = moving
    axes = [each for each in stage.axes if each in factor.variables]
    sources = [a for a in survey.loads if a.buffer in factor.reads and survey.stride(a, axis)]
    source = max(sources, key=survey.buffer_bytes, default=None)
    if source is None or survey.points(axes) > elements(write.program.buffers[source.buffer].shape):
        return
    uses = survey.points(each for each in stage.spatial if each not in axes)
    if uses >= (_MANY_USES if survey.stride(source, axis) == 1 else _FEW_USES):
        axes.sort(key=lambda each: -survey.stride(source, each))
        loops = write.loops(stage.name)
        with suppress(ScheduleError):
            write("extract_factor", stage.name, tuple(loops[each] for each in axes))
