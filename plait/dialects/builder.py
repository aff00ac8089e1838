"""Builds ops by name at an insertion point, all with one source location."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from plait.dialects.base import create
from plait.dialects.shapes import INDEX, element_name
from plait.support.diagnostics import Location
from plait.support.fixed_point import Mode, fixed_format


class Builder:
    def __init__(self, point: InsertPoint, location: Location | None = None) -> None:
        self.point = point
        self.location = location

    @contextmanager
    def at(self, point: InsertPoint | Block) -> Iterator[None]:
        """Build somewhere else for a while. A block stands for its end."""
        before = self.point
        self.point = InsertPoint.at_end(point) if isinstance(point, Block) else point
        try:
            yield
        finally:
            self.point = before

    def insert(self, op: Operation) -> Operation:
        if self.point.insert_before is None:
            self.point.block.add_op(op)
        else:
            self.point.block.insert_op_before(op, self.point.insert_before)
        return op

    def op(
        self,
        name: str,
        operands: Sequence[SSAValue] = (),
        results: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] | None = None,
        blocks: Sequence[Block] = (),
    ) -> Operation:
        """Insert an op, with a region for each of the blocks."""
        regions = [Region(block) for block in blocks]
        return self.insert(create(name, operands, results, properties, regions, self.location))

    def value(
        self,
        name: str,
        *operands: SSAValue,
        type: Attribute | None = None,
        **properties: Attribute,
    ) -> SSAValue:
        """Insert an op with one result, by default of its last operand's type."""
        result = operands[-1].type if type is None else type
        return self.op(name, operands, [result], properties).results[0]

    def constant(self, number: float | Fraction, type: Attribute = INDEX) -> SSAValue:
        if held := fixed_format(element_name(type)):
            raw = builtin.IntegerAttr(held.quantize(number, Mode()), builtin.i128)
            return self.value("fixed.constant", type=type, raw=raw)
        if isinstance(type, builtin.IntegerType | builtin.IndexType):
            attribute = builtin.IntegerAttr(int(number), cast(Any, type))
        else:
            attribute = builtin.FloatAttr(float(number), cast(Any, type))
        return self.value("arith.constant", type=type, value=attribute)
