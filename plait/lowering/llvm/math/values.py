"""LLVM scalars and vectors with Python's operators, so that a function reads as its formula.

Every operation acts lane by lane and is exact or rounded as IEEE 754 says. Nothing is fused or
reordered: `a * b + c` rounds twice, and `a.fma(b, c)` once.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Self, TypeVar

from llvmlite import ir

from plait.lowering.llvm.builder import lane_type, type_suffix

Table = Mapping[int, Sequence[float]]
V = TypeVar("V", bound="Value")

_FLOAT_TYPES = {32: ir.FloatType(), 64: ir.DoubleType()}
_FRACTION_BITS = {32: 23, 64: 52}


def wrap(builder: ir.IRBuilder, raw: Any) -> Any:
    return (Int if isinstance(lane_type(raw.type), ir.IntType) else Float)(builder, raw)


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[[V, V | float], V]:
    def operator(self: V, other: V | float) -> V:
        operands = [self.raw, self.like(other).raw]
        build = getattr(self.builder, instruction)
        return type(self)(self.builder, build(*(reversed(operands) if reflected else operands)))

    return operator


def _comparison(instruction: str, predicate: str) -> Callable[[V, V | float], Int]:
    def operator(self: V, other: V | float) -> Int:
        build = getattr(self.builder, instruction)
        return Int(self.builder, build(predicate, self.raw, self.like(other).raw))

    return operator


@dataclass(frozen=True, eq=False)
class Value:
    builder: ir.IRBuilder
    raw: Any

    def __bool__(self) -> bool:
        raise TypeError("a lane's value is unknown while the code is built; use `where`")

    @property
    def width(self) -> int:
        return int(lane_type(self.raw.type).intrinsic_name[1:])

    @property
    def lanes(self) -> int | None:
        """The vector's length, or None for a scalar."""
        return self.raw.type.count if isinstance(self.raw.type, ir.VectorType) else None

    def like(self, value: Value | float) -> Self:
        """`value`, with a Python number made a constant of this type."""
        if isinstance(value, Value):
            return type(self)(self.builder, value.raw)
        constant = ir.Constant(lane_type(self.raw.type), value)
        if self.lanes:
            constant = ir.Constant(self.raw.type, [constant] * self.lanes)
        return type(self)(self.builder, constant)

    def where(self, condition: Int, replacement: Value | float) -> Self:
        """This value, with `replacement` in the lanes where `condition` holds."""
        chosen = self.builder.select(condition.raw, self.like(replacement).raw, self.raw)
        return type(self)(self.builder, chosen)

    def intrinsic(self, name: str, *others: Value | float, flags: Sequence[bool] = ()) -> Self:
        operands = [self.raw, *(self.like(other).raw for other in others)]
        operands += [ir.Constant(ir.IntType(1), flag) for flag in flags]
        signature = ir.FunctionType(self.raw.type, [operand.type for operand in operands])
        module, symbol = self.builder.module, f"llvm.{name}.{type_suffix(self.raw.type)}"
        callee = module.globals.get(symbol) or ir.Function(module, signature, symbol)
        return type(self)(self.builder, self.builder.call(callee, operands))

    def _cast(self, instruction: str, element: ir.Type) -> Any:
        type_ = ir.VectorType(element, self.lanes) if self.lanes else element
        return wrap(self.builder, getattr(self.builder, instruction)(self.raw, type_))


class Int(Value):
    """Signed integers that wrap around. A condition is an `Int` of width 1."""

    __add__ = _arithmetic("add")
    __sub__ = _arithmetic("sub")
    __rsub__ = _arithmetic("sub", reflected=True)
    __mul__ = _arithmetic("mul")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("ashr")
    __lt__ = _comparison("icmp_signed", "<")
    __gt__ = _comparison("icmp_signed", ">")
    equals = _comparison("icmp_signed", "==")

    def __invert__(self) -> Int:
        return self ^ -1

    def __abs__(self) -> Int:
        return self.intrinsic("abs", flags=[False])

    def is_odd(self) -> Int:
        return (self & 1).equals(1)

    def resized(self, width: int) -> Int:
        return self._cast("sext" if width > self.width else "trunc", ir.IntType(width))

    def to_float(self, width: int) -> Float:
        return self._cast("sitofp", _FLOAT_TYPES[width])

    def as_float(self) -> Float:
        """The float that has these bits."""
        return self._cast("bitcast", _FLOAT_TYPES[self.width])


class Float(Value):
    """f32 or f64. Every comparison with a NaN is false."""

    __add__ = __radd__ = _arithmetic("fadd")
    __sub__ = _arithmetic("fsub")
    __rsub__ = _arithmetic("fsub", reflected=True)
    __mul__ = __rmul__ = _arithmetic("fmul")
    __truediv__ = _arithmetic("fdiv")
    __rtruediv__ = _arithmetic("fdiv", reflected=True)
    __lt__ = _comparison("fcmp_ordered", "<")
    __le__ = _comparison("fcmp_ordered", "<=")
    __gt__ = _comparison("fcmp_ordered", ">")
    __ge__ = _comparison("fcmp_ordered", ">=")
    equals = _comparison("fcmp_ordered", "==")

    @property
    def fraction_bits(self) -> int:
        return _FRACTION_BITS[self.width]

    @property
    def bias(self) -> int:
        return 2 ** (self.width - self.fraction_bits - 2) - 1

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    def __neg__(self) -> Float:
        return Float(self.builder, self.builder.fneg(self.raw))

    def __abs__(self) -> Float:
        return self.intrinsic("fabs")

    def fma(self, factor: Float | float, addend: Float | float) -> Float:
        return self.intrinsic("fma", factor, addend)

    def sqrt(self) -> Float:
        return self.intrinsic("sqrt")

    def trunc(self) -> Float:
        return self.intrinsic("trunc")

    def with_sign_of(self, other: Float) -> Float:
        return self.intrinsic("copysign", other)

    def at_most(self, limit: Float | float) -> Float:
        """NaN stays NaN. This form of select is one x86 instruction, which llvm.minimum is not."""
        return self.where(self > limit, limit)

    def at_least(self, limit: Float | float) -> Float:
        return self.where(self < limit, limit)

    def is_nan(self) -> Int:
        return ~self.equals(self)

    def is_infinite(self) -> Int:
        return abs(self).equals(inf)

    def is_finite(self) -> Int:
        return abs(self) < inf

    def has_sign_bit(self) -> Int:
        return self.bits() < 0

    def bits(self) -> Int:
        return self._cast("bitcast", ir.IntType(self.width))

    def resized(self, width: int) -> Float:
        return self._cast("fpext" if width > self.width else "fptrunc", _FLOAT_TYPES[width])

    def polynomial(self, table: Table) -> Float:
        """Horner's rule, on the table's coefficients for this width."""
        *lower, highest = table[self.width]
        total = self.like(highest)
        for coefficient in reversed(lower):
            total = total.fma(self, coefficient)
        return total
