"""Builds index arithmetic, checks and control flow, and folds what is known at compile time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from plait.dialects.arith import INTEGER_PREDICATES
from plait.dialects.base import clone, location_of, set_name
from plait.dialects.builder import Builder
from plait.dialects.gpu import dimension
from plait.dialects.shapes import DYNAMIC, INDEX, Mixed, shape_of
from plait.dialects.structure import constant_integer, terminator
from plait.transforms.patterns import OpPattern, Replacement

Values = Sequence[SSAValue]
Range = tuple[Mixed, Mixed, Mixed]
"""A loop's lower bound, upper bound and step."""

LARGEST = 2**56
"""No buffer has more elements, so sums of a few sizes and offsets do not wrap."""

_EXACT: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "minsi": min,
    "maxsi": max,
}
_OF_NATURALS = {"divui": operator.floordiv, "remui": operator.mod}
_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def wrapped(number: int, bits: int = 64) -> int:
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def known(value: Mixed) -> Mixed:
    """An index as an int, if a constant defines it."""
    if isinstance(value, int) or (number := constant_integer(value)) is None:
        return value
    return wrapped(number)


def described(memref: SSAValue) -> str:
    """How a message refers to a memref."""
    return f"'{memref.name_hint}'" if memref.name_hint else str(memref.type)


