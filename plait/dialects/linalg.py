"""The linalg dialect, and one view of all its structured ops: operands, maps and loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from plait.dialects.affine import check_expressions
from plait.dialects.base import Verifier, ints, invalid, require
from plait.dialects.linalg_named import ARITY, NAMED_OPS, named_maps
from plait.dialects.scalars import is_float
from plait.dialects.shape_checks import check_same_contents, expect_destinations, expect_dimensions
from plait.dialects.shapes import (
    DYNAMIC,
    element_name,
    element_of,
    is_ranked,
    rank_of,
    shape_of,
)
from plait.dialects.signature import (
    PURE,
    TERMINATOR,
    Kind,
    array_of,
    define_op,
    expect_block,
    expect_count,
    keyword,
)
from plait.dialects.structure import body_of, data, integer

STRUCTURED_OPS = frozenset(NAMED_OPS) | {
    f"linalg.{name}"
    for name in ("generic", "map", "reduce", "transpose", "broadcast", "elementwise", "contract")
}
MATMULS = ("linalg.matmul", "linalg.batch_matmul", "linalg.batch_reduce_matmul")
_OWN_MAPS = ("linalg.generic", "linalg.elementwise", "linalg.contract", *MATMULS)


def _input_count(op: Operation) -> int:
    if op.name == "linalg.generic":
        return ints(op, "operandSegmentSizes")[0]
    return len(op.operands) // 2 if op.name == "linalg.reduce" else len(op.operands) - 1


def inputs(op: Operation) -> tuple[SSAValue, ...]:
    return tuple(op.operands)[: _input_count(op)]


def outputs(op: Operation) -> tuple[SSAValue, ...]:
    return tuple(op.operands)[_input_count(op) :]


def _window_steps(op: Operation, key: str) -> tuple[int, ...]:
    row = NAMED_OPS[op.name]
    if row.strided and key in op.properties:
        return tuple(data(op, key).array.tolist())
    return (1,) * len(row.windows)


def indexing_maps(op: Operation) -> tuple[AffineMap, ...]:
    """For each operand, inputs first, the map from the op's loops to its element."""
    if op.name in _OWN_MAPS and len(listed := cast(Any, op.properties.get("indexing_maps", ()))):
        return tuple(attribute.data for attribute in listed)
    if op.name in NAMED_OPS and NAMED_OPS[op.name].accesses:
        return named_maps(op.name, _window_steps(op, "strides"), _window_steps(op, "dilations"))

    rank = rank_of(op.operands[0 if op.name == "linalg.reduce" else -1])
    loops = [AffineExpr.dimension(loop) for loop in range(rank)]
    read = written = loops
    if op.name == "linalg.transpose":
        permutation = ints(op, "permutation")
        read = [loops[permutation.index(dimension)] for dimension in range(rank)]
    elif op.name in ("linalg.broadcast", "linalg.reduce"):
        rest = [loops[loop] for loop in range(rank) if loop not in ints(op, "dimensions")]
        read, written = (loops, rest) if op.name == "linalg.reduce" else (rest, loops)
    accesses = [read if is_ranked(value) else [] for value in inputs(op)]
    accesses += [written] * len(outputs(op))
    return tuple(AffineMap(rank, 0, tuple(access)) for access in accesses)


def iterator_types(op: Operation) -> tuple[str, ...]:
    """For each loop, "parallel" or "reduction"."""
    if op.name == "linalg.generic":
        return tuple(kind.data[1] for kind in data(op, "iterator_types"))
    written = indexing_maps(op)[-1]
    parallel = written.used_dims()
    return tuple(
        "parallel" if loop in parallel else "reduction" for loop in range(written.num_dims)
    )


def _check_destinations(op: Operation) -> None:
    expect_destinations(op, outputs(op))


def _check_structured(op: Operation) -> None:
    require(op.operands, op, "needs at least one operand")
    _check_destinations(op)
    maps = indexing_maps(op)
    expect_count(op, "indexing map", len(maps), len(op.operands))
    loops = len(data(op, "iterator_types")) if op.name == "linalg.generic" else maps[0].num_dims
    for position, (operand, access) in enumerate(zip(op.operands, maps)):
        check_expressions(op, access.results, access.num_dims, access.num_symbols)
        if (access.num_dims, access.num_symbols) != (loops, 0):
            raise invalid(op, f"needs maps from its {loops} loops alone, not {access}")
        if not all(index.is_pure_affine() for index in access.results):
            raise invalid(op, f"needs affine maps, not {access}")
        if (rank := len(access.results)) != rank_of(operand):
            raise invalid(op, f"needs operand {position} to have rank {rank}, not {operand.type}")
    _check_bounds(op, maps, _static_extents(op, maps))
    expect_block(op, body_of(op), map(element_of, op.operands), map(element_of, outputs(op)))


def _static_extents(op: Operation, maps: Sequence[AffineMap]) -> list[int]:
    """Each loop's extent, from the sizes that it indexes directly."""
    found: dict[int, tuple[int, int, int]] = {}
    for position, (operand, access) in enumerate(zip(op.operands, maps)):
        for dimension, (index, size) in enumerate(zip(access.results, shape_of(operand))):
            if not isinstance(index, AffineDimExpr):
                continue
            extent, *source = found.get(index.position, (DYNAMIC,))
            if extent == DYNAMIC:
                found[index.position] = size, dimension, position
            elif size not in (extent, DYNAMIC):
                here = f"dimension {dimension} of operand {position} is {size}"
                there = f"dimension {source[0]} of operand {source[1]} is {extent}"
                raise invalid(op, f"has sizes that disagree: {here}, but {there}")
    for loop in range(maps[0].num_dims):
        if loop not in found:
            raise invalid(op, f"has no operand that gives the extent of loop d{loop}")
    return [found[loop][0] for loop in sorted(found)]


