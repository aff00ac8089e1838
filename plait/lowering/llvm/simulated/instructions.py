"""Rules for inline PTX, which the simulator runs from its text, and for the addresses it takes."""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.base import location_of
from plait.dialects.nvvm import INLINE_PTX, instruction_of
from plait.lowering.llvm.builder import I64, Value, element_bytes
from plait.lowering.llvm.kernels import from_word, is_shared, tensor_map_of
from plait.lowering.llvm.simulated.emitter import ThreadEmitter, simulates
from plait.targets.simulated_code import (
    INSTRUCTION,
    SHARED_BASE,
    SHARED_WORD,
    InstructionSite,
    Usage,
)


@simulates("memref.extract_aligned_pointer_as_index")
def _pointer(f: ThreadEmitter, op: Operation, memref: Value) -> Value:
    b, [array] = f.builder, op.operands
    address, usage = b.ptrtoint(f.unpack(memref).address, I64), Usage(element_bytes(array.type))
    if is_shared(array):
        f.shared_usage |= usage
        return b.add(b.sub(address, f.word(f.words, SHARED_WORD)), I64(SHARED_BASE))
    f.usage[array] |= usage
    return I64(f.tensor_maps.index(found)) if (found := tensor_map_of(op)) else address


@simulates(INLINE_PTX)
def _inline(f: ThreadEmitter, op: Operation, *_: Value) -> list[Value]:
    b, (text, updated, read) = f.builder, instruction_of(op)
    results, operands = len(op.results), [*op.results, *updated, *read]
    words = f.operand_words(len(operands))
    for position, operand in enumerate(operands[results:], results):
        word = b.convert("zext", b.bits(f.values[operand]), I64)
        b.store(word, b.offset(words, I64(position), I64))
    site = InstructionSite(location_of(op), text, results, len(updated), len(operands))
    f.routine(INSTRUCTION, I64(f.site(op, site)), words)
    f.suspend()
    outputs = enumerate((*op.results, *updated))
    values = [from_word(b, f.word(words, position), value.type) for position, value in outputs]
    f.values.update(zip(updated, values[results:]))
    return values[:results]
