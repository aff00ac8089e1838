"""Emits a GPU program's host code, whose allocations, copies and launches call the runtime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from llvmlite import ir
from xdsl.ir import Operation, SSAValue

from plait.dialects.base import unsupported
from plait.dialects.gpu import launch_of, launched
from plait.dialects.shapes import Mixed, slice_of
from plait.dialects.structure import producer
from plait.lowering.llvm.builder import (
    I64,
    POINTER,
    VOID,
    Type,
    UnsupportedType,
    Value,
    element_bytes,
    element_of,
    is_vector,
    llvm_type,
    stored_type,
)
from plait.lowering.llvm.emitter import Emitter, Unit, emits
from plait.targets.translation import (
    CALL_WORD,
    DEVICE_ALLOCATE,
    DEVICE_COPY,
    DEVICE_FILL,
    DEVICE_FREE,
    DEVICE_LAUNCH,
)

drives = emits.new_child()


class HostEmitter(Emitter):
    rules = drives

    def __init__(
        self, unit: Unit, function: Value, kernels: Sequence[str], host_access: bool
    ) -> None:
        super().__init__(unit, function)
        self.kernels, self.host_access = kernels, host_access

    def request(
        self, op: Operation, failure: str, routine: str, *words: Value, result: Type = VOID
    ) -> Value:
        """Call one of the runtime's routines. If it refuses, its reason follows `failure`."""
        if any(value.type.name == "gpu.async.token" for value in (*op.operands, *op.results)):
            raise unsupported(op, "it must be synchronous")
        b = self.builder
        call = b.load(b.offset(self.frame, I64(CALL_WORD), I64), typ=POINTER)
        b.store(I64(self.unit.failure(op, failure)), self.frame)
        answer = b.external(routine, result, call, *words)
        self.propagate_failure()
        return answer

    def word(self, value: SSAValue) -> Value:
        """A memref's address, or a scalar's bits as memory holds them."""
        b, held = self.builder, self.values[value]
        if held.type == POINTER:
            return b.ptrtoint(held, I64)
        if is_vector(held.type):
            raise UnsupportedType(value.type)
        element = element_of(value.type)
        stored = b.resize(held, stored_type(element), signed=element != "i1")
        return b.convert("zext", b.bits(stored), I64)

    def index(self, entry: Mixed) -> Value:
        if isinstance(entry, int):
            return I64(entry)
        return self.builder.resize(self.values[entry], I64, signed=True)

    def count(self, op: Operation, memref: SSAValue) -> Value:
        if window := producer(memref, "memref.reinterpret_cast"):
            return self.index(slice_of(window)[1][0])
        llvm_type(memref.type)
        if not cast(Any, memref.type).has_static_shape():
            raise unsupported(op, "a memref of dynamic size must come from memref.reinterpret_cast")
        return I64(cast(Any, memref.type).element_count())


def _element_bytes(memref: SSAValue) -> Value:
    return I64(element_bytes(memref.type))


@drives("memref.reinterpret_cast")
def _window(f: HostEmitter, op: Operation, source: Value, *_: Value) -> Value:
    [offset], _sizes, strides = slice_of(op)
    if strides != [1]:
        raise unsupported(op, "it must have one dimension, with a stride of 1")
    element = stored_type(element_of(op.results[0].type))
    return f.builder.offset(source, f.index(offset), element)


@drives("gpu.alloc", "memref.alloc")
def _alloc(f: HostEmitter, op: Operation, *sizes: Value) -> Value:
    if op.name == "memref.alloc" and not f.host_access:
        return emits[op.name](f, op, *sizes)
    memref = op.results[0]
    llvm_type(memref.type)
    count = sizes[0] if sizes else f.count(op, memref)
    words = count, _element_bytes(memref), I64(int("hostShared" in op.properties))
    address = f.request(op, "cannot allocate a buffer", DEVICE_ALLOCATE, *words, result=I64)
    return f.builder.inttoptr(address, POINTER)


@drives("gpu.dealloc", "memref.dealloc")
def _dealloc(f: HostEmitter, op: Operation, *operands: Value) -> None:
    if op.name == "memref.dealloc" and not f.host_access:
        emits[op.name](f, op, *operands)
    else:
        f.request(op, "cannot free a buffer", DEVICE_FREE, f.word(op.operands[-1]))


@drives("gpu.memcpy")
def _copy(f: HostEmitter, op: Operation, *_: Value) -> None:
    destination, source = op.operands[-2:]
    count = f.count(op, destination)
    same = f.builder.compare("eq", count, f.count(op, source))
    f.require(same, op, "cannot copy between buffers of different sizes")
    words = f.word(destination), f.word(source), count, _element_bytes(destination)
    f.request(op, "cannot copy", DEVICE_COPY, *words)


@drives("gpu.memset")
def _fill(f: HostEmitter, op: Operation, *_: Value) -> None:
    destination, value = op.operands[-2:]
    words = f.word(destination), f.word(value), f.count(op, destination)
    f.request(op, "cannot fill", DEVICE_FILL, *words, _element_bytes(destination))


@drives("gpu.launch_func")
def _launch(f: HostEmitter, op: Operation, *_: Value) -> None:
    b, launch, (_module, name) = f.builder, launch_of(op), launched(op)
    if launch.cluster:
        raise unsupported(op, "it must have no clusters")
    shared = 0 if launch.shared_size is None else launch.shared_size
    words = [*map(f.index, (*launch.grid, *launch.block, shared)), *map(f.word, launch.operands)]
    record = b.stack(ir.ArrayType(I64, len(words)))
    for position, word in enumerate(words):
        b.store(word, b.offset(record, I64(position), I64))
    arguments = I64(f.kernels.index(name)), b.ptrtoint(record, I64), I64(len(words))
    f.request(op, f"cannot launch @{name}", DEVICE_LAUNCH, *arguments)


@drives("scf.parallel")
def _parallel(f: HostEmitter, op: Operation, *bounds: Value) -> None:
    """Only the caller's thread can drive the device, so it runs every trip."""
    if len(bounds) != 3 or op.results:
        raise unsupported(op, "it must have one dimension and no reductions")
    emits["scf.for"](f, op, *bounds)
