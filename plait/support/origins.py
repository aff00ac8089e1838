"""MLIR's `loc(…)`: where the tool that wrote a text says that an op came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(eq=False, repr=False)
class Origin:
    """Origins share their parts, as aliases do, so they compare by identity.

    Only the parser changes one: an alias may be used before the line that defines it.
    """

    kind: Literal["unknown", "file", "name", "callsite", "fused"]
    name: str = ""
    """A file's path, or a name."""
    numbers: tuple[int, ...] = ()
    """A line and a column, and for a range the line and the column where it ends."""
    parts: tuple[Origin, ...] = ()
    """What a name is given to, a callee and then its caller, or what was fused."""
    metadata: Any = None
    """The attribute in `fused<…>`."""

    def __post_init__(self) -> None:
        self.size: int = 1 + sum(part.size for part in self.parts)
        """How many origins it takes to spell this one out."""

    def __repr__(self) -> str:
        return f"<{self.kind} origin {self.name!r} {self.numbers}>"

    def walk(self) -> Iterator[Origin]:
        """This and each origin in it, once, in the order that they are written."""
        pending, seen = list[Origin]([self]), set[Origin]()
        while pending:
            if (origin := pending.pop()) not in seen:
                seen.add(origin)
                yield origin
                pending.extend(reversed(origin.parts))

    def first(self, kind: str) -> Origin | None:
        return next((origin for origin in self.walk() if origin.kind == kind), None)
