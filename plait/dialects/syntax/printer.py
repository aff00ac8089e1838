"""Prints ops as MLIR text that parses back, in custom form wherever that loses nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import cast

from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from plait.dialects.attributes import PositionAttr
from plait.dialects.base import TableOp, UnregisteredOp, location_of
from plait.dialects.syntax import gpu, loop  # noqa: F401  They add their own writers.
from plait.dialects.syntax.attributes import AttributeWriter
from plait.dialects.syntax.foreign import write_foreign
from plait.dialects.syntax.names import Names
from plait.dialects.syntax.regular import write_format
from plait.dialects.syntax.shapes import WRITERS
from plait.dialects.syntax.table import ABBREVIATIONS, ISOLATED, Syntax, is_op, syntax_of
from plait.support.errors import VerifyError

_SHORT_NAMES = {name: short for short, name in ABBREVIATIONS.items()}
_SEGMENTS = "operandSegmentSizes"


def print_module(
    module: Operation,
    generic: bool = False,
    *,
    debuginfo: bool = False,
    local_scope: bool = False,
    elide_above: int | None = None,
) -> str:
    """The text of a module, or of any one op, with the aliases and resources that it uses.

    `debuginfo` adds locations, and `local_scope` spells out what aliases would stand for. A
    constant with more than `elide_above` elements loses its data, unless they are all alike.
    """
    printer = Printer(module, generic, debuginfo, local_scope, elide_above)
    body = printer.operation(module)
    return "\n".join([*printer.preamble(), body, *printer.appendix()])


def print_inline(op: Operation) -> str:
    """One op with its maps and sets spelt out, so that it can be pasted into any module."""
    return Printer(op, local_scope=True).operation(op)


class Printer(AttributeWriter):
    """Each method gives a piece of text. A piece that would say nothing is empty."""

    def __init__(
        self,
        root: Operation,
        generic: bool = False,
        debuginfo: bool = False,
        local_scope: bool = False,
        elide_above: int | None = None,
    ) -> None:
        super().__init__(local_scope, elide_above)
        self.names = Names(root)
        self._generic, self._debuginfo = generic, debuginfo
        self._indent = ""

    def operation(self, op: Operation) -> str:
        # Numbers go in reading order, but a name is free until the op's regions have ended.
        named = any(result.name_hint for result in op.results)
        results = self.names.define_results(op.results) if op.results and not named else ""
        text = self._custom_form(op) or self._generic_form(op)
        results = self.names.define_results(op.results) if named else results
        if self._debuginfo:
            text = f"{text} {self.places.trailing(location_of(op), self.local_scope)}"
        return f"{self._indent}{results}{results and ' = '}{text}"

    def place(self, argument: BlockArgument) -> str:
        """What follows the type of a block's argument."""
        if not self._debuginfo:
            return ""
        own, owner = cast(Attribute, argument.location), argument.block.parent_op()
        location = own.data if isinstance(own, PositionAttr) else owner and location_of(owner)
        return f" {self.places.trailing(location, inline=True)}"

    def arguments(self, block: Block) -> str:
        return ", ".join(f"{self.names[a]}: {self.text(a.type)}{self.place(a)}" for a in block.args)

    def values(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(self.names[value] for value in values)

    def typed_values(self, values: Sequence[SSAValue]) -> str:
        return f"{self.values(values)} : {self.joined(v.type for v in values)}" if values else ""

    def arrow(self, op: Operation) -> str:
        return f"-> {self.results(op.result_types)}" if op.results else ""

    def attributes(self, op: Operation, *shown: str, keyword: str = "") -> str:
        """The attributes and properties that the custom form has not shown in its own way."""
        entries = (op.properties | op.attributes).items()
        text = self.dictionary({k: v for k, v in entries if k not in shown and k != _SEGMENTS})
        return f"{keyword} {text}" if keyword and text else text

    def region(self, region: Region, terminator: str = "", labelled: bool = True) -> str:
        """A region that declares its own arguments. A bare `terminator` is left implied."""
        return self._region(region, (), terminator, labelled)

    def body(
        self, region: Region, terminator: str = "", defaults: Sequence[str] = ()
    ) -> tuple[list[str], str]:
        """The names of a region's arguments, for the op to declare, and the rest of the region."""
        text = self._region(region, defaults, terminator, labelled=False)
        return [self.names[argument] for argument in region.blocks[0].args], text

    def _region(
        self, region: Region, defaults: Sequence[str], terminator: str, labelled: bool
    ) -> str:
        owner = region.parent.name if region.parent else ""
        outer, lines = self._indent, ["{"]
        self._indent += "  "
        with self.names.scope(isolated=owner in ISOLATED):
            for number, block in enumerate(region.blocks):
                if owner.endswith(".func"):
                    defaults = [] if number else [f"arg{n}" for n in range(len(block.args))]
                for argument, default in zip_longest(block.args, defaults):
                    if argument is not None and argument not in self.names:
                        self.names.define(argument, default)
                if number or (labelled and (block.args or block.is_empty)):
                    lines.append(outer + self._label(block, number))
                lines += map(self.operation, (o for o in block.ops if not _is_bare(o, terminator)))
        self._indent = outer
        return "\n".join([*lines, outer + "}"])

    def _label(self, block: Block, number: int) -> str:
        return f"^bb{number}({self.arguments(block)}):" if block.args else f"^bb{number}:"

    def _generic_form(self, op: Operation) -> str:
        regions = ", ".join(map(self.region, op.regions))
        pieces = (
            f'"{op.name}"({self.values(op.operands)})',
            f"<{self.dictionary(op.properties)}>" if op.properties else "",
            f"({regions})" if regions else "",
            self.dictionary(op.attributes),
            f": {self.signature(op.operand_types, op.result_types)}",
        )
        return " ".join(filter(None, pieces))

    def _custom_form(self, op: Operation) -> str | None:
        if self._generic or isinstance(op, UnregisteredOp):
            return None
        if not is_op(op.name):
            indent, rest = self._indent, write_foreign(self, op)
            self._indent = indent
            return None if rest is None else op.name + rest
        if (syntax := syntax_of(op.name)) is None or not _fits(op, syntax):
            return None
        if syntax.shape:
            rest = " ".join(["", *filter(None, WRITERS[syntax.shape](self, op, syntax))])
        elif (rest := write_format(self, op, syntax)) is None:
            return None
        parent = op.parent_op()
        abbreviated = parent.name == "func.func" if parent else op.name == "builtin.module"
        return (_SHORT_NAMES.get(op.name, op.name) if abbreviated else op.name) + rest


def _fits(op: Operation, syntax: Syntax) -> bool:
    """Custom forms take what they leave out from the op's invariants, so a broken op has none."""
    try:
        if isinstance(op, TableOp):
            op.verify_()
    except VerifyError:
        return False
    inherent = syntax.inherent
    return op.properties.keys() - inherent <= {_SEGMENTS} and inherent.isdisjoint(op.attributes)


def _is_bare(op: Operation, terminator: str) -> bool:
    if op.name != terminator or op.operands or op.attributes or op.next_op:
        return False
    return all(block.is_empty for region in op.regions for block in region.blocks)
