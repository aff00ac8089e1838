"""Compares diagnostics with a test's comments, for `--verify-diagnostics`.

// expected-error @+1 {{undefined value}}
return %missing : f32
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from plait.support.diagnostics import Diagnostic, Location
from plait.support.errors import PlaitError

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regular>-re)?\s*"
    r"(?:@(?P<place>[+-]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}"
)


@dataclass(frozen=True)
class Expectation:
    severity: str
    text: str
    line: int | None
    """The line that the diagnostic points at, or None if it has no location."""
    written: Location
    is_regular: bool
    """Whether what stands in `{{…}}` within the text is a regular expression."""

    def admits(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.location.line if diagnostic.location else None
        same_place = (diagnostic.severity, line) == (self.severity, self.line)
        parts = re.split(r"\{\{(.*?)\}\}", self.text) if self.is_regular else [self.text]
        pattern = "".join(
            f"(?:{part})" if n % 2 else re.escape(part) for n, part in enumerate(parts)
        )
        try:
            return same_place and bool(re.search(pattern, diagnostic.message))
        except re.error as error:
            raise PlaitError(f"invalid regular expression: {error.msg}", self.written) from None


def mismatches(
    text: str, filename: str, emitted: Iterable[Diagnostic], strict: bool = True
) -> list[Diagnostic]:
    """An error for each diagnostic that never came, and if `strict` each that was not expected.

    A note without a location is expected at its parent's line. Expecting notes is optional.
    """
    pending = list(_expectations(text, filename))
    problems = []
    for diagnostic in _flattened(emitted, None):
        if met := next((wanted for wanted in pending if wanted.admits(diagnostic)), None):
            pending.remove(met)
        elif strict and diagnostic.severity != "note":
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            problems.append(Diagnostic(message, diagnostic.location, notes=diagnostic.notes))
    for wanted in pending:
        message = f'expected {wanted.severity} "{wanted.text}" was not produced'
        problems.append(Diagnostic(message, wanted.written))
    return problems


def _flattened(diagnostics: Iterable[Diagnostic], parent: Location | None) -> Iterator[Diagnostic]:
    for diagnostic in diagnostics:
        location = diagnostic.location or parent
        yield Diagnostic(diagnostic.message, location, diagnostic.severity, diagnostic.notes)
        yield from _flattened(diagnostic.notes, location)


def _expectations(text: str, filename: str) -> Iterator[Expectation]:
    lines = dict(enumerate(text.split("\n"), 1))
    matches = {n: match for n, line in lines.items() if (match := _EXPECTATION.search(line))}
    for number, match in matches.items():
        place = match["place"] or "0"
        if place in ("above", "below"):
            step = -1 if place == "above" else 1
            line = number + step
            while line in matches:
                line += step
        else:
            line = None if place == "unknown" else number + int(place)
        written = Location(filename, number, match.start() + 1, lines[number])
        yield Expectation(match["severity"], match["text"], line, written, bool(match["regular"]))
