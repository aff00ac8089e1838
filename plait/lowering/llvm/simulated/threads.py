"""Rules for what a thread asks of its launch: its place, barriers, shuffles and printing."""

from __future__ import annotations

from functools import reduce

from llvmlite import ir
from xdsl.ir import Operation

from plait.dialects.base import location_of
from plait.dialects.gpu import dimension_of, word_of
from plait.dialects.scalars import is_float
from plait.dialects.structure import data
from plait.lowering.llvm import floats
from plait.lowering.llvm.builder import F64, I8, I64, Value, element_of, width
from plait.lowering.llvm.simulated.emitter import ThreadEmitter, simulates
from plait.targets.gpu import WARP
from plait.targets.simulated_code import (
    BARRIER,
    BLOCK_ID_WORD,
    BLOCK_SIZE_WORD,
    GRID_SIZE_WORD,
    PRINT,
    SHUFFLE,
    PrintSite,
    Site,
)

_WORDS = {
    "gpu.block_id": BLOCK_ID_WORD,
    "gpu.block_dim": BLOCK_SIZE_WORD,
    "gpu.grid_dim": GRID_SIZE_WORD,
}
_SOURCES = {"xor": "xor", "up": "sub", "down": "add"}


@simulates("gpu.thread_id")
def _thread_id(f: ThreadEmitter, op: Operation) -> Value:
    return f.word(f.thread, 1 + dimension_of(op))


@simulates(*_WORDS)
def _geometry(f: ThreadEmitter, op: Operation) -> Value:
    return f.word(f.words, _WORDS[op.name] + dimension_of(op))


@simulates("gpu.barrier")
def _barrier(f: ThreadEmitter, op: Operation) -> None:
    f.routine(BARRIER, I64(f.site(op, Site(location_of(op)))))
    f.suspend()


@simulates("gpu.shuffle")
def _shuffle(f: ThreadEmitter, op: Operation, value: Value, offset: Value, lanes: Value) -> Value:
    """A lane keeps its value, and is not valid, if it or its source is past the width.

    A source within the width but past the end of the block is not valid either, and gives poison.
    """
    b, mode = f.builder, word_of(op, "mode")
    lanes, offset = b.intrinsic("umin", b.zext(lanes, I64), I64(WARP)), b.zext(offset, I64)
    thread = f.word(f.thread, 0)
    lane = b.binary("and", thread, WARP - 1)
    source = offset if mode == "idx" else b.binary(_SOURCES[mode], lane, offset)
    named = b.compare("ult", b.intrinsic("umax", lane, source), lanes)
    threads = reduce(b.mul, (f.word(f.words, BLOCK_SIZE_WORD + axis) for axis in range(3)))
    present = b.compare("ult", b.add(b.sub(thread, lane), source), threads)

    size = -(-width(value.type) * getattr(value.type, "count", 1) // 8)
    slot = b.stack(ir.ArrayType(I8, 2 * size))
    b.store(value, slot, 1)
    f.routine(SHUFFLE, I64(f.site(op, Site(location_of(op)))), lanes, source, slot, I64(size))
    f.suspend()
    received = b.load(b.offset(slot, I64(size), I8), align=1, typ=value.type)
    return [b.select(named, received, value), b.and_(named, present)]


@simulates("gpu.printf")
def _print(f: ThreadEmitter, op: Operation, *values: Value) -> None:
    b, elements = f.builder, tuple(element_of(operand.type) for operand in op.operands)
    words = b.stack(ir.ArrayType(I64, len(values)))
    for position, (value, element) in enumerate(zip(values, elements)):
        if is_float(element):
            word = b.convert("fpext", floats.widen(b, value, element), F64)
        else:
            word = b.resize(value, I64, signed=element != "i1")
        b.store(word, b.offset(words, I64(position), I64))
    site = PrintSite(location_of(op), data(op, "format"), elements)
    f.routine(PRINT, I64(f.site(op, site)), words)