def _check_bounds(op: Operation, maps: Sequence[AffineMap], extents: Sequence[int]) -> None:
    """Try each compound index at the corners where it is least and greatest, if it is linear."""
    if DYNAMIC in extents or 0 in extents:
        return
    origin = [0] * len(extents)
    for position, (operand, access) in enumerate(zip(op.operands, maps)):
        for dimension, (index, size) in enumerate(zip(access.results, shape_of(operand))):
            if isinstance(index, AffineDimExpr):
                continue
            least, greatest = list(origin), list(origin)
            for loop in index.used_dims():
                far = [*origin[:loop], extents[loop] - 1, *origin[loop + 1 :]]
                rises = index.eval(far, ()) >= index.eval(origin, ())
                (greatest if rises else least)[loop] = far[loop]
            for reached in (index.eval(least, ()), index.eval(greatest, ())):
                if reached < 0 or DYNAMIC != size <= reached:
                    where = f"dimension {dimension} of operand {position}, {operand.type}"
                    raise invalid(op, f"reaches index {reached} in {where}")


def _check_arity(op: Operation) -> None:
    if op.name == "linalg.elementwise":
        wanted = ARITY[data(op, "kind")[1]]
    else:
        wanted = NAMED_OPS[op.name].inputs if op.name in NAMED_OPS else 2
    given = ints(op, "operandSegmentSizes")
    expect_count(op, "input", given[0], wanted)
    expect_count(op, "output", given[1], 1)


def _check_window_steps(op: Operation) -> None:
    for key in ("strides", "dilations"):
        if key in op.properties:
            expect_count(op, key[:-1], len(data(op, key).array), len(NAMED_OPS[op.name].windows))
            require(min(_window_steps(op, key)) > 0, op, f"needs positive {key}")


def _check_transpose(op: Operation) -> None:
    expect_count(op, "'permutation' item", len(ints(op, "permutation")), rank_of(op.operands[1]))
    expect_dimensions(op, "permutation", rank_of(op.operands[1]))


def _check_reduce(op: Operation) -> None:
    require(len(op.operands) % 2 == 0, op, "needs as many outputs as inputs")
    expect_dimensions(op, "dimensions", rank_of(op.operands[0]), increasing=True)


def _check_index(op: Operation) -> None:
    parent, loop = op.parent_op(), integer(op, "dim")
    if parent is None or parent.name not in STRUCTURED_OPS:
        raise invalid(op, "must stand directly in a structured linalg op")
    if loop not in range(loops := indexing_maps(parent)[0].num_dims):
        raise invalid(op, f"asks for loop {loop} of an op that has {loops}")


def _check_softmax(op: Operation) -> None:
    source, dimension = op.operands[0], integer(op, "dimension")
    require(is_float(element_name(source)), op, "needs floats")
    if not 0 <= dimension < rank_of(source):
        raise invalid(op, f"cannot normalize along dimension {dimension} of {source.type}")


def _define_structured(
    name: str,
    operands: str,
    *checks: Verifier,
    optional: Mapping[str, str | Kind] | None = None,
    **required: str | Kind,
) -> None:
    define_op(
        name,
        f"{operands} -> tensor*",
        *checks,
        _check_structured,
        required=required,
        optional=optional,
        regions="linalg.yield",
    )


_DIVIDED = "input* buffer*"
_CAST = {"cast": keyword("linalg.type_fn", ("cast_signed", "cast_unsigned"))}
_MAPS = {"indexing_maps": "[map]"}

for _name, _row in NAMED_OPS.items():
    if _row.strided:
        _steps = {"strides": "dense_ints", "dilations": "dense_ints"}
        _define_structured(_name, _DIVIDED, _check_arity, _check_window_steps, optional=_steps)
    else:
        _define_structured(_name, _DIVIDED, _check_arity, optional={**_CAST, **_MAPS})

_define_structured(
    "linalg.generic",
    _DIVIDED,
    optional={"doc": "string", "library_call": "string"},
    indexing_maps="[map]",
    iterator_types=array_of(keyword("linalg.iterator_type", ("parallel", "reduction"))),
)
_define_structured(
    "linalg.elementwise",
    _DIVIDED,
    _check_arity,
    optional=_MAPS,
    kind=keyword("linalg.elementwise_kind", ARITY),
)
_define_structured(
    "linalg.contract",
    _DIVIDED,
    _check_arity,
    lambda op: expect_count(op, "indexing map", len(data(op, "indexing_maps")), 3),
    optional=_CAST,
    indexing_maps="[map]",
)
_define_structured("linalg.map", "buffer buffer*")
_define_structured("linalg.reduce", "buffer buffer*", _check_reduce, dimensions="ints")
_define_structured("linalg.transpose", "buffer buffer", _check_transpose, permutation="ints")
_define_structured(
    "linalg.broadcast",
    "buffer buffer",
    lambda op: expect_dimensions(op, "dimensions", rank_of(op.operands[1])),
    dimensions="ints",
)
define_op("linalg.index", "-> index", _check_index, required={"dim": "integer"}, traits=PURE)
define_op("linalg.yield", "scalar* ->", traits=TERMINATOR)
define_op(
    "linalg.softmax",
    "buffer buffer -> tensor?",
    _check_destinations,
    check_same_contents,
    _check_softmax,
    required={"dimension": "integer"},
)
