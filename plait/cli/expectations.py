"""Compares diagnostics with a test's comments, for `--verify-diagnostics`.

// expected-error @+1 {{undefined value}}
return %missing : f32
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from plait.support.diagnostics import Diagnostic, Location

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)\s*"
    r"(?:@(?P<place>[+-]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}"
)


@dataclass(frozen=True)
class Expectation:
    severity: str
    text: str
    line: int | None
    """The line that the diagnostic points at, or None if it has no location."""
    written: Location

    def admits(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.location.line if diagnostic.location else None
        same_place = (diagnostic.severity, line) == (self.severity, self.line)
        return same_place and self.text in diagnostic.message


def mismatches(text: str, filename: str, emitted: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that was not expected, and each that never came.

    A note without a location is expected at its parent's line. Expecting notes is optional.
    """
    pending = list(_expectations(text, filename))
    problems = []
    for diagnostic in _flattened(emitted, None):
        if met := next((wanted for wanted in pending if wanted.admits(diagnostic)), None):
            pending.remove(met)
        elif diagnostic.severity != "note":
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
        yield Expectation(match["severity"], match["text"], line, written)
