"""Patterns that replace an op with values that exist already, or with constants. None changes a
result's bits: `x + 0.0` stays, since it makes 0.0 of -0.0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from plait.dialects.arith import ELEMENTWISE_OPS, predicate_of
from plait.dialects.attributes import Elements, ElementsAttr
from plait.dialects.builder import Builder
from plait.dialects.scalars import bit_width, is_float, scalar_name
from plait.dialects.shapes import DYNAMIC, element_name, is_ranked, rank_of, shape_of
from plait.dialects.structure import constant_integer, data, producer
from plait.dialects.syntax.literals import is_splat
from plait.interpreter import evaluate
from plait.support.fixed_point import fixed_format
from plait.transforms.integers import wrapped
from plait.transforms.patterns import OpPattern, Replacement, pattern

_EXACT_MATH = "absf absi ceil floor round roundeven trunc sqrt copysign fma ctlz cttz ctpop"
"""The other functions are plait's own polynomials, whose bits NumPy's would not give."""
_EVALUATED = {
    *(name for name in ELEMENTWISE_OPS if name.startswith("arith.") and "scaling" not in name),
    *(f"math.{name}" for name in _EXACT_MATH.split()),
    *("affine.apply", "affine.min", "affine.max"),
}
_CONTRACTED = ("arith.mulf", "arith.addf", "arith.subf", "arith.divf", "arith.negf")
_NEUTRAL = {
    **dict.fromkeys(["addi", "subi", "ori", "xori", "shli", "shrsi", "shrui", "maxui"], 0),
    **dict.fromkeys(["muli", "divsi", "divui", "floordivsi", "ceildivsi", "ceildivui"], 1),
    **{"andi": -1, "minui": -1, "mulf": 1.0, "divf": 1.0, "addf": -0.0, "subf": 0.0},
}
"""The right operand with which each op gives its left one."""
_ABSORBING = {"muli": 0, "andi": 0, "minui": 0, "ori": -1, "maxui": -1}
_IDEMPOTENT = "andi ori maxsi maxui minsi minui maximumf minimumf maxnumf minnumf".split()
_SWAPPED = "addi muli andi ori xori maxsi maxui minsi minui addf mulf".split()
_UNDONE = {
    "arith.negf": ["arith.negf"],
    "arith.bitcast": ["arith.bitcast"],
    "arith.trunci": ["arith.extsi", "arith.extui"],
    "arith.truncf": ["arith.extf"],
}


def uniform(value: SSAValue) -> Any:
    """The number in all of a constant's elements, or else None. An integer is signed."""
    if (constant := producer(value, "arith.constant")) is None:
        return None
    held: Any = constant.properties["value"]
    if not isinstance(held, ElementsAttr):
        number = held.value.data
    elif held.data.resource is None and is_splat(array := held.data.array):
        number = array[(0,) * array.ndim].item()
    else:
        return None
    name = element_name(value)
    return float(number) if is_float(name) else wrapped(int(number), bit_width(name))


def _is(value: SSAValue, wanted: float | None) -> bool:
    if wanted is None or (number := uniform(value)) is None:
        return False
    return number == wanted and math.copysign(1, number) == math.copysign(1, wanted)


def _may_contract(op: Operation) -> bool:
    """Whether a reduction takes a multiply-add depends on how its body is written."""
    parent = op.parent_op()
    return op.name in _CONTRACTED and bool(parent and parent.name.startswith(("linalg", "te.")))


def _filled(build: Builder, like: SSAValue, number: Any) -> SSAValue | None:
    if name := scalar_name(like.type):
        fixed = fixed_format(name)
        return build.constant(fixed.value(number.item()) if fixed else number.item(), like.type)
    if DYNAMIC in shape_of(like):
        return None
    held = ElementsAttr(Elements(like.type, np.broadcast_to(number, shape_of(like))))  # pyright: ignore[reportArgumentType]
    return build.value("arith.constant", type=like.type, value=held)


