"""Rules that make memrefs with their bounds, and check an access before the CPU's rule runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, SSAValue

from plait.dialects.base import location_of
from plait.dialects.structure import producer
from plait.lowering.llvm.builder import (
    I1,
    I8,
    I64,
    VOID,
    Builder,
    Value,
    constant,
    element_bytes,
    llvm_type,
)
from plait.lowering.llvm.emitter import emits
from plait.lowering.llvm.kernels import is_shared, static_bytes
from plait.lowering.llvm.memory import Access as Place
from plait.lowering.llvm.memory import atomic_kind
from plait.lowering.llvm.simulated.emitter import NULL, Memory, ThreadEmitter, simulates
from plait.targets.simulated_code import (
    CHECK,
    CHECK_LANES,
    POISON,
    REFUSE,
    Access,
    AccessSite,
    Usage,
    shape_word,
)

_ALIASES = ("memref.view", "memref.cast")


def static_count(memref: SSAValue) -> int | None:
    llvm_type(memref.type)
    type_ = cast(Any, memref.type)
    return type_.element_count() if type_.has_static_shape() else None


def name_of(memref: SSAValue) -> str:
    """What a report calls it."""
    if memref.name_hint:
        return f"%{memref.name_hint}"
    if alias := producer(memref, *_ALIASES):
        return name_of(alias.operands[0])
    return f"%arg{cast(Any, memref).index}" if _is_argument(memref) else "a buffer"


def _is_argument(value: SSAValue) -> bool:
    owner = value.owner
    return isinstance(owner, Block) and cast(Any, owner.parent_op()).name == "gpu.func"


def _origin(memref: SSAValue) -> SSAValue | None:
    """The argument or `alloca` that it is part of, unless that is chosen at run time."""
    while alias := producer(memref, *_ALIASES):
        memref = alias.operands[0]
    return memref if _is_argument(memref) or producer(memref, "memref.alloca") else None


def _site(f: ThreadEmitter, op: Operation, memref: SSAValue, access: Access, lanes: int) -> Any:
    """Notes the access, and describes it."""
    size, origin = element_bytes(memref.type), _origin(memref)
    usage = Usage(size, access != "read", access in ("update", "exchange"))
    if is_shared(memref):
        space = "shared"
        f.shared_usage |= usage
    else:
        space = None if origin is None else "global" if _is_argument(origin) else "private"
        f.usage[origin] |= usage
    alignment = Place(f, memref, ()).alignment_for(op)
    return AccessSite(location_of(op), access, name_of(memref), space, size, lanes, alignment)


def _access(op: Operation) -> Access:
    if op.name.endswith("atomic_rmw"):
        assigns = op.name == "memref.atomic_rmw" and atomic_kind(op) == "assign"
        return "exchange" if assigns and op.results[0].first_use is None else "update"
    return "read" if op.results else "write"


def _memref_position(op: Operation) -> int:
    types = (operand.type for operand in op.operands)
    return next(n for n, type_ in enumerate(types) if isinstance(type_, builtin.MemRefType))


@simulates("memref.load", "memref.store", "vector.load", "vector.store")
@simulates("memref.atomic_rmw", "memref.generic_atomic_rmw")
def _whole(f: ThreadEmitter, op: Operation, *operands: Value) -> Any:
    position, access = _memref_position(op), _access(op)
    memory, index = f.unpack(operands[position]), (*operands, I64(0))[position + 1]
    lanes = getattr(llvm_type((op.results or op.operands)[0].type), "count", 1)
    site = _site(f, op, op.operands[position], access, lanes)
    shape = I64(shape_word(f.site(op, site), site.element_bytes, site.alignment, lanes))
    if site.space == "private":
        if _is_known_cell(op.operands[position], index) and lanes == 1:
            return emits[op.name](f, op, *operands)
        allowed = _allowed(f.builder, memory, index, site)
        f.fault_unless(allowed, REFUSE, memory.address, memory.reach, index, shape)
    else:
        f.note_trips()
        f.routine(CHECK[access], memory.region, memory.address, memory.reach, index, shape)
    return emits[op.name](f, op, *operands)


def _is_known_cell(memref: SSAValue, index: Value) -> bool:
    """A register tile has thousands of such accesses, whose tests would only take time to fold."""
    count = static_count(memref) if producer(memref, "memref.alloca") else None
    return isinstance(index, ir.Constant) and index.constant in range(count or 0)


def _allowed(b: Builder, memory: Memory, index: Value, site: AccessSite) -> Value:
    """Private memory has no shadow, and in line its test folds away under constant loop bounds."""
    starts = b.intrinsic("usub.sat", memory.reach, I64(site.lanes - 1))
    address = b.add(b.ptrtoint(memory.address, I64), b.binary("mul", index, site.element_bytes))
    aligned = b.compare("eq", b.binary("and", address, site.alignment - 1), 0)
    return b.and_(b.compare("ult", index, starts), aligned)


@simulates("vector.maskedload", "vector.maskedstore", "vector.gather", "vector.scatter")
def _masked(f: ThreadEmitter, op: Operation, *operands: Value) -> Any:
    b, access = f.builder, _access(op)
    packed, *starts, mask, _ = operands
    lanes, memory = mask.type.count, f.unpack(packed)
    if op.name in ("vector.gather", "vector.scatter"):
        indices = b.resize(starts.pop(), I64, signed=True)
    else:
        indices = ir.Constant(ir.VectorType(I64, lanes), list(range(lanes)))
    for start in starts:
        indices = b.add(indices, b.splat(start, lanes))
    slots = []
    for vector in (indices, b.convert("zext", mask, I8)):
        slots.append(b.stack(vector.type))
        b.store(vector, slots[-1])
    site = _site(f, op, op.operands[0], access, 1)
    site = replace(site, alignment=site.element_bytes)
    shape = I64(shape_word(f.site(op, site), site.element_bytes, site.alignment, lanes))
    f.note_trips()
    f.routine(CHECK_LANES[access], memory.region, memory.address, memory.reach, *slots, shape)
    return emits[op.name](f, op, *operands)


@simulates("memref.prefetch")
def _prefetch(f: ThreadEmitter, op: Operation, *operands: Value) -> None:
    """A hint may name any address, and the card's caches are not simulated."""


