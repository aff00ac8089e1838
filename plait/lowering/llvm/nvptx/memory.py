"""Rules for atomics, prefetches and dynamic shared memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from llvmlite import ir
from xdsl.ir import Operation, SSAValue

from plait.dialects.structure import integer
from plait.lowering.llvm.builder import I1, I32, I64, VOID, Value, width
from plait.lowering.llvm.floats import HALF_TYPES
from plait.lowering.llvm.memory import Access, atomic_change, atomic_kind
from plait.lowering.llvm.nvptx.emitter import KernelEmitter, device_emits
from plait.targets import GpuTarget

_INTEGER_ATOMICS = {
    "addi": "add",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "maxsi": "max",
    "maxui": "umax",
    "minsi": "min",
    "minui": "umin",
}

# `atom.add.f32` flushes subnormals, which changes no sum with a term of at least this size: a
# subnormal is under a quarter of its last place, and whatever it cancels leaves zero or a normal.
_ABSORBS_SUBNORMALS = 2.0**-101


@device_emits("gpu.dynamic_shared_memory")
def _dynamic_shared(f: KernelEmitter, op: Operation) -> Value:
    return f.dynamic_shared


@device_emits("memref.prefetch")
def _prefetch(f: KernelEmitter, op: Operation, _: Value, *indices: Value) -> None:
    """LLVM has the instruction only from sm_90."""
    if not integer(op, "isDataCache") or op.operands[0] not in f.public:
        return
    b, level = f.builder, "L1" if integer(op, "localityHint") == 3 else "L2"
    address = b.ptrtoint(Access(f, op.operands[0], indices, inbounds=False).address, I64)
    call = b.asm(ir.FunctionType(VOID, [I64]), f"prefetch.{level} [$0];", "l", [address], True)
    call.attributes.update(["nounwind", "willreturn", "memory(inaccessiblemem: readwrite)"])


@device_emits("memref.atomic_rmw")
def _atomic(f: KernelEmitter, op: Operation, value: Value, _: Value, *indices: Value) -> Value:
    access, change = Access(f, op.operands[1], indices), atomic_change(f, op, value)
    return _update(f, op.operands[1], access, change, lambda: _native(f, op, access, value, change))


@device_emits("memref.generic_atomic_rmw")
def _generic_atomic(f: KernelEmitter, op: Operation, _: Value, *indices: Value) -> Value:
    access, change = Access(f, op.operands[0], indices), atomic_change(f, op)
    return _update(f, op.operands[0], access, change, lambda: access.update(change))


def _update(
    f: KernelEmitter,
    memref: SSAValue,
    access: Access,
    change: Callable[[Value], Value],
    atomically: Callable[[], Value],
) -> Value:
    """PTX has no atomics on a thread's own memory, which needs none."""
    b = f.builder

    def plainly() -> Value:
        old = access.decode(b.load(access.address, align=access.alignment, typ=access.stored))
        b.store(access.encode(change(old)), access.address, access.alignment)
        return old

    if memref not in f.private:
        return atomically()
    if memref not in f.public:
        return plainly()
    private = b.external("llvm.nvvm.isspacep.local", I1, access.address)
    return f.either(private, lambda: [plainly()], lambda: [atomically()])[0]


def _native(
    f: KernelEmitter, op: Operation, access: Access, value: Value, change: Callable[[Value], Value]
) -> Value:
    """One instruction if there is one that gives the right bits, and otherwise a loop."""
    b, kind, element = f.builder, atomic_kind(op), access.element

    def instruction(name: str, operand: Value) -> Value:
        old = b.atomic_rmw(name, access.address, operand, b.relaxed)
        return b.convert("bitcast", old, value.type)

    whole = value.type == access.stored and width(value.type) in (I32.width, I64.width)
    if whole and kind == "assign":
        return instruction("xchg", b.bits(value))
    if whole and kind in _INTEGER_ATOMICS:
        return instruction(_INTEGER_ATOMICS[kind], value)
    if kind != "addf" or (element == "bf16" and cast(GpuTarget, b.target).capability < 90):
        return access.update(change)
    if element != "f32":
        return instruction("fadd", b.convert("bitcast", value, HALF_TYPES.get(element, value.type)))
    exact = b.compare("uge", b.intrinsic("fabs", value), _ABSORBS_SUBNORMALS)
    return f.either(exact, lambda: [instruction("fadd", value)], lambda: [access.update(change)])[0]
