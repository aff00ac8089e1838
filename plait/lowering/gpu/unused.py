"""Erases the ops that have no effect, and whose results nothing uses."""

from __future__ import annotations

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from plait.dialects.structure import constant_integer
from plait.transforms.to_loop.builder import DIVISIONS


def erase_unused(root: Operation) -> None:
    for op in reversed(list(root.walk())):
        if op.results and not any(result.first_use for result in op.results) and _cannot_fail(op):
            Rewriter.erase_op(op)


def _cannot_fail(op: Operation) -> bool:
    if op.name in DIVISIONS:
        return bool(constant_integer(op.operands[1]))
    if op.name == "memref.cast":
        return op.results[0].type.name == "unranked_memref"
    return op.has_trait(Pure, value_if_unregistered=False) and op.name != "math.ipowi"
