"""What a search tells its caller, while it runs and when it has ended."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """About one kernel, or about several that are equal."""

    stages: tuple[str, ...]
    count: int
    """How often it occurs in the program."""
    automatic: float | None
    """Seconds under the automatic schedule. None if it was not timed."""
    speedup: float
    """Exactly 1 if it keeps that schedule."""
    trials: int
    """The candidates that were timed or that failed."""
    resumed: int
    """How many of those came from the records."""
    failures: Mapping[str, int]
    """By outcome: "refused", "too slow", "crashed" or "wrong"."""
    obstacle: str | None
    """Why it cannot be timed, if it cannot."""

    @property
    def tuned(self) -> float | None:
        return self.automatic and self.automatic / self.speedup


@dataclass(frozen=True)
class Status:
    kernels: tuple[Finding, ...]
    """Those that take the most time come first."""
    seconds_left: float

    @property
    def automatic(self) -> float:
        """Seconds for all the kernels that have been timed, each by itself."""
        return sum(each.count * (each.automatic or 0) for each in self.kernels)

    @property
    def tuned(self) -> float:
        return sum(each.count * (each.tuned or 0) for each in self.kernels)

    @property
    def trials(self) -> int:
        return sum(each.trials for each in self.kernels)


class Tuned(str):
    """The program's text with its schedule, which `plait.compile` takes like any other."""

    schedule: str
    """The directives alone."""
    status: Status
    history: list[float]
    """The best total in seconds before the first of this search's trials, and after each."""
    interrupted: bool

    @property
    def kernels(self) -> tuple[Finding, ...]:
        return self.status.kernels
