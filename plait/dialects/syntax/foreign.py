"""Prints a plugin's op with its own `print` method, which takes xDSL's printer. The names of
values, the attributes and the regions come from plait's."""

from __future__ import annotations

from io import StringIO
from typing import TYPE_CHECKING

from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.printer import Printer as XdslPrinter
from xdsl.traits import IsolatedFromAbove, IsTerminator

if TYPE_CHECKING:
    from plait.dialects.syntax.printer import Printer


def write_foreign(p: Printer, op: Operation) -> str | None:
    """What follows the op's name, or None if it has no custom form, or is too broken for it."""
    if type(op).print is Operation.print:
        return None
    printer = _Adapter(p, stream := StringIO())
    try:
        op.verify(verify_nested_ops=False)
        with p.names.scope(isolated=op.has_trait(IsolatedFromAbove)):
            op.print(printer)
    except Exception:
        p.names.forget(op)
        return None
    return stream.getvalue()


class _Adapter(XdslPrinter):
    def __init__(self, printer: Printer, stream: StringIO) -> None:
        super().__init__(stream)
        self._printer = printer

    def print_ssa_value(self, value: SSAValue) -> str:
        names = self._printer.names
        # An op may show its region's arguments before the region.
        text = names[value] if value in names else names.define(value)
        self.print_string(text)
        return text[1:]

    def print_attribute(self, attribute: Attribute) -> None:
        self.print_string(self._printer.text(attribute))

    def print_region(
        self,
        region: Region,
        print_entry_block_args: bool = True,
        print_empty_block: bool = True,
        print_block_terminators: bool = True,
    ) -> None:
        last = region.blocks[-1].last_op if region.blocks else None
        implied = last and not print_block_terminators and last.has_trait(IsTerminator)
        terminator = last.name if last and implied else ""
        bare = not region.blocks or not (region.blocks[0].args or print_empty_block)
        labelled = print_entry_block_args and not bare
        self.print_string(self._printer.region(region, terminator, labelled), indent=0)
