"""Converts arith, math, assertions and affine index arithmetic to scalar expressions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from plait.dialects.arith import predicate_of
from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import OPS, ints, segments, unsupported
from plait.dialects.scalars import bit_width, is_float, numpy_type, scalar_name
from plait.dialects.shapes import element_name, is_memref, mixed
from plait.dialects.structure import data, integer
from plait.nest.affine import between
from plait.nest.expr import AFFINE_TYPES, FALSE, TRUE, Expr, constant, index
from plait.nest.facts import Facts
from plait.nest.folding import apply
from plait.transforms.to_loop import tensors
from plait.transforms.to_loop.arrays import Value, resized
from plait.transforms.to_loop.builder import DIVISIONS
from plait.transforms.to_loop.conditions import (
    arithmetic,
    choose,
    compare,
    delinearize,
    linearize,
    negated,
)
from plait.transforms.to_loop.conversion import Conversion, rule
from plait.transforms.to_loop.joins import select_array

_CASTS = ("arith.extsi", "arith.trunci", "arith.index_cast")
_SIGNED = {
    *("arith.addi", "arith.subi", "arith.muli", "arith.minsi", "arith.maxsi", "arith.cmpi"),
    *("arith.divsi", "arith.remsi", "arith.floordivsi", "arith.ceildivsi", *_CASTS),
}
"""These give the same number in any width that holds their operands and their result."""


@rule(" ".join(name for name in OPS if name.startswith(("arith.", "math."))))
def _elementwise(state: Conversion, op: Operation) -> Value:
    if op.name == "arith.select" and is_memref(op.results[0]):
        return select_array(state, state.scalar(op.operands[0]), *map(state.array, op.operands[1:]))
    args, type = _operands(state, op), element_name(op.results[0])
    if "roundingmode" in op.properties and integer(op, "roundingmode"):
        raise unsupported(op, "only rounding to the nearest even number is supported")
    if op.name.startswith("arith.scaling_"):
        raise unsupported(op)
    if op.name in DIVISIONS:
        _require_divisor(state, args[1])
    if op.name == "math.ipowi":
        _require_invertible(state, *args)
    return folded(op.name, args, type, predicate_of(op), state.facts)


def _operands(state: Conversion, op: Operation) -> list[Expr]:
    if not all(map(scalar_name, op.result_types)):
        raise unsupported(op, "its results are not scalars")
    return state.scalars(op.operands)


def folded(op: str, args: Sequence[Expr], type: str, predicate: str | None, facts: Facts) -> Expr:
    """Like `folding.apply`, but it also sees the affine values of narrow integers."""
    if op == "arith.xori" and TRUE in args:
        return negated(args[args[0] is TRUE])
    if op == "arith.cmpf" and all(arg.number is not None for arg in args):
        return _compare_floats(predicate or "", *(cast(float, arg.number) for arg in args))
    if op == "arith.cmpi" and predicate in ("eq", "ne") and all(a.op == "constant" for a in args):
        return constant((args[0] is args[1]) == (predicate == "eq"), "i1")
    if op in _SIGNED and not {type, args[0].type} <= {*AFFINE_TYPES}:
        wide = [value for arg in args if (value := widened(arg, facts))]
        if len(wide) == len(args) and op == "arith.cmpi":
            return compare(predicate or "", *wide, facts=facts)
        if len(wide) == len(args):
            result = wide[0] if op in _CASTS else apply(op, wide, "index", facts=facts)
            if result.affine is not None:
                return narrowed(result, type)
    return apply(op, args, type, predicate, facts)


def _compare_floats(predicate: str, a: float, b: float) -> Expr:
    if predicate in ("true", "false"):
        return constant(predicate == "true", "i1")
    if a != a or b != b:
        return constant(predicate[0] == "u", "i1")
    truths = {"eq": a == b, "gt": a > b, "ge": a >= b, "lt": a < b, "le": a <= b, "ne": a != b}
    return constant(truths.get(predicate[1:], predicate == "ord"), "i1")


def widened(value: Expr, facts: Facts) -> Expr | None:
    """An integer as an affine index, if it is known to equal one."""
    if value.type == "i1":
        return None
    if value.op in ("affine", "constant"):
        return index(value.attribute)
    if value.op == "arith.index_cast" and (source := value.args[0].affine) is not None:
        half = 1 << (bit_width(value.type) - 1)
        return index(source) if all(map(facts.proves, between(-half, source, half))) else None
    return None


def narrowed(value: Expr, type: str) -> Expr:
    """An index in another integer type."""
    if value.number is not None:
        return constant(value.number, type)
    return value if type == "index" else apply("arith.index_cast", [value], type)


def _require_divisor(state: Conversion, divisor: Expr) -> None:
    if not divisor.number:
        zero = constant(0, divisor.type)
        nonzero = FALSE if divisor is zero else compare("ne", divisor, zero, state.facts)
        state.checks.require(nonzero, "integer division by zero")


def _require_invertible(state: Conversion, base: Expr, exponent: Expr) -> None:
    """A negative power divides by its base."""
    zero = constant(0, base.type)
    natural = folded("arith.cmpi", [exponent, zero], "i1", "sge", state.facts)
    nonzero = folded("arith.cmpi", [base, zero], "i1", "ne", state.facts)
    state.checks.require(choose(natural, TRUE, nonzero), "integer division by zero")


@rule("arith.constant")
def _constant(state: Conversion, op: Operation) -> Value:
    attribute, type = op.properties["value"], element_name(op.results[0])
    if isinstance(attribute, ElementsAttr):
        return tensors.from_data(state, op, attribute.data)
    if not isinstance(attribute, builtin.IntegerAttr | builtin.FloatAttr):
        raise unsupported(op, "its value is neither a number nor dense data")
    number = cast(Any, attribute).value.data
    with np.errstate(over="ignore"):
        return constant(numpy_type(type).type(number) if is_float(type) else number, type)


@rule("math.sincos")
def _sincos(state: Conversion, op: Operation) -> list[Expr]:
    [angle] = _operands(state, op)
    return [apply(name, [angle], angle.type) for name in ("math.sin", "math.cos")]


@rule("arith.addui_extended")
def _add_extended(state: Conversion, op: Operation) -> list[Expr]:
    a, b = _operands(state, op)
    total = arithmetic("addi", a, b)
    return [total, compare("ult", total, a)]


@rule("arith.mulsi_extended arith.mului_extended")
def _multiply_extended(state: Conversion, op: Operation) -> list[Expr]:
    a, b = _operands(state, op)
    signed, width = op.name == "arith.mulsi_extended", bit_width(a.type)
    low = arithmetic("muli", a, b)
    if width == 64:
        return [low, _high_word(a, b, signed)]
    x, y = (resized(v, "i64", "arith.extsi" if signed else "arith.extui") for v in (a, b))
    high = arithmetic("shrui", arithmetic("muli", x, y), constant(width, "i64"))
    if width > 32:
        above = arithmetic("shli", _high_word(x, y, signed), constant(64 - width, "i64"))
        high = arithmetic("ori", high, above)
    return [low, resized(high, a.type)]


def _high_word(a: Expr, b: Expr, signed: bool) -> Expr:
    """The upper 64 bits of a product, from the products of 32-bit halves."""
    mask, half, top = (constant(n, a.type) for n in (2**32 - 1, 32, 63))

    def halves(value: Expr) -> tuple[Expr, Expr]:
        return arithmetic("andi", value, mask), arithmetic("shrui", value, half)

    def multiply_add(x: Expr, y: Expr, z: Expr) -> Expr:
        return arithmetic("addi", arithmetic("muli", x, y), z)

    (a0, a1), (b0, b1) = halves(a), halves(b)
    middle, carry = halves(multiply_add(a1, b0, halves(arithmetic("muli", a0, b0))[1]))
    high = arithmetic("addi", multiply_add(a1, b1, carry), halves(multiply_add(a0, b1, middle))[1])
    for x, y in ((a, b), (b, a)) if signed else ():
        high = arithmetic("subi", high, arithmetic("andi", arithmetic("shrsi", x, top), y))
    return high


@rule("cf.assert")
def _assert(state: Conversion, op: Operation) -> None:
    state.checks.require(state.scalar(op.operands[0]), f"assertion failed: {data(op, 'msg')}")


_AFFINE_OPS = {
    AffineBinaryOpKind.Add: "addi",
    AffineBinaryOpKind.Mul: "muli",
    AffineBinaryOpKind.FloorDiv: "floordivsi",
    AffineBinaryOpKind.CeilDiv: "ceildivsi",
    AffineBinaryOpKind.Mod: "floordivsi",
}


def evaluate(state: Conversion, root: AffineExpr, dims: int, operands: Sequence[Expr]) -> Expr:
    """The value of an affine expression, whose operands are its dimensions and then its symbols."""
    values: list[Expr] = []
    pending: list[AffineExpr | AffineBinaryOpKind] = [root]
    while pending:
        match pending.pop():
            case AffineConstantExpr(value):
                values.append(constant(value, "index"))
            case AffineDimExpr(position):
                values.append(operands[position])
            case AffineSymExpr(position):
                values.append(operands[dims + position])
            case AffineBinaryOpExpr(kind, lhs, rhs):
                pending += [kind, rhs, lhs]
            case AffineBinaryOpKind() as kind:
                b, a = values.pop(), values.pop()
                if kind not in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul):
                    _require_divisor(state, b)
                result = arithmetic(_AFFINE_OPS[kind], a, b, state.facts)
                if kind == AffineBinaryOpKind.Mod:
                    result = arithmetic("subi", a, arithmetic("muli", result, b), state.facts)
                values.append(result)
    return values[0]


def apply_map(state: Conversion, map: AffineMap, operands: Sequence[Expr]) -> list[Expr]:
    return [evaluate(state, result, map.num_dims, operands) for result in map.results]


@rule("affine.apply affine.min affine.max")
def _apply(state: Conversion, op: Operation) -> Expr:
    results = apply_map(state, data(op, "map"), state.scalars(op.operands))
    pick = "minsi" if op.name == "affine.min" else "maxsi"
    return reduce(lambda a, b: arithmetic(pick, a, b, state.facts), results)


def _basis(state: Conversion, op: Operation, dynamic: Sequence[Any], count: int) -> list[Expr]:
    """One size for each digit. The first may be left out, and changes nothing."""
    sizes = state.scalars(mixed(ints(op, "static_basis"), dynamic))
    return [index(1), *sizes[len(sizes) - count + 1 :]]


@rule("affine.delinearize_index")
def _delinearize(state: Conversion, op: Operation) -> list[Expr]:
    sizes = _basis(state, op, op.operands[1:], len(op.results))
    for size in sizes:
        state.checks.require(compare("sgt", size, 0, state.facts), "the basis must be positive")
    return delinearize(state.scalar(op.operands[0]), sizes, state.facts)


@rule("affine.linearize_index")
def _linearize(state: Conversion, op: Operation) -> Expr:
    digits, dynamic = segments(op)
    return linearize(state.scalars(digits), _basis(state, op, dynamic, len(digits)))
