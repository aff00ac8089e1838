"""Writes down a source that is in memory: a module, or a schedule."""

from __future__ import annotations

from xdsl.ir import Operation

from plait.api.schedule import Schedule
from plait.api.sources import Source, read
from plait.dialects.base import location_of
from plait.dialects.syntax.printer import print_inline, print_module


def printed(source: Source | Schedule, entry: str) -> tuple[bytes, str, object]:
    """Its program's text, its entry, and the rest: locations, names and directives."""
    directives: list[object] = []
    if isinstance(source, Schedule):
        module, entry = source._module, source._scheduling.program.name
        directives += (print_inline(each.to_op()) for each in source._scheduling.written())
    else:
        module = read(source)
    return print_module(module).encode(), entry, [*map(_unprinted, module.walk()), *directives]


def _unprinted(op: Operation) -> object:
    """Locations go into run-time errors, and the printer changes a name that is used twice."""
    arguments = (arg for region in op.regions for block in region.blocks for arg in block.args)
    return location_of(op), [value.name_hint for value in (*op.results, *arguments)]
