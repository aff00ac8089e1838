"""What an op does besides giving its results, and which ops a general pass must leave alone.

As upstream, an op that can only fail has no effect: if it goes, its run-time check goes with it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from xdsl.ir import Block, Operation
from xdsl.traits import IsTerminator, is_side_effect_free

from plait.dialects.base import TableOp, UnregisteredOp
from plait.dialects.linalg import STRUCTURED_OPS
from plait.dialects.loop import is_loop_level
from plait.dialects.sched import is_directive
from plait.dialects.shapes import is_memref, is_tensor
from plait.dialects.structure import ancestors, inner_ops

Effect = Literal["none", "read", "allocate", "any"]

_VALUE_DIALECTS = ("arith", "math", "fixed", "tensor", "linalg", "tm_tensor", "te")
_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(["memref.alloc", "memref.alloca"], "allocate"),
    **dict.fromkeys(["memref.load", "affine.load", "affine.vector_load", "memref.reshape"], "read"),
    **dict.fromkeys(["vector.load", "vector.maskedload", "vector.gather"], "read"),
    **dict.fromkeys(["scf.for", "scf.if", "scf.index_switch", "scf.execute_region"], "none"),
    **dict.fromkeys(["scf.parallel", "scf.forall", "affine.for", "affine.if"], "none"),
    **dict.fromkeys(["affine.parallel", "affine.delinearize_index", "memref.view"], "none"),
    **dict.fromkeys(["memref.cast", "memref.subview", "memref.reinterpret_cast"], "none"),
    **dict.fromkeys(["memref.collapse_shape", "memref.expand_shape", "memref.transpose"], "none"),
}
"""Of the op itself, apart from what its regions hold."""

_OWN_BODIES = ("linalg.generic", "linalg.map", "linalg.reduce")


def effect_of(op: Operation) -> Effect:
    if not isinstance(op, TableOp):
        is_free = not isinstance(op, UnregisteredOp) and is_side_effect_free(op)
        return "none" if is_free else "any"
    found: set[Effect] = {_own_effect(op), *map(effect_of, inner_ops(op))}
    found.discard("none")
    return "any" if len(found) > 1 else found.pop() if found else "none"


def _own_effect(op: Operation) -> Effect:
    if op.name in _EFFECTS:
        return _EFFECTS[op.name]
    if op.dialect_name() in _VALUE_DIALECTS:
        return "any" if any(map(is_memref, op.operands)) else "none"
    return "none" if is_terminator(op) or is_side_effect_free(op) else "any"


def is_terminator(op: Operation) -> bool:
    return op.has_trait(IsTerminator, value_if_unregistered=False)


def is_unused(op: Operation) -> bool:
    is_read = any(result.first_use for result in op.results)
    is_part = is_terminator(op) or op.name == "tensor.parallel_insert_slice"
    return not (is_read or is_part) and effect_of(op) != "any"


def open_blocks(op: Operation) -> Iterator[Block]:
    """A named op's body is implied by its name, and the loop level's has a fixed form."""
    is_implied = op.name in STRUCTURED_OPS and op.name not in _OWN_BODIES
    if not (is_implied or (op.name == "func.func" and is_loop_level(op))):
        yield from (block for region in op.regions for block in region.blocks)


def open_ops(root: Operation) -> Iterator[Operation]:
    """Each op that may be rewritten, before those that it holds. Erased ones are passed over."""
    for op in [op for block in open_blocks(root) for op in block.ops]:
        if op.parent:
            yield op
        if op.parent:
            yield from open_ops(op)


def scheduled_values(root: Operation) -> set[Operation]:
    """If there is a schedule, the ops that its names may depend on: stages are numbered in order,
    and explicit loops and stores have names too."""
    outermost = [root, *ancestors(root)][-1]
    if not any(map(is_directive, outermost.walk())):
        return set()
    return {op for op in root.walk() if op.regions or any(map(is_tensor, op.results))}
