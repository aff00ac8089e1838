"""Recognises contractions by their accesses, and picks the register tile that costs least.

A tile is `rows` by `vectors` accumulators. Each step loads vectors of one operand and broadcasts
elements of the other. Which operand is which, and along which axes, is part of the choice.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import permutations, product
from math import gcd, log, prod

from plait.autoschedule.survey import Survey
from plait.autoschedule.writer import Writer
from plait.nest.expr import Expr
from plait.nest.reductions import factors
from plait.nest.tree import Access
from plait.targets import CpuTarget
from plait.targets.cpu import PAGE_BYTES

_LATENCY, _PER_CYCLE = 4, 2
"""Cycles for one multiply-add, and how many of them, or of loads, start in a cycle."""

_ISSUED = 3
"""Instructions that a core keeps up in a cycle, while another thread shares it."""

_STRIDED_LOADS: dict[float, float] = {1: 1.3, 2: 4, 3: 6, 4: 8}
"""What a vector of an operand that is not packed costs at each small stride, in loads."""

_ONE_BY_ONE = 2
"""Cycles for each element that is gathered or scattered."""

_MOST_ROWS = 14
"""Each row needs an address register."""

_WAYS = 8
"""The first cache holds this many lines that have the same place in their pages."""

_DEEP = 256
"""The second cache holds fewer lines than this that have the same place in their pages."""

_OFFERED = 12
"""How many shapes of tile a search is offered, the cheapest first."""


@dataclass(frozen=True)
class Tile:
    lane_axis: str
    row_axis: str | None
    lanes: int
    vectors: int
    rows: int
    row_axes: tuple[str, ...]
    """All the axes along which the vector operand stays the same, outermost first."""
    operand: Access
    """A load of the vector operand."""
    packed: int | None
    """The dimension of that buffer which a packed copy has innermost, if it is packed."""
    cycles: float

    @property
    def width(self) -> int:
        return self.lanes * self.vectors


def best_tile(
    survey: Survey, target: CpuTarget, constants: Collection[str], may_turn: bool = False
) -> Tile | None:
    """None unless the stage is a contraction in which a tile reuses what it loads. `may_turn`
    says that the result's layout is still free."""
    sides = factors(survey.stage)
    tiles = _tiles(survey, sides, target, constants, may_turn) if sides else ()
    return min(tiles, key=lambda tile: tile.cycles, default=None)


def chosen_tile(
    write: Writer, survey: Survey, target: CpuTarget, constants: Collection[str]
) -> Tile | None:
    """The best, unless a search asks for other axes, other packing or another shape."""
    stage, best = survey.stage, best_tile(survey, target, constants)
    if write.choices is None or best is None or (sides := factors(stage)) is None:
        return best
    tiles = list(_tiles(survey, sides, target, constants, False, unusual=True))

    def axes(tile: Tile) -> str:
        rows = "none" if tile.row_axis is None else stage.axes.index(tile.row_axis)
        return f"lanes {stage.axes.index(tile.lane_axis)}, rows {rows}"

    def cycles(tile: Tile) -> float:
        """With each ragged tile as slow as a whole one and a half."""
        sides = (tile.lane_axis, tile.width), (tile.row_axis, tile.rows)
        cuts = [(survey.extents[axis], size) for axis, size in sides if axis]
        return tile.cycles * prod(
            1 + (1.5 * size - n % size) / n for n, size in cuts if n > size and n % size
        )

    aspects: dict[str, Callable[[Tile], str]] = {
        "tile axes": axes,
        "packing": lambda tile: "no" if tile.packed is None else "yes",
        "tile": lambda tile: f"{tile.rows} by {tile.vectors}",
    }
    tiles.sort(key=lambda tile: (tile != best, cycles(tile)))
    for what, label in aspects.items():
        cheapest: dict[str, Tile] = {}
        for tile in tiles:
            cheapest.setdefault(label(tile), tile)
        usual, *others = list(cheapest.values())[:_OFFERED]
        costs = {label(tile): 0.01 + log(cycles(tile) / cycles(usual)) / 2 for tile in others}
        wanted = write.choose(stage, what, label(usual), costs)
        tiles = [tile for tile in tiles if label(tile) == wanted]
    return tiles[0]


