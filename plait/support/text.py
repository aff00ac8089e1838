"""A program's text, with its name in diagnostics."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from plait.support.errors import ParseError


class Text(NamedTuple):
    data: bytes
    filename: str = "<string>"

    @staticmethod
    def of(source: str | PathLike[str]) -> Text:
        """A string is the text itself."""
        if isinstance(source, str):
            return Text(source.encode(errors="replace"))
        try:
            return Text(Path(source).read_bytes(), str(source))
        except OSError as error:
            raise ParseError(f"cannot read {source}: {error.strerror}") from None

    def decoded(self) -> str:
        return self.data.decode(errors="replace")
