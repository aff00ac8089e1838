"""The reader's methods for `loc(…)`."""

from __future__ import annotations

from xdsl.ir import Attribute

from plait.dialects.attributes import OriginAttr
from plait.parser.literals import read_string
from plait.parser.source import Misread, shorten
from plait.parser.tokens import Parts, Token
from plait.support.diagnostics import nearest
from plait.support.origins import Origin


class PlaceReader:
    """An op's location may be an alias that is defined later, at the end of the file."""

    def __init__(self) -> None:
        self.aliases: dict[str, Attribute] = {}
        self._awaited: dict[str, Origin] = {}
        self._first_uses: dict[Origin, Token] = {}

    def define_alias(self, name: Token, attribute: Attribute) -> None:
        if isinstance(attribute, OriginAttr):
            self._defined(attribute.data)
        self.aliases[name.value] = attribute
        if awaited := self._awaited.pop(name, None):
            vars(awaited).update(vars(self.place_alias([self._first_uses.pop(awaited)])))

    def undefined(self, name: Token) -> Misread:
        return Misread(f"undefined alias {name}", name, nearest(name, self.aliases))

    def require_places(self) -> None:
        self._defined(*self._first_uses)

    def _defined(self, *origins: Origin) -> tuple[Origin, ...]:
        for origin in origins:
            if origin in self._first_uses:
                raise self.undefined(self._first_uses[origin])
        return origins

    def located(self, parts: Parts) -> Origin | None:
        return parts[0] if parts else None

    def location_attribute(self, parts: Parts) -> Attribute:
        return OriginAttr(parts[0])

    def place_alias(self, parts: Parts) -> Origin:
        (name,) = parts
        if (known := self.aliases.get(name)) is None:
            if name not in self._awaited:
                self._awaited[name] = awaited = Origin("unknown")
                self._first_uses[awaited] = name
            return self._awaited[name]
        if not isinstance(known, OriginAttr):
            raise Misread(f"the alias {name} does not stand for a location", name)
        return known.data

    def unknown_place(self, _: Parts) -> Origin:
        return Origin("unknown")

    def file_place(self, parts: Parts) -> Origin:
        path, *written = parts
        line, column, end_line, end_column = (n and _position(n) for n in written)
        ends = () if end_column is None else (line if end_line is None else end_line, end_column)
        return Origin("file", read_string(path), (line, column or 0, *ends))

    def named_place(self, parts: Parts) -> Origin:
        name, *inner = parts
        known = (origin for origin in self._defined(*inner) if origin.kind != "unknown")
        return Origin("name", read_string(name), parts=tuple(known))

    def call_place(self, parts: Parts) -> Origin:
        return Origin("callsite", parts=self._defined(*parts))

    def fused_place(self, parts: Parts) -> Origin:
        metadata, *inner = parts
        return Origin("fused", parts=self._defined(*inner), metadata=metadata)


def _position(token: Token) -> int:
    if not token.isdigit() or len(token) > 10 or int(token) >> 32:
        raise Misread(f"expected a line or a column, found '{shorten(token)}'", token)
    return int(token)