def _tiles(
    survey: Survey,
    sides: tuple[Expr, Expr],
    target: CpuTarget,
    constants: Collection[str],
    may_turn: bool,
    unusual: bool = False,
) -> Iterator[Tile]:
    """With `unusual`, also those that rules of thumb leave out."""
    stage, extents = survey.stage, survey.extents
    spatial, depth = survey.long(survey.spatial), survey.points(stage.reduction)
    if any(not c.variables.isdisjoint(stage.spatial) for c in stage.terms):
        return
    element = stage.stores[0].value.type
    lanes = target.lanes("f32" if element in ("f16", "bf16", "i1") else element)
    for wide, narrow in permutations(sides):
        row_axes = tuple(axis for axis in spatial if axis not in wide.variables)
        loads = [a for a in survey.loads if a.buffer in wide.reads]
        across = [axis for axis in spatial if axis not in narrow.variables]
        # A pointwise convolution is slower still with its lanes the other way.
        thrashing = 1.5 if len(row_axes) == 1 and _terms_collide(survey, narrow) else 1
        for axis, contrary in product(across, (False, True)[: 1 + unusual]):
            operand = max(loads, key=lambda a: (_moves(a, axis), len(a.indices)))
            stride, fixed = survey.stride(operand, axis), operand.buffer in constants
            reuse = survey.points(row_axes)
            packed, group = _packable(operand, axis, lanes)
            packed = packed if wide.reads.isdisjoint(narrow.reads) else None
            if (not fixed and stride == 1 and reuse < 4 * _MOST_ROWS) != contrary:
                packed = None
            if not row_axes and not (fixed and packed is not None):
                continue
            each_load = 1 if packed is not None else _STRIDED_LOADS.get(stride, 2 * lanes)
            others = survey.points(a for a in spatial if a != axis and a not in row_axes)
            # A block is turned in registers only if it spans the axis that runs through memory.
            runs = any(survey.stride(operand, term) == 1 for term in survey.long(stage.reduction))
            copying = 2 / lanes if stride == 1 else 6 / lanes if runs else _ONE_BY_ONE
            copying = 0 if packed is None or fixed else copying
            turning = 6 / lanes if spatial[-1] in row_axes else _ONE_BY_ONE
            turning = 0 if may_turn or axis == spatial[-1] else turning
            around = others * extents[axis] * (depth * copying + reuse * turning)
            for row_axis in row_axes[-2:] or (None,):
                length = extents[row_axis] if row_axis else 1
                widest = min(8 if unusual else 4, -(-extents[axis] // lanes))
                most = (_WAYS if _rows_collide(survey, narrow, row_axis) else _MOST_ROWS) << unusual
                for vectors, rows in _shapes(target, widest, min(length, most)):
                    if packed is not None and group % (vectors * lanes):
                        continue
                    step = sum(
                        across * down * _step(target, v, r, each_load)
                        for across, v in _pieces(-(-extents[axis] // lanes), vectors)
                        for down, r in _pieces(length, rows)
                    )
                    far = 1.0 if row_axis in (None, *row_axes[-1:]) else 1.1
                    far *= thrashing
                    cycles = around + others * (reuse // length) * (depth + 8) * step * far
                    yield Tile(
                        axis, row_axis, lanes, vectors, rows, row_axes, operand, packed, cycles
                    )


def _packable(operand: Access, axis: str, lanes: int) -> tuple[int | None, int]:
    """The dimension that a packed copy would have innermost, and a number that the width of its
    panels must divide: 0, or the channels of a group, as in `weights[16 * group + axis]`."""
    for dimension, index in enumerate(operand.indices):
        if index and index.coefficient(axis) == 1 and index.is_linear_in(axis):
            others = operand.indices[:dimension] + operand.indices[dimension + 1 :]
            group = gcd(*(factor for _, factor in index.without(axis).terms))
            if group % lanes == 0 and all(i and axis not in i.variables for i in others):
                return dimension, group
    return None, 0


def _moves(access: Access, axis: str) -> bool:
    return any(index is None or axis in index.variables for index in access.indices)


def _rows_collide(survey: Survey, narrow: Expr, axis: str | None) -> bool:
    """Whether the elements that a tile broadcasts are whole pages apart along an axis."""
    loads = (access for access in survey.loads if access.buffer in narrow.reads)
    apart = (survey.stride(access, axis) * survey.bytes_each(access) for access in loads if axis)
    return survey.is_static and any(step and step % PAGE_BYTES == 0 for step in apart)


def _terms_collide(survey: Survey, narrow: Expr) -> bool:
    """Whether a tile's lines have left the second cache before the next tile reads on in them."""
    last = survey.long(survey.stage.reduction)[-1:]
    return any(survey.extents[t] >= _DEEP and _rows_collide(survey, narrow, t) for t in last)


def _shapes(target: CpuTarget, most_vectors: int, most_rows: int) -> Iterator[tuple[int, int]]:
    """Those that leave registers for one step's vectors and one broadcast."""
    for vectors in range(1, most_vectors + 1):
        fit = (target.vector_registers - vectors - 1) // vectors
        yield from ((vectors, rows) for rows in range(1, min(fit, most_rows) + 1))


def _pieces(length: int, size: int) -> Iterator[tuple[int, int]]:
    """How many pieces there are of each size."""
    yield length // size, size
    if length % size:
        yield 1, length % size


def _step(target: CpuTarget, vectors: int, rows: int, each_load: float) -> float:
    """Cycles for one term. Loads are never quite free, which breaks ties towards fewer."""
    loads = vectors * each_load + rows
    # Only AVX-512 broadcasts within a multiply-add.
    issuing = 0 if target.has_masks else (vectors * rows + loads) / _ISSUED
    busiest = max(vectors * rows / _PER_CYCLE, loads / _PER_CYCLE, issuing, _LATENCY)
    return busiest + 0.1 * loads + 0.3
