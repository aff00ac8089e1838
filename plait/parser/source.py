"""The text being read, and places in it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from plait.parser.tokens import Blob, Token
from plait.support.diagnostics import EXCERPT_WIDTH, Diagnostic, Location, note
from plait.support.errors import ParseError, PlaitError
from plait.support.origins import Origin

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


class Source:
    def __init__(
        self, text: str, filename: str, digits: Mapping[int, memoryview] | None = None
    ) -> None:
        """`digits` has those of the strings that are cut short in the text, by their offsets."""
        self.text, self.filename, self._digits = text, filename, digits or {}
        self.unread = set(self._digits)
        self._starts = [0]
        while start := text.find("\n", self._starts[-1]) + 1:
            self._starts.append(start)

    def blob(self, start: int, end: int) -> Blob:
        self.unread.discard(start)
        return Blob(
            self._digits.get(start) or self.text[start + len(Blob.OPENING) : end - 1], start
        )

    def location(self, token: Token, origin: Origin | None = None) -> Location:
        line = bisect_right(self._starts, token.start_pos)
        start = self._starts[line - 1]
        column = token.start_pos - start + 1
        return Location(self.filename, line, column, self._line(start, KEPT_WIDTH), origin)

    @contextmanager
    def blaming(self, offset: int) -> Iterator[None]:
        """Gives this place to the error of a plugin that fails to load."""
        try:
            yield
        except PlaitError as error:
            raise self.error(error.diagnostic.message, offset) from error

    def error(self, message: str, offset: int, notes: Iterable[Diagnostic] = ()) -> ParseError:
        start = self.text.rfind("\n", 0, offset) + 1
        line, column = self.text.count("\n", 0, start) + 1, offset - start + 1
        shown = self._line(start, column + EXCERPT_WIDTH)
        return ParseError(message, Location(self.filename, line, column, shown), notes)

    def locate(self, misread: Misread) -> ParseError:
        earlier = misread.definition
        defined = [note("it is defined here", self.location(earlier))] if earlier else []
        return self.error(str(misread), misread.token.start_pos, defined + misread.notes)

    def _line(self, start: int, width: int) -> str:
        end = self.text.find("\n", start, start + width)
        return self.text[start : start + width if end < 0 else end].removesuffix("\r")


def shorten(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:37]}..."
