"""Writes `loc(…)`: the origin that was read, or else the op's place in the text that it is from."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Attribute

from plait.dialects.syntax.literals import quoted
from plait.support.diagnostics import Location
from plait.support.origins import Origin

_LONGEST_INLINE = 100
"""Origins share parts, so spelling one out could take exponential space."""


def origin_of(location: Location | None) -> Origin:
    if location is None:
        return Origin("unknown")
    return location.origin or Origin("file", location.file, (location.line, location.column))


class PlaceWriter:
    def __init__(self, attribute: Callable[[Attribute], str]) -> None:
        self._attribute = attribute
        self._by_text: dict[str, str] = {}
        self._by_origin: dict[Origin, str] = {}

    def definitions(self) -> list[str]:
        """The lines that define the aliases used so far, each after those that it uses."""
        return [f"{alias} = loc({text})" for text, alias in self._by_text.items()]

    def trailing(self, location: Location | None, inline: bool) -> str:
        origin = origin_of(location)
        short = inline and origin.size <= _LONGEST_INLINE
        return f"loc({self.spelt(origin) if short else self._alias(origin)})"

    def spelt(self, origin: Origin) -> str:
        return self._text(origin, self.spelt)

    def _alias(self, root: Origin) -> str:
        known, pending = self._by_origin, [root]
        while pending:
            if waiting := [part for part in pending[-1].parts if part not in known]:
                pending += reversed(waiting)
                continue
            text = self._text(origin := pending.pop(), known.__getitem__)
            known[origin] = self._by_text.setdefault(text, f"#loc{len(self._by_text) or ''}")
        return known[root]

    def _text(self, origin: Origin, part: Callable[[Origin], str]) -> str:
        parts = [part(each) for each in origin.parts]
        match origin.kind:
            case "file":
                line, column, *end = origin.numbers
                until = f" to {'' if end[0] == line else end[0]}:{end[1]}" if end else ""
                return f"{quoted(origin.name)}:{line}:{column}{until}"
            case "name":
                return quoted(origin.name) + "".join(f"({each})" for each in parts)
            case "callsite":
                return f"callsite({' at '.join(parts)})"
            case "fused":
                given = origin.metadata is not None
                metadata = f"<{self._attribute(origin.metadata)}>" if given else ""
                return f"fused{metadata}[{', '.join(parts)}]"
        return "unknown"
