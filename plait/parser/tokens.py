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
