"""Runs a function on another core, which helps only if the function releases the GIL."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Result = TypeVar("Result")
_SWITCH_SECONDS = 0.0005


@contextmanager
def prompt_switching() -> Iterator[None]:
    """A thread waits for the GIL after each native call, by default for 5 ms if another is busy."""
    if (before := sys.getswitchinterval()) < 2 * _SWITCH_SECONDS:
        yield
        return
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


class Background(Generic[Result]):
    """Starts at once. An executor would refuse the work after the main thread has ended."""

    def __init__(self, function: Callable[[], Result]) -> None:
        self._result: Result
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=[function], name="plait")
        try:
            self._thread.start()
        except RuntimeError:  # The process may have no more threads.
            self._run(function)

    def _run(self, function: Callable[[], Result]) -> None:
        try:
            self._result = function()
        except Exception as error:
            self._error = error

    def result(self) -> Result:
        """Wait for what the function returns, or raise what it raised."""
        if self._thread.ident is not None:
            self._thread.join()
        if self._error is not None:
            raise self._error
        return self._result
