"""The te dialect: named stages that compute each element of a tensor from its position.

%sums = te.compute "sums" (%y) {
  %sum = te.reduce (%k = %c0 to %c8) init(%acc = %zero : f32) { … te.yield %next : f32 }
  te.yield %sum : f32
} : tensor<4xf32>

`te.reduce` is a left fold, in lexicographic order of its axes. Its operands are the lower bounds,
the upper bounds and the initial values. `te.store` copies a tensor into a memref.
"""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.arith import ELEMENTWISE_OPS
from plait.dialects.base import TableOp, invalid, require
from plait.dialects.fixed import FIXED_OPS
from plait.dialects.shape_checks import check_same_contents, expect_sizes
from plait.dialects.shapes import INDEX, element_of, is_ranked, shape_of
from plait.dialects.signature import (
    TERMINATOR,
    define_op,
    expect_block,
    expect_count,
    expect_types,
)
from plait.dialects.structure import body_of, data, inner_ops, terminator

_SCALAR_OPS = {
    *("arith.constant", "affine.apply", "affine.min", "affine.max", "cf.assert"),
    *("tensor.extract", "tensor.dim", "memref.load", "memref.dim", "scf.if", "scf.yield"),
    *FIXED_OPS,
}


def _misfit(op: Operation) -> Operation | None:
    """The first op, this or one within it, that a stage cannot hold."""
    for inner in op.walk() if op.regions else (op,):
        listed = inner.name in _SCALAR_OPS or inner.name in ELEMENTWISE_OPS
        if not listed or any(map(is_ranked, inner.results)):
            return inner
        if inner.name == "scf.if" and not inner.results:
            return inner
    return None


def fits_in_stage(op: Operation) -> bool:
    """Whether the op only computes scalars, reads elements or asserts."""
    return _misfit(op) is None


def axes_of(op: Operation) -> list[str]:
    """The names of the axes of a `te.compute` or a `te.reduce`."""
    return [axis.data for axis in data(op, "axes")]


def _check_body(op: Operation) -> None:
    for inner in inner_ops(op):
        misfit = None if inner.name in ("te.reduce", "te.yield") else _misfit(inner)
        if isinstance(misfit, TableOp):
            raise invalid(misfit, f"cannot stand in '{op.name}', which only computes scalars")


def _check_axes(op: Operation, axes: list[str]) -> None:
    require(all(axes), op, "has an axis without a name")
    if len(set(axes)) != len(axes):
        raise invalid(op, f"has two axes named '{max(axes, key=axes.count)}'")


def _check_compute(op: Operation) -> None:
    shape, body = shape_of(op.results[0]), body_of(op)
    require(data(op, "name"), op, "needs a name")
    require(all(shape_of(r) == shape for r in op.results), op, "needs results of one shape")
    expect_sizes(op, op.operands)
    expect_count(op, "axis name", len(axes_of(op)), len(shape))
    _check_axes(op, axes_of(op))
    expect_block(op, body, [INDEX] * len(shape), map(element_of, op.results))
    reductions = [inner for inner in body.ops if inner.name == "te.reduce"]
    require(len(reductions) <= 1, op, "can hold only one 'te.reduce'")
    if reductions and tuple(terminator(body).operands) != reductions[0].results:
        raise invalid(op, "must yield exactly the results of its 'te.reduce'")


def _check_reduce(op: Operation) -> None:
    stage, rank = op.parent_op(), len(axes_of(op))
    if stage is None or stage.name != "te.compute":
        raise invalid(op, "must stand directly in 'te.compute'")
    _check_axes(op, axes_of(stage) + axes_of(op))
    expect_types(op, "bounds and initial values", op.operands, [*[INDEX] * 2 * rank, *op.results])
    expect_block(op, body_of(op), [*[INDEX] * rank, *op.results], op.results)


define_op(
    "te.compute",
    "index* -> tensor tensor*",
    _check_compute,
    _check_body,
    required={"name": "string", "axes": "[string]"},
    regions="te.yield",
)
define_op(
    "te.reduce",
    "scalar* -> scalar scalar*",
    _check_reduce,
    _check_body,
    required={"axes": "[string]"},
    regions="te.yield",
)
define_op("te.yield", "scalar* ->", traits=TERMINATOR)
define_op("te.store", "tensor memref ->", check_same_contents, optional={"name": "string"})
