"""Follows a kernel's memrefs through views, selects and control flow."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

from xdsl.ir import Operation, SSAValue

from plait.dialects.shapes import is_memref

_ENDS = ("scf.yield", "scf.condition")
_FORWARDS = {"memref.view", "memref.cast", "arith.select", "scf.for", "scf.while", *_ENDS}
_READS = {"memref.load", "memref.prefetch", "vector.load", "vector.maskedload", "vector.gather"}


def aliases_of(buffers: Iterable[SSAValue]) -> set[SSAValue]:
    """The buffers, and every memref that may point into one of them."""
    found: set[SSAValue] = set()
    pending = list(buffers)
    while pending:
        memref = pending.pop()
        if memref in found or not is_memref(memref):
            continue
        found.add(memref)
        for op in (use.operation for use in memref.uses if use.operation.name in _FORWARDS):
            owner = cast(Operation, op.parent_op()) if op.name in _ENDS else op
            pending += owner.results
            pending += (a for region in owner.regions for b in region.blocks for a in b.args)
    return found


def is_read_only(buffer: SSAValue) -> bool:
    users = {use.operation.name for alias in aliases_of([buffer]) for use in alias.uses}
    return users <= _READS | _FORWARDS
