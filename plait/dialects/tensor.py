"""The tensor dialect."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from plait.dialects import shape_checks as checks
from plait.dialects.base import ints, invalid, require, segments
from plait.dialects.scalars import bit_width, is_signless
from plait.dialects.shape_checks import SLICE, expect_elements, expect_shape, expect_sizes
from plait.dialects.shapes import (
    DYNAMIC,
    INDEX,
    compatible,
    element_name,
    element_of,
    is_ranked,
    rank_of,
    shape_of,
)
from plait.dialects.signature import (
    PURE,
    TERMINATOR,
    define_op,
    expect_block,
    expect_count,
    expect_types,
)
from plait.dialects.structure import body_of, integer


def _keeps_destination_type(op: Operation) -> None:
    expect_types(op, "a result", op.results, [op.operands[1]])


def _check_generator(op: Operation) -> None:
    result = op.results[0]
    expect_block(op, body_of(op), [INDEX] * rank_of(result), [element_of(result)])


def _check_from_elements(op: Operation) -> None:
    result = op.results[0]
    require(DYNAMIC not in shape_of(result), op, "needs a static shape")
    expect_count(op, "element", len(op.operands), checks.product(shape_of(result)))
    expect_elements(op, result, *op.operands)


def _check_splat(op: Operation) -> None:
    expect_elements(op, op.results[0], op.operands[0])
    expect_sizes(op, op.operands[1:])


def _check_bitcast(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    names = element_name(source), element_name(result)
    require(all(names), op, f"cannot cast {element_of(source)} to {element_of(result)}")
    if "index" in names or bit_width(names[0]) != bit_width(names[1]):
        raise invalid(op, f"cannot cast {names[0]} to {names[1]}: it keeps a fixed width")
    if is_ranked(source) and is_ranked(result):
        expect_shape(op, "a result", result, shape_of(source))


def _check_insert_slice(op: Operation) -> None:
    checks.check_slice(op, op.operands[1], op.operands[0])


def _check_parallel(op: Operation) -> None:
    parent = op.parent_op()
    placed = parent is not None and parent.name == "scf.forall.in_parallel"
    require(placed, op, "must stand directly in 'scf.forall.in_parallel'")


def _check_pad(op: Operation) -> None:
    ((source,), low, high), result = segments(op), op.results[0]
    expect_elements(op, source, result)
    checks.expect_mixed(op, "static_low", rank_of(source), low)
    checks.expect_mixed(op, "static_high", rank_of(source), high)
    parts = zip(ints(op, "static_low"), shape_of(source), ints(op, "static_high"))
    expect_shape(op, "a result", result, [checks.total(sizes) for sizes in parts])


def _check_concat(op: Operation) -> None:
    axis, result = integer(op, "dim"), op.results[0]
    if not 0 <= axis < rank_of(result):
        raise invalid(op, f"cannot join along dimension {axis} of {result.type}")
    expect_elements(op, result, *op.operands)
    shape = list(shape_of(result))
    for part in op.operands:
        shape[axis] = DYNAMIC
        expect_shape(op, "inputs", part, shape)
        shape = [max(sizes) for sizes in zip(shape, shape_of(part))]
    shape[axis] = checks.total([shape_of(part)[axis] for part in op.operands])
    expect_shape(op, "a result", result, shape)


def _check_indirect(op: Operation, key: str, operands: Sequence[SSAValue]) -> None:
    slices, whole, coordinates = operands
    expect_elements(op, whole, slices)
    checks.expect_dimensions(op, key, rank_of(whole), increasing=True)
    chosen, listed = ints(op, key), shape_of(coordinates)
    require(chosen, op, f"needs at least one dimension in '{key}'")
    if not is_signless(element_name(coordinates)) or listed[-1:] != (len(chosen),):
        wanted = f"integer coordinates with a last size of {len(chosen)}"
        raise invalid(op, f"needs {wanted}, not {coordinates.type}")
    sizes = list(enumerate(shape_of(whole)))
    reduced = [*listed[:-1], *(size for d, size in sizes if d not in chosen)]
    if not compatible(shape_of(slices), reduced):
        full = [*listed[:-1], *(1 if d in chosen else size for d, size in sizes)]
        expect_shape(op, "slices", slices, full)


define_op("tensor.empty", "index* -> tensor", lambda op: expect_sizes(op, op.operands), traits=PURE)
define_op("tensor.from_elements", "scalar* -> tensor", _check_from_elements, traits=PURE)
define_op("tensor.splat", "scalar index* -> tensor", _check_splat, traits=PURE)
define_op(
    "tensor.generate",
    "index* -> tensor",
    lambda op: expect_sizes(op, op.operands),
    _check_generator,
    regions="tensor.yield",
)
define_op("tensor.yield", "scalar ->", traits=TERMINATOR)

define_op("tensor.dim", "any_tensor index -> index", checks.check_dim, traits=PURE)
define_op("tensor.rank", "any_tensor -> index", traits=PURE)
define_op("tensor.cast", "any_tensor -> any_tensor", checks.check_same_contents)
define_op("tensor.bitcast", "any_tensor -> any_tensor", _check_bitcast, traits=PURE)
define_op("tensor.extract", "tensor index* -> scalar", checks.check_read)
define_op(
    "tensor.insert", "scalar tensor index* -> tensor", checks.check_write, _keeps_destination_type
)

define_op(
    "tensor.extract_slice",
    "tensor index* index* index* -> tensor",
    lambda op: checks.check_slice(op, op.operands[0], op.results[0]),
    required=SLICE,
)
define_op(
    "tensor.insert_slice",
    "tensor tensor index* index* index* -> tensor",
    _check_insert_slice,
    _keeps_destination_type,
    required=SLICE,
)
define_op(
    "tensor.parallel_insert_slice",
    "tensor tensor index* index* index* ->",
    _check_insert_slice,
    _check_parallel,
    required=SLICE,
)
define_op(
    "tensor.pad",
    "tensor index* index* -> tensor",
    _check_pad,
    _check_generator,
    required={"static_low": "ints", "static_high": "ints"},
    optional={"nofold": "flag"},
    regions="tensor.yield",
)
define_op("tensor.concat", "tensor tensor* -> tensor", _check_concat, required={"dim": "integer"})
define_op(
    "tensor.gather",
    "tensor tensor -> tensor",
    lambda op: _check_indirect(op, "gather_dims", (*op.results, *op.operands)),
    required={"gather_dims": "ints"},
    optional={"unique": "flag"},
)
define_op(
    "tensor.scatter",
    "tensor tensor tensor -> tensor",
    lambda op: _check_indirect(op, "scatter_dims", op.operands),
    _keeps_destination_type,
    required={"scatter_dims": "ints", "unique": "flag"},
)

define_op(
    "tensor.collapse_shape",
    "tensor -> tensor",
    checks.check_collapse,
    required={"reassociation": "[[integer]]"},
    traits=PURE,
)
define_op(
    "tensor.expand_shape",
    "tensor index* -> tensor",
    checks.check_expand,
    required={"reassociation": "[[integer]]", "static_output_shape": "ints"},
)
define_op("tensor.reshape", "any_tensor tensor -> any_tensor", checks.check_reshape)
