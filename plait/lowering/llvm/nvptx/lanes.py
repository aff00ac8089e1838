"""Rules that take vectors apart. A thread has only scalar registers.

LLVM would do the same, but late or by way of the stack: too late to keep a private buffer in
registers, or to find the address space of a gather.
"""

from __future__ import annotations

from functools import partial, reduce

from xdsl.ir import Operation

from plait.lowering.llvm.builder import I64, Value, is_vector, like
from plait.lowering.llvm.emitter import emits
from plait.lowering.llvm.memory import Access
from plait.lowering.llvm.nvptx.emitter import KernelEmitter, device_emits


@device_emits("math", "arith.remf")
def _function(f: KernelEmitter, op: Operation, *operands: Value) -> list[Value]:
    b, rule = f.builder, partial(emits["math"], f, op)
    if not is_vector(operands[0].type):
        return rule(*operands)
    results = map(rule, *(b.lanes(operand) for operand in operands))
    return [b.vector(lanes) for lanes in zip(*results)]


@device_emits("vector.extract")
def _extract(f: KernelEmitter, op: Operation, vector: Value, *dynamic: Value) -> Value:
    if not dynamic:
        return emits[op.name](f, op, vector)
    b, (found, *others) = f.builder, f.builder.lanes(vector)
    for position, lane in enumerate(others, 1):
        found = b.select(b.compare("eq", dynamic[0], position), lane, found)
    return found


@device_emits("vector.insert")
def _insert(f: KernelEmitter, op: Operation, value: Value, vector: Value, *dynamic: Value) -> Value:
    if not dynamic:
        return emits[op.name](f, op, value, vector)
    b = f.builder
    lanes = enumerate(b.lanes(vector))
    return b.vector([b.select(b.compare("eq", dynamic[0], n), value, x) for n, x in lanes])


@device_emits("vector.maskedload", "vector.maskedstore", "vector.gather", "vector.scatter")
def _masked(f: KernelEmitter, op: Operation, _: Value, *operands: Value) -> list[Value]:
    b, (*indices, mask, data) = f.builder, operands
    reads, indirect = bool(op.results), op.name in ("vector.gather", "vector.scatter")
    offsets = b.lanes(indices.pop()) if indirect else [*map(I64, range(mask.type.count))]
    start = Access(f, op.operands[0], indices, inbounds=False)

    def transfer(access: Access, value: Value, alignment: int) -> list[Value]:
        if not reads:
            b.store(access.encode(value), access.address, alignment)
            return []
        type_ = like(value.type, access.stored)
        return [access.decode(b.load(access.address, align=alignment, typ=type_))]

    def lane_by_lane() -> list[Value]:
        results = []
        for offset, on, lane in zip(offsets, b.lanes(mask), b.lanes(data)):
            access = Access(f, op.operands[0], [*indices, offset], inbounds=False)
            move = partial(transfer, access, lane, access.alignment)
            results += f.either(on, move, partial(list, [lane] if reads else []))
        return [b.vector(results)] if reads else []

    alignment = start.alignment_for(op)
    if indirect or alignment == start.alignment:
        return lane_by_lane()
    full = reduce(b.and_, b.lanes(mask))
    return f.either(full, partial(transfer, start, data, alignment), lane_by_lane)