def _evaluated(op: Operation, build: Builder) -> Replacement:
    numbers = [uniform(operand) for operand in op.operands]
    if None in numbers or (op.name == "arith.mulf" and _may_contract(op)):
        return None
    if any(DYNAMIC in shape_of(result) for result in op.results):
        return None
    results = evaluate(op, numbers)
    return results and [_filled(build, old, new) for old, new in zip(op.results, results)]


def _identity(op: Operation, build: Builder) -> Replacement:
    (a, b), kind = op.operands, op.name.removeprefix("arith.")
    if _may_contract(op):
        return None
    if kind in _SWAPPED and uniform(a) is not None and uniform(b) is None:
        op.operands = (a, b) = b, a
    if _is(b, _NEUTRAL.get(kind)) or (a is b and kind in _IDEMPOTENT):
        return [a]
    if _is(b, _ABSORBING.get(kind)):
        return [b]
    is_zero = a is b if kind in ("subi", "xori") else kind in ("remsi", "remui") and _is(b, 1)
    return [build.constant(0, a.type)] if is_zero and scalar_name(a.type) else None


@pattern("arith.cmpi")
def _same_sides(op: Operation, build: Builder) -> Replacement:
    if op.operands[0] is not op.operands[1] or not scalar_name(op.results[0].type):
        return None
    return [
        build.constant(predicate_of(op) in ("eq", "sle", "sge", "ule", "uge"), op.results[0].type)
    ]


@pattern("arith.select")
def _select(op: Operation, _: Builder) -> Replacement:
    condition, then, otherwise = op.operands
    if then is otherwise or (truth := uniform(condition)):
        return [then]
    return None if truth is None else [otherwise]


@pattern(" ".join(_UNDONE))
def _round_trip(op: Operation, _: Builder) -> Replacement:
    first = None if _may_contract(op) else producer(op.operands[0], *_UNDONE[op.name])
    return [first.operands[0]] if first and first.operand_types == op.result_types else None


@pattern("arith.index_cast")
def _index_round_trip(op: Operation, _: Builder) -> Replacement:
    first = producer(op.operands[0], "arith.index_cast")
    is_wide = element_name(op.operands[0]) in ("index", "i64")
    return (
        [first.operands[0]]
        if first and is_wide and first.operand_types == op.result_types
        else None
    )


@pattern("tensor.cast memref.cast")
def _idle_cast(op: Operation, _: Builder) -> Replacement:
    return list(op.operands) if op.operand_types == op.result_types else None


@pattern("tensor.dim memref.dim")
def _static_size(op: Operation, build: Builder) -> Replacement:
    source, axis = op.operands[0], constant_integer(op.operands[1])
    if axis is None or not is_ranked(source) or not 0 <= axis < rank_of(source):
        return None
    if (size := shape_of(source)[axis]) != DYNAMIC:
        return [build.constant(size)]
    made = producer(source, "tensor.empty", "memref.alloc", "memref.alloca")
    return made and [made.operands[shape_of(source)[:axis].count(DYNAMIC)]]


@pattern("tensor.rank memref.rank")
def _static_rank(op: Operation, build: Builder) -> Replacement:
    return [build.constant(rank_of(op.operands[0]))] if is_ranked(op.operands[0]) else None


@pattern("affine.apply")
def _identity_map(op: Operation, _: Builder) -> Replacement:
    is_identity = len(op.operands) == 1 and str(data(op, "map").results[0]) in ("d0", "s0")
    return list(op.operands) if is_identity else None


@pattern("cf.assert")
def _true_assertion(op: Operation, _: Builder) -> Replacement:
    return [] if uniform(op.operands[0]) else None


_BINARY = {*_NEUTRAL, *_IDEMPOTENT, *_SWAPPED, "remsi", "remui"}
FOLDS = [
    OpPattern(_EVALUATED, _evaluated),
    OpPattern({f"arith.{kind}" for kind in _BINARY}, _identity),
    *(_same_sides, _select, _round_trip, _index_round_trip, _idle_cast),
    *(_static_size, _static_rank, _identity_map, _true_assertion),
]
