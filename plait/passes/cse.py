"""Common subexpression elimination: an op that equals one that dominates it gives way to that."""

from __future__ import annotations

import struct
from collections import ChainMap
from collections.abc import Collection, Hashable
from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove

from plait.dialects.attributes import ElementsAttr
from plait.dialects.syntax.literals import is_splat
from plait.passes.effects import (
    effect_of,
    is_terminator,
    is_unused,
    open_blocks,
    open_ops,
    scheduled_values,
)
from plait.transforms.op_pass import OpPass

_KINDS = "addi muli andi ori xori maxsi maxui minsi minui addf mulf maximumf minimumf"
_COMMUTATIVE = {f"arith.{kind}" for kind in _KINDS.split()}
_COMPARED_BYTES = 4096
"""Larger constants are equal only if they share their data."""


@dataclass(frozen=True)
class Cse(OpPass):
    """Eliminate common subexpressions, and ops that nothing uses."""

    name = "cse"

    def run(self, op: Operation) -> None:
        kept = scheduled_values(op)
        for block in open_blocks(op):
            _merge(block, ChainMap(), kept)
        erase_unused(op, kept)


def erase_unused(root: Operation, kept: Collection[Operation]) -> bool:
    erased = False
    for op in reversed(list(open_ops(root))):
        if op not in kept and is_unused(op):
            Rewriter.erase_op(op)
            erased = True
    return erased


def _merge(block: Block, known: ChainMap[Hashable, Operation], kept: Collection[Operation]) -> None:
    reads: dict[Hashable, Operation] = {}
    for op in list(block.ops):
        is_isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=True)
        for inner in open_blocks(op):
            _merge(inner, ChainMap() if is_isolated else known.new_child(), kept)
        effect = effect_of(op)
        if effect == "any":
            reads.clear()
        elif effect != "allocate" and op.results and op not in kept and not is_terminator(op):
            # What `linalg.index` means depends on the op around it.
            key = signature(op), op.name == "linalg.index" and op.parent_op()
            if (first := (reads if effect == "read" else known).setdefault(key, op)) is not op:
                merge_into(first, op)


def merge_into(first: Operation, second: Operation) -> None:
    for old, new in zip(second.results, first.results):
        old.replace_all_uses_with(new)
    Rewriter.erase_op(second)


def signature(op: Operation, inside: dict[SSAValue, int] | None = None) -> Hashable:
    """Equal for ops that compute the same. `inside` numbers the values of the outermost one."""
    inside = {} if inside is None else inside
    operands = [inside.get(operand, -id(operand)) for operand in op.operands]
    bodies = []
    for region in op.regions:
        for block in region.blocks:
            inside.update({arg: len(inside) + arg.index for arg in block.args})
            bodies.append((block.arg_types, *(signature(inner, inside) for inner in block.ops)))
        bodies.append(None)
    inside.update({result: len(inside) + result.index for result in op.results})
    entries = [
        frozenset((k, _exact(v)) for k, v in d.items()) for d in (op.properties, op.attributes)
    ]
    order = sorted(operands) if op.name in _COMMUTATIVE else operands
    return op.name, tuple(order), op.result_types, *entries, tuple(bodies)


def _exact(attribute: Attribute) -> Hashable:
    """xDSL takes 0.0 and -0.0 for equal, and constant data compares by identity."""
    match attribute:
        case builtin.FloatAttr():
            return attribute.type, struct.pack("d", attribute.value.data)
        case builtin.ArrayAttr():
            return tuple(map(_exact, attribute.data))
        case builtin.DictionaryAttr():
            return frozenset((key, _exact(value)) for key, value in attribute.data.items())
        case ElementsAttr() if attribute.data.resource is None:
            type, array = attribute.data.type, attribute.data.array
            if is_splat(array):
                return type, array[(0,) * array.ndim].tobytes()
            return type, array.tobytes() if array.nbytes <= _COMPARED_BYTES else id(array)
    return attribute
