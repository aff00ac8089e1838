"""Fills a tile with the tensor memory accelerator, where its source is a box of a strided array."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import int_array
from plait.lowering.markers import TENSOR_MAP
from plait.lowering.to_gpu.code import registers
from plait.lowering.to_gpu.threads import ThreadNests
from plait.lowering.to_gpu.tiles import PlacedTile
from plait.lowering.to_scf.memory import Place
from plait.lowering.to_scf.scope import Scope
from plait.nest.affine import Affine, between
from plait.nest.copies import Copy
from plait.nest.tensor_cores.tiles import PIECE, Tile

_MOST_DIMENSIONS, _LONGEST_SIDE, _LARGEST_SIZE = 5, 256, 2**31


class Box(NamedTuple):
    copy: Copy
    tile: Tile
    memory: SSAValue
    dimensions: list[int]
    """Those of the cache that the tensor map has, the contiguous one first."""
    sizes: list[int]
    strides: list[int]

    @property
    def bytes(self) -> int:
        return 2 * self.tile.rows * self.tile.width * self.tile.panels


def box_of(nests: ThreadNests, copy: Copy, scope: Scope) -> Box | None:
    """`scope` is that of any trip of the loop in which the cache is filled."""
    stage, tile = copy.stage, nests.launch.work.tiles.get(copy.alloc.buffer)
    load = stage.stores[0].value
    if not (tile and nests.card.has("sm_90a")) or load.op != "load":
        return None
    storage, shape = scope.storage[load.attribute], nests.program.buffers[copy.alloc.buffer].shape
    if storage.memory not in nests.code.foreign or load.attribute in nests.launch.root.writes:
        return None
    offset = Place(storage, load.args, Scope(stage.facts)).offset().affine
    if offset is None or any(size.terms or size.constant >= _LARGEST_SIZE for size in shape):
        return None
    offset = stage.facts.simplify(offset)
    strides = [offset.coefficient(axis) for axis in stage.spatial]
    if offset != Affine.combine(zip(stage.spatial, strides)):
        return None
    *outer, rows, columns = tile.order
    others = sorted([rows, *(d for d in outer if shape[d].constant > 1)], key=strides.__getitem__)
    fits = len(others) < _MOST_DIMENSIONS and tile.rows <= _LONGEST_SIDE
    fits = fits and all(tile.extents[dimension] == 1 for dimension in outer)
    is_aligned = all(strides[d] > 0 and strides[d] % PIECE == 0 for d in others)
    is_aligned = is_aligned and (scope.resolve(_origin(copy)[columns]) % PIECE).value == 0
    if not (
        fits and is_aligned and strides[columns] == 1 and _ends_with_array(copy, tile, shape, scope)
    ):
        return None
    dimensions = [columns, *others]
    sizes = [shape[dimension].constant for dimension in dimensions]
    return Box(copy, tile, storage.memory, dimensions, sizes, [strides[d] for d in dimensions])


def _origin(copy: Copy) -> tuple[Affine, ...]:
    return copy.alloc.origin or ()


def _ends_with_array(copy: Copy, tile: Tile, shape: tuple[Affine, ...], scope: Scope) -> bool:
    """Whether the tile's zeros are only where the array has ended, which is where TMA puts them."""
    facts, inside = scope.facts, []
    for variable, extent, start, size in zip(copy.variables, tile.extents, _origin(copy), shape):
        facts = facts.within(variable, [Affine(0)], [Affine(extent)])
        inside += between(0, scope.resolve(start) + Affine.of(variable), size)
    return all(map(facts.assuming(inside).proves, map(scope.resolve, copy.edges)))


def load_box(nests: ThreadNests, box: Box, barrier: SSAValue, scope: Scope) -> None:
    """For one thread. Each panel is a copy of its own, which completes on the mbarrier."""
    code, tile, rank = nests.code, box.tile, len(box.dimensions)
    code.location = box.copy.stage.location
    placed = PlacedTile(code, tile, scope.storage[box.copy.alloc.buffer])
    sides = {tile.order[-1]: tile.width, tile.order[-2]: tile.rows}
    sizes = [sides.get(dimension, 1) for dimension in box.dimensions]
    pointer = code.pointer(box.memory)
    assert isinstance(pointer.owner, Operation)
    pointer.owner.attributes[TENSOR_MAP] = int_array([*box.sizes, *box.strides, *sizes])
    tensor_map = code.apply("arith.index_cast", [pointer], "i64")
    text = (
        f"cp.async.bulk.tensor.{rank}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes "
        f"[{{$r0}}], [{{$r1}}, {registers('r', 3, rank)}], [{{$r2}}];"
    )
    for panel in range(tile.panels):
        corner = [Affine(0)] * len(tile.order)
        corner[tile.order[-1]] = Affine(panel * tile.width)
        starts = (scope.resolve(_origin(box.copy)[d] + corner[d]) for d in box.dimensions)
        at = [code.apply("arith.index_cast", [code.affine(each, scope)], "i32") for each in starts]
        code.ptx(text, [placed.address(corner, scope), tensor_map, barrier, *at])
