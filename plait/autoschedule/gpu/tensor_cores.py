"""Gives a contraction of 16-bit floats to the tensor cores, with its elementwise reader.

for each block, and each of its warps:
  for each run of terms:     both operands' tiles arrive in shared memory, some runs ahead
    the warp's instructions
  the epilogue, from the lanes' registers
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from plait.autoschedule.gpu.contraction import Sides
from plait.autoschedule.gpu.writer import GpuWriter
from plait.autoschedule.survey import Epilogue, Survey, elements, rounded_up, sole_dimension
from plait.nest.affine import Affine
from plait.nest.reductions import factors, sums_float_products
from plait.nest.tensor_cores.table import HALVES
from plait.nest.tensor_cores.tiles import ALIGNMENT, PIECE
from plait.nest.tree import Program, Stage
from plait.targets import GpuTarget
from plait.transforms.directives.products import narrowest

TERMS = 16
"""Of one instruction."""
_RUN, _DEEPEST = 64, 3
_LOADING = 64
"""Bringing one element of a tile's side to shared memory costs about so many products."""
_BAND = 8
"""Blocks go down this many rows of tiles before they go across, so that they meet in the cache."""


def has_warpgroups(target: GpuTarget) -> bool:
    return target.has("sm_90a")


def widenings(program: Program, stage: Stage) -> list[Stage]:
    """The stages that only widen one of a contraction's factors."""
    loaded = {side.attribute for side in factors(stage) or () if side.op == "load"}
    makers = (s for s in program.stages if s.pure and len(s.stores) == 1 and s.writes <= loaded)
    return [s for s in makers if s.init is None and s.stores[0].value.op == "arith.extf"]


def half_of(program: Program, stage: Stage) -> str | None:
    """The type of both factors before they are widened, if tensor cores can take them."""
    sides = factors(stage)
    if sides is None or not sums_float_products(stage):
        return None
    wide = {min(maker.writes): maker.stores[0].value for maker in widenings(program, stage)}
    values = (wide.get(side.attribute, side) if side.op == "load" else side for side in sides)
    first, second = (narrowest(value).type for value in values)
    return first if first == second and first in HALVES and sides[0].type != "f64" else None


def tensorize(write: GpuWriter, stage: str, half: str, columns: int, suffix: str = "") -> None:
    """The stage's last three loops, over a warp's rows, its `columns` columns and some terms."""
    if has_warpgroups(write.target):
        sizes, name = (64, columns, TERMS), f"wgmma.m64n{columns}k16.{half}{suffix}"
    else:
        sizes, name = (16, 8, TERMS), f"mma.m16n8k16.{half}"
    (down, across, terms), inner = write("tile", tuple(write.loops(stage).values())[-3:], sizes)
    write("reorder", terms, down, across)
    for loop in (terms, down, across):
        write("unroll", loop)
    write("tensorize", inner[0], name)


def restated(write: GpuWriter, survey: Survey, sides: Sides) -> tuple[str, str, str]:
    """As a product of matrices. The longest of the reduction's axes is the fastest."""
    stage, loops = survey.stage, write.loops(survey.stage.name)
    terms = sorted(stage.reduction, key=lambda a: (survey.static[a] is not None, survey.extents[a]))
    if any(survey.stride(access, stage.reduction[-1]) == 1 for access in survey.loads):
        is_long = survey.extents[stage.reduction[-1]] % PIECE == 0
        terms = [*stage.reduction] if is_long else terms
    groups = (joinable(survey, side) for side in (sides.down, sides.across))
    names = write("as_product", stage.name, *(tuple(map(loops.get, g)) for g in (*groups, terms)))
    if stage.stores[0].value.type in HALVES:
        write("accumulate_in", names[0], "f32")
    return names


def joinable(survey: Survey, side: Sequence[str]) -> list[str]:
    """The axes of a side that can be one, outermost first. The others are left to the grid."""
    count = next((n + 1 for n, axis in enumerate(side) if survey.static[axis] is None), len(side))
    return [*side[:count]][::-1]


def _is_contiguous(operand: Survey, axis: str) -> bool:
    """Whether the first two elements along an axis are neighbours in all that it reads."""
    origin = dict.fromkeys(operand.stage.axes, Affine(0))
    offsets = map(operand.offset, operand.loads)
    steps = (o.substitute(origin | {axis: Affine(1)}) - o.substitute(origin) for o in offsets)
    return all(step.value == 1 for step in steps)


def stage_operand(write: GpuWriter, operand: str, loop: str, keep: bool = False) -> str:
    """Bring one of `as_product`'s operands to shared memory, in rows that lie as its source's do.
    Unless it is kept, it is read straight from there."""
    survey = write.survey(operand)
    *_, own, terms = survey.stage.axes
    cache = write("cache_read", operand, loop, "shared")
    if not keep:
        if _is_contiguous(survey, own) and not _is_contiguous(survey, terms):
            write.put_last(cache, len(survey.stage.axes) - 2)
        write("inline", operand)
    return cache


