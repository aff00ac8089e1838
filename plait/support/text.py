"""A program's text, with its name in diagnostics."""

from __future__ import annotations

from os import PathLike, fstat
from typing import BinaryIO, NamedTuple

from plait.support.diagnostics import Location
from plait.support.errors import ParseError

MOST_BYTES = 64 << 30


class Text(NamedTuple):
    data: bytes
    filename: str = "<string>"

    @staticmethod
    def of(source: str | PathLike[str]) -> Text:
        """A string is the text itself."""
        if isinstance(source, str):
            return Text(source.encode(errors="replace"))
        try:
            with open(source, "rb") as file:
                return Text.read(file, str(source))
        except OSError as error:
            raise ParseError(f"cannot read {source}: {error.strerror}") from None

    @staticmethod
    def read(file: BinaryIO, filename: str) -> Text:
        if (size := fstat(file.fileno()).st_size) > MOST_BYTES:
            message = f"the file has {size:,} bytes, and the limit is {MOST_BYTES >> 30} GiB"
            raise ParseError(message, Location(filename, 1, 1))
        return Text(file.read(), filename)

    def decoded(self) -> str:
        return self.data.decode(errors="replace")
