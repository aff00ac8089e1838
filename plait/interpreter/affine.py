"""Affine maps and sets as Python functions, and the affine dialect."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from plait.dialects.base import ints
from plait.dialects.scalars import bit_width
from plait.dialects.shapes import element_name
from plait.interpreter.arrays import MemRef, read, write
from plait.interpreter.lanes import points
from plait.interpreter.machine import (
    Frame,
    Plan,
    Step,
    attribute,
    integer,
    planner,
    rule,
)
from plait.interpreter.memref import ATOMIC_KINDS, combiner
from plait.interpreter.numbers import constant
from plait.interpreter.scf import branch, repeat, trips

Evaluator = Callable[[Frame, Sequence[Any]], Any]
"""Takes the dimensions, followed by the symbols."""

_OPERATORS: dict[AffineBinaryOpKind, Callable[[Any, Any], Any]] = {
    AffineBinaryOpKind.Add: operator.add,
    AffineBinaryOpKind.Mul: operator.mul,
    AffineBinaryOpKind.Mod: operator.mod,
    AffineBinaryOpKind.FloorDiv: operator.floordiv,
    AffineBinaryOpKind.CeilDiv: lambda a, b: a // b + (a % b != 0),
}
_RELATIONS = {
    AffineConstraintKind.ge: operator.ge,
    AffineConstraintKind.le: operator.le,
    AffineConstraintKind.eq: operator.eq,
}


def _expression(expr: AffineExpr, dims: int) -> Evaluator:
    if isinstance(expr, AffineConstantExpr):
        value = constant(expr.value, "index")
        return lambda frame, operands: value
    if isinstance(expr, AffineDimExpr | AffineSymExpr):
        position = expr.position + dims * isinstance(expr, AffineSymExpr)
        return lambda frame, operands: operands[position]
    assert isinstance(expr, AffineBinaryOpExpr)
    left, right = _expression(expr.lhs, dims), _expression(expr.rhs, dims)
    function = _OPERATORS[expr.kind]
    divides = expr.kind not in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
    if not divides or (isinstance(expr.rhs, AffineConstantExpr) and expr.rhs.value):
        return lambda frame, operands: function(left(frame, operands), right(frame, operands))

    def divide(frame: Frame, operands: Sequence[Any]) -> Any:
        divisor = right(frame, operands)
        frame.forbid(divisor == 0, "integer division by zero")
        return function(left(frame, operands), divisor)

    return divide


def evaluator(affine_map: AffineMap) -> Evaluator:
    """The function that gives the list of a map's results."""
    results = [_expression(result, affine_map.num_dims) for result in affine_map.results]
    return lambda frame, operands: [result(frame, operands) for result in results]


def _map(op: Operation, key: str = "map") -> Evaluator:
    return evaluator(attribute(op, key).data)


@planner("affine.apply affine.min affine.max", lanewise=True)
def _apply(op: Operation) -> Step:
    results, choose = _map(op), np.minimum if op.name == "affine.min" else np.maximum
    return lambda frame, *operands: reduce(choose, results(frame, operands))


@planner("affine.load", lanewise=True)
def _load(op: Operation) -> Step:
    indices = _map(op)
    return lambda frame, source, *operands: read(frame, source.array, indices(frame, operands))


@planner("affine.store")
def _store(op: Operation) -> Step:
    indices = _map(op)

    def step(frame: Frame, value: Any, target: MemRef, *operands: Any) -> None:
        write(frame, target, indices(frame, operands), value)

    return step


@planner("affine.if", lanewise=True)
def _if(op: Operation) -> Step:
    condition, choose = attribute(op, "condition").data, branch(op)
    tests = [
        (_RELATIONS[c.kind], *(_expression(side, condition.num_dims) for side in (c.lhs, c.rhs)))
        for c in condition.constraints
    ]

    def step(frame: Frame, *operands: Any) -> list[Any]:
        met = (holds(lhs(frame, operands), rhs(frame, operands)) for holds, lhs, rhs in tests)
        return choose(frame, reduce(operator.and_, met, np.True_))

    return step


@planner("affine.for")
def _for(op: Operation) -> Step:
    lower, upper = _map(op, "lowerBoundMap"), _map(op, "upperBoundMap")
    first, second, _ = ints(op, "operandSegmentSizes")
    stride, body = np.int64(integer(op, "step", 1)), Plan.of(op.regions[0])

    def step(frame: Frame, *operands: Any) -> list[Any]:
        start = reduce(np.maximum, lower(frame, operands[:first]))
        end = reduce(np.minimum, upper(frame, operands[first : first + second]))
        return repeat(frame, body, (start, end, stride), np.int64, operands[first + second :])

    return step


def _identity(kind: str, element: str) -> Any:
    sign = 1 << bit_width(element) - 1
    identities = {
        **{"mulf": 1, "muli": 1, "andi": -1, "minui": -1, "maxsi": -sign, "minsi": sign - 1},
        **{"maximumf": -np.inf, "minimumf": np.inf, "maxnumf": np.nan, "minnumf": np.nan},
    }
    return constant(identities.get(kind, 0), element)


@planner("affine.parallel")
def _parallel(op: Operation) -> Step:
    body = Plan.of(op.regions[0])
    lower, upper = _map(op, "lowerBoundsMap"), _map(op, "upperBoundsMap")
    lower_map = attribute(op, "lowerBoundsMap").data
    first = lower_map.num_dims + lower_map.num_symbols
    strides = [stride.value.data for stride in attribute(op, "steps")]
    kinds = [ATOMIC_KINDS[kind.value.data] for kind in attribute(op, "reductions")]
    elements = list(map(element_name, op.results))
    combiners = list(map(combiner, kinds, elements))

    def grouped(bounds: list[Any], key: str) -> list[list[Any]]:
        rest = iter(bounds)
        return [list(islice(rest, size)) for size in attribute(op, key).data.array.tolist()]

    def step(frame: Frame, *operands: Any) -> list[Any]:
        starts = map(max, grouped(lower(frame, operands[:first]), "lowerBoundsGroups"))
        ends = map(min, grouped(upper(frame, operands[first:]), "upperBoundsGroups"))
        totals = list(map(_identity, kinds, elements))
        for point in points(list(map(trips, starts, ends, strides))):
            terms = body(frame, map(np.int64, point))
            totals = [combine(*pair) for combine, *pair in zip(combiners, totals, terms)]
        return totals

    return step


def _inner_basis(op: Operation, dynamic: Sequence[Any], count: int) -> list[Any]:
    """The sizes of all digits but the first, whose size is optional and changes nothing."""
    rest = iter(dynamic)
    basis = [next(rest) if n == DYNAMIC_INDEX else np.int64(n) for n in ints(op, "static_basis")]
    return basis[len(basis) - count + 1 :]


@rule("affine.delinearize_index", lanewise=True)
def _delinearize(op: Operation, frame: Frame, index: Any, *dynamic: Any) -> list[Any]:
    digits = []
    for size in reversed(_inner_basis(op, dynamic, len(op.results))):
        frame.forbid(size <= 0, "the basis must be positive")
        index, digit = np.divmod(index, size)
        digits.append(digit)
    return [index, *reversed(digits)]


@rule("affine.linearize_index", lanewise=True)
def _linearize(op: Operation, frame: Frame, index: Any, *operands: Any) -> Any:
    count = ints(op, "operandSegmentSizes")[0]
    for digit, size in zip(operands, _inner_basis(op, operands[count - 1 :], count)):
        index = index * size + digit
    return index
