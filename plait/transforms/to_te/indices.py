"""Index arithmetic on SSA values, kept symbolic until a value is needed.

An index is an affine expression in which each dimension stands for a value. It becomes one
`affine.apply`. Only a product or quotient of two unknowns is computed with arith.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TypeVar

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint

from plait.dialects.arith import INTEGER_PREDICATES
from plait.dialects.builder import Builder
from plait.dialects.shapes import DYNAMIC, INDEX, Mixed, is_ranked, is_tensor, shape_of
from plait.dialects.structure import body_of, constant_integer, producer

T = TypeVar("T")
Index = AffineExpr
ZERO, ONE = AffineExpr.constant(0), AffineExpr.constant(1)

_SIZED_BY_OPERANDS = ("te.compute", "tensor.empty")
_SAME_SHAPE_AS = {"tensor.cast": 0, "tensor.insert": 1, "tensor.insert_slice": 1}


def known(index: Index) -> int | None:
    return index.value if isinstance(index, AffineConstantExpr) else None


def replaced(entries: Sequence[T], dimension: int, *new: T) -> list[T]:
    """A position or shape with these in the place of one entry. With none, it is left out."""
    return [*entries[:dimension], *new, *entries[dimension + 1 :]]


class IndexBuilder(Builder):
    """Builds the index computations of one function."""

    def __init__(self, function: Operation) -> None:
        self.entry = body_of(function)
        super().__init__(InsertPoint.at_start(self.entry))
        self._values: list[SSAValue] = []
        self._indices: dict[SSAValue, Index] = {}
        self._constants: dict[int, SSAValue] = {}
        self._sizes: dict[tuple[SSAValue, int], Index] = {}

    def index(self, source: Mixed) -> Index:
        if isinstance(source, int):
            return AffineExpr.constant(source)
        if (constant := constant_integer(source)) is not None:
            return AffineExpr.constant(constant)
        if source not in self._indices:
            self._indices[source] = AffineExpr.dimension(len(self._values))
            self._values.append(source)
        return self._indices[source]

    def indices(self, sources: Iterable[Mixed]) -> list[Index]:
        return [self.index(source) for source in sources]

    def from_integer(self, value: SSAValue) -> Index:
        if value.type != INDEX and constant_integer(value) is None:
            value = self.value("arith.index_cast", value, type=INDEX)
        return self.index(value)

    def materialize(self, index: Index) -> SSAValue:
        if isinstance(index, AffineDimExpr):
            return self._values[index.position]
        if isinstance(index, AffineConstantExpr):
            if index.value not in self._constants:
                with self.at(InsertPoint.at_start(self.entry)):
                    self._constants[index.value] = self.constant(index.value)
            return self._constants[index.value]
        used = sorted(index.used_dims())
        renumbered: list[Index] = [ZERO] * (used[-1] + 1)
        for new, old in enumerate(used):
            renumbered[old] = AffineExpr.dimension(new)
        applied = AffineMap(len(used), 0, (index.replace_dims_and_symbols(renumbered, ()),))
        operands = (self._values[position] for position in used)
        value = self.value("affine.apply", *operands, map=builtin.AffineMapAttr(applied))
        self._indices[value] = index
        return value

    def arith(self, name: str, left: Index, right: Index) -> Index:
        operands = self.materialize(left), self.materialize(right)
        return self.index(self.value(f"arith.{name}", *operands))

    def multiply(self, left: Index, right: Index) -> Index:
        if ZERO in (left, right):
            return ZERO
        if known(left) is None and known(right) is None:
            return self.arith("muli", left, right)
        return left * right

    def product(self, factors: Iterable[Index]) -> Index:
        return reduce(self.multiply, factors, ONE)

    def divide(self, left: Index, right: Index) -> Index:
        """The quotient by a size. A size of 0 belongs to an empty stage, where any result does."""
        if known(right) is None:
            return self.arith("divsi", left, right)
        return left if right in (ZERO, ONE) else left // right

    def remainder(self, left: Index, right: Index) -> Index:
        if known(right) is None:
            return self.arith("remsi", left, right)
        return ZERO if right in (ZERO, ONE) else left % right

    def linearize(self, position: Sequence[Index], sizes: Sequence[Index]) -> Index:
        """The row-major offset of a position."""
        offset = ZERO
        for index, size in zip(position, sizes):
            if size != ONE:
                offset = self.multiply(offset, size) + index
        return offset

    def delinearize(self, offset: Index, sizes: Sequence[Index]) -> list[Index]:
        """The position at a row-major offset."""
        position, stride = [ZERO] * len(sizes), ONE
        varying = [dimension for dimension, size in enumerate(sizes) if size != ONE]
        for dimension in reversed(varying):
            position[dimension] = self.divide(offset, stride)
            if dimension != varying[0]:
                position[dimension] = self.remainder(position[dimension], sizes[dimension])
                stride = self.multiply(stride, sizes[dimension])
        return position

    def compare(self, predicate: str, left: Index, right: Index) -> SSAValue:
        return self.test(predicate, self.materialize(left), self.materialize(right))

    def test(self, predicate: str, left: SSAValue, right: SSAValue) -> SSAValue:
        code = builtin.IntegerAttr(INTEGER_PREDICATES.index(predicate), 64)
        return self.value("arith.cmpi", left, right, type=builtin.i1, predicate=code)

    def all_of(self, conditions: Sequence[SSAValue]) -> SSAValue:
        return reduce(lambda left, right: self.value("arith.andi", left, right), conditions)

    def sizes(self, shaped: SSAValue) -> list[Index]:
        return [self.size(shaped, dimension) for dimension in range(len(shape_of(shaped)))]

    def size(self, shaped: SSAValue, dimension: int) -> Index:
        """A size, traced to where it first appears, so that equal sizes are one expression."""
        while (static := shape_of(shaped)[dimension]) == DYNAMIC:
            if op := producer(shaped, *_SIZED_BY_OPERANDS):
                return self.index(op.operands[shape_of(shaped)[:dimension].count(DYNAMIC)])
            op = producer(shaped, *_SAME_SHAPE_AS)
            if op is None or not is_ranked(source := op.operands[_SAME_SHAPE_AS[op.name]]):
                return self._measure(shaped, dimension)
            shaped = source
        return self.index(static)

    def _measure(self, shaped: SSAValue, dimension: int) -> Index:
        if (shaped, dimension) not in self._sizes:
            which, owner = self.materialize(self.index(dimension)), shaped.owner
            # Measured as early as possible, the size serves every later op.
            after = which.owner if owner is self.entry else owner
            point = (
                InsertPoint.at_start(after)
                if isinstance(after, Block)
                else InsertPoint.after(after)
            )
            with self.at(point):
                name = "tensor.dim" if is_tensor(shaped) else "memref.dim"
                self._sizes[shaped, dimension] = self.index(self.value(name, shaped, which))
        return self._sizes[shaped, dimension]
