"""LLVM types and constants for MLIR's, and an IR builder that treats scalars and vectors alike.

f16 and bf16 values are held as `i16`, so LLVM never sees arithmetic on them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np
from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from plait.dialects.scalars import bit_width, numpy_type, scalar_name
from plait.targets import GpuTarget, Target

# llvmlite has no annotations, and what a checker infers for its builder is wrong.
Value = Any
Type = Any

I1, I8, I16, I32, I64 = (cast(Type, ir.IntType(bits)) for bits in (1, 8, 16, 32, 64))
F32, F64, POINTER, VOID = ir.FloatType(), ir.DoubleType(), ir.PointerType(), ir.VoidType()
HALVES = ("f16", "bf16")


class UnsupportedType(Exception):
    """Raised where the op is not at hand, and reported where it is."""


def element_of(mlir_type: Attribute) -> str:
    """The name of a scalar type, or of a vector's or memref's element type."""
    shaped = isinstance(mlir_type, builtin.VectorType | builtin.MemRefType)
    name = scalar_name(cast(Any, mlir_type).element_type if shaped else mlir_type)
    if name is None:
        raise UnsupportedType(mlir_type)
    return name


def scalar_type(element: str) -> Type:
    return F32 if element == "f32" else F64 if element == "f64" else ir.IntType(bit_width(element))


def stored_type(element: str) -> Type:
    """The type in memory, where an integer has a whole number of bytes."""
    if element in ("f32", "f64"):
        return scalar_type(element)
    return ir.IntType(8 * numpy_type(element).itemsize)


def element_bytes(mlir_type: Attribute) -> int:
    return numpy_type(element_of(mlir_type)).itemsize


def llvm_type(mlir_type: Attribute) -> Type:
    scalar = scalar_type(element_of(mlir_type))
    if isinstance(mlir_type, builtin.MemRefType):
        if len(mlir_type.shape) > 1 or not isinstance(mlir_type.layout, builtin.NoneAttr):
            raise UnsupportedType(mlir_type)
        return POINTER
    if isinstance(mlir_type, builtin.VectorType):
        if len(mlir_type.shape) != 1 or mlir_type.get_num_scalable_dims():
            raise UnsupportedType(mlir_type)
        return ir.VectorType(scalar, mlir_type.get_shape()[0])
    return scalar


def is_vector(type_: Type) -> bool:
    return isinstance(type_, ir.VectorType)


def lane_type(type_: Type) -> Type:
    return type_.element if is_vector(type_) else type_


def like(type_: Type, scalar: Type) -> Type:
    """The scalar type, in as many lanes as `type_` has."""
    return ir.VectorType(scalar, type_.count) if is_vector(type_) else scalar


def width(type_: Type) -> int:
    lane = lane_type(type_)
    return 32 if lane == F32 else 64 if lane == F64 else lane.width


class _Splat(ir.Constant):
    """Prints its element once, and not once for each lane."""

    def _get_reference(self) -> str:
        return f"splat ({cast(Any, self.constant)[0]})"


def constant(type_: Type, number: float) -> Value:
    """The number, in every lane."""
    return (_Splat if is_vector(type_) else ir.Constant)(type_, number)


def literals(array: np.ndarray, element: str) -> list[Any]:
    """An array's elements as the Python numbers that LLVM constants of `element` are made from."""
    flat = np.ascontiguousarray(array, numpy_type(element)).reshape(-1)
    if element in HALVES:
        return flat.view(np.int16).tolist()
    return (flat.view(np.uint8) if element == "i1" else flat).tolist()


@lru_cache(maxsize=256)
def _lane_numbers(lanes: tuple[int, ...]) -> Value:
    """A constant keeps its text, which for a vector is slow to make."""
    return ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))


def type_suffix(type_: Type) -> str:
    """A type as LLVM spells it in an intrinsic's name: `f32`, `v8i64`."""
    lanes = f"v{type_.count}" if is_vector(type_) else ""
    return lanes + lane_type(type_).intrinsic_name


