"""Upstream's `nvvm.inline_ptx`: one PTX instruction, for what the gpu dialect has no op for.

Its text names the operands that it reads `{$r0}`, …, those that it updates `{$rw0}`, …, and its
results `{$w0}`, …. As upstream has it, the later uses of an updated operand see its new value.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects.base import require, segment_sizes, segments
from plait.dialects.scalars import scalar_name
from plait.dialects.signature import define_op
from plait.dialects.structure import data

INLINE_PTX = "nvvm.inline_ptx"
REGISTERS = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "f32": "f", "f64": "d"}
"""The types that a register holds, each with its constraint in inline assembly."""

_PLACEHOLDER = re.compile(r"\{\$(rw|r|w)(\d{1,9})\}")


class Instruction(NamedTuple):
    text: str
    """With `$0`, `$1`, … for the results, then the updated operands, and then those only read."""
    updated: tuple[SSAValue, ...]
    read: tuple[SSAValue, ...]


def instruction_of(op: Operation) -> Instruction:
    read, updated, _ = segments(op)
    first = {"w": 0, "rw": len(op.results), "r": len(op.results) + len(updated)}
    text = _PLACEHOLDER.sub(
        lambda found: f"${first[found[1]] + int(found[2])}", data(op, "ptxCode")
    )
    return Instruction(text, updated, read)


def properties_of(
    text: str, read: Sequence[SSAValue], updated: Sequence[SSAValue]
) -> dict[str, Attribute]:
    return {"ptxCode": builtin.StringAttr(text), **segment_sizes(read, updated, ())}


def _check(op: Operation) -> None:
    (read, updated, predicate), text = segments(op), data(op, "ptxCode")
    require(not predicate, op, "takes no predicate here")
    fitting = all(scalar_name(value.type) in REGISTERS for value in (*op.operands, *op.results))
    require(fitting, op, f"needs operands and results of the types {', '.join(REGISTERS)}")
    counts = {"r": len(read), "rw": len(updated), "w": len(op.results)}
    named = all(int(number) < counts[kind] for kind, number in _PLACEHOLDER.findall(text))
    require(named and "$" not in _PLACEHOLDER.sub("", text), op, "names an operand that it lacks")


define_op(INLINE_PTX, "scalar* scalar* bool? -> scalar*", _check, required={"ptxCode": "string"})
