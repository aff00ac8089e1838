"""Carries remarks and warnings from wherever they arise to whoever asked to hear them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from plait.support.diagnostics import Diagnostic

Listener = Callable[[Diagnostic], object]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@dataclass(frozen=True)
class StageRemark(Diagnostic):
    """Why something was not done to some stages."""

    stages: tuple[str, ...] = ()
    finding: str = ""
    """The message, less the name of the stage."""


def emit(diagnostic: Diagnostic) -> None:
    """Pass a diagnostic to the innermost listener. With none, it is dropped."""
    if listener := _listener.get():
        listener(diagnostic)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def muted() -> AbstractContextManager[None]:
    return listening(lambda _: None)
