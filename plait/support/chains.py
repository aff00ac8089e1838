"""A `ChainMap` for lookups that are many, and often miss."""

from __future__ import annotations

from collections import ChainMap
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Chain(ChainMap[Key, Value]):
    def get(self, key: Key, default: Any = None) -> Any:
        """`ChainMap`'s own goes through the maps twice, and raises an error in each that misses."""
        for each in self.maps:
            if key in each:
                return each[key]
        return default
