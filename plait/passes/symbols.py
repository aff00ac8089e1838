"""Erases the private functions and globals that nothing refers to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from plait.dialects.func import INITIALIZER, is_private
from plait.dialects.structure import data


@dataclass(frozen=True)
class SymbolDce(ModulePass):
    """Erase the private symbols that no public one leads to."""

    name = "symbol-dce"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        unreached = {data(each, "sym_name"): each for each in op.ops if _is_private(each)}
        pending = [each for each in op.ops if not _is_private(each)]
        while pending:
            for inner in pending.pop().walk():
                names = _references([*inner.properties.values(), *inner.attributes.values()])
                pending += [unreached.pop(name) for name in names if name in unreached]
        for each in unreached.values():
            Rewriter.erase_op(each)


def _is_private(op: Operation) -> bool:
    """The runtime calls a lowered entry's initialiser by its name."""
    is_symbol = "sym_name" in op.properties and is_private(op)
    return is_symbol and not data(op, "sym_name").endswith(INITIALIZER)


def _references(attributes: Iterable[Attribute]) -> Iterator[str]:
    for attribute in attributes:
        match attribute:
            case builtin.SymbolRefAttr():
                yield attribute.root_reference.data
            case builtin.ArrayAttr():
                yield from _references(attribute.data)
            case builtin.DictionaryAttr():
                yield from _references(attribute.data.values())
