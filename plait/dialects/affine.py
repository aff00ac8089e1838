"""The affine dialect. Any index may be a dimension or a symbol: analysis finds what is affine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from plait.dialects.arith import ATOMIC_KINDS, check_combiner
from plait.dialects.base import ints, invalid, require, segments
from plait.dialects.memref import PREFETCH
from plait.dialects.scalars import scalar_name
from plait.dialects.scf import check_branches
from plait.dialects.shape_checks import check_access, expect_elements, expect_mixed
from plait.dialects.shapes import DYNAMIC, INDEX
from plait.dialects.signature import (
    PURE,
    TERMINATOR,
    array_of,
    count,
    define_op,
    enumeration,
    expect_block,
    expect_count,
    expect_types,
)
from plait.dialects.structure import body_of, data, integer

_MAX_DEPTH = 200
"""xDSL hashes, compares and prints expressions by recursion."""
DIVISIONS = (AffineBinaryOpKind.FloorDiv, AffineBinaryOpKind.CeilDiv, AffineBinaryOpKind.Mod)


def check_expressions(
    op: Operation, expressions: Iterable[AffineExpr], dimensions: int, symbols: int
) -> None:
    pending = [(expression, 0) for expression in expressions]
    while pending:
        expression, depth = pending.pop()
        if isinstance(expression, AffineBinaryOpExpr):
            require(depth < _MAX_DEPTH, op, "has an affine expression that nests too deeply")
            right = expression.rhs
            divides = expression.kind in DIVISIONS and isinstance(right, AffineConstantExpr)
            if divides and right.eval((), ()) <= 0:
                raise invalid(op, f"needs a positive divisor in {expression}")
            pending += [(expression.lhs, depth + 1), (right, depth + 1)]
        elif isinstance(expression, AffineDimExpr | AffineSymExpr):
            declared = dimensions if isinstance(expression, AffineDimExpr) else symbols
            if expression.position >= declared:
                raise invalid(op, f"uses {expression} without declaring it")


def _checked_map(op: Operation, key: str, operands: Sequence[SSAValue]) -> AffineMap:
    applied = data(op, key)
    check_expressions(op, applied.results, applied.num_dims, applied.num_symbols)
    expect_count(op, f"'{key}' operand", len(operands), applied.num_dims + applied.num_symbols)
    return applied


def _check_apply(op: Operation) -> None:
    expect_count(op, "map result", len(_checked_map(op, "map", op.operands).results), 1)


def _check_extremum(op: Operation, key: str, operands: Sequence[SSAValue]) -> None:
    require(_checked_map(op, key, operands).results, op, f"needs at least one result in '{key}'")


def _check_access(op: Operation) -> None:
    stores = op.name.endswith("store")
    memref, *operands = op.operands[stores:]
    check_access(op, memref, _checked_map(op, "map", operands).results)
    expect_elements(op, memref, *op.operands[:stores], *op.results)


def _check_for(op: Operation) -> None:
    lower, upper, initial = segments(op)
    _check_extremum(op, "lowerBoundMap", lower)
    _check_extremum(op, "upperBoundMap", upper)
    require(integer(op, "step") > 0, op, "needs a positive step")
    expect_types(op, "results", op.results, initial)
    expect_block(op, body_of(op), [INDEX, *initial], initial)


def _check_if(op: Operation) -> None:
    condition = data(op, "condition")
    sides = (side for bound in condition.constraints for side in (bound.lhs, bound.rhs))
    check_expressions(op, sides, condition.num_dims, condition.num_symbols)
    expect_count(op, "operand", len(op.operands), condition.num_dims + condition.num_symbols)
    check_branches(op)


def _check_parallel(op: Operation) -> None:
    steps, lower = data(op, "steps"), data(op, "lowerBoundsMap")
    require(all(step.value.data > 0 for step in steps), op, "needs positive steps")
    split = lower.num_dims + lower.num_symbols
    for side, operands in (("lower", op.operands[:split]), ("upper", op.operands[split:])):
        bounds = _checked_map(op, f"{side}BoundsMap", operands).results
        groups = data(op, f"{side}BoundsGroups").array
        expect_count(op, f"{side} bound", len(groups), len(steps))
        divided = all(groups > 0) and sum(groups.tolist()) == len(bounds)
        require(divided, op, f"needs '{side}BoundsGroups' to divide the results of its map")
    expect_count(op, "reduction", len(data(op, "reductions")), len(op.results))
    for kind, result in zip(data(op, "reductions"), op.results):
        check_combiner(op, kind.value.data, scalar_name(result.type) or "")
    expect_block(op, body_of(op), [INDEX] * len(steps), op.results)


def _check_basis(op: Operation, indices: int, dynamic: Sequence[SSAValue]) -> None:
    basis = ints(op, "static_basis")
    if not indices or indices - len(basis) not in (0, 1):
        raise invalid(op, f"cannot relate {count(indices, 'index')} to a basis of {len(basis)}")
    expect_mixed(op, "static_basis", len(basis), dynamic)
    require(all(size > 0 or size == DYNAMIC for size in basis), op, "needs a positive basis")


_MAP = {"map": "map"}
define_op("affine.apply", "index* -> index", _check_apply, required=_MAP, traits=PURE)
define_op(
    "affine.min affine.max",
    "index* -> index",
    lambda op: _check_extremum(op, "map", op.operands),
    required=_MAP,
    traits=PURE,
)
define_op("affine.load", "memref index* -> scalar", _check_access, required=_MAP)
define_op("affine.store", "scalar memref index* ->", _check_access, required=_MAP)
define_op("affine.vector_load", "memref index* -> vector", _check_access, required=_MAP)
define_op("affine.vector_store", "vector memref index* ->", _check_access, required=_MAP)
define_op("affine.prefetch", "memref index* ->", _check_access, required=_MAP | PREFETCH)
define_op(
    "affine.for",
    "index* index* any* -> any*",
    _check_for,
    required={"lowerBoundMap": "map", "upperBoundMap": "map", "step": "integer"},
    regions="affine.yield",
)
define_op(
    "affine.if",
    "index* -> any*",
    _check_if,
    required={"condition": "set"},
    regions="affine.yield affine.yield?",
)
define_op(
    "affine.parallel",
    "index* -> scalar*",
    _check_parallel,
    required={
        "lowerBoundsMap": "map",
        "lowerBoundsGroups": "dense_ints",
        "upperBoundsMap": "map",
        "upperBoundsGroups": "dense_ints",
        "steps": "[integer]",
        "reductions": array_of(enumeration(len(ATOMIC_KINDS))),
    },
    regions="affine.yield",
)
define_op("affine.yield", "any* ->", traits=TERMINATOR)
define_op(
    "affine.delinearize_index",
    "index index* -> index*",
    lambda op: _check_basis(op, len(op.results), op.operands[1:]),
    required={"static_basis": "ints"},
)
define_op(
    "affine.linearize_index",
    "index* index* -> index",
    lambda op: _check_basis(op, len(segments(op)[0]), segments(op)[1]),
    required={"static_basis": "ints"},
    optional={"disjoint": "flag"},
    traits=PURE,
)
