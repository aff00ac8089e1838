"""The rule for `vector.gather`. Lanes often want cells that lie close together, as when an image is
enlarged or mirrored. With AVX2, one load and one permutation then serve them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from xdsl.ir import Operation, SSAValue

from plait.lowering.llvm.builder import I32, I64, Value, constant, element_bytes, lane_type
from plait.lowering.llvm.emitter import Emitter, emits
from plait.lowering.llvm.memory import Access
from plait.lowering.markers import IRREGULAR
from plait.targets import CpuTarget

_LANES = 8
"""What `vpermd` takes."""


@emits("vector.gather")
def _gather(f: Emitter, op: Operation, _: Value, *operands: Value) -> Value:
    b, memref, target = f.builder, op.operands[0], f.unit.target
    *indices, mask, others = operands
    if not (
        IRREGULAR in op.attributes
        and isinstance(target, CpuTarget)
        and "avx2" in target.features
        and target.vector_bytes == element_bytes(memref.type) * _LANES == 32
        and mask.type.count % _LANES == 0
        and lane_type(indices[-1].type) == I32
        and _cells(memref) >= _LANES
    ):
        return _one_by_one(f, memref, indices, mask, others)
    base, offsets = indices
    pieces = []
    for first in range(0, mask.type.count, _LANES):
        own = (b.shuffle(v, v, range(first, first + _LANES)) for v in (offsets, mask, others))
        pieces.append(_one_register(f, memref, base, *own))
    return b.vector([lane for piece in pieces for lane in b.lanes(piece)])


def _cells(memref: SSAValue) -> int:
    """Negative if that is not a constant."""
    return cast(Any, memref.type).get_shape()[0]


def _one_register(
    f: Emitter, memref: SSAValue, base: Value, offsets: Value, mask: Value, others: Value
) -> Value:
    b = f.builder
    wanted = b.select(mask, offsets, constant(offsets.type, 2**31 - 1))
    least = b.intrinsic("vector.reduce.smin", wanted, result=I32)
    picks = b.select(mask, b.sub(offsets, b.splat(least, _LANES)), constant(offsets.type, 0))
    # With every lane off, the base may be anything.
    start = b.add(b.freeze(base), b.sext(least, I64))
    is_inside = b.compare("ule", start, _cells(memref) - _LANES)

    def permuted() -> Value:
        access = Access(f, memref, [start])
        row = b.load(access.address, align=access.alignment, typ=picks.type)
        picked = b.external("llvm.x86.avx2.permd", row.type, row, picks)
        return b.select(mask, b.convert("bitcast", picked, access.stored), others)

    fits = b.and_(b.everywhere(b.compare("ult", picks, _LANES)), is_inside)
    return b.shortcut(fits, permuted, lambda: _one_by_one(f, memref, [base, offsets], mask, others))


def _one_by_one(
    f: Emitter, memref: SSAValue, indices: Sequence[Value], mask: Value, others: Value
) -> Value:
    return Access(f, memref, indices, False).read_masked("masked.gather", mask, others)
