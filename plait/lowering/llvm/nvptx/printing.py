"""The rule for `gpu.printf`. The driver's `vprintf` trusts its format, so that is checked here."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from xdsl.ir import Operation

from plait.dialects.base import unsupported
from plait.dialects.scalars import is_float
from plait.dialects.structure import data
from plait.lowering.llvm import floats
from plait.lowering.llvm.builder import F64, I8, I32, I64, Builder, Value, element_of
from plait.lowering.llvm.nvptx.emitter import GLOBAL, KernelEmitter, device_emits
from plait.support.printf import conversions

_MOST_VALUES = 32

# The conversions of numbers that CUDA has, by length and letter, and the type that each reads.
_READS = {
    "c": I32,
    **{f"{length}{letter}": I32 for length in ("", "h") for letter in "diuoxX"},
    **{f"{length}{letter}": I64 for length in ("l", "ll") for letter in "diuoxX"},
    **{f"{length}{letter}": F64 for length in ("", "l") for letter in "eEfgG"},
}


@device_emits("gpu.printf")
def _print(f: KernelEmitter, op: Operation, *values: Value) -> None:
    b, format_ = f.builder, data(op, "format")
    wanted = conversions(format_)
    if wanted is None or "\0" in format_:
        raise unsupported(op, "its format has a NUL, or a % that starts no conversion of a number")
    if len(wanted) != len(values):
        raise unsupported(op, f"its format takes {len(wanted)} values, and it has {len(values)}")
    if len(values) > _MOST_VALUES:
        raise unsupported(op, f"it has {len(values)} values, and the limit is {_MOST_VALUES}")

    elements = [element_of(operand.type) for operand in op.operands]
    packed = b.struct([_promote(b, op, *each) for each in zip(values, elements, wanted)])
    buffer = b.stack(packed.type, alignment=8)
    b.store(packed, buffer)
    b.external("vprintf", I32, _string(f, format_), buffer)


def _promote(b: Builder, op: Operation, value: Value, element: str, conversion: str) -> Value:
    """An integer takes the size that its conversion reads, whatever its own."""
    type_ = _READS.get(conversion)
    if type_ is None or (type_ == F64) != is_float(element):
        raise unsupported(op, f"a card cannot print a value of type {element} with %{conversion}")
    if is_float(element):
        return b.convert("fpext", floats.widen(b, value, element), F64)
    return b.resize(value, type_, signed=element != "i1")


def _string(f: KernelEmitter, text: str) -> Value:
    content = bytearray(text.encode(errors="surrogateescape") + b"\0")
    layout = ir.ArrayType(I8, len(content))
    variable: Any = ir.GlobalVariable(f.unit.module, layout, f.unit.unique("format"), GLOBAL)
    variable.type, variable.linkage = ir.PointerType(addrspace=GLOBAL), "private"
    variable.global_constant, variable.initializer = True, ir.Constant(layout, content)
    return f.generic(variable)
