"""Puts a `cf.assert` in front of each op that could go wrong at run time.

%v = memref.load %x[%i] : memref<8xf32>

%ok = arith.cmpi ult, %i, %c8    cf.assert %ok, "an index is out of bounds in dimension 0 of 'x'"

`use_ranges` removes those that cannot fail. Views are checked as they are flattened.
"""

from __future__ import annotations

from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.attributes import KeywordAttr
from plait.dialects.base import ints, unsupported
from plait.dialects.shapes import INDEX, element_of, is_memref, rank_of, shape_of
from plait.lowering.gpu.kernels import launched_kernels
from plait.transforms.integers import Integers, described, lowers
from plait.transforms.patterns import apply_patterns
from plait.transforms.to_loop.builder import DIVISIONS

SCALAR_ACCESSES = ("memref.load", "memref.store", "memref.atomic_rmw", "memref.generic_atomic_rmw")
MASKED_ACCESSES = ("vector.maskedload", "vector.maskedstore", "vector.gather", "vector.scatter")
ACCESSES = (*SCALAR_ACCESSES, "vector.load", "vector.store", *MASKED_ACCESSES)
WRITES = (*SCALAR_ACCESSES[1:], "vector.store", "vector.maskedstore", "vector.scatter")


def place_of(access: Operation) -> tuple[int, int]:
    """The position of an access's memref among its operands, and of what follows the indices."""
    position = int(not is_memref(access.operands[0]))
    return position, position + 1 + rank_of(access.operands[position])


def _outside(memref: SSAValue, axis: int) -> str:
    return f"an index is out of bounds in dimension {axis} of {described(memref)}"


def _lanes_of(op: Operation, memref: SSAValue, vector: SSAValue) -> int:
    if rank_of(vector) != 1 or not rank_of(memref):
        raise unsupported(op, "it needs a vector of one dimension, and a memref of at least one")
    return shape_of(vector)[0]


@lowers(" ".join((*SCALAR_ACCESSES, "vector.load", "vector.store")))
def _access(op: Operation, build: Integers) -> None:
    memref, *indices = op.operands[slice(*place_of(op))]
    sizes, moved = build.sizes_of(memref), (*op.results, *op.operands)[0]
    lanes = _lanes_of(op, memref, moved) if op.name.startswith("vector.") else 1
    for axis, (index, size) in enumerate(zip(indices, sizes)):
        ends = [index, build.add(index, lanes - 1)] if axis == len(sizes) - 1 else [index]
        inside = [build.compare("ult", end, size) for end in ends[: min(lanes, 2)]]
        build.require(build.all_of(inside), _outside(memref, axis))


def _spread(build: Integers, value: SSAValue, like: SSAValue) -> SSAValue:
    """A scalar in as many lanes as `like` has, if it is a vector."""
    if not rank_of(like):
        return value
    type = builtin.VectorType(cast(Any, value.type), shape_of(like))
    return build.value("vector.broadcast", value, type=type)


def _require_lanes(build: Integers, condition: SSAValue, message: str) -> None:
    if rank_of(condition):
        kind = KeywordAttr(("vector.kind", "and"))
        condition = build.value("vector.reduction", condition, type=builtin.i1, kind=kind)
    build.require(condition, message)


@lowers(" ".join(MASKED_ACCESSES))
def _masked_access(op: Operation, build: Integers) -> None:
    """Only the lanes that are on must be inside."""
    memref, *indices = op.operands[slice(*place_of(op))]
    *offsets, mask, _ = op.operands[place_of(op)[1] :]
    positions = builtin.VectorType(INDEX, [_lanes_of(op, memref, mask)])
    steps = (
        build.cast(offsets[0], positions) if offsets else build.value("vector.step", type=positions)
    )
    off = build.value("arith.xori", mask, _spread(build, build.ssa(True), mask))
    for axis, (index, size) in enumerate(zip(indices, build.sizes_of(memref))):
        index, size = (_spread(build, build.ssa(each), mask) for each in (index, size))
        index = build.value("arith.addi", index, steps) if axis == len(indices) - 1 else index
        inside = build.value("arith.ori", off, build.test("ult", index, size))
        _require_lanes(build, inside, _outside(memref, axis))


@lowers("vector.extract vector.insert")
def _lane(op: Operation, build: Integers) -> None:
    vector, *dynamic = op.operands[op.name == "vector.insert" :]
    for lane in dynamic[:1]:
        build.require(build.compare("ult", lane, shape_of(vector)[0]), "a lane is out of bounds")


def _against_zero(build: Integers, predicate: str, value: SSAValue) -> SSAValue:
    return build.test(predicate, value, _spread(build, build.constant(0, element_of(value)), value))


@lowers(" ".join((*DIVISIONS, "math.ipowi")))
def _division(op: Operation, build: Integers) -> None:
    if op.name in DIVISIONS:
        defined = _against_zero(build, "ne", op.operands[1])
    else:
        # A negative power divides by its base.
        tests = (_against_zero(build, *pair) for pair in zip(("ne", "sge"), op.operands))
        defined = build.value("arith.ori", *tests)
    _require_lanes(build, defined, "integer division by zero")


@lowers("scf.for")
def _step(op: Operation, build: Integers) -> None:
    step = build.cast(op.operands[2], INDEX)
    build.require(build.compare("sgt", step, 0), "a loop's step must be positive")
    build.require(build.compare("slt", step, 2**62), "a loop's step is too large")


def require_same_shape(build: Integers, a: SSAValue, b: SSAValue) -> None:
    for axis, sizes in enumerate(zip(build.sizes_of(a), build.sizes_of(b))):
        message = f"{described(a)} and {described(b)} must have the same size in dimension {axis}"
        build.require(build.compare("eq", *sizes), message)


@lowers("gpu.memcpy")
def _copy(op: Operation, build: Integers) -> None:
    require_same_shape(build, op.operands[-1], op.operands[-2])


def _check_known_sizes(function: Operation, op: Operation) -> None:
    build = Integers.before(op)
    for of in ("grid", "block"):
        if (key := f"known_{of}_size") in function.properties:
            sizes, stated = getattr(gpu.launch_of(op), of), ints(function, key)
            agree = build.all_of(build.compare("eq", *pair) for pair in zip(sizes, stated))
            empty = build.any_of(build.compare("eq", size, 0) for size in sizes)
            message = f"the {of} must have the size {stated} that @{gpu.name_of(function)} states"
            build.require(build.any_of([agree, empty]), message)


def add_checks(module: Operation) -> None:
    # A broken promise would make a value poison, and with it any check on that value.
    for op in module.walk():
        for promise in ("overflowFlags", "isExact", "upper_bound"):
            op.properties.pop(promise, None)
    apply_patterns(module, [_access, _masked_access, _lane, _division, _step, _copy])
    for kernel in launched_kernels(module):
        for launch in kernel.launches:
            _check_known_sizes(kernel.function, launch)