class Builder(cast(Any, ir.IRBuilder)):
    def __init__(self, block: ir.Block, target: Target) -> None:
        super().__init__(block)
        self.target = target
        scope = 'syncscope("device") ' if isinstance(target, GpuTarget) else ""
        self.relaxed = f"{scope}monotonic"
        """The ordering of an atomic access. A card's need not be atomic for the host too."""

    def external(self, name: str, result: Type, *arguments: Value) -> Value:
        """Call a function that is defined elsewhere, declaring it if this is the first call."""
        function = self.module.globals.get(name)
        if function is None:
            signature = ir.FunctionType(result, [argument.type for argument in arguments])
            function = ir.Function(self.module, signature, name)
        return self.call(function, arguments)

    def intrinsic(
        self, name: str, *arguments: Value, result: Type = None, overloads: Sequence[Type] = ()
    ) -> Value:
        """Call `llvm.<name>`. By default it has the type of its first argument."""
        first = arguments[0].type
        full = ".".join(["llvm", name, *map(type_suffix, overloads or [first])])
        return self.external(full, first if result is None else result, *arguments)

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        """`icmp` or `fcmp` with LLVM's own predicate. `b` may be a Python number."""
        kind = ir.ICMPInstr if isinstance(lane_type(a.type), ir.IntType) else ir.FCMPInstr
        instruction = kind(self.block, predicate, a, self._value(a.type, b))
        self._insert(instruction)
        return instruction

    def binary(self, opcode: str, a: Value, b: Value, flags: Sequence[str] = ()) -> Value:
        """A two-operand instruction. `b` may be a Python number."""
        operands = (a, self._value(a.type, b))
        instruction = ir.Instruction(self.block, a.type, opcode, operands, flags=flags)
        self._insert(instruction)
        return instruction

    def fdiv(self, a: Value, b: Value) -> Value:
        """LLVM 22's code generator takes a lane to be zero if it knows both operands' to be, though
        it is a NaN. The fence hides what is known, and is no instruction."""
        hidden = self.intrinsic("arithmetic.fence", a) if is_vector(a.type) else a
        return self.binary("fdiv", hidden, b)

    def choose(self, condition: Value, a: Value, b: Value) -> Value:
        """`select`. `a` may be a Python number."""
        return self.select(condition, self._value(b.type, a), b)

    def freeze(self, value: Value) -> Value:
        """Some definite value in the place of an undefined one, which a branch needs."""
        self._insert(frozen := ir.Instruction(self.block, value.type, "freeze", [value]))
        return frozen

    def everywhere(self, condition: Value) -> Value:
        """Whether it holds in all lanes. One that is off may be undefined."""
        return self.intrinsic("vector.reduce.and", self.freeze(condition), result=I1)

    def shortcut(self, fits: Value, quick: Callable[[], Value], full: Callable[[], Value]) -> Value:
        """A value that `quick` makes if the condition holds, as it mostly will."""
        edges = []
        with self.if_else(fits, likely=True) as sides:
            for side, emit in zip(sides, (quick, full)):
                with side:
                    edges.append((emit(), self.block))
        result = self.phi(edges[0][0].type)
        for edge in edges:
            result.add_incoming(*edge)
        return result

    def convert(self, opcode: str, value: Value, scalar: Type) -> Value:
        """A cast of each lane to the scalar type."""
        if lane_type(value.type) == scalar:
            return value
        instruction = ir.CastInstr(self.block, opcode, value, like(value.type, scalar))
        self._insert(instruction)
        return instruction

    def resize(self, value: Value, scalar: Type, signed: bool) -> Value:
        extension = "sext" if signed else "zext"
        return self.convert(
            "trunc" if width(scalar) < width(value.type) else extension, value, scalar
        )

    def bits(self, value: Value) -> Value:
        return self.convert("bitcast", value, ir.IntType(width(value.type)))

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        return self.shuffle_vector(a, b, _lane_numbers(tuple(lanes)))

    def splat(self, scalar: Value, count: int) -> Value:
        vector = ir.VectorType(scalar.type, count)
        if isinstance(scalar, ir.Constant):
            return _Splat(vector, scalar)
        first = self.insert_element(_Splat(vector, 0), scalar, I32(0))
        return self.shuffle(first, first, [0] * count)

    def vector(self, lanes: Sequence[Value]) -> Value:
        vector = ir.Constant(ir.VectorType(lanes[0].type, len(lanes)), None)
        for position, lane in enumerate(lanes):
            vector = self.insert_element(vector, lane, I32(position))
        return vector

    def lanes(self, vector: Value) -> list[Value]:
        return [self.extract_element(vector, I32(n)) for n in range(vector.type.count)]

    def struct(self, fields: Sequence[Value]) -> Value:
        packed = ir.Constant(ir.LiteralStructType([field.type for field in fields]), None)
        for position, field in enumerate(fields):
            packed = self.insert_value(packed, field, position)
        return packed

    def offset(self, pointer: Value, index: Value, element: Type, inbounds: bool = True) -> Value:
        """The address of an element, or a vector of them for a vector of indices."""
        address = self.gep(pointer, [index], inbounds, source_etype=element)
        address.type = like(index.type, POINTER)
        return address

    def stack(self, type_: Type, alignment: int | None = None) -> Value:
        """A stack slot. It is made in the entry block, where LLVM can turn it into registers."""
        entry = self.function.entry_basic_block
        slot: Value = ir.AllocaInstr(entry, type_, None, "")
        slot.type, slot.align = POINTER, alignment
        entry.instructions.insert(0, slot)
        return slot

    @staticmethod
    def _value(type_: Type, value: Value) -> Value:
        return value if isinstance(value, ir.Value) else constant(type_, value)
