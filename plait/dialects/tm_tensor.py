"""torch-mlir's tm_tensor dialect: what PyTorch models need and linalg cannot say.

| Op          | `ins`                      | `outs`                | The body takes            |
|-------------|----------------------------|-----------------------|---------------------------|
| `scan`      | terms                      | running values, total | the running value, a term |
| `scatter`   | updates, their coordinates | what is updated       | an update, what was there |
| `sort`      |                            | what is sorted        | a pair from each output   |
| `topk`      | values, any indices        | the best, indices     | a candidate, a kept value |
| `attention` | query, key, value, a mask  | the result            |                           |
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.arith import predicate_of
from plait.dialects.base import Verifier, ints, invalid, require, segments
from plait.dialects.scalars import is_float, is_signless
from plait.dialects.shape_checks import (
    expect_destinations,
    expect_dimensions,
    expect_elements,
    expect_shape,
)
from plait.dialects.shapes import (
    DYNAMIC,
    element_name,
    element_of,
    rank_of,
    shape_of,
)
from plait.dialects.signature import TERMINATOR, define_op, expect_block
from plait.dialects.structure import body_of, integer, producer, terminator

TM_TENSOR_OPS = frozenset(
    f"tm_tensor.{name}" for name in ("scan", "scatter", "sort", "topk", "attention")
)


def ranked_floats(sort: Operation) -> int | None:
    """The output that a sort orders by, if its body is an ordered comparison of two floats.

    Such a body gives NaN no place in the order. As in PyTorch, it is the greatest number.
    """
    body = body_of(sort)
    test = producer(terminator(body).operands[0], "arith.cmpf")
    if test is None or predicate_of(test) not in ("olt", "ole", "ogt", "oge"):
        return None
    pairs = [set[object](pair) for pair in zip(body.args[::2], body.args[1::2])]
    return pairs.index(set(test.operands)) if set(test.operands) in pairs else None


def _operands(inputs: Container[int], outputs: Container[int], wanted: str) -> Verifier:
    def check(op: Operation) -> None:
        ins, outs = segments(op)
        require(len(ins) in inputs and len(outs) in outputs, op, f"needs {wanted}")
        expect_destinations(op, outs)

    return check


def _dimension(op: Operation) -> int:
    source, dimension = op.operands[0], integer(op, "dimension")
    if not 0 <= dimension < rank_of(source):
        raise invalid(op, f"cannot work along dimension {dimension} of {source.type}")
    return dimension


def _with(shape: Sequence[int], dimension: int, *sizes: int) -> list[int]:
    """The shape with these sizes in the place of one."""
    return [*shape[:dimension], *sizes, *shape[dimension + 1 :]]


def _expect_integers(op: Operation, what: str, value: SSAValue) -> None:
    require(is_signless(element_name(value)), op, f"needs integers as {what}, not {value.type}")


def _check_scan(op: Operation) -> None:
    (source, running, total), dimension = op.operands, _dimension(op)
    expect_elements(op, source, running, total)
    expect_shape(op, "an output", running, shape_of(source))
    expect_shape(op, "an accumulator", total, _with(shape_of(source), dimension))
    expect_block(op, body_of(op), [element_of(source)] * 2, [element_of(source)])


def _check_scatter(op: Operation) -> None:
    updates, indices, original = op.operands
    depth, rank = len(ints(op, "dimension_map")), rank_of(original)
    expect_elements(op, updates, original)
    expect_dimensions(op, "dimension_map", rank)
    require(0 < rank_of(updates) <= rank + 1, op, f"needs updates of rank 1 to {rank + 1}")
    _expect_integers(op, "indices", indices)
    expect_shape(op, "indices", indices, [shape_of(updates)[0], depth])
    require(shape_of(indices)[1] == depth, op, f"needs {depth} indices for each update")
    first = rank + 1 - rank_of(updates)
    for dimension in range(first):
        if dimension not in ints(op, "dimension_map"):
            raise invalid(op, f"has neither an index nor a slice for dimension {dimension}")
    for size, extent in zip(shape_of(updates)[1:], shape_of(original)[first:]):
        if DYNAMIC != extent < size:
            raise invalid(op, f"has slices in {updates.type} that do not fit {original.type}")
    expect_block(op, body_of(op), [element_of(original)] * 2, [element_of(original)])


def _check_sort(op: Operation) -> None:
    _dimension(op)
    for output in op.operands:
        expect_shape(op, "outputs", output, shape_of(op.operands[0]))
    pairs = [element_of(output) for output in op.operands for _ in range(2)]
    expect_block(op, body_of(op), pairs, [builtin.i1])


def _check_topk(op: Operation) -> None:
    ((values, *given), (best, indices)), dimension = segments(op), _dimension(op)
    expect_elements(op, values, best)
    expect_elements(op, indices, *given)
    _expect_integers(op, "indices", indices)
    for each in given:
        expect_shape(op, "input indices", each, shape_of(values))
    expect_shape(op, "output values", best, _with(shape_of(values), dimension, DYNAMIC))
    expect_shape(op, "output indices", indices, shape_of(best))
    expect_block(op, body_of(op), [element_of(values)] * 2, [builtin.i1])


def _check_attention(op: Operation) -> None:
    (query, key, value, *masks), (output,) = segments(op)
    require(is_float(element_name(query)), op, "needs floats")
    expect_elements(op, query, key, value, output)
    require(rank_of(query) >= 2, op, f"needs a query of rank 2 or more, not {query.type}")
    *batch, rows, features = shape_of(query)
    expect_shape(op, "a key", key, [*batch, DYNAMIC, features])
    expect_shape(op, "a value", value, [*batch, shape_of(key)[-2], DYNAMIC])
    expect_shape(op, "an output", output, [*batch, rows, shape_of(value)[-1]])
    for mask in masks:
        expect_shape(op, "a mask", mask, [*batch, rows, shape_of(key)[-2]])
        if element_name(mask) != "i1" and not is_float(element_name(mask)):
            raise invalid(op, f"needs a mask of floats or of i1, not {mask.type}")


_SIGNATURE = "buffer* buffer* -> tensor*"
_BODY = "tm_tensor.yield"

define_op(
    "tm_tensor.scan",
    _SIGNATURE,
    _operands({1}, {2}, "1 input and 2 outputs"),
    _check_scan,
    required={"dimension": "integer", "inclusive": "boolean"},
    regions=_BODY,
)
define_op(
    "tm_tensor.scatter",
    _SIGNATURE,
    _operands({2}, {1}, "2 inputs and 1 output"),
    _check_scatter,
    required={"dimension_map": "ints"},
    optional={"unique_indices": "boolean"},
    regions=_BODY,
)
define_op(
    "tm_tensor.sort",
    _SIGNATURE,
    _operands({0}, range(1, 2**31), "outputs, and no input"),
    _check_sort,
    required={"dimension": "integer"},
    regions=_BODY,
)
define_op(
    "tm_tensor.topk",
    _SIGNATURE,
    _operands({1, 2}, {2}, "1 or 2 inputs and 2 outputs"),
    _check_topk,
    required={"dimension": "integer"},
    regions=_BODY,
)
define_op(
    "tm_tensor.attention",
    _SIGNATURE,
    _operands({3, 4}, {1}, "3 or 4 inputs and 1 output"),
    _check_attention,
)
define_op(_BODY, "scalar* ->", traits=TERMINATOR)
