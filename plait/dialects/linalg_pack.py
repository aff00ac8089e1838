"""`linalg.pack` and `linalg.unpack`, which cut a tensor into tiles and join them again."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, invalid, require, segments
from plait.dialects.shape_checks import (
    expect_dimensions,
    expect_elements,
    expect_mixed,
    expect_shape,
)
from plait.dialects.shapes import DYNAMIC, Mixed, mixed, rank_of, shape_of
from plait.dialects.signature import define_op, expect_count, expect_types


def _parts(op: Operation) -> tuple[SSAValue, SSAValue, tuple[SSAValue, ...], tuple[SSAValue, ...]]:
    """The plain tensor, the packed one, the padding if any, and the dynamic tile sizes."""
    source, destination, *rest = op.operands
    if op.name == "linalg.unpack":
        return destination, source, (), tuple(rest)
    return source, destination, segments(op)[2], segments(op)[3]


def _permutation(op: Operation) -> tuple[int, ...]:
    return ints(op, "outer_dims_perm") if "outer_dims_perm" in op.properties else ()


@dataclass(frozen=True)
class Tiling:
    """How a packed tensor's dimensions, the outer ones and then the tiles, hold a plain one's."""

    outer: tuple[int, ...]
    """The plain dimension behind each outer one."""
    tiled: tuple[int, ...]
    """The plain dimension behind each tile."""
    tiles: list[Mixed]
    padding: SSAValue | None

    @staticmethod
    def of(op: Operation) -> Tiling:
        plain, _, padding, dynamic = _parts(op)
        return Tiling(
            _permutation(op) or tuple(range(rank_of(plain))),
            ints(op, "inner_dims_pos"),
            mixed(ints(op, "static_inner_tiles"), dynamic),
            padding[0] if padding else None,
        )


def _check(op: Operation) -> None:
    plain, packed, padding, dynamic = _parts(op)
    expect_elements(op, plain, packed, *padding)
    expect_types(op, "a result", op.results, [op.operands[1]])
    expect_dimensions(op, "inner_dims_pos", rank_of(plain))
    if permutation := _permutation(op):
        expect_count(op, "'outer_dims_perm' item", len(permutation), rank_of(plain))
        expect_dimensions(op, "outer_dims_perm", rank_of(plain))
    tiled, tiles = ints(op, "inner_dims_pos"), ints(op, "static_inner_tiles")
    expect_mixed(op, "static_inner_tiles", len(tiled), dynamic)
    require(all(tile > 0 or tile == DYNAMIC for tile in tiles), op, "needs positive tile sizes")

    counts = list(shape_of(plain))
    for dimension, tile in zip(tiled, tiles):
        static = DYNAMIC not in (size := counts[dimension], tile)
        if static and size % tile and op.name == "linalg.pack" and not padding:
            raise invalid(op, f"needs a padding value, since {tile} does not divide {size}")
        counts[dimension] = -(-size // tile) if static else DYNAMIC
    outer = [counts[dimension] for dimension in Tiling.of(op).outer]
    expect_shape(op, "a packed tensor", packed, [*outer, *tiles])


for _name, _operands in (("pack", "scalar? index*"), ("unpack", "index*")):
    define_op(
        f"linalg.{_name}",
        f"tensor tensor {_operands} -> tensor",
        _check,
        required={"inner_dims_pos": "ints", "static_inner_tiles": "ints"},
        optional={"outer_dims_perm": "ints"},
    )
