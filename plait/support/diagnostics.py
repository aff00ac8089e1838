"""Source locations, and messages that point at them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal

from plait.support.origins import Origin

Severity = Literal["error", "warning", "remark", "note"]
EXCERPT_WIDTH = 160


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a source text. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str = field(default="", compare=False)
    """The source line. One that holds a weight may be cut short."""
    origin: Origin | None = field(default=None, compare=False)
    """The `loc(…)` that is written on the op at this place."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def provenance(self) -> list[str]:
        """A note with the place and the name that the origin gives, if they say anything new."""
        if self.origin is None:
            return []
        file, named = self.origin.first("file"), self.origin.first("name")
        place = ":".join(map(str, (file.name, *file.numbers[:2]))) if file else str(self)
        where = "" if place == str(self) else f"{place}: "
        if not (where or named):
            return []
        return [f"{where}note: it comes from {repr(named.name) if named else 'here'}"]

    def excerpt(self) -> list[str]:
        """The part of the source line around the column, and a caret under the column."""
        if not self.text or self.column > len(self.text) + 1:
            return []
        start = max(0, self.column - EXCERPT_WIDTH // 2) if len(self.text) > EXCERPT_WIDTH else 0
        shown = self.text[start : start + EXCERPT_WIDTH]
        shown = "".join(c if c.isprintable() else " " for c in shown).rstrip()
        return [shown, " " * (self.column - 1 - start) + "^"]


@dataclass(frozen=True)
class Diagnostic:
    message: str
    location: Location | None = None
    severity: Severity = "error"
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        where = f"{self.location}: " if self.location else ""
        excerpt = self.location.excerpt() if self.location and self.severity != "note" else []
        head = f"{where}{self.severity}: {self.message}"
        origin = self.location.provenance() if self.location and self.severity != "note" else []
        lines = [*map(printable, head.split("\n")), *excerpt, *map(printable, origin)]
        return "\n".join([*lines, *map(str, self.notes)])


def printable(text: str) -> str:
    """The text with escapes for control characters, on which a terminal would act."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(message: str, location: Location | None = None) -> Diagnostic:
    return Diagnostic(message, location, "note")


def nearest(name: str, known: Iterable[str]) -> list[Diagnostic]:
    """A note with the known names that a misspelt one is closest to, if any is close."""
    matches = get_close_matches(name, list(known), n=3, cutoff=0.5)
    return [note(f"did you mean {' or '.join(map(repr, matches))}?")] if matches else []
