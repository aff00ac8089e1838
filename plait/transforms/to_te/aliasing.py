"""Decides whether a linalg op on memrefs may read or write again what it writes."""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.ir import Block, Operation, SSAValue

from plait.dialects import linalg
from plait.dialects.shapes import is_memref
from plait.dialects.structure import producer, symbol

# `memref.reinterpret_cast` is left out: its view may overlap itself.
_VIEWS = (
    "memref.assume_alignment",
    "memref.cast",
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.memory_space_cast",
    "memref.reshape",
    "memref.subview",
    "memref.transpose",
    "memref.view",
)


def _storage(memref: SSAValue, distinct: Block | None) -> Hashable | None:
    """What identifies the memory behind a memref, or None if that could be any."""
    while view := producer(memref, *_VIEWS):
        memref = view.operands[0]
    if reference := producer(memref, "memref.get_global"):
        return symbol(reference, "name")
    if producer(memref, "memref.alloc", "memref.alloca") or memref.owner is distinct:
        return memref
    return None


def outputs_may_alias(op: Operation, distinct: Block | None) -> bool:
    """Whether an output may overlap another memref that the op uses.

    The arguments of the block `distinct` are known not to overlap.
    """
    written = [_storage(memref, distinct) for memref in linalg.outputs(op) if is_memref(memref)]
    loaded = (inner.operands[0] for inner in op.walk() if inner.name == "memref.load")
    read = [
        _storage(value, distinct) for value in (*linalg.inputs(op), *loaded) if is_memref(value)
    ]
    if not written:
        return False
    used = read + written
    return None in used or any(used.count(storage) > 1 for storage in written)
