"""The exceptions that plait raises."""

from __future__ import annotations

from collections.abc import Iterable

from plait.support.diagnostics import Diagnostic, Location


class PlaitError(Exception):
    """The base of every error. `str()` gives `file:line:column: error: …` with the source line."""

    def __init__(
        self, message: str, location: Location | None = None, notes: Iterable[Diagnostic] = ()
    ) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic(message, location, "error", tuple(notes))

    def __str__(self) -> str:
        return str(self.diagnostic)


class ParseError(PlaitError):
    """The text is not MLIR that plait reads."""


class VerifyError(PlaitError):
    """The program is ill-formed, or uses something that plait cannot compile."""


class ScheduleError(PlaitError):
    """A directive was refused. The schedule is as it was before."""


class CallError(PlaitError):
    """A call had wrong arguments, or a run-time check failed."""


class TargetError(PlaitError):
    """The target is unknown, or its code cannot run here."""
