"""Converts conditionals, and the ops that merely hold a region."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, Region
from xdsl.ir.affine import AffineConstraintKind

from plait.dialects.base import ints, location_of, unsupported
from plait.dialects.scalars import scalar_name
from plait.dialects.structure import data
from plait.nest.expr import Expr
from plait.nest.folding import all_of
from plait.transforms.to_loop.arrays import Value
from plait.transforms.to_loop.conditions import choose, compare, negated
from plait.transforms.to_loop.conversion import Conversion, rule
from plait.transforms.to_loop.joins import Arm, join, resolved
from plait.transforms.to_loop.scalars import evaluate

_EXPRESSIONS = {
    *("affine.apply", "affine.delinearize_index", "affine.linearize_index", "affine.load"),
    *("affine.max", "affine.min", "affine.if", "affine.yield", "scf.if", "scf.index_switch"),
    *("memref.dim", "memref.load", "memref.rank", "tensor.dim", "tensor.extract", "tensor.rank"),
    *("cf.assert", "scf.yield"),
}
_RELATIONS = {
    AffineConstraintKind.ge: "sge",
    AffineConstraintKind.le: "sle",
    AffineConstraintKind.eq: "eq",
}

Side = Callable[[], Sequence[Value]]
"""Converts one side of a branch in the present scope, and gives what it yields."""


def is_expression(op: Operation) -> bool:
    """Whether the op becomes part of a scalar expression, with no statement but checks."""
    return all(
        inner.name == "arith.constant"
        or (
            (inner.name in _EXPRESSIONS or inner.name.startswith(("arith.", "math.")))
            and all(map(scalar_name, inner.result_types))
        )
        for inner in op.walk()
    )


def _side(state: Conversion, region: Region) -> Side:
    return lambda: state.values(state.run(region.block).operands) if region.blocks else []


def _branch(state: Conversion, op: Operation, test: Expr, *sides: Side) -> Sequence[Value]:
    if test.number is not None:
        return sides[not test.number]()
    lazy = is_expression(op)
    arms: list[Arm] = []
    for side, condition in zip(sides, (test, negated(test))):
        with state.inside(state.nest.branch_scope(condition, "lazy" if lazy else "block")) as scope:
            arms.append(Arm(scope, side()))
    state.nest.location = location_of(op)
    if lazy:
        pairs = zip(arms[0].values, arms[1].values)
        return [choose(test, a, b) for a, b in pairs if isinstance(a, Expr) and isinstance(b, Expr)]
    results = join(state, op, op.results, arms)
    state.nest.branch(arms[0].scope, arms[1].scope)
    return [resolved(state, result) for result in results]


def _prepare(state: Conversion, op: Operation) -> None:
    if not is_expression(op):
        state.prepare_regions(op, repeated=False)


@rule("scf.if")
def _if(state: Conversion, op: Operation) -> Sequence[Value]:
    _prepare(state, op)
    sides = (_side(state, region) for region in op.regions)
    return _branch(state, op, state.scalar(op.operands[0]), *sides)


@rule("affine.if")
def _affine_if(state: Conversion, op: Operation) -> Sequence[Value]:
    _prepare(state, op)
    condition, operands = data(op, "condition"), state.scalars(op.operands)
    tests: list[Expr] = []
    for constraint in condition.constraints:
        sides = constraint.lhs, constraint.rhs
        lhs, rhs = (evaluate(state, side, condition.num_dims, operands) for side in sides)
        tests.append(compare(_RELATIONS[constraint.kind], lhs, rhs, state.facts))
    return _branch(state, op, all_of(tests), *(_side(state, region) for region in op.regions))


@rule("scf.index_switch")
def _switch(state: Conversion, op: Operation) -> Sequence[Value]:
    _prepare(state, op)
    selector, (default, *regions) = state.scalar(op.operands[0]), op.regions
    cases = sorted(zip(ints(op, "cases"), regions), key=lambda case: case[0])

    def search(cases: Sequence[tuple[int, Region]]) -> Side:
        """Tests one case after another, so that the default is converted once."""
        if not cases:
            return _side(state, default)
        (number, region), *rest = cases
        return lambda: _branch(
            state,
            op,
            compare("eq", selector, number, state.facts),
            _side(state, region),
            search(rest),
        )

    return search(cases)()


@rule("scf.execute_region memref.alloca_scope")
def _inline(state: Conversion, op: Operation) -> Sequence[Value]:
    if len(op.regions[0].blocks) > 1:
        raise unsupported(op, "it has more than one block")
    return _side(state, op.regions[0])()
