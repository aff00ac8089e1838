"""Builds ops from their written parts, from the outside in."""

from __future__ import annotations

from importlib import import_module
from typing import Any, cast

from xdsl.ir import Block, Operation
from xdsl.traits import IsolatedFromAbove

from plait.dialects.module import Module
from plait.dialects.syntax.table import full_name
from plait.parser.automaton import Automaton, Deferred
from plait.parser.draft import Draft, Scope, bind_results
from plait.parser.formats import follow_format
from plait.parser.reader import WrittenOp
from plait.parser.shapes import SHAPES
from plait.parser.source import Source
from plait.parser.tokens import Parts, Token


class OpBuilder:
    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self.source: Source = automaton.source

    def module(self) -> Module:
        """The one module that was written, or else a module around what was."""
        written: list[WrittenOp] = self.automaton.read("start", 0, len(self.source.text))
        first, *rest = [op.name.strip('"') for op in written] or [""]
        if first in ("module", "builtin.module") and all(n.startswith("sched.") for n in rest):
            # A schedule that is appended to an exported file belongs to that file's module.
            module = cast(Module, self._build(written[0], Scope()))
            for directive in written[1:]:
                module.body.block.add_op(self._build(directive, Scope()))
        else:
            around = WrittenOp(None, Token("OPNAME", "module"), [[None, None, [written]]], None)
            module = cast(Module, self._build(around, Scope()))
        self.automaton.reader.finish()
        return module

    def fill(self, block: Block, ops: list[WrittenOp], scope: Scope) -> list[Parts]:
        """Add the ops to the block. Gives the blocks that were hidden behind a plugin's op."""
        pending, hidden = iter(ops), list[Parts]()
        self.automaton.depth += 1
        while op := next(pending, None):
            if not isinstance(op.parts, Deferred):
                block.add_op(self._build(op, scope))
                continue
            built, position = self._build_foreign(op, scope)
            block.add_op(built)
            stop = op.parts.stop
            if position > stop:
                raise self.source.error(f"'{built.name}' runs past the end of its region", stop)
            if stop == len(self.source.text):
                pending = iter(self.automaton.read("start", position, stop))
            else:
                following, *labelled = self.automaton.read("blocks", position, stop)
                pending = iter(following)
                hidden += labelled
        self.automaton.depth -= 1
        return hidden

    def _draft(self, op: WrittenOp, scope: Scope) -> Draft:
        token = op.name
        name = token[1:-1] if token[0] == '"' else full_name(token[:])
        return Draft(name, token, self.source.location(token, op.origin), scope, self)

    def _build(self, op: WrittenOp, scope: Scope) -> Operation:
        draft = self._draft(op, scope)
        if op.name.type == "GENERIC_NAME":
            _follow_generic(draft, op.parts)
        elif draft.syntax.shape:
            SHAPES[draft.syntax.shape](draft, *op.parts[0])
        else:
            follow_format(draft, op.parts)
        built = draft.finish()
        if op.results:
            bind_results(built, op.results, scope)
        return built

    def _build_foreign(self, op: WrittenOp, scope: Scope) -> tuple[Operation, int]:
        draft = self._draft(op, scope)
        kind: Any = self.automaton.extensions.op(draft.name)
        draft.isolated = kind.has_trait(IsolatedFromAbove)
        parser = import_module("plait.parser.foreign").ForeignParser(self.automaton, op.name, draft)
        built, position = parser.read_op()
        if op.results:
            bind_results(built, op.results, scope)
        return built, position


def _follow_generic(op: Draft, parts: Parts) -> None:
    operands, properties, regions, attributes, signature = parts
    op.operands = op.values(operands, signature.inputs.data)
    op.results += signature.outputs.data
    op.properties.update(properties or {})
    op.annotate(attributes)
    for region in regions:
        op.add_generic_region(region)
