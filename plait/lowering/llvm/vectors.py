"""Rules for the `vector` ops that work in registers."""

from __future__ import annotations

from functools import partial, reduce

from llvmlite import ir
from xdsl.ir import Operation

from plait.dialects.arith import has_flag
from plait.dialects.base import ints
from plait.dialects.scalars import is_float
from plait.dialects.structure import data
from plait.lowering.llvm.arith import combine
from plait.lowering.llvm.builder import (
    I32,
    I64,
    Builder,
    Value,
    element_of,
    is_vector,
    llvm_type,
)
from plait.lowering.llvm.emitter import Emitter, emits


def _lanes(op: Operation) -> int:
    return llvm_type(op.results[0].type).count


@emits("vector.bitcast")
def _bitcast(f: Emitter, op: Operation, source: Value) -> Value:
    return f.builder.bitcast(source, llvm_type(op.results[0].type))


@emits("vector.broadcast")
def _broadcast(f: Emitter, op: Operation, source: Value) -> Value:
    if not is_vector(source.type):
        return f.builder.splat(source, _lanes(op))
    return f.builder.shuffle(source, source, [n % source.type.count for n in range(_lanes(op))])


@emits("vector.step")
def _step(f: Emitter, op: Operation) -> Value:
    return ir.Constant(llvm_type(op.results[0].type), list(range(_lanes(op))))


@emits("vector.create_mask")
def _create_mask(f: Emitter, op: Operation, count: Value) -> Value:
    b, lanes = f.builder, _lanes(op)
    count = b.intrinsic("smin", b.intrinsic("smax", count, I64(0)), I64(lanes))
    # Clamped, the count fits 32 bits, which halves the registers that the comparison takes.
    positions = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
    return b.compare("slt", positions, b.splat(b.trunc(count, I32), lanes))


@emits("vector.shuffle")
def _shuffle(f: Emitter, op: Operation, first: Value, second: Value) -> Value:
    b, split = f.builder, first.type.count
    # LLVM shuffles only vectors of one length. A lane of -1 may hold anything.
    count = max(split, second.type.count)
    lanes = [max(n, 0) if n < split else n - split + count for n in ints(op, "mask")]
    return b.shuffle(_lengthen(b, first, count), _lengthen(b, second, count), lanes)


def _lengthen(b: Builder, vector: Value, count: int) -> Value:
    have = vector.type.count
    return vector if have == count else b.shuffle(vector, vector, [n % have for n in range(count)])


def _position(op: Operation, dynamic: tuple[Value, ...]) -> Value | None:
    static = ints(op, "static_position")
    return dynamic[0] if dynamic else I64(max(static[0], 0)) if static else None


@emits("vector.extract")
def _extract(f: Emitter, op: Operation, vector: Value, *dynamic: Value) -> Value:
    position = _position(op, dynamic)
    return vector if position is None else f.builder.extract_element(vector, position)


@emits("vector.insert")
def _insert(f: Emitter, op: Operation, value: Value, vector: Value, *dynamic: Value) -> Value:
    position = _position(op, dynamic)
    return value if position is None else f.builder.insert_element(vector, value, position)


@emits("vector.reduction")
def _reduction(f: Emitter, op: Operation, vector: Value, *initial: Value) -> Value:
    """A float sum or product takes the lanes in order, unless `reassoc` allows a tree."""
    b, element = f.builder, element_of(op.results[0].type)
    name = data(op, "kind")[1]
    if name in ("add", "mul", "and", "or", "xor"):
        name += "f" if is_float(element) else "i"
    merge = partial(combine, b, name, element)
    ordered = name in ("addf", "mulf") and not has_flag(op, "fastmath", "reassoc", "fast")
    leftovers = []
    while not ordered and (half := vector.type.count // 2):
        if vector.type.count % 2:
            leftovers.append(b.extract_element(vector, I32(2 * half)))
        if half == 1:
            # LLVM 22.1.0 can abort on a shuffle that gives one lane.
            return reduce(merge, [*initial, merge(*b.lanes(vector)[:2]), *leftovers])
        low, high = (b.shuffle(vector, vector, range(start, start + half)) for start in (0, half))
        vector = merge(low, high)
    return reduce(merge, [*initial, *b.lanes(vector), *leftovers])
