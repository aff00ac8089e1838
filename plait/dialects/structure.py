"""Finds an op's blocks, neighbours and plain properties."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue


def body_of(op: Operation, region: int = 0) -> Block:
    return op.regions[region].blocks[0]


def terminator(block: Block) -> Operation:
    return cast(Operation, block.last_op)


def inner_ops(op: Operation) -> Iterator[Operation]:
    """The ops directly in the op's regions."""
    return (inner for region in op.regions for block in region.blocks for inner in block.ops)


def nested_ops(op: Operation) -> list[Operation]:
    """All that are inside the op, in the order of `walk`, which is slow where they are deep."""
    found: list[Operation] = []

    def visit(parent: Operation) -> None:
        for region in parent.regions:
            for block in region.blocks:
                inner = block.first_op
                while inner is not None:
                    found.append(inner)
                    if inner.regions:
                        visit(inner)
                    inner = inner.next_op

    visit(op)
    return found


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around this one, innermost first."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def used_from_above(op: Operation) -> list[SSAValue]:
    inner = nested_ops(op)
    defined: set[SSAValue] = {result for each in inner for result in each.results}
    regions = [region for each in [op, *inner] for region in each.regions]
    defined.update(arg for region in regions for block in region.blocks for arg in block.args)
    operands = (operand for each in inner for operand in each.operands)
    return list(dict.fromkeys(operand for operand in operands if operand not in defined))


def producer(value: SSAValue, *names: str) -> Operation | None:
    """The op that defines the value, if it has one of these names."""
    owner = value.owner
    return owner if isinstance(owner, Operation) and owner.name in names else None


def integer(op: Operation, key: str) -> int:
    """The value of a property such as `1 : i64`."""
    return cast(Any, op.properties[key]).value.data


def data(op: Operation, key: str) -> Any:
    """The Python value of a property that is a string, an array, a map, a set or a keyword."""
    return cast(Any, op.properties[key]).data


def symbol(op: Operation, key: str) -> str:
    """The name in a property such as `@callee`."""
    return cast(Any, op.properties[key]).root_reference.data


def constant_integer(value: SSAValue) -> int | None:
    """The value of an integer or index, if an `arith.constant` defines it."""
    constant = producer(value, "arith.constant")
    return None if constant is None else integer(constant, "value")
