"""Finds the cells of a swizzled tile in shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from plait.lowering.to_gpu.code import KernelCode
from plait.lowering.to_scf.scope import Scope, Storage
from plait.lowering.to_scf.statements import Evaluator
from plait.nest.affine import Affine
from plait.nest.expr import index
from plait.nest.tensor_cores.tiles import ALIGNMENT, PIECE, Tile
from plait.nest.tree import Alloc

_BYTES = 2
"""Of one element."""


def _start(buffer: str) -> Affine:
    return Affine.of(f"@start of {buffer}")


def allocate_tile(
    code: KernelCode, scope: Scope, alloc: Alloc, element: str, cells: int
) -> SSAValue:
    """The hardware swizzles by address, and a launch promises little alignment. So the memory has
    room to spare, and the tile starts at the first aligned cell."""
    memory = code.shared(alloc, alloc.buffer, element, cells + ALIGNMENT // _BYTES)
    start = code.apply("arith.subi", (code.number(0), code.pointer(memory)), "index")
    start = code.apply("arith.andi", (start, code.number(ALIGNMENT - 1)), "index")
    start = code.apply("arith.divui", (start, code.number(_BYTES)), "index")
    scope.values[_start(alloc.buffer)] = start
    return memory


class PlacedTile(NamedTuple):
    """A tile in the slot that a scope has for it. Indices count from the allocation's origin."""

    code: KernelCode
    tile: Tile
    storage: Storage

    def cell(self, indices: Sequence[Affine], scope: Scope) -> SSAValue:
        code, storage = self.code, self.storage
        row, column, mask = map(scope.resolve, self.tile.place(indices))
        row += _start(storage.buffer.name) + scope.resolve(storage.slot[0]) * self.tile.size
        if mask.value == 0:
            return code.affine(row + column, scope)
        operands = code.affine(column, scope), code.affine(mask, scope)
        swizzled = code.apply("arith.xori", operands, "index")
        return code.apply("arith.addi", (code.affine(row, scope), swizzled), "index")

    def address(self, indices: Sequence[Affine], scope: Scope) -> SSAValue:
        return self.code.address(self.storage.memory, self.cell(indices, scope))

    def descriptor(self, corner: Sequence[Affine], scope: Scope) -> SSAValue:
        """wgmma's matrix descriptor. A corner's row is a multiple of 8, and so is not swizzled."""
        code, storage, row = self.code, self.storage, self.tile.width * _BYTES
        mode = {128: 1, 64: 2, 32: 3}[row]
        # The next panel, which only a transposed operand reaches, and the next 8 rows.
        leading, stride = self.tile.rows * row, 8 * row
        fields = (leading >> 4) << 16 | (stride >> 4) << 32 | mode << 62
        # The address is in pieces of 16 bytes. Only the tile's own is masked, once for all trips.
        first = code.address(storage.memory, code.affine(_start(storage.buffer.name), scope))
        first = code.apply("arith.shrui", (first, code.number(4, "i32")), "i32")
        first = code.apply("arith.andi", (first, code.number(0x3FFF, "i32")), "i32")
        signed = (fields + 2**63) % 2**64 - 2**63
        operands = code.apply("arith.extui", [first], "i64"), code.number(signed, "i64")
        cells = sum(self.tile.place(corner)[:2], storage.slot[0] * self.tile.size)
        pieces = Evaluator(code, scope)(index(scope.resolve(cells // PIECE), "i64"))
        return code.apply("arith.addi", (code.apply("arith.ori", operands, "i64"), pieces), "i64")
