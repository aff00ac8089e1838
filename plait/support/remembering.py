"""Keeps the answers of pure functions: a compile asks the same few questions over and over."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., object])

_clearers: list[Callable[[], None]] = []


def remembered(function: Function) -> Function:
    cached = lru_cache(maxsize=1 << 14)(function)
    on_forgetting(cached.cache_clear)
    return cast(Function, cached)


def on_forgetting(clear: Callable[[], None]) -> None:
    _clearers.append(clear)


def forget() -> None:
    """After a whole model the answers take tens of megabytes, and few would serve another."""
    for clear in _clearers:
        clear()
