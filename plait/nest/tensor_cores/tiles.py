"""Lays out the shared caches that only intrinsics read, as `ldmatrix`, `wgmma` and TMA want them.

A tile is cut along its contiguous dimension into panels of 32, 64 or 128 bytes. In each panel the
16-byte pieces of a row are swizzled by the row's number, so that any eight rows, at one column, lie
in different banks. It covers the instructions' full loops, with zeros where its source has ended.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from plait.dialects.scalars import bit_width
from plait.nest.affine import Affine
from plait.nest.copies import Copy
from plait.nest.storage import coordinates
from plait.nest.tensor_cores.matching import Tensorized, Use
from plait.nest.tree import Buffer, Node, Program
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError

PIECE = 8
"""The elements in 16 bytes."""
ALIGNMENT = 1024
"""The bytes after which the widest swizzle repeats."""


class Tile(NamedTuple):
    order: tuple[int, ...]
    """The buffer's dimensions as they lie in memory. The last two are the rows and the columns."""
    extents: tuple[int, ...]
    """By the buffer's dimensions."""
    width: int
    """The columns of a panel."""
    has_descriptors: bool

    @property
    def rows(self) -> int:
        return self.extents[self.order[-2]]

    @property
    def panels(self) -> int:
        return self.extents[self.order[-1]] // self.width

    @property
    def size(self) -> int:
        """In elements, with the padding that keeps the next one aligned."""
        return prod(self.extents) + -prod(self.extents) % (ALIGNMENT // 2)

    def place(self, indices: Sequence[Affine]) -> tuple[Affine, Affine, Affine]:
        """`row, column, mask`: the element is at `row + (column ^ mask)`."""
        *outer, row, column = (indices[dimension] for dimension in self.order)
        matrix = Affine(0)
        for dimension, index in zip(self.order, outer):
            matrix = matrix * self.extents[dimension] + index
        start = ((matrix * self.panels + column // self.width) * self.rows + row) * self.width
        mask = row // (8 * PIECE // self.width) % (self.width // PIECE) * PIECE
        return start, column % self.width, mask


def order_of(buffer: Buffer) -> tuple[int, ...] | None:
    """A buffer's dimensions as they lie in memory, unless its layout does more than permute."""
    names = [Affine.of(name) for name in coordinates(len(buffer.shape))]
    layout = buffer.layout or names
    is_permutation = len(layout) == len(names) and set(layout) == set(names)
    return tuple(map(names.index, layout)) if is_permutation else None


def tiles_of(
    nests: Sequence[Tensorized], copies: Mapping[str, Copy], root: Node, program: Program
) -> dict[str, Tile]:
    uses: dict[str, list[tuple[Tensorized, Use]]] = {}
    for nest in nests:
        for use in nest.uses[1:]:
            uses.setdefault(use.buffer, []).append((nest, use))
    found = {}
    for name, own in uses.items():
        readers = {stage for stage in root.stages if name in stage.reads}
        if name not in copies:
            tile = "is not a shared cache whose own loops are left unscheduled"
        elif readers - {nest.stage for nest, _ in own}:
            tile = "has readers that are not tensorized"
        else:
            tile = _tile(program.buffers[name], own)
        if isinstance(tile, Tile):
            found[name] = tile
        elif needy := next((nest for nest, use in own if use.operand.spreads is None), None):
            raise ScheduleError(
                f"{needy.intrinsic.name} reads {name} from shared memory, but that {tile}",
                notes=[note('cache_read(…, "shared") at a loop around it comes first')],
            )
    return found


def _tile(buffer: Buffer, uses: Sequence[tuple[Tensorized, Use]]) -> Tile | str:
    order, matrix = order_of(buffer), set(uses[0][1].dimensions)
    if order is None or order[-1] not in matrix or bit_width(buffer.element) != 16:
        return "has no rows of 16-bit elements along one of the instruction's axes"
    extents = [1] * len(order)
    for nest, use in uses:
        reach = nest.reach(use)
        if reach is None or set(use.dimensions) != matrix:
            return "has no constant size, or is read along different dimensions"
        if any((nest.corner(use)[dimension] % PIECE).value != 0 for dimension in matrix):
            return f"is read from an index that is no multiple of {PIECE}"
        extents = list(map(max, extents, reach))
    [rows], columns = matrix - {order[-1]}, order[-1]
    extents[rows] += -extents[rows] % 8
    extents[columns] += -extents[columns] % (2 * PIECE)
    for width in (8 * PIECE, 4 * PIECE, 2 * PIECE):
        starts = (start % step for start, step in _descriptors(uses, columns, width))
        if extents[columns] % width == 0 and all(start.value == 0 for start in starts):
            outer = (dimension for dimension in order if dimension not in matrix)
            has_descriptors = any(use.operand.spreads is None for _, use in uses)
            return Tile((*outer, rows, columns), tuple(extents), width, has_descriptors)
    return f"is read from a column that is no multiple of {2 * PIECE}"


def is_transposed(nest: Tensorized, use: Use, columns: int) -> bool:
    """Whether the operand's rows in memory go along the results, and not along the terms."""
    return use.operand.axes[use.dimensions.index(columns)] in nest.uses[0].operand.axes


def _descriptors(
    uses: Sequence[tuple[Tensorized, Use]], columns: int, width: int
) -> Iterator[tuple[Affine, int]]:
    """The first column of each descriptor, and what that must be a multiple of."""
    for nest, use in uses:
        if use.operand.spreads is None:
            step = width if is_transposed(nest, use, columns) else 2 * PIECE
            yield nest.corner(use)[columns], step
