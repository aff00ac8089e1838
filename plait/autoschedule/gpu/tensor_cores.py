"""Gives a contraction of 16-bit floats to the tensor cores, with its elementwise reader.

for each block, and each of its warps:
  for each run of terms:     both operands' tiles arrive in shared memory, some runs ahead
    the warp's instructions
  the epilogue, from the lanes' registers
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from operator import mul
from typing import NamedTuple

from plait.autoschedule.gpu.contraction import Sides
from plait.autoschedule.gpu.writer import GpuWriter
from plait.autoschedule.survey import Epilogue, Survey, elements, rounded_up, sole_dimension
from plait.nest.affine import Affine, between
from plait.nest.facts import Facts
from plait.nest.reductions import factors, sums_float_products
from plait.nest.tensor_cores.table import HALVES
from plait.nest.tensor_cores.tiles import ALIGNMENT, PIECE
from plait.nest.tree import Program, Stage
from plait.targets import GpuTarget
from plait.transforms.directives.products import narrowest

TERMS = 16
"""Of one instruction."""
_RUN, _DEEPEST = 64, 3
_LARGEST = 128 * 256
"""A tile of more sums would not fit a multiprocessor's registers."""
_LOADING = 64
"""Bringing one element of a tile's side to shared memory costs about so many products."""
_LINE = 64
"""The elements in a line of the cache."""
_WORTH_A_LAUNCH, _OFTEN = 2**26, 2048
"""The multiply-adds, in all and for each of an operand's elements, that repay aligning it."""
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


def _along_rows(operand: Survey) -> str:
    *_, own, terms = operand.stage.axes
    return own if _is_contiguous(operand, own) and not _is_contiguous(operand, terms) else terms


def _overlaps(operand: Survey) -> bool:
    """Whether it has its source's elements several times, as a convolution's windows do."""
    shapes = (operand.program.buffers[load.buffer].shape for load in operand.loads)
    return any(operand.points() > elements(shape) for shape in shapes)


def _is_aligned(operand: Survey, axis: str, unit: int) -> bool:
    """Whether its rows are read in whole, aligned runs of so many elements."""
    element = Affine.of("@element")
    facts = Facts.of(element.variables, between(0, element, unit))
    at = {axis: Affine.of(axis) * unit + element}
    offsets = (facts.simplify(operand.offset(load).substitute(at)) for load in operand.loads)
    return all(((offset - element) % unit).value == 0 for offset in offsets)


def stage_operand(write: GpuWriter, operand: str, loop: str, keep: bool = False) -> str:
    """Bring one of `as_product`'s operands to shared memory, in rows that lie as its source's do.
    Unless it is kept, it is read straight from there."""
    survey = write.survey(operand)
    cache = write("cache_read", operand, loop, "shared")
    if not keep or write.program.buffers[operand].layout:
        write.put_last(cache, survey.stage.axes.index(_along_rows(survey)))
    if not keep:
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

    def _shape(self, product_: Survey, operands: Sequence[Survey]) -> _Shape:
        """The tile with the least work on the busiest multiprocessor."""
        target, is_wide = self.write.target, has_warpgroups(self.write.target)
        *batch, rows, columns, terms = product_.stage.axes
        m, n, k = (product_.extents[axis] for axis in (rows, columns, terms))
        # The threads gather an operand that is not a plain copy, while TMA could load the other.
        prices = [_LOADING * (1 + (is_wide and _overlaps(each))) for each in operands]

        def waves(tile: tuple[int, int]) -> int:
            blocks = product_.points(batch) * -(-m // tile[0]) * -(-n // tile[1])
            return -(-blocks // target.multiprocessors)

        def cost(tile: tuple[int, int]) -> int:
            return waves(tile) * (prod(tile) + sum(map(mul, prices, tile)))

        # With so few terms, storing takes the time. Small blocks hide that behind each other.
        heights = (128, 64, 32, 16) if not is_wide else (64,) if k <= _RUN else (128, 64, 256)
        tiles = product(heights, (256, 128, 64, 32, 16))
        tile = min((each for each in tiles if prod(each) <= _LARGEST), key=cost)
        room = (target.shared_bytes - 3 * ALIGNMENT) // (2 * sum(tile))
        run = min(_RUN if room >= 3 * _RUN else _RUN // 2, rounded_up(k, TERMS))
        run = _RUN if _RUN // 2 < run < _RUN and room >= 3 * _RUN else run
        # A block that has its multiprocessor to itself must keep enough loads under way alone.
        is_alone = waves(tile) == 1 and k >= 4 * _DEEPEST * _RUN
        run *= 1 + (is_alone and is_wide and room >= 8 * _RUN)
        spare = room // run - 1 - is_wide
        return _Shape(*tile, run, min(spare, _DEEPEST * (1 + is_alone), -(-k // run) - 1))

    def schedule(self) -> list[str]:
        """Returns the shared caches."""
        write, stage = self.write, self.survey.stage
        made, *operands = restated(write, self.survey, self.sides)
        kept = [self._restage(operand) or self._align(operand) for operand in operands]
        shape = self._shape(write.survey(made), [*map(write.survey, operands)])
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

    def _align(self, operand: str) -> bool:
        """Rows that start anywhere are loaded an element at a time, and those that straddle the
        cache's lines at half the speed. An operand that is read often enough is first copied to
        padded rows. Returns whether it is."""
        survey, work = self.write.survey(operand), self.survey.points()
        if not survey.is_static or _overlaps(survey) or work < _WORTH_A_LAUNCH:
            return False
        axis, is_reused = _along_rows(survey), work >= _OFTEN * survey.points()
        unit = _LINE if is_reused and survey.extents[axis] > _LINE else PIECE
        if _is_aligned(survey, axis, unit):
            return False
        self.write.round_rows(operand, survey.stage.axes.index(axis), _LINE)
        return True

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
        if not _overlaps(survey):
            return not _is_contiguous(survey, survey.stage.axes[-2])
        uses = [access for access in self.survey.loads if access.buffer == source.name]
        dimension = sole_dimension(uses[0], channels)
        if dimension is not None and self.survey.extents[channels] % PIECE == 0:
            is_free = source.role == "temporary" and source.layout is None
            write.put_last(
                source.name if is_free else write("cache_read", source.name, operand), dimension
            )
        return False