@simulates("memref.alloca")
def _alloca(f: ThreadEmitter, op: Operation, *sizes: Value) -> Value:
    address, memref = emits[op.name](f, op, *sizes), op.results[0]
    fill = address, constant(I8, POISON), I64(static_bytes(memref.type)), I1(0)
    f.builder.external("llvm.memset.p0.i64", VOID, *fill)
    return f.pack(Memory(address, I64(static_count(memref)), NULL))


@simulates("gpu.dynamic_shared_memory")
def _dynamic_shared(f: ThreadEmitter, op: Operation) -> Value:
    return f.pack(f.dynamic_shared)


@simulates("memref.view")
def _view(f: ThreadEmitter, op: Operation, source: Value, shift: Value, *sizes: Value) -> Value:
    """What lies outside the source is out of reach. A negative shift is a large one, unsigned."""
    b, memory, view = f.builder, f.unpack(source), op.results[0]
    room = b.binary("udiv", b.intrinsic("usub.sat", memory.reach, shift), element_bytes(view.type))
    count = b.intrinsic("smax", sizes[0], I64(0)) if sizes else I64(static_count(view))
    address = b.offset(memory.address, shift, I8, inbounds=False)
    return f.pack(Memory(address, b.intrinsic("umin", room, count), memory.region))


@simulates("memref.cast")
def _cast(f: ThreadEmitter, op: Operation, source: Value) -> Value:
    memory, count = f.unpack(source), static_count(op.results[0])
    if count is None:
        return source
    return f.pack(memory._replace(reach=f.builder.intrinsic("umin", memory.reach, I64(count))))
