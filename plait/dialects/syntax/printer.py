"""Prints ops as MLIR text that parses back."""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.syntax.attributes import AttributeWriter
from plait.dialects.syntax.names import Names
from plait.dialects.syntax.table import ISOLATED


def print_module(module: Operation, generic: bool = False) -> str:
    w, names = AttributeWriter(), Names(module)

    def write(op: Operation, pad: str) -> str:
        regions = []
        for region in op.regions:
            with names.scope(op.name in ISOLATED):
                lines = ["{"]
                for n, block in enumerate(region.blocks):
                    args = ", ".join(f"{names.define(a)}: {w.text(a.type)}" for a in block.args)
                    lines.append(f"{pad}^bb{n}({args}):")
                    lines += [write(inner, pad + "  ") for inner in block.ops]
                regions.append("\n".join([*lines, pad + "}"]))
        text = f'"{op.name}"({", ".join(names[v] for v in op.operands)})'
        text += f" <{w.dictionary(op.properties)}>" if op.properties else ""
        text += f" ({', '.join(regions)})" if regions else ""
        text += f" {w.dictionary(op.attributes)}" if op.attributes else ""
        text += f" : {w.signature(op.operand_types, op.result_types)}"
        return pad + (f"{names.define_results(op.results)} = " if op.results else "") + text

    body = write(module, "")
    return "\n".join([*w.preamble(), body, *w.appendix()])
