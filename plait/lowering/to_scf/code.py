"""Appends arith, vector and scf ops to one function, sharing the values that it can."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, reduce
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from plait.dialects.arith import keyword_properties
from plait.dialects.attributes import KeywordAttr
from plait.dialects.base import create, int_array, segment_sizes
from plait.dialects.builder import Builder
from plait.dialects.scalars import is_float, scalar_type
from plait.dialects.shapes import INDEX
from plait.lowering.markers import UNROLL
from plait.lowering.to_scf.scope import LANE, Scope
from plait.nest.affine import Affine, normalized, solved_for
from plait.nest.expr import Expr
from plait.targets import CpuTarget


@cache
def type_of(element: str, width: int | None = None) -> Attribute:
    scalar = scalar_type(element)
    return scalar if width is None else builtin.VectorType(scalar, [width])


def width_of(value: SSAValue) -> int | None:
    vector: Any = value.type
    return vector.shape.data[0].data if type(vector) is builtin.VectorType else None


@cache
def _vector_of(scalar: Attribute, width: int) -> Attribute:
    return builtin.VectorType(scalar, [width])


@lru_cache(maxsize=1024)
def _literal(text: str, value: float, element: str) -> Attribute:
    """`text` is the value's repr, which tells -0.0 from 0.0."""
    scalar: Any = scalar_type(element)
    if is_float(element):
        return builtin.FloatAttr(float(value), scalar)
    return builtin.IntegerAttr(int(value), scalar)


_properties = cache(keyword_properties)


