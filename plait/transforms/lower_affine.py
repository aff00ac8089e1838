"""Rewrites the affine dialect as arith, scf, memref and vector ops.

%r = affine.apply affine_map<(i) -> (i mod 4)>(%i)

%q = arith.floordivsi %i, %c4    %m = arith.muli %q, %c4    %r = arith.subi %i, %m
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, cast

from xdsl.ir import Block, Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from plait.dialects.base import ints, segment_sizes, segments
from plait.dialects.shapes import INDEX, Mixed, element_name, mixed
from plait.dialects.structure import body_of, data, integer
from plait.nest.reductions import identity
from plait.transforms.integers import Integers, Values, lowers
from plait.transforms.op_pass import OpPass
from plait.transforms.patterns import apply_patterns
from plait.transforms.to_loop.memrefs import atomic_op

_ARITH = {
    AffineBinaryOpKind.Add: "addi",
    AffineBinaryOpKind.Mul: "muli",
    AffineBinaryOpKind.FloorDiv: "floordivsi",
    AffineBinaryOpKind.CeilDiv: "ceildivsi",
}
_ACCESSES = {
    "affine.load": "memref.load",
    "affine.store": "memref.store",
    "affine.prefetch": "memref.prefetch",
    "affine.vector_load": "vector.load",
    "affine.vector_store": "vector.store",
}


def _divide(build: Integers, a: Mixed, b: Mixed) -> tuple[Mixed, Mixed]:
    quotient = build.apply("floordivsi", a, b)
    return quotient, build.subtract(a, build.multiply(quotient, b))


def _evaluate(build: Integers, expression: AffineExpr, dimensions: int, operands: Values) -> Mixed:
    match expression:
        case AffineDimExpr(position):
            return operands[position]
        case AffineSymExpr(position):
            return operands[dimensions + position]
        case AffineBinaryOpExpr(kind, lhs, rhs):
            a, b = (_evaluate(build, side, dimensions, operands) for side in (lhs, rhs))
            return build.apply(_ARITH[kind], a, b) if kind in _ARITH else _divide(build, a, b)[1]
        case _:
            return expression.eval((), ())


def apply_map(build: Integers, map: AffineMap, operands: Values) -> list[Mixed]:
    return [_evaluate(build, result, map.num_dims, operands) for result in map.results]


@lowers("affine.apply affine.min affine.max")
def _apply(op: Operation, build: Integers) -> Sequence[Mixed]:
    results = apply_map(build, data(op, "map"), op.operands)
    return [build.fold("minsi" if op.name == "affine.min" else "maxsi", results)]


@lowers(" ".join(_ACCESSES))
def _access(op: Operation, build: Integers) -> Values:
    count = 1 + op.name.endswith("store")
    indices = map(build.ssa, apply_map(build, data(op, "map"), op.operands[count:]))
    properties = {key: value for key, value in op.properties.items() if key != "map"}
    operands = [*op.operands[:count], *indices]
    return build.op(_ACCESSES[op.name], operands, op.result_types, properties).results


@lowers("affine.for")
def _for(op: Operation, build: Integers) -> Values:
    lower, upper, initial = segments(op)
    start = build.fold("maxsi", apply_map(build, data(op, "lowerBoundMap"), lower))
    end = build.fold("minsi", apply_map(build, data(op, "upperBoundMap"), upper))
    bounds = [(start, end, integer(op, "step"))]
    return build.loops(bounds, initial, lambda i, held: build.inline(body_of(op), [*i, *held]))


@lowers("affine.parallel")
def _parallel(op: Operation, build: Integers) -> Values:
    operands, sides = iter(op.operands), list[list[Mixed]]()
    for side, pick in (("lower", "maxsi"), ("upper", "minsi")):
        map = data(op, f"{side}BoundsMap")
        limits = iter(apply_map(build, map, [*islice(operands, map.num_dims + map.num_symbols)]))
        groups = data(op, f"{side}BoundsGroups").array
        sides.append([build.fold(pick, [*islice(limits, count)]) for count in groups])
    steps = [step.value.data for step in data(op, "steps")]
    kinds = [atomic_op(kind.value.data) for kind in data(op, "reductions")]
    initial = [
        build.constant(cast(Any, identity(kind, element_name(result)).number), result.type)
        for kind, result in zip(kinds, op.results)
    ]

    if not steps:
        return build.inline(body_of(op))
    groups = [[build.ssa(each) for each in group] for group in (*sides, steps, initial)]
    body, combiners = Block(arg_types=[INDEX] * len(steps)), list[Block]()
    for kind, result in zip(kinds, op.results):
        combiners.append(block := Block(arg_types=[result.type] * 2))
        with build.at(block):
            total = block.args[1] if kind == "assign" else build.value(f"arith.{kind}", *block.args)
            build.op("scf.reduce.return", [total])
    with build.at(body):
        build.op("scf.reduce", build.inline(body_of(op), body.args), blocks=combiners)
    values = [value for group in groups for value in group]
    return build.op("scf.parallel", values, op.result_types, segment_sizes(*groups), [body]).results


@lowers("affine.if")
def _if(op: Operation, build: Integers) -> Values:
    condition, tests = data(op, "condition"), list[Mixed]()
    for constraint in condition.constraints:
        sides = (constraint.lhs, constraint.rhs)
        a, b = (_evaluate(build, side, condition.num_dims, op.operands) for side in sides)
        tests.append(
            build.compare({"ge": "sge", "le": "sle"}.get(constraint.kind.name, "eq"), a, b)
        )
    otherwise = (lambda: build.inline(body_of(op, 1))) if op.regions[1].blocks else None
    return build.branch(build.all_of(tests), lambda: build.inline(body_of(op)), otherwise)


def _inner_basis(op: Operation, dynamic: Values, digits: int) -> list[Mixed]:
    """The sizes of all digits but the first, whose size changes nothing."""
    basis = mixed(ints(op, "static_basis"), dynamic)
    return basis[len(basis) - digits + 1 :]


@lowers("affine.delinearize_index")
def _delinearize(op: Operation, build: Integers) -> Sequence[Mixed]:
    rest, digits = op.operands[0], list[Mixed]()
    for size in reversed(_inner_basis(op, op.operands[1:], len(op.results))):
        build.require(build.compare("sgt", size, 0), "the basis must be positive")
        rest, digit = _divide(build, rest, size)
        digits.append(digit)
    return [rest, *reversed(digits)]


@lowers("affine.linearize_index")
def _linearize(op: Operation, build: Integers) -> Sequence[Mixed]:
    (total, *digits), dynamic = segments(op)
    for digit, size in zip(digits, _inner_basis(op, dynamic, 1 + len(digits))):
        total = build.add(build.multiply(total, size), digit)
    return [total]


def lower_affine(module: Operation) -> None:
    apply_patterns(module, [_apply, _access, _for, _parallel, _if, _delinearize, _linearize])


@dataclass(frozen=True)
class LowerAffine(OpPass):
    """Rewrite the affine dialect as arith, scf, memref and vector ops."""

    name = "lower-affine"

    def run(self, op: Operation) -> None:
        lower_affine(op)
