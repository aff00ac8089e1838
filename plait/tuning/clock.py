"""The time that a search has left, which bounds each call to a worker."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from plait.tuning.machines import Slot
from plait.tuning.sandbox import Failed, Lost
from plait.tuning.study import Study

OVERTIME = 1.1
"""The share of the budget at which whatever is still running is abandoned."""


class Clock:
    def __init__(self, budget: float) -> None:
        self.budget, self.start = budget, monotonic()
        self.is_over = threading.Event()

    def left(self, share: float = 1) -> float:
        return self.start + share * self.budget - monotonic()

    def call(
        self, slot: Slot, study: Study, limit: float, function: Callable[..., Any], *rest: object
    ) -> Any:
        """A call that the end of the budget cuts short is lost, and has not failed."""
        start, left = monotonic(), self.left(OVERTIME)
        if self.is_over.is_set() or left <= 0:
            raise Lost
        try:
            return slot.call(min(limit, left), function, study.data, *rest)
        except Failed:
            if self.left(OVERTIME) <= 0:
                raise Lost from None
            raise
        finally:
            study.spent += monotonic() - start
