"""Answers questions about the uses of SSA values in structured control flow."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from plait.dialects.scalars import scalar_name
from plait.dialects.scf import LOOPS

VIEWS = {
    *("memref.assume_alignment", "memref.cast", "memref.collapse_shape", "memref.expand_shape"),
    *("memref.distinct_objects", "memref.extract_strided_metadata", "memref.memory_space_cast"),
    *("memref.reinterpret_cast", "memref.reshape", "memref.subview", "memref.transpose"),
    "memref.view",
}
_READERS = {
    *("affine.load", "affine.prefetch", "memref.dealloc", "memref.dim", "memref.load"),
    *("memref.prefetch", "memref.rank", "memref.realloc"),
    *("tensor.dim", "tensor.extract", "tensor.rank"),
}
_COPIES = ("memref.copy", "te.store", "tensor.insert_slice", "tensor.parallel_insert_slice")
"""These only read their first operand."""


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


class Liveness:
    def __init__(self) -> None:
        self._positions: dict[Operation, int] = {}

    def _position(self, op: Operation) -> int:
        if op not in self._positions and op.parent:
            self._positions.update((other, n) for n, other in enumerate(op.parent.ops))
        return self._positions[op]

    def is_needed(self, value: SSAValue, op: Operation, inside: bool = False) -> bool:
        """Whether a use of the value may run after the op, or, if asked, inside it."""
        home, repeats = _block_of(value), False
        # For each block from the op's up to the value's: the op in it that holds ours, and
        # whether the block runs more than once for one definition of the value.
        chain: list[Operation] = [op]
        while chain[-1].parent is not home:
            if (parent := chain[-1].parent_op()) is None:
                return False
            chain.append(parent)
        places: dict[Block | None, tuple[Operation, bool]] = {}
        for holder in reversed(chain):
            places[holder.parent] = holder, repeats
            repeats = repeats or holder.name in LOOPS
        for use in value.uses:
            user, below = use.operation, None
            while user.parent not in places:
                user, below = user.parent_op() or op, user
            holder, repeats = places[user.parent]
            if repeats or self._position(user) > self._position(holder):
                return True
            if user is holder and below and (inside if holder is op else holder.name in LOOPS):
                return True
        return False


def is_handed_on(value: SSAValue) -> bool:
    """Whether another value may turn out to be this one."""
    users = (use.operation for use in value.uses)
    return any(
        u.name in LOOPS or u.name == "arith.select" or u.has_trait(IsTerminator) for u in users
    )


def written(op: Operation) -> Iterator[SSAValue]:
    """The arrays that the op and its regions may write. Handing one on counts as writing it."""
    for inner in op.walk():
        if inner.name in _READERS or inner.name in VIEWS:
            continue
        for value in inner.operands[inner.name in _COPIES :]:
            while isinstance(value, OpResult) and value.op.name in VIEWS:
                in_step = value.op.name == "memref.distinct_objects"
                value = value.op.operands[value.index if in_step else 0]
            if scalar_name(value.type) is None:
                yield value
