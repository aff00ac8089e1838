"""Rules for `arith` and `math`, on scalars and vectors. None of them traps or makes poison."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Operation

from plait.dialects.arith import PREDICATES, has_flag
from plait.dialects.attributes import ElementsAttr
from plait.dialects.scalars import numpy_type
from plait.dialects.structure import integer
from plait.lowering.llvm import floats, math
from plait.lowering.llvm.builder import (
    HALVES,
    I8,
    Builder,
    Value,
    constant,
    element_of,
    lane_type,
    literals,
    llvm_type,
    scalar_type,
    width,
)
from plait.lowering.llvm.emitter import Emitter, emits

# In the order of upstream's enumeration.
_ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def _shift(opcode: str, b: Builder, x: Value, count: Value) -> Value:
    last = width(x.type) - 1
    if opcode == "ashr":
        return b.ashr(x, b.intrinsic("umin", count, constant(x.type, last)))
    return b.choose(b.compare("ugt", count, last), 0, b.binary(opcode, x, count))


def _divide(part: str, signed: bool, b: Builder, x: Value, y: Value) -> Value:
    """The `quotient`, `remainder`, `floor` or `ceiling`. A constant divisor's guards fold away."""
    if width(x.type) == 1:
        wide = _divide(part, signed, b, b.resize(x, I8, signed), b.resize(y, I8, signed))
        return b.resize(wide, lane_type(x.type), signed)
    if signed:
        # x / -1 is -x / 1, which wraps where the instruction would trap.
        x = b.select(b.compare("eq", y, -1), b.sub(constant(x.type, 0), x), x)
        y = b.choose(b.compare("eq", y, -1), 1, y)
    y = b.choose(b.compare("eq", y, 0), 1, y)
    prefix = "s" if signed else "u"
    if part == "remainder":
        return b.binary(f"{prefix}rem", x, y)
    quotient = b.binary(f"{prefix}div", x, y)
    if part == "quotient":
        return quotient
    remainder = b.sub(x, b.mul(quotient, y))
    moves = b.compare("ne", remainder, 0)
    if signed:
        moves = b.and_(moves, b.compare("slt" if part == "floor" else "sge", b.xor(x, y), 0))
    step = b.convert("zext", moves, lane_type(x.type))
    return b.sub(quotient, step) if part == "floor" else b.add(quotient, step)


def _instruction(opcode: str, b: Builder, x: Value, y: Value) -> Value:
    return b.binary(opcode, x, y)


def _intrinsic(name: str, b: Builder, x: Value, y: Value) -> Value:
    return b.intrinsic(name, x, y)


_BINARY: dict[str, Callable[[Builder, Value, Value], Value]] = {
    **{f"{o}i": partial(_instruction, o) for o in ("add", "sub", "mul", "and", "or", "xor")},
    **{f"{o}f": partial(_instruction, f"f{o}") for o in ("add", "sub", "mul")},
    **{f"{o}{s}i": partial(_intrinsic, s + o) for o in ("min", "max") for s in "su"},
    "divf": Builder.fdiv,
    "shli": partial(_shift, "shl"),
    "shrui": partial(_shift, "lshr"),
    "shrsi": partial(_shift, "ashr"),
    "divsi": partial(_divide, "quotient", True),
    "divui": partial(_divide, "quotient", False),
    "remsi": partial(_divide, "remainder", True),
    "remui": partial(_divide, "remainder", False),
    "ceildivsi": partial(_divide, "ceiling", True),
    "ceildivui": partial(_divide, "ceiling", False),
    "floordivsi": partial(_divide, "floor", True),
    "maximumf": partial(floats.extremum, greatest=True),
    "minimumf": partial(floats.extremum, greatest=False),
    "maxnumf": partial(floats.numeric_extremum, greatest=True),
    "minnumf": partial(floats.numeric_extremum, greatest=False),
}


def combine(b: Builder, name: str, element: str, x: Value, y: Value) -> Value:
    """The two-operand op `arith.<name>`."""
    result = _BINARY[name](b, floats.widen(b, x, element), floats.widen(b, y, element))
    return floats.narrow(b, result, element) if element in HALVES else result


def _source(op: Operation) -> str:
    return element_of(op.operands[0].type)


def _result(op: Operation) -> str:
    return element_of(op.results[0].type)


