"""A piece of the text, with its terminal and its offset."""

from __future__ import annotations

from typing import Any

Parts = list[Any]
"""What a rule of the grammar matched: tokens, and what the reader made of inner rules."""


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
    """A hexadecimal string. It may hold a whole weight, so its digits are not copied into it."""

    __slots__ = ("digits",)
    OPENING = '"0x'
    digits: str | memoryview

    def __new__(cls, digits: str | memoryview, start_pos: int) -> Blob:
        blob = str.__new__(cls, cls.OPENING)
        blob.type, blob.start_pos, blob.digits = "BLOB", start_pos, digits
        return blob
