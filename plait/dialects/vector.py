"""The part of the vector dialect that vectorized loops are lowered to."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects.base import ints, invalid, require
from plait.dialects.memref import ACCESS
from plait.dialects.scalars import bit_width, is_float
from plait.dialects.shape_checks import check_access, expect_elements, expect_mixed, expect_shape
from plait.dialects.shapes import DYNAMIC, INDEX, element_name, element_of, rank_of, shape_of
from plait.dialects.signature import PURE, define_op, expect_count, expect_types, keyword
from plait.dialects.structure import data

_FLOAT_COMBINERS = ("minnumf", "maxnumf", "minimumf", "maximumf")
_INTEGER_COMBINERS = ("minui", "minsi", "maxui", "maxsi", "and", "or", "xor")


def _like(vector: SSAValue, element: Attribute) -> Attribute:
    return builtin.VectorType(element, shape_of(vector))


def _check_transfer(
    op: Operation, memref: SSAValue, indices: Sequence[SSAValue], vector: SSAValue
) -> None:
    check_access(op, memref, indices)
    expect_types(op, "indices", indices, [INDEX] * len(indices))
    expect_elements(op, memref, vector)


def _check_masked(op: Operation) -> None:
    """The operands are a memref, its indices, perhaps a vector of offsets, a mask and values."""
    indirect = op.name in ("vector.gather", "vector.scatter")
    expect_count(op, "operand", len(op.operands), 3 + indirect + rank_of(op.operands[0]))
    memref, *indices, mask, values = op.operands
    expect_types(op, "values", [values], [_like(values, element_of(values))])
    if indirect:
        offsets = indices.pop()
        require(not is_float(element_name(offsets)), op, "needs integer offsets")
        expect_types(op, "offsets", [offsets], [_like(values, element_of(offsets))])
    _check_transfer(op, memref, indices, values)
    expect_types(op, "a mask", [mask], [_like(values, builtin.i1)])
    expect_types(op, "a result", op.results, [values] * len(op.results))


def _check_broadcast(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    expect_elements(op, source, result)
    pairs = zip(reversed(shape_of(source)), reversed(shape_of(result)))
    fits = rank_of(source) <= rank_of(result) and all(size in (1, to) for size, to in pairs)
    if not fits or isinstance(source.type, builtin.TensorType):
        raise invalid(op, f"cannot broadcast {source.type} to {result.type}")


def _check_bitcast(op: Operation) -> None:
    sides = op.operands[0], op.results[0]
    sized = all(rank_of(side) == 1 and element_of(side) != INDEX for side in sides)
    widths = [bit_width(element_name(side)) for side in sides] if sized else [0]
    require({*widths} <= {8, 16, 32, 64}, op, "needs rows of elements of 8, 16, 32 or 64 bits")
    bits = {shape_of(side)[0] * width for side, width in zip(sides, widths)}
    require(len(bits) == 1, op, "needs vectors of as many bits")


def _check_step(op: Operation) -> None:
    result = op.results[0]
    require((rank_of(result), element_of(result)) == (1, INDEX), op, "needs a vector of indices")


def _check_mask(op: Operation) -> None:
    result = op.results[0]
    expect_types(op, "a result", [result], [_like(result, builtin.i1)])
    expect_count(op, "operand", len(op.operands), rank_of(result) or 1)


def _check_shuffle(op: Operation) -> None:
    (first, second), mask = op.operands, ints(op, "mask")
    expect_elements(op, first, second, op.results[0])
    rows = [shape_of(vector) or (1,) for vector in (first, second)]
    require(rows[0][1:] == rows[1][1:], op, "needs vectors that differ only in their first size")
    inside = all(-1 <= lane < rows[0][0] + rows[1][0] for lane in mask)
    require(inside, op, "has a lane out of range in its mask")
    expect_shape(op, "a result", op.results[0], (len(mask), *rows[0][1:]))


def _check_position(
    op: Operation, vector: SSAValue, part: SSAValue, dynamic: Sequence[SSAValue]
) -> None:
    position, shape = ints(op, "static_position"), shape_of(vector)
    expect_mixed(op, "static_position", min(len(position), len(shape)), dynamic)
    inside = all(index == DYNAMIC or 0 <= index < size for index, size in zip(position, shape))
    require(inside, op, "has a position out of range")
    rest, element = shape[len(position) :], element_of(vector)
    expect_types(op, "a part", [part], [builtin.VectorType(element, rest) if rest else element])


def _check_insert(op: Operation) -> None:
    part, vector, *dynamic = op.operands
    _check_position(op, vector, part, dynamic)
    expect_types(op, "a result", op.results, [vector])


def _check_reduction(op: Operation) -> None:
    (vector, *initial), kind = op.operands, data(op, "kind")[1]
    require(rank_of(vector) <= 1, op, "needs a vector of one dimension")
    expect_elements(op, vector, *initial, *op.results)
    if kind in (_INTEGER_COMBINERS if is_float(element_name(vector)) else _FLOAT_COMBINERS):
        raise invalid(op, f"cannot combine {element_name(vector)} values with '{kind}'")


define_op(
    "vector.load",
    "memref index* -> vector",
    lambda op: _check_transfer(op, op.operands[0], op.operands[1:], op.results[0]),
    optional=ACCESS,
)
define_op(
    "vector.store",
    "vector memref index* ->",
    lambda op: _check_transfer(op, op.operands[1], op.operands[2:], op.operands[0]),
    optional=ACCESS,
)
define_op(
    "vector.maskedload vector.gather", "memref any* -> vector", _check_masked, optional=ACCESS
)
define_op("vector.maskedstore vector.scatter", "memref any* ->", _check_masked, optional=ACCESS)
define_op("vector.broadcast", "numbers -> vector", _check_broadcast, traits=PURE)
define_op("vector.bitcast", "vector -> vector", _check_bitcast, traits=PURE)
define_op("vector.step", "-> vector", _check_step, traits=PURE)
define_op("vector.create_mask", "index* -> vector", _check_mask, traits=PURE)
define_op(
    "vector.shuffle",
    "vector vector -> vector",
    _check_shuffle,
    required={"mask": "ints"},
    traits=PURE,
)
define_op(
    "vector.extract",
    "vector index* -> any",
    lambda op: _check_position(op, op.operands[0], op.results[0], op.operands[1:]),
    required={"static_position": "ints"},
    traits=PURE,
)
define_op(
    "vector.insert",
    "any vector index* -> vector",
    _check_insert,
    required={"static_position": "ints"},
    traits=PURE,
)
define_op(
    "vector.reduction",
    "vector scalar? -> scalar",
    _check_reduction,
    required={
        "kind": keyword("vector.kind", ("add", "mul", *_FLOAT_COMBINERS, *_INTEGER_COMBINERS))
    },
    optional={"fastmath": keyword("arith.fastmath")},
    traits=PURE,
)
