"""Runs two products and the softmax between them in one launch, on the tensor cores.

A warp takes some rows through all the keys, with its scores and running sums in registers. The
block's queries stay in shared memory, and the keys and values arrive there a tile ahead.
"""

from __future__ import annotations

from plait.autoschedule.gpu.contraction import Sides, sides_of
from plait.autoschedule.gpu.tensor_cores import (
    half_of,
    has_warpgroups,
    restated,
    stage_operand,
    tensorize,
    widenings,
)
from plait.autoschedule.gpu.writer import GpuWriter
from plait.autoschedule.survey import Epilogue, Survey, rounded_up
from plait.nest.tree import Program, Stage
from plait.support.errors import ScheduleError
from plait.transforms.directives.softmax_form import softmax_in

_WIDEST_HEAD = 256
_BLOCK_ROWS = 128


def scores_of(program: Program, product: Stage) -> Stage | None:
    """The product whose softmax is a factor of this one, if there is just one."""
    try:
        scores = [*softmax_in(program, product).scores.values()]
    except ScheduleError:
        return None
    return scores[0] if len(scores) == 1 and half_of(program, scores[0]) else None


def schedule_attention(
    write: GpuWriter, product: Survey, scores: Stage, half: str, epilogue: Epilogue | None
) -> list[str]:
    """Returns the shared caches."""
    first_half = half_of(write.program, scores) or half
    for widening in widenings(write.program, scores):
        write("inline", widening.name)
    softmax = softmax_in(write.program, product.stage)
    [(found, _)], weights = softmax.scores.items(), softmax.weight.variables
    first, [key] = write.survey(scores.name), product.stage.reduction
    keys = (a for a, index in zip(first.stage.spatial, found.args) if key in index.variables)
    columns = [a for a in product.long(product.stage.spatial) if a not in weights]
    sides = sides_of(first, next(keys)), sides_of(product, next(reversed(columns), None))
    depth, width = first.static[first.stage.reduction[-1]], product.static[(columns or [key])[-1]]
    if not (sides[0] and sides[1] and depth and width and max(depth, width) <= _WIDEST_HEAD):
        raise ScheduleError(f"attention needs heads of a constant size, up to {_WIDEST_HEAD}")
    _, queries, keys = restated(write, first, _innermost(sides[0]))
    _, _, values = restated(write, product, _innermost(sides[1]))
    if epilogue:
        write("inline", product.stage.name)
    last = (epilogue[0] if epilogue else product).stage.name

    rows, run = _tile(write, product.extents[sides[1].down[0]], product.extents[key], width)
    tiles, runs, (scores_tile, values_tile) = write("online_softmax", last, rows, run)
    batch = [*write.loops(last).values()][:-3]
    most = rounded_up(product.extents[sides[1].down[0]], rows) // rows
    blocks, warps = write("split", tiles, min(_BLOCK_ROWS // rows, most))
    write.bind([*batch, blocks], "block.x")
    write("bind", warps, "thread.y")
    tensorize(write, scores_tile, first_half, run)
    tensorize(write, values_tile, half, rounded_up(width, 8), ".rs")
    places = (queries, warps), (keys, runs), (values, runs)
    caches = [stage_operand(write, operand, loop) for operand, loop in places]
    if product.extents[key] > run:
        write("pipeline", runs, 1)
    write.require_modest(last, write.target.shared_bytes)
    return caches


def _innermost(sides: Sides) -> Sides:
    return Sides(sides.across[:1], sides.down[:1])


def _tile(write: GpuWriter, rows: int, keys: int, width: int) -> tuple[int, int]:
    """A warp's rows, and the keys of one trip, for which its scores and sums fit its registers."""
    height = 64 if has_warpgroups(write.target) else 32 if width <= 64 < rows else 16
    is_roomy = has_warpgroups(write.target) and width <= 64 and keys % 128 == 0
    longest = 128 if is_roomy else 64 if width <= 128 else 32
    return height, min(longest, rounded_up(keys, 16))