class Code(Builder):
    """The body of one function. A value from another function becomes an argument."""

    stack_bytes: float = 4096
    """A buffer up to this size may be on the stack, from where LLVM can move it to registers."""
    cpu: CpuTarget | None = None
    """The processor, unless the code is for a GPU."""

    def __init__(self) -> None:
        self.block = Block()
        super().__init__(InsertPoint.at_end(self.block))
        self.captured: dict[SSAValue, SSAValue] = {}
        self.foreign: set[SSAValue] = set()
        self._constants: dict[tuple[str, str], SSAValue] = {}

    def local(self, value: SSAValue) -> SSAValue:
        if value in self.foreign and value not in self.captured:
            self.captured[value] = self.block.insert_arg(value.type, len(self.block.args))
        return self.captured.get(value, value)

    def number(self, value: float, element: str = "index") -> SSAValue:
        key = (repr(value), element)
        if (found := self._constants.get(key)) is None:
            literal = {"value": _literal(key[0], value, element)}
            op = create("arith.constant", (), [scalar_type(element)], literal, (), self.location)
            Builder(InsertPoint.at_start(self.block)).insert(op)
            found = self._constants[key] = op.results[0]
        return found

    def heap(self, type: Attribute, sizes: Sequence[SSAValue] = ()) -> SSAValue:
        return self.value("memref.alloc", *sizes, type=type, **segment_sizes(sizes, ()))

    def release(self, memory: SSAValue) -> None:
        self.op("memref.dealloc", [memory])

    def prefetch(self, memory: SSAValue, offset: SSAValue, near: bool = True) -> None:
        """Into the first level of the cache, or else the second. Any offset is harmless."""
        hints = {
            "isWrite": builtin.BoolAttr.from_bool(False),
            "localityHint": builtin.IntegerAttr(3 if near else 2, 32),
            "isDataCache": builtin.BoolAttr.from_bool(True),
        }
        self.op("memref.prefetch", [self.local(memory), offset], properties=hints)

    def alignment(self, offset: Expr, element: str, width: int) -> dict[str, Attribute]:
        """What a vector access at this offset is to say of its address. A CPU need not know."""
        return {}

    def spread(self, value: SSAValue, width: int | None) -> SSAValue:
        """The value in every lane, if it is a scalar and a vector is wanted."""
        if width is None or width_of(value):
            return value
        return self.value("vector.broadcast", value, type=_vector_of(value.type, width))

    def apply(
        self, op: str, operands: Sequence[SSAValue], element: str, keyword: str | None = None
    ) -> SSAValue:
        """An arith or math op, on vectors if any operand is one."""
        width = next(filter(None, map(width_of, operands)), None)
        operands = [self.spread(operand, width) for operand in operands]
        return self.value(op, *operands, type=type_of(element, width), **_properties(op, keyword))

    def both(self, conditions: Sequence[SSAValue]) -> SSAValue:
        return reduce(lambda a, b: self.apply("arith.andi", (a, b), "i1"), conditions)

    def across(self, kind: str, mask: SSAValue) -> SSAValue:
        """Whether the mask is true in all lanes ("and"), or in any ("or")."""
        combining = KeywordAttr(("vector.kind", kind))
        return self.value("vector.reduction", mask, type=builtin.i1, kind=combining)

    def vector(self, lanes: Sequence[SSAValue]) -> SSAValue:
        vector = self.spread(lanes[0], len(lanes))
        for position, lane in enumerate(lanes[1:], 1):
            at = int_array([position])
            vector = self.value("vector.insert", lane, vector, type=vector.type, static_position=at)
        return vector

    def piece(self, vector: SSAValue, lanes: range) -> SSAValue:
        """A single lane is a scalar: LLVM 22.1.0 can abort on a shuffle that gives one lane."""
        if len(lanes) > 1:
            return self.shuffle(vector, vector, lanes)
        element = cast(Any, vector.type).element_type
        return self.value("vector.extract", vector, type=element, static_position=int_array(lanes))

    def shuffle(self, a: SSAValue, b: SSAValue, picks: Sequence[int]) -> SSAValue:
        result = _vector_of(cast(Any, a.type).element_type, len(picks))
        return self.value("vector.shuffle", a, b, type=result, mask=int_array(picks))

    def affine(self, expression: Affine, scope: Scope) -> SSAValue:
        """An index, or a vector of them if the expression depends on the lane."""
        if not expression.terms:
            return self.number(expression.constant)
        if (found := scope.values.get(expression)) is None:
            found = scope.values[expression] = self._new_affine(expression, scope)
        return self.local(found)

    def _new_affine(self, expression: Affine, scope: Scope) -> SSAValue:
        def join(op: str, a: Affine, b: Affine) -> SSAValue:
            return self.apply(op, (self.affine(a, scope), self.affine(b, scope)), "index")

        varying = tuple(t for t in expression.terms if LANE in Affine.of(t[0]).variables)
        if varying and (varying != expression.terms or expression.constant):
            return join("arith.addi", expression - Affine(0, varying), Affine(0, varying))
        if expression.constant:
            return join("arith.addi", Affine(0, expression.terms), Affine(expression.constant))
        *first, (atom, factor) = expression.terms
        if first:
            return join("arith.addi", Affine(0, tuple(first)), Affine.of(atom) * factor)
        if factor != 1:
            return join("arith.muli", Affine.of(atom), Affine(factor))
        if isinstance(atom, str):
            assert atom == LANE and scope.lanes, f"{atom} is not in scope"
            return self.value("vector.step", type=type_of("index", scope.lanes.width))
        op = "arith.divui" if scope.facts.proves(atom.numerator) else "arith.floordivsi"
        if LANE in atom.numerator.variables and _fits_32_bits(atom.numerator, scope):
            # Processors multiply 32-bit lanes in one step, and so divide them by a constant.
            narrow = self.apply("arith.index_cast", [self.affine(atom.numerator, scope)], "i32")
            quotient = self.apply(op, (narrow, self.number(atom.divisor, "i32")), "i32")
            return self.apply("arith.index_cast", [quotient], "index")
        return join(op, atom.numerator, Affine(atom.divisor))

    def extreme(self, op: str, bounds: Sequence[Affine], scope: Scope) -> SSAValue:
        values = (self.affine(bound, scope) for bound in bounds)
        return reduce(lambda a, b: self.apply(f"arith.{op}", (a, b), "index"), values)

    def holds(self, constraint: Affine, scope: Scope) -> SSAValue:
        constraint = normalized(constraint)
        key = ("holds", constraint)
        if key not in scope.values:
            is_prefix = constraint.coefficient(LANE) and constraint.is_linear_in(LANE)
            if scope.lanes and is_prefix and _has_floor(constraint.without(LANE), scope):
                is_lower, bound = solved_for(constraint, LANE)
                count = self.affine(bound if is_lower else bound + 1, scope)
                test = self.value(
                    "vector.create_mask", count, type=type_of("i1", scope.lanes.width)
                )
                if is_lower:
                    test = self.negated(test)
            else:
                left, predicate, right = _comparison(constraint, scope)
                operands = self.affine(left, scope), self.affine(right, scope)
                test = self.apply("arith.cmpi", operands, "i1", predicate)
            scope.values[key] = test
        return self.local(scope.values[key])

    def negated(self, condition: SSAValue) -> SSAValue:
        return self.apply("arith.xori", (condition, self.number(1, "i1")), "i1")

    def branch(
        self,
        condition: SSAValue,
        then: Callable[[], SSAValue | None],
        otherwise: Callable[[], SSAValue | None] | None = None,
    ) -> Operation:
        """An `scf.if`, which yields what the functions that fill its sides return."""
        blocks, results = [], []
        for fill in filter(None, (then, otherwise)):
            blocks.append(Block())
            with self.at(blocks[-1]):
                results = [value] if (value := fill()) else []
                self.op("scf.yield", results)
        op = self.op("scf.if", [condition], [value.type for value in results], blocks=blocks)
        if otherwise is None:
            op.add_region(Region())
        return op

    @contextmanager
    def loop(
        self, start: SSAValue, end: SSAValue, unroll: bool = False, step: SSAValue | None = None
    ) -> Iterator[SSAValue]:
        body = Block(arg_types=[INDEX])
        op = self.op("scf.for", [start, end, step or self.number(1)], blocks=[body])
        if unroll:
            op.attributes[UNROLL] = builtin.UnitAttr()
        with self.at(body):
            yield body.args[0]
            self.op("scf.yield")


def _has_floor(expression: Affine, scope: Scope) -> bool:
    """Counters and sizes have one. An index from data may be at either end of its range."""
    return all(scope.facts.proves(Affine.of(name) + (1 << 56)) for name in expression.variables)


def _comparison(constraint: Affine, scope: Scope) -> tuple[Affine, str, Affine]:
    """An index from data stands alone on its side, since a difference with it could wrap."""
    if _has_floor(constraint, scope):
        return constraint, "sge", Affine(0)
    left = Affine(0, tuple(term for term in constraint.terms if term[1] > 0))
    right, constant = left - Affine(0, constraint.terms), constraint.constant
    if constant == -1:
        return left, "sgt", right
    if _has_floor(left, scope):
        return left + constant, "sge", right
    return left, "sge", right - constant


def _fits_32_bits(expression: Affine, scope: Scope) -> bool:
    return max(scope.facts.maximum(expression), scope.facts.maximum(-expression)) < 2**31
