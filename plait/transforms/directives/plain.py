"""What the directives that restate a tensor-level stage need of it: a box, in untouched loops."""

from __future__ import annotations

from plait.nest.affine import Affine
from plait.nest.projection import bounds_of
from plait.nest.tree import Loop, Range, Stage
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import Placed


def is_plain(placed: Placed) -> bool:
    """Whether it is a pure stage at the top level, and no directive has touched its loops."""
    stage, path = placed.stage, placed.path
    if not stage.pure or stage.role != "compute" or stage.context or stage.checks:
        return False
    untouched = (
        isinstance(loop, Loop)
        and (loop.ranges, len(loop.body), loop.kind) == ((Range(axis),), 1, "serial")
        and not (any(loop.peeled) or loop.prefetches or loop.intrinsic or loop.depth)
        for loop, axis in zip(path, stage.axes)
    )
    is_unskewed = stage.binding == tuple(map(Affine.of, stage.axes))
    return len(path) == len(stage.axes) and is_unskewed and all(untouched)


def require_plain(placed: Placed) -> Stage:
    if not is_plain(placed):
        raise ScheduleError(
            f"{placed.stage.name} must be a tensor-level stage, outside all loops and not scheduled"
        )
    return placed.stage


def extents_of(stage: Stage) -> dict[str, Affine]:
    """Each axis must count from 0 to a size that depends on no other."""
    constraints, sizes = stage.domain + stage.terms, {}
    for axis in stage.axes:
        starts, ends = bounds_of(constraints, axis)
        if starts != (Affine(0),) or len(ends) != 1 or not ends[0].variables.isdisjoint(stage.axes):
            raise ScheduleError(f"the loops of {stage.name} do not each run from 0 to one size")
        sizes[axis] = ends[0]
    if any(c.variables.isdisjoint(stage.axes) for c in constraints):
        raise ScheduleError(f"{stage.name} runs only for some sizes")
    return sizes
