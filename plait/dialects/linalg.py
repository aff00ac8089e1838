"""The linalg dialect, and one view of all its structured ops: operands, maps and loops."""

from __future__ import annotations

from typing import Any, cast

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from plait.dialects.base import ints
from plait.dialects.linalg_named import NAMED_OPS, named_maps
from plait.dialects.shapes import is_ranked, rank_of

STRUCTURED_OPS = frozenset(NAMED_OPS) | {
    f"linalg.{name}"
    for name in ("generic", "map", "reduce", "transpose", "broadcast", "elementwise", "contract")
}
_OWN_MAPS = frozenset(
    f"linalg.{name}"
    for name in "generic elementwise contract matmul batch_matmul batch_reduce_matmul".split()  # noqa: SIM905
)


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
        return tuple(cast(Any, op.properties[key]).data.array.tolist())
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
    """ "parallel" or "reduction", for each loop."""
    if op.name == "linalg.generic":
        return tuple(kind.data[1] for kind in cast(Any, op.properties["iterator_types"]))
    written = indexing_maps(op)[-1]
    parallel = written.used_dims()
    return tuple(
        "parallel" if loop in parallel else "reduction" for loop in range(written.num_dims)
    )
