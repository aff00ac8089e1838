"""Rules for a thread's place in its launch, and for what threads do together."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from llvmlite import ir
from xdsl.ir import Operation

from plait.dialects.gpu import DIMENSIONS, dimension_of, word_of
from plait.lowering.llvm.builder import (
    I1,
    I32,
    I64,
    VOID,
    Builder,
    Type,
    Value,
    is_vector,
    lane_type,
    like,
    width,
)
from plait.lowering.llvm.kernels import known_size
from plait.lowering.llvm.nvptx.emitter import KernelEmitter, device_emits
from plait.targets.gpu import MOST_BLOCK, MOST_GRID, WARP

# The registers that hold a position and a size, and the largest sizes.
_LEVELS = {"block": ("tid", "ntid", MOST_BLOCK), "grid": ("ctaid", "nctaid", MOST_GRID)}
_SHUFFLES = {"xor": "bfly", "up": "up", "down": "down", "idx": "idx"}


def _register(f: KernelEmitter, name: str, least: int, most: int) -> Value:
    """A special register. Its range is what lets LLVM narrow 64-bit index arithmetic."""
    value = f.builder.external(f"llvm.nvvm.read.ptx.sreg.{name}", I32)
    value.set_metadata("range", f.unit.module.add_metadata([I32(least), I32(most + 1)]))
    return value


def _position(f: KernelEmitter, level: str, axis: int) -> Value:
    name, _, limits = _LEVELS[level]
    size = (known_size(f.kernel, level) or limits)[axis]
    return _register(f, f"{name}.{DIMENSIONS[axis]}", 0, size - 1)


def _size(f: KernelEmitter, level: str, axis: int) -> Value:
    (_, name, limits), known = _LEVELS[level], known_size(f.kernel, level)
    return (
        I32(known[axis]) if known else _register(f, f"{name}.{DIMENSIONS[axis]}", 1, limits[axis])
    )


@device_emits("gpu.thread_id", "gpu.block_id")
def _id(f: KernelEmitter, op: Operation) -> Value:
    level = "block" if op.name == "gpu.thread_id" else "grid"
    return f.builder.zext(_position(f, level, dimension_of(op)), I64)


@device_emits("gpu.block_dim", "gpu.grid_dim")
def _dimension(f: KernelEmitter, op: Operation) -> Value:
    level = "block" if op.name == "gpu.block_dim" else "grid"
    return f.builder.zext(_size(f, level, dimension_of(op)), I64)


@device_emits("gpu.barrier")
def _barrier(f: KernelEmitter, op: Operation) -> None:
    # The aligned form is for barriers that all threads reach, and a failed check makes one leave.
    form = "all" if f.checked else "aligned.all"
    f.builder.external(f"llvm.nvvm.barrier.cta.sync.{form}", VOID, I32(0))
    f.propagate_failure()


@device_emits("gpu.shuffle")
def _shuffle(
    f: KernelEmitter, op: Operation, value: Value, offset: Value, lanes: Value
) -> list[Value]:
    """A lane keeps its value, and is not valid, if it or its source is absent or past the width."""
    b, mode = f.builder, word_of(op, "mode")
    lanes = b.intrinsic("umin", lanes, I32(WARP))

    def exchange() -> list[Value]:
        members = b.lshr(I32(-1), b.sub(I32(WARP), lanes))
        last = b.sub(b.intrinsic("umin", lanes, _lanes_present(f)), I32(1))
        bound = I32(0) if mode == "up" else last
        name = f"llvm.nvvm.shfl.sync.{_SHUFFLES[mode]}.i32p"
        pair = ir.LiteralStructType([I32, I1])
        pairs = [b.external(name, pair, members, x, offset, bound) for x in _to_pieces(b, value)]
        received = _from_pieces(b, [b.extract_value(each, 0) for each in pairs], value.type)
        return [received, b.extract_value(pairs[0], 1)]

    # The instruction is undefined for a lane outside its mask, and reads five bits of the offset.
    member = b.compare("ult", _register(f, "laneid", 0, WARP - 1), lanes)
    received, valid = f.either(member, exchange, lambda: [value, I1(0)])
    near = b.compare("ult", offset, WARP)
    return [b.select(near, received, value), b.and_(near, valid)]


def _lanes_present(f: KernelEmitter) -> Value:
    """The threads from the start of this warp to the end of the block, or else a whole warp."""
    b, known = f.builder, known_size(f.kernel, "block")
    if known and prod(known) % WARP == 0:
        return I32(WARP)
    thread, threads = I32(0), I32(1)
    for axis in range(3):
        thread = b.add(thread, b.mul(threads, _position(f, "block", axis)))
        threads = b.mul(threads, _size(f, "block", axis))
    return b.sub(threads, b.binary("and", thread, -WARP))


def _to_pieces(b: Builder, value: Value) -> list[Value]:
    """A scalar or vector as the i32s that a shuffle moves. Narrow lanes share one."""
    value = b.convert("zext", value, _held_in(value.type))
    bits, count = _piece_counts(value.type)
    whole = b.convert("zext", _reinterpret(b, value, ir.IntType(bits)), ir.IntType(32 * count))
    return b.lanes(b.bitcast(whole, ir.VectorType(I32, count)))


def _from_pieces(b: Builder, pieces: Sequence[Value], type_: Type) -> Value:
    """The inverse of `_to_pieces`."""
    held = like(type_, _held_in(type_))
    bits, count = _piece_counts(held)
    whole = b.bitcast(b.vector(pieces), ir.IntType(32 * count))
    value = _reinterpret(b, b.convert("trunc", whole, ir.IntType(bits)), held)
    return b.convert("trunc", value, lane_type(type_))


def _held_in(type_: Type) -> Type:
    """A lane type of whole bytes. LLVM casts a vector of any other by way of the stack."""
    bits = width(type_)
    whole = max(8, 1 << (bits - 1).bit_length())
    return lane_type(type_) if bits == whole else ir.IntType(whole)


def _piece_counts(type_: Type) -> tuple[int, int]:
    bits = width(type_) * (type_.count if is_vector(type_) else 1)
    return bits, -(-bits // 32)


def _reinterpret(b: Builder, value: Value, type_: Type) -> Value:
    return value if value.type == type_ else b.bitcast(value, type_)