@emits(*(f"arith.{name}" for name in _BINARY))
def _binary(f: Emitter, op: Operation, x: Value, y: Value) -> Value:
    name = op.name.removeprefix("arith.")
    addresses = isinstance(op.results[0].type, builtin.IndexType)
    if addresses and name in ("addi", "subi", "muli") and has_flag(op, "overflowFlags", "nsw"):
        return f.builder.binary(name[:-1], x, y, ["nsw"])
    return combine(f.builder, name, _source(op), x, y)


@emits("math", "arith.remf")
def _function(f: Emitter, op: Operation, *operands: Value) -> Value:
    b, result = f.builder, _result(op)
    wide = [floats.widen(b, x, element_of(o.type)) for x, o in zip(operands, op.operands)]
    names = ["math.sin", "math.cos"] if op.name == "math.sincos" else [op.name]
    values = [math.emit(b, name, wide) for name in names]
    return [floats.narrow(b, value, result) if result in HALVES else value for value in values]


@emits("arith.constant")
def _constant(f: Emitter, op: Operation) -> Value:
    value, element = cast(Any, op.properties["value"]), _result(op)
    type_ = llvm_type(op.results[0].type)
    if isinstance(value, ElementsAttr):
        lanes = literals(value.data.array, element)
        uniform = len(set(map(repr, lanes))) == 1
        return constant(type_, lanes[0]) if uniform else ir.Constant(type_, lanes)
    if element not in HALVES:
        return constant(type_, value.value.data)
    return constant(type_, literals(np.array(value.value.data, numpy_type(element)), element)[0])


@emits("arith.negf")
def _negate(f: Emitter, op: Operation, x: Value) -> Value:
    return f.builder.binary("xor", x, -0x8000) if _source(op) in HALVES else f.builder.fneg(x)


@emits(*PREDICATES)
def _compare(f: Emitter, op: Operation, *operands: Value) -> Value:
    x, y = (floats.widen(f.builder, operand, _source(op)) for operand in operands)
    return f.builder.compare(PREDICATES[op.name][integer(op, "predicate")], x, y)


@emits("arith.select")
def _select(f: Emitter, op: Operation, condition: Value, x: Value, y: Value) -> Value:
    return f.builder.select(condition, x, y)


@emits("arith.addui_extended")
def _add_with_carry(f: Emitter, op: Operation, x: Value, y: Value) -> list[Value]:
    total = f.builder.add(x, y)
    return [total, f.builder.compare("ult", total, x)]


@emits("arith.mulsi_extended", "arith.mului_extended")
def _multiply_wide(f: Emitter, op: Operation, x: Value, y: Value) -> list[Value]:
    b, bits, signed = f.builder, width(x.type), op.name == "arith.mulsi_extended"
    product = b.mul(*(b.resize(operand, ir.IntType(2 * bits), signed) for operand in (x, y)))
    halves = product, b.binary("lshr", product, bits)
    return [b.convert("trunc", half, lane_type(x.type)) for half in halves]


@emits("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui")
def _resize(f: Emitter, op: Operation, x: Value) -> Value:
    return f.builder.resize(x, scalar_type(_result(op)), signed=not op.name.endswith("ui"))


@emits("arith.extf", "arith.truncf")
def _change_precision(f: Emitter, op: Operation, x: Value) -> Value:
    wide = floats.widen(f.builder, x, _source(op))
    if "roundingmode" in op.properties and (mode := integer(op, "roundingmode")):
        return floats.narrow_directed(f.builder, wide, _result(op), _ROUNDING_MODES[mode])
    return floats.narrow(f.builder, wide, _result(op))


@emits("arith.sitofp", "arith.uitofp")
def _to_float(f: Emitter, op: Operation, x: Value) -> Value:
    return floats.from_integer(f.builder, x, _result(op), signed=op.name == "arith.sitofp")


@emits("arith.fptosi", "arith.fptoui")
def _to_integer(f: Emitter, op: Operation, x: Value) -> Value:
    wide, signed = floats.widen(f.builder, x, _source(op)), op.name == "arith.fptosi"
    return floats.to_integer(f.builder, wide, scalar_type(_result(op)), signed)


@emits("arith.bitcast")
def _bitcast(f: Emitter, op: Operation, x: Value) -> Value:
    return f.builder.convert("bitcast", x, scalar_type(_result(op)))
