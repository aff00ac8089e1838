"""Keeps the garbage collector out of a compile, nearly all of whose objects live to its end."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_DEFERRED = ContextVar("is_deferred", default=False)


@contextmanager
def deferred() -> Iterator[None]:
    """A collector that the user has switched off stays off."""
    if not gc.isenabled():
        yield
        return
    token = _IS_DEFERRED.set(True)
    gc.disable()
    try:
        yield
    finally:
        _IS_DEFERRED.reset(token)
        gc.enable()
        gc.collect(0)


def catch_up() -> None:
    """Do the deferred work so far: when much has just become garbage, or instead of waiting."""
    if _IS_DEFERRED.get():
        gc.collect(0)
