"""Builds ops from their written parts, from the outside in."""

from __future__ import annotations

from typing import cast

from lark import Token
from xdsl.ir import Operation

from plait.dialects.module import Module
from plait.dialects.syntax.table import full_name
from plait.parser.draft import Draft, Scope, bind_results
from plait.parser.formats import follow_format
from plait.parser.reader import Parts, WrittenOp
from plait.parser.shapes import SHAPES
from plait.parser.source import Source


def build_module(written: list[WrittenOp], source: Source) -> Module:
    """The one module that was written, or else a module around what was."""

    def build(op: WrittenOp, scope: Scope) -> Operation:
        token = op.name
        generic = token.type == "GENERIC_NAME"
        name = token[1:-1] if generic else full_name(token.value)
        draft = Draft(name, token, source.location(token), scope, build)
        if generic:
            _follow_generic(draft, op.parts)
        elif draft.syntax.shape:
            SHAPES[draft.syntax.shape](draft, *op.parts[0])
        else:
            follow_format(draft, op.parts)
        built = draft.finish()
        if op.results:
            bind_results(built, op.results, scope)
        return built

    first, *rest = [op.name.strip('"') for op in written] or [""]
    if first in ("module", "builtin.module") and all(name.startswith("sched.") for name in rest):
        # A schedule that is appended to an exported file belongs to that file's module.
        module = cast(Module, build(written[0], Scope()))
        for directive in written[1:]:
            module.body.block.add_op(build(directive, Scope()))
        return module
    start = Token("OPNAME", "module", start_pos=0, line=1, column=1)
    return cast(Module, build(WrittenOp(None, start, [[None, None, [written]]]), Scope()))


def _follow_generic(op: Draft, parts: Parts) -> None:
    operands, properties, regions, attributes, signature = parts
    op.operands = op.values(operands, signature.inputs.data)
    op.results += signature.outputs.data
    op.properties.update(properties or {})
    op.annotate(attributes)
    for region in regions:
        op.add_generic_region(region)
