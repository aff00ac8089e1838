"""Rules for the ops that make, read and write memory. A memref is one pointer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from plait.dialects.base import unsupported
from plait.dialects.structure import body_of, integer, symbol
from plait.lowering.llvm.arith import combine
from plait.lowering.llvm.builder import (
    I1,
    I8,
    I32,
    I64,
    POINTER,
    VOID,
    Builder,
    Value,
    element_bytes,
    element_of,
    is_vector,
    like,
    llvm_type,
    scalar_type,
    stored_type,
    width,
)
from plait.lowering.llvm.emitter import Emitter, emits
from plait.lowering.markers import RELOAD
from plait.targets import CpuTarget
from plait.targets.translation import ALIGNMENT, ALLOCATE, FREE
from plait.transforms.to_loop.memrefs import atomic_op


class Access:
    """A place in a memref, and the conversions between its elements in memory and in registers."""

    def __init__(
        self, f: Emitter, memref: SSAValue, indices: Sequence[Value], inbounds: bool = True
    ) -> None:
        self.builder: Builder = f.builder
        self.element = element_of(memref.type)
        self.stored = stored_type(self.element)
        self.alignment = element_bytes(memref.type)
        self.address = f.address_of(memref)
        for index in indices:
            self.address = f.builder.offset(self.address, index, self.stored, inbounds)

    def alignment_for(self, op: Operation) -> int:
        """That of an element, unless the op promises more."""
        promised = integer(op, "alignment") if "alignment" in op.properties else 1
        return max(promised, self.alignment)

    def encode(self, value: Value) -> Value:
        return self.builder.resize(value, self.stored, signed=self.element != "i1")

    def decode(self, value: Value) -> Value:
        return self.builder.convert("trunc", value, scalar_type(self.element))

    def update(self, change: Callable[[Value], Value]) -> Value:
        """Replace the element with `change(element)` atomically, and return what it was."""
        b, word = self.builder, ir.IntType(width(self.stored))
        first = b.load_atomic(self.address, b.relaxed, self.alignment, typ=word)
        before, attempt, done = b.block, *map(b.append_basic_block, ("attempt", "exchanged"))
        b.branch(attempt)
        b.position_at_end(attempt)
        seen = b.phi(word)
        old = self.decode(b.convert("bitcast", seen, self.stored))
        new = b.bits(self.encode(change(old)))
        outcome = b.cmpxchg(self.address, seen, new, b.relaxed, "monotonic")
        seen.add_incoming(first, before)
        seen.add_incoming(b.extract_value(outcome, 0), b.block)
        b.cbranch(b.extract_value(outcome, 1), done, attempt)
        b.position_at_end(done)
        return old

    def read_masked(self, name: str, mask: Value, others: Value) -> Value:
        others = self.encode(others)
        return self.decode(self._masked(name, [self.address, mask, others], others.type, others))

    def write_masked(self, name: str, mask: Value, value: Value) -> None:
        value = self.encode(value)
        self._masked(name, [value, self.address, mask], VOID, value)

    def _masked(self, name: str, arguments: list[Value], result: Any, data: Value) -> Value:
        overloads = [data.type, self.address.type]
        call = self.builder.intrinsic(name, *arguments, result=result, overloads=overloads)
        attributes = ir.ArgumentAttributes()
        attributes.align = self.alignment
        call.arg_attributes[1 if result == VOID else 0] = attributes
        return call


@emits("memref.load", "vector.load")
def _load(f: Emitter, op: Operation, _: Value, *indices: Value) -> Value:
    access = Access(f, op.operands[0], indices)
    type_ = like(llvm_type(op.results[0].type), access.stored)
    loaded = f.builder.load(access.address, align=access.alignment_for(op), typ=type_)
    if RELOAD in op.attributes and isinstance(f.unit.target, CpuTarget):
        loaded.__class__ = _VolatileLoad
    return access.decode(loaded)


class _VolatileLoad(ir.LoadInstr):
    """llvmlite has none."""

    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load", "load volatile", 1)


@emits("memref.store", "vector.store")
def _store(f: Emitter, op: Operation, value: Value, _: Value, *indices: Value) -> None:
    access = Access(f, op.operands[1], indices)
    value, alignment = access.encode(value), access.alignment_for(op)
    if _streams(f, op, value):
        _stream(f, value, access.address, alignment)
    else:
        f.builder.store(value, access.address, alignment)


def _streams(f: Emitter, op: Operation, value: Value) -> bool:
    """Whether the store asks to go past the caches, and is of whole registers, which can."""
    hint = op.properties.get("nontemporal")
    asked = hint is not None and (isinstance(hint, UnitAttr) or integer(op, "nontemporal"))
    on_cpu = isinstance(f.unit.target, CpuTarget)
    return bool(asked and on_cpu and is_vector(value.type) and _bytes(value) % 16 == 0)


def _bytes(vector: Value) -> int:
    return vector.type.count * width(vector.type) // 8


def _stream(f: Emitter, value: Value, address: Value, promised: int) -> None:
    """The instruction needs an aligned address, and a caller's array may be at any."""
    b = f.builder
    needed = math.gcd(_bytes(value), cast(CpuTarget, f.unit.target).vector_bytes)
    f.streams = True

    def store() -> None:
        hint = b.module.add_metadata([I32(1)])
        b.store(value, address, max(needed, promised)).set_metadata("nontemporal", hint)

    if promised >= needed:
        store()
        return
    aligned = b.compare("eq", b.binary("and", b.ptrtoint(address, I64), needed - 1), 0)
    with b.if_else(aligned, likely=True) as (then, otherwise):
        with then:
            store()
        with otherwise:
            b.store(value, address, promised)


