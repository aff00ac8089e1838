"""The scf dialect: structured loops and branches."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import builtin
from xdsl.ir import Operation

from plait.dialects.base import ints, invalid, require, segments
from plait.dialects.shape_checks import expect_mixed
from plait.dialects.shapes import DYNAMIC, INDEX
from plait.dialects.signature import (
    TERMINATOR,
    define_op,
    expect_block,
    expect_count,
    expect_types,
)
from plait.dialects.structure import body_of, constant_integer, inner_ops, terminator

LOOPS = {"affine.for", "affine.parallel", "scf.for", "scf.forall", "scf.parallel", "scf.while"}
FORALL_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")


def check_branches(op: Operation) -> None:
    """Each region takes nothing, and yields the op's results."""
    for region in op.regions:
        if region.blocks:
            expect_block(op, region.block, (), op.results)
        else:
            require(not op.results, op, "needs an else region, since it has results")


def _check_steps(op: Operation, steps: Iterable[int | None]) -> None:
    positive = all(step is None or step == DYNAMIC or step > 0 for step in steps)
    require(positive, op, "needs positive steps")


def _check_for(op: Operation) -> None:
    lower, upper, step, *initial = op.operands
    expect_types(op, "bounds and a step", (lower, upper, step), [lower] * 3)
    expect_types(op, "results", op.results, initial)
    expect_block(op, body_of(op), [lower, *initial], initial)


def _check_while(op: Operation) -> None:
    expect_block(op, body_of(op, 0), op.operands, [builtin.i1, *op.results])
    expect_block(op, body_of(op, 1), op.results, op.operands)


def _check_switch(op: Operation) -> None:
    cases = ints(op, "cases")
    expect_count(op, "region", len(op.regions), len(cases) + 1)
    require(len(set(cases)) == len(cases), op, "has a case twice")


def _check_parallel(op: Operation) -> None:
    lower, upper, steps, initial = segments(op)
    require(lower, op, "needs at least one loop")
    expect_count(op, "upper bound", len(upper), len(lower))
    expect_count(op, "step", len(steps), len(lower))
    _check_steps(op, map(constant_integer, steps))
    expect_types(op, "results", op.results, initial)
    expect_block(op, body_of(op), lower, initial)


def _check_reduce(op: Operation) -> None:
    expect_count(op, "region", len(op.regions), len(op.operands))
    for region, operand in zip(op.regions, op.operands):
        expect_block(op, region.block, [operand, operand], [operand])


def _check_forall(op: Operation) -> None:
    (*dynamic, shared), rank = segments(op), len(ints(op, FORALL_BOUNDS[0]))
    for key, values in zip(FORALL_BOUNDS, dynamic):
        expect_mixed(op, key, rank, values)
    _check_steps(op, ints(op, "staticStep"))
    expect_types(op, "results", op.results, shared)
    expect_block(op, body_of(op), [INDEX] * rank + list(shared), ())
    outputs = body_of(op).args[rank:]
    for write in inner_ops(terminator(body_of(op))):
        if write.name != "tensor.parallel_insert_slice":
            raise invalid(write, "cannot stand in 'scf.forall.in_parallel'")
        if not any(destination in outputs for destination in write.operands[1:2]):
            raise invalid(write, "must write to one of the loop's shared outputs")


def _check_in_parallel(op: Operation) -> None:
    """The one op whose block has no terminator."""
    require(not body_of(op).args, op, "needs one block, without arguments")


define_op(
    "scf.for",
    "integer integer integer any* -> any*",
    _check_for,
    optional={"unsignedCmp": "flag"},
    regions="scf.yield",
)
define_op("scf.if", "bool -> any*", check_branches, regions="scf.yield scf.yield?")
define_op("scf.while", "any* -> any*", _check_while, regions="scf.condition scf.yield")
define_op(
    "scf.execute_region",
    "-> any*",
    check_branches,
    optional={"no_inline": "flag"},
    regions="scf.yield",
)
define_op(
    "scf.index_switch",
    "index -> any*",
    _check_switch,
    check_branches,
    required={"cases": "ints"},
    regions="scf.yield scf.yield*",
)
define_op(
    "scf.parallel", "index* index* index* any* -> any*", _check_parallel, regions="scf.reduce"
)
define_op(
    "scf.forall",
    "index* index* index* tensor* -> tensor*",
    _check_forall,
    required=dict.fromkeys(FORALL_BOUNDS, "ints"),
    optional={"mapping": "[any]"},
    regions="scf.forall.in_parallel",
)
define_op("scf.yield", "any* ->", traits=TERMINATOR)
define_op("scf.condition", "bool any* ->", traits=TERMINATOR)
define_op("scf.reduce", "any* ->", _check_reduce, regions="scf.reduce.return*", traits=TERMINATOR)
define_op("scf.reduce.return", "any ->", traits=TERMINATOR)
define_op("scf.forall.in_parallel", "->", _check_in_parallel, regions="none", traits=TERMINATOR)
