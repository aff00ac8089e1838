"""Keeps a register tile's broadcasts in memory, when its terms are unrolled too.

unrolled for s, row and vector:  acc[row, vector] += x[row + s] * w[s, vector]

LLVM would hold each `x[row + s]` for the later terms, and spill accumulators to make room. So the
load is marked to be made again, and is moved out of the loops that do not change it.
"""

from __future__ import annotations

from collections.abc import Collection

from xdsl.ir import Block, SSAValue

from plait.dialects.structure import nested_ops
from plait.lowering.markers import RELOAD


def hoist_reloads(body: Block, written: Collection[SSAValue]) -> None:
    """Out of an unrolled loop, which has a trip. One that is conditional stays, unmarked."""
    loop = body.parent_op()
    assert loop is not None and loop.parent is not None
    if not (marked := [op for op in nested_ops(loop) if RELOAD in op.attributes]):
        return
    for op in marked:
        around = op.parent_op()
        if op.operands[0] in written or (around and around.name == "scf.if"):
            del op.attributes[RELOAD]
    for op in list(body.ops):
        is_movable = RELOAD in op.attributes or op.name in ("arith.addi", "arith.muli")
        if is_movable and not any(loop.is_ancestor(value.owner) for value in op.operands):
            op.detach()
            loop.parent.insert_op_before(op, loop)