# A masked access may start outside its memref, as the lanes there are off.


@emits("vector.maskedload")
def _masked_load(f: Emitter, op: Operation, _: Value, *operands: Value) -> Value:
    *indices, mask, others = operands
    access, target = Access(f, op.operands[0], indices, False), f.unit.target
    features = target.features if isinstance(target, CpuTarget) else ()
    if "avx" in features and "avx512f" not in features and access.alignment >= 4:
        mask = _opaque(f.builder, mask, width(access.stored))
    return access.read_masked("masked.load", mask, others)


def _opaque(b: Builder, mask: Value, bits: int) -> Value:
    """Hides what is known of a mask, unless it turns out to be a constant. It costs no instruction.

    LLVM 22 splits a wide load for AVX into registers. If it can prove one's lanes off, but has not
    folded them to zeros, it loads them all.
    """
    spread = b.convert("bitcast", b.resize(mask, ir.IntType(bits), True), scalar_type(f"f{bits}"))
    hidden = b.compare("slt", b.bits(b.intrinsic("arithmetic.fence", spread)), 0)
    return b.select(b.intrinsic("is.constant", mask, result=I1), mask, hidden)


@emits("vector.maskedstore")
def _masked_store(f: Emitter, op: Operation, _: Value, *operands: Value) -> None:
    *indices, mask, value = operands
    Access(f, op.operands[0], indices, False).write_masked("masked.store", mask, value)


@emits("vector.scatter")
def _scatter(f: Emitter, op: Operation, _: Value, *operands: Value) -> None:
    *indices, mask, value = operands
    Access(f, op.operands[0], indices, False).write_masked("masked.scatter", mask, value)


@emits("memref.prefetch")
def _prefetch(f: Emitter, op: Operation, _: Value, *indices: Value) -> None:
    write, locality, data = (integer(op, k) for k in ("isWrite", "localityHint", "isDataCache"))
    address = Access(f, op.operands[0], indices, False).address
    hints = I32(int(bool(write))), I32(locality), I32(int(bool(data)))
    f.builder.intrinsic("prefetch", address, *hints, result=VOID)


def atomic_kind(op: Operation) -> str:
    return atomic_op(integer(op, "kind"))


def atomic_change(f: Emitter, op: Operation, operand: Value = None) -> Callable[[Value], Value]:
    """Emits the new element from the old, for either of the atomic ops."""
    if op.regions:
        return lambda old: f.inline(body_of(op), [old])[0]
    kind, element = atomic_kind(op), element_of(op.results[0].type)
    return lambda old: (
        operand if kind == "assign" else combine(f.builder, kind, element, old, operand)
    )


@emits("memref.atomic_rmw")
def _atomic(f: Emitter, op: Operation, value: Value, _: Value, *indices: Value) -> Value:
    access = Access(f, op.operands[1], indices)
    if atomic_kind(op) == "addi" and value.type == access.stored:
        return f.builder.atomic_rmw("add", access.address, value, f.builder.relaxed)
    return access.update(atomic_change(f, op, value))


@emits("memref.generic_atomic_rmw")
def _generic_atomic(f: Emitter, op: Operation, _: Value, *indices: Value) -> Value:
    return Access(f, op.operands[0], indices).update(atomic_change(f, op))


def _static_count(op: Operation) -> int:
    return cast(Any, op.results[0].type).element_count()


def _result_element(op: Operation) -> Any:
    llvm_type(op.results[0].type)
    return stored_type(element_of(op.results[0].type))


@emits("memref.alloca")
def _alloca(f: Emitter, op: Operation, *sizes: Value) -> Value:
    if sizes:
        raise unsupported(op, "a buffer on the stack must have a static size")
    return f.builder.stack(ir.ArrayType(_result_element(op), _static_count(op)), ALIGNMENT)


@emits("memref.alloc")
def _alloc(f: Emitter, op: Operation, *sizes: Value) -> Value:
    b, size = f.builder, I64(width(_result_element(op)) // 8)
    count = sizes[0] if sizes else I64(_static_count(op))
    pointer = b.external(ALLOCATE, POINTER, f.frame, count, size)
    pointer.callee.return_value.add_attribute("noalias")
    granted = b.icmp_unsigned("!=", pointer, ir.Constant(POINTER, None))
    f.require(granted, op, "cannot allocate a buffer: its size is negative, or memory has run out")
    return pointer


@emits("memref.dealloc")
def _dealloc(f: Emitter, op: Operation, pointer: Value) -> None:
    f.builder.external(FREE, VOID, f.frame, pointer)


@emits("memref.view")
def _view(f: Emitter, op: Operation, source: Value, shift: Value, *sizes: Value) -> Value:
    llvm_type(op.results[0].type)
    return f.builder.offset(source, shift, I8)


@emits("memref.cast")
def _cast(f: Emitter, op: Operation, source: Value) -> Value:
    llvm_type(op.results[0].type)
    return source


@emits("memref.get_global")
def _get_global(f: Emitter, op: Operation) -> Value:
    return f.unit.symbols[symbol(op, "name")]
