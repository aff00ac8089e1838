"""The module op, printed by plait's printer."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from plait.dialects.syntax.printer import print_module


class Module(ModuleOp):
    """A `builtin.module` whose `str()` parses back."""

    def __str__(self) -> str:
        return print_module(self)

    def __format__(self, format_spec: str, /) -> str:
        return format(str(self), format_spec)
