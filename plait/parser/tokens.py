"""A piece of the text, with its terminal and its offset."""

from __future__ import annotations


class Token(str):
    __slots__ = ("start_pos", "type")
    type: str
    start_pos: int

    def __new__(cls, type: str, value: str, start_pos: int = 0) -> Token:
        token = str.__new__(cls, value)
        token.type, token.start_pos = type, start_pos
        return token

    @property
    def value(self) -> str:
        """The text as a plain string."""
        return self[:]

    @property
    def end_pos(self) -> int:
        return self.start_pos + len(self)


class Blob(Token):
    """A hexadecimal string. It may hold a whole weight, so its digits stay in the text."""

    __slots__ = ("_end", "_text")
    OPENING = '"0x'

    def __new__(cls, text: str, start_pos: int, end_pos: int) -> Blob:
        blob = str.__new__(cls, cls.OPENING)
        blob.type, blob.start_pos = "BLOB", start_pos
        blob._text, blob._end = text, end_pos
        return blob

    @property
    def end_pos(self) -> int:
        return self._end

    def digits(self, start: int, stop: int | None) -> str:
        first, last = self.start_pos + len(self.OPENING), self._end - 1
        return self._text[first + start : last if stop is None else min(first + stop, last)]
