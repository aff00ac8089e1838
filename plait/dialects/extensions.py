"""What one user has added to plait: dialects, passes and lowerings, their own and plugins'."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from xdsl.context import Context
from xdsl.ir import Dialect, Operation

from plait.dialects.base import OPS
from plait.support.errors import PlaitError
from plait.support.plugins import Kind, Offer, Plugins


def builtin_dialects() -> set[str]:
    return {"builtin", *(name.partition(".")[0] for name in OPS)}


class Extensions(Context):
    """It is also the context that xDSL's parser and passes are given."""

    def __init__(self, plugins: bool = True, allow_unregistered: bool = False) -> None:
        super().__init__(allow_unregistered)
        self.plugins = Plugins() if plugins else None
        self.passes: dict[str, Any] = {}
        self.lowerings: list[Any] = []
        self._reserved = builtin_dialects()

    def add_dialect(self, dialect: Dialect) -> None:
        if problem := self._objection(dialect):
            raise PlaitError(f"cannot register the dialect: {problem}")
        self.load_dialect(dialect)

    def offers(self, kind: Kind) -> dict[str, Offer]:
        return self.plugins.offers(kind) if self.plugins else {}

    def dialect(self, name: str) -> Dialect | None:
        """A dialect that is not built in. A plugin's is imported now, if it has not been."""
        if name in self._reserved:
            return None
        if name not in self._loaded_dialects and (offer := self.offers("dialects").get(name)):
            dialect = offer.load()
            if problem := self._objection(dialect):
                raise offer.failure(problem)
            if dialect.name != name:
                raise offer.failure(f"it is offered as '{name}', but is named '{dialect.name}'")
            self.load_dialect(dialect)
        return self._loaded_dialects.get(name)

    def dialect_names(self) -> list[str]:
        """Of those that are not built in."""
        return sorted({*self._loaded_dialects, *self.offers("dialects")} - self._reserved)

    def op(self, name: str) -> type[Operation] | None:
        dialect, dot, _ = name.partition(".")
        known = self.dialect(dialect) if dot else None
        return next((op for op in known.operations if op.name == name), None) if known else None

    def op_names(self) -> Iterable[str]:
        """The built-in ops, and those of the dialects that are loaded."""
        return [*OPS, *(op.name for each in self.loaded_dialects for op in each.operations)]

    def _objection(self, dialect: object) -> str | None:
        if not isinstance(dialect, Dialect):
            return f"it must be an xdsl.ir.Dialect, and not {dialect!r}"
        if dialect.name in self._reserved:
            return f"plait has its own '{dialect.name}'"
        if dialect.name in self._loaded_dialects:
            return f"there is a dialect '{dialect.name}' already"
        names = [member.name for member in (*dialect.operations, *dialect.attributes)]
        if stray := [name for name in names if not name.startswith(f"{dialect.name}.")]:
            return f"the name '{stray[0]}' does not start with '{dialect.name}.'"
        ops = [op.name for op in dialect.operations]
        if twice := [name for name in ops if ops.count(name) > 1]:
            return f"it lists '{twice[0]}' twice"
        return None