class _Shape(NamedTuple):
    rows: int
    columns: int
    run: int
    depth: int


class TensorProduct:
    def __init__(
        self, write: GpuWriter, survey: Survey, sides: Sides, half: str, epilogue: Epilogue | None
    ) -> None:
        self.write, self.survey, self.sides = write, survey, sides
        self.half, self.epilogue = half, epilogue

    def _shape(self, product_: Survey) -> _Shape:
        """The tile with the least work on the busiest multiprocessor."""
        target = self.write.target
        *batch, rows, columns, terms = product_.stage.axes
        m, n, k = (product_.extents[axis] for axis in (rows, columns, terms))

        def cost(tile: tuple[int, int]) -> int:
            blocks = product_.points(batch) * -(-m // tile[0]) * -(-n // tile[1])
            return -(-blocks // target.multiprocessors) * (tile[0] * tile[1] + _LOADING * sum(tile))

        heights = (128, 64) if has_warpgroups(target) else (128, 64, 32, 16)
        tile = min(product(heights, (256, 128, 64, 32, 16)), key=cost)
        room = (target.shared_bytes - 3 * ALIGNMENT) // (2 * sum(tile))
        run = min(_RUN if room >= 3 * _RUN else _RUN // 2, rounded_up(k, TERMS))
        run = _RUN if _RUN // 2 < run < _RUN and room >= 3 * _RUN else run
        spare = room // run - 1 - has_warpgroups(target)
        return _Shape(*tile, run, min(spare, _DEEPEST, -(-k // run) - 1))

    def schedule(self) -> list[str]:
        """Returns the shared caches."""
        write, stage = self.write, self.survey.stage
        made, *operands = restated(write, self.survey, self.sides)
        kept = [self._restage(operand) for operand in operands]
        shape = self._shape(write.survey(made))
        if has_warpgroups(write.target):
            own = 64, shape.columns
        else:
            own = tuple(min(max(size // 2, 16), 64) for size in shape[:2])
        root, axes = self.epilogue or (write.survey(stage.name), {a: a for a in stage.spatial})
        if self.epilogue:
            write("inline", stage.name)
        write("compute_at", made, self._cut(root.stage, axes, shape, own))
        *_, rows, columns, terms = write.loops(made).values()
        runs, _ = write("split", terms, shape.run)
        write("reorder", runs, rows, columns)
        tensorize(write, made, self.half, own[1])
        caches = [stage_operand(write, name, runs, keep) for name, keep in zip(operands, kept)]
        if shape.depth > 0:
            write("pipeline", runs, shape.depth)
        write.require_modest(made, write.target.shared_bytes)
        return caches

    def _cut(self, root: Stage, axes: Mapping[str, str], shape: _Shape, own: Sequence[int]) -> str:
        """Give the root's tiles to blocks and warps, and return the innermost loop on those."""
        write, loops = self.write, self.write.loops(root.name)
        sides = [joinable(self.survey, side) for side in (self.sides.down, self.sides.across)]
        down, across = ([loops[axes[axis]] for axis in side] for side in sides)
        batch = [loop for loop in loops.values() if loop not in (*down, *across)]
        write.order(root.name, [*down, *across])
        (bands, columns), tile = write(
            "tile", (write.joined(down), write.joined(across)), shape[:2]
        )
        grid, count = [bands, columns], -(-self.survey.points(sides[0]) // shape.rows)
        if count > _BAND and count % _BAND == 0 and self.survey.static[sides[0][0]]:
            bands, band = write("split", bands, _BAND)
            write("reorder", columns, band)
            grid = [bands, columns, band]
        write.bind([*batch, *grid], "block.x")
        warps, _ = write("tile", tuple(tile), tuple(own))
        write("bind", warps[0], "thread.z")
        write("bind", warps[1], "thread.y")
        return warps[1]

    def _restage(self, operand: str) -> bool:
        """Where the terms are a window over channels, an operand's source is laid out with its
        channels last, in a launch before. One with no overlap is itself stored: returns that."""
        write, survey, stage = self.write, self.write.survey(operand), self.survey.stage
        windows = self.survey.long(stage.reduction)
        channels = max(windows, key=self.survey.extents.__getitem__)
        if len(windows) < 2 or _is_contiguous(survey, survey.stage.axes[-1]):
            return False
        if len(survey.loads) != 1:
            return False
        source = write.program.buffers[survey.loads[0].buffer]
        if survey.points() <= elements(source.shape):
            return not _is_contiguous(survey, survey.stage.axes[-2])
        uses = [access for access in self.survey.loads if access.buffer == source.name]
        dimension = sole_dimension(uses[0], channels)
        if dimension is not None and self.survey.extents[channels] % PIECE == 0:
            is_free = source.role == "temporary" and source.layout is None
            write.put_last(
                source.name if is_free else write("cache_read", source.name, operand), dimension
            )
        return False
