"""Rules for inline PTX, and for the addresses that it takes."""

from __future__ import annotations

from llvmlite import ir
from xdsl.ir import Operation

from plait.dialects.nvvm import INLINE_PTX, REGISTERS, instruction_of
from plait.lowering.llvm.builder import I64, VOID, Value, element_of, llvm_type
from plait.lowering.llvm.kernels import is_shared, tensor_map_of
from plait.lowering.llvm.nvptx.emitter import GLOBAL, SHARED, KernelEmitter, device_emits


@device_emits("memref.extract_aligned_pointer_as_index")
def _pointer(f: KernelEmitter, op: Operation, memref: Value) -> Value:
    b = f.builder
    if tensor_map := tensor_map_of(op):
        return b.ptrtoint(f.tensor_maps[tensor_map], I64)
    space = SHARED if is_shared(op.operands[0]) else GLOBAL
    return b.ptrtoint(b.addrspacecast(memref, ir.PointerType(addrspace=space)), I64)


@device_emits(INLINE_PTX)
def _inline(f: KernelEmitter, op: Operation, *_: Value) -> list[Value]:
    b, (text, updated, read) = f.builder, instruction_of(op)
    outputs, inputs = [*op.results, *updated], [f.values[value] for value in (*read, *updated)]
    constraints = [
        *(f"={REGISTERS[element_of(value.type)]}" for value in outputs),
        *(REGISTERS[element_of(value.type)] for value in read),
        *map(str, range(len(op.results), len(outputs))),
        "~{memory}",
    ]
    types = [llvm_type(value.type) for value in outputs]
    result = ir.LiteralStructType(types) if len(types) > 1 else next(iter(types), VOID)
    signature = ir.FunctionType(result, [value.type for value in inputs])
    call = b.asm(signature, _quoted(text), ",".join(constraints), inputs, True)
    call.attributes.update(["convergent", "nounwind"])
    values = [b.extract_value(call, n) if len(types) > 1 else call for n in range(len(types))]
    f.values.update(zip(updated, values[len(op.results) :]))
    return values[: len(op.results)]


def _quoted(text: str) -> str:
    """llvmlite writes the text between quotation marks as it is."""
    return "".join(
        chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in text.encode()
    )
