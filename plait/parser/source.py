"""The text being read, and places in it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from lark import Token

from plait.support.diagnostics import EXCERPT_WIDTH, Diagnostic, Location, note
from plait.support.errors import ParseError

KEPT_WIDTH = 1000
"""How much of its line an op's location keeps. A line may hold a whole weight."""


class Misread(Exception):
    """A `ParseError` from code that knows the token at fault, but not the text around it."""

    def __init__(
        self,
        message: str,
        token: Token,
        notes: Iterable[Diagnostic] = (),
        definition: Token | None = None,
    ) -> None:
        super().__init__(message)
        self.token, self.notes, self.definition = token, list(notes), definition


@dataclass(frozen=True)
class Source:
    text: str
    filename: str

    def location(self, token: Token) -> Location:
        line, column = token.line or 1, token.column or 1
        start = (token.start_pos or 0) - column + 1
        return Location(self.filename, line, column, self._line(start, KEPT_WIDTH))

    def error(self, message: str, offset: int, notes: Iterable[Diagnostic] = ()) -> ParseError:
        start = self.text.rfind("\n", 0, offset) + 1
        line, column = self.text.count("\n", 0, start) + 1, offset - start + 1
        shown = self._line(start, column + EXCERPT_WIDTH)
        return ParseError(message, Location(self.filename, line, column, shown), notes)

    def locate(self, misread: Misread) -> ParseError:
        earlier = misread.definition
        defined = [note("it is defined here", self.location(earlier))] if earlier else []
        return self.error(str(misread), misread.token.start_pos or 0, defined + misread.notes)

    def _line(self, start: int, width: int) -> str:
        end = self.text.find("\n", start, start + width)
        return self.text[start : start + width if end < 0 else end].removesuffix("\r")


def shorten(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:37]}..."