class Integers(Builder):
    """An int stands for a constant index, and a bool for a constant condition."""

    @staticmethod
    def before(op: Operation) -> Integers:
        return Integers(InsertPoint.before(op), location_of(op))

    def ssa(self, value: Mixed) -> SSAValue:
        if isinstance(value, SSAValue):
            return value
        return self.constant(value, builtin.i1 if isinstance(value, bool) else INDEX)

    def apply(self, name: str, a: Mixed, b: Mixed) -> Mixed:
        """`arith.<name>`."""
        a, b = known(a), known(b)
        if name in _EXACT and isinstance(a, int) and isinstance(b, int):
            return wrapped(_EXACT[name](a, b))
        if name in _OF_NATURALS and isinstance(a, int) and isinstance(b, int) and a >= 0 and b > 0:
            return _OF_NATURALS[name](a, b)
        if name == "muli" and 0 in (a, b):
            return 0
        if name in ("addi", "subi", "muli") and b == int(name == "muli"):
            return a
        if name in ("addi", "muli") and a == int(name == "muli"):
            return b
        return self.value(f"arith.{name}", self.ssa(a), self.ssa(b))

    def add(self, *terms: Mixed) -> Mixed:
        return reduce(lambda a, b: self.apply("addi", a, b), terms, 0)

    def subtract(self, a: Mixed, b: Mixed) -> Mixed:
        return self.apply("subi", a, b)

    def multiply(self, *factors: Mixed) -> Mixed:
        return reduce(lambda a, b: self.apply("muli", a, b), factors, 1)

    def fold(self, name: str, values: Sequence[Mixed]) -> Mixed:
        return reduce(lambda a, b: self.apply(name, a, b), values)

    def compare(self, predicate: str, a: Mixed, b: Mixed) -> Mixed:
        a, b = known(a), known(b)
        if a is b:
            a = b = 0
        if not (isinstance(a, int) and isinstance(b, int)):
            return self.test(predicate, self.ssa(a), self.ssa(b))
        if predicate[0] == "u":
            a, b = a % 2**64, b % 2**64
        return _ORDERS.get(predicate[1:], operator.eq if predicate == "eq" else operator.ne)(a, b)

    def test(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        """An `arith.cmpi` of integers of any type, or of vectors of them."""
        result = builtin.VectorType(builtin.i1, shape_of(a)) if shape_of(a) else builtin.i1
        code = builtin.IntegerAttr(INTEGER_PREDICATES.index(predicate), 64)
        return self.value("arith.cmpi", a, b, type=result, predicate=code)

    def all_of(self, conditions: Iterable[Mixed]) -> Mixed:
        return self._connect("arith.andi", True, list(conditions))

    def any_of(self, conditions: Iterable[Mixed]) -> Mixed:
        return self._connect("arith.ori", False, list(conditions))

    def _connect(self, name: str, neutral: bool, conditions: list[Mixed]) -> Mixed:
        if (not neutral) in conditions:
            return not neutral
        values = [condition for condition in conditions if isinstance(condition, SSAValue)]
        return reduce(lambda a, b: self.value(name, a, b), values) if values else neutral

    def select(self, condition: Mixed, a: Mixed, b: Mixed) -> Mixed:
        if isinstance(condition, int):
            return a if condition else b
        return self.value("arith.select", condition, self.ssa(a), self.ssa(b))

    def cast(self, value: Mixed, type: Attribute, signed: bool = True) -> SSAValue:
        """To or from index."""
        if isinstance(value, int):
            return self.constant(value, type)
        name = "arith.index_cast" if signed else "arith.index_castui"
        return value if value.type == type else self.value(name, value, type=type)

    def require(self, condition: Mixed, message: str) -> None:
        if condition is not True:
            self.op("cf.assert", [self.ssa(condition)], (), {"msg": builtin.StringAttr(message)})

    def product_fits(self, a: Mixed, b: Mixed) -> Mixed:
        """Whether the true product is at most `LARGEST` in magnitude."""
        a, b = sorted((known(a), known(b)), key=lambda factor: isinstance(factor, int))
        if isinstance(b, int):
            most = LARGEST // abs(b or 1)
            return b == 0 or self.compare("ule", self.add(a, most), 2 * most)
        words = (self.cast(factor, builtin.i64) for factor in (a, b))
        rough = [self.value("arith.sitofp", word, type=builtin.f64) for word in words]
        size = self.value("math.absf", self.value("arith.mulf", *rough))
        whole = self.cast(self.value("arith.fptosi", size, type=builtin.i64), INDEX)
        return self.compare("ule", whole, LARGEST)

    def sizes_of(self, memref: SSAValue) -> list[Mixed]:
        return [
            self.value("memref.dim", memref, self.ssa(axis)) if size == DYNAMIC else size
            for axis, size in enumerate(shape_of(memref))
        ]

    def along(self, name: str, axis: int) -> SSAValue:
        """The value of an op such as `gpu.thread_id`."""
        return self.value(name, type=INDEX, dimension=dimension(axis))

    def inline(
        self, block: Block, arguments: Values = (), values: dict[SSAValue, SSAValue] | None = None
    ) -> list[SSAValue]:
        """Copy a block's ops, with `values` replaced, and give the operands of its terminator."""
        values = {**(values or {}), **dict(zip(block.args, arguments))}
        for old, new in values.items():
            set_name(new, new.name_hint or old.name_hint)
        for op in list(block.ops)[:-1]:
            self.insert(clone(op, values))
        return [values.get(operand, operand) for operand in terminator(block).operands]

    def branch(
        self,
        condition: Mixed,
        then: Callable[[], Values],
        otherwise: Callable[[], Values] | None = None,
    ) -> Values:
        """An `scf.if`, which yields what the functions that fill its sides return."""
        blocks, yielded = list[Block](), list[SSAValue]()
        for fill in filter(None, (then, otherwise)):
            blocks.append(Block())
            with self.at(blocks[-1]):
                self.op("scf.yield", yielded := list(fill()))
        op = self.op("scf.if", [self.ssa(condition)], [v.type for v in yielded], blocks=blocks)
        if otherwise is None:
            op.add_region(Region())
        return op.results

    def loops(
        self, ranges: Sequence[Range], initial: Values, trip: Callable[[Values, Values], Values]
    ) -> Values:
        """A nest of `scf.for`. `trip` maps the counters and the carried values to the next ones."""

        def nest(counters: Values, carried: Values) -> Values:
            if len(counters) == len(ranges):
                return trip(counters, carried)
            types = [value.type for value in carried]
            body, bounds = Block(arg_types=[INDEX, *types]), map(self.ssa, ranges[len(counters)])
            loop = self.op("scf.for", [*bounds, *carried], types, blocks=[body])
            with self.at(body):
                self.op("scf.yield", nest([*counters, body.args[0]], body.args[1:]))
            return loop.results

        return nest([], initial)


def lowers(op_names: str) -> Callable[[Callable[[Operation, Integers], Any]], OpPattern]:
    """As `pattern`, for a function that builds with `Integers` and may return ints."""

    def wrap(function: Callable[[Operation, Integers], Sequence[Mixed] | None]) -> OpPattern:
        def rewrite(op: Operation, _: Builder) -> Replacement:
            build = Integers.before(op)
            results = function(op, build)
            return None if results is None else list(map(build.ssa, results))

        return OpPattern(frozenset(op_names.split()), rewrite)

    return wrap
