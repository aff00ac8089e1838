"""Hands out names that differ from all those before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str | None] = ()) -> None:
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def reserve(self, names: Iterable[str | None]) -> None:
        self._taken.update(names)

    def claim(self, name: str) -> str:
        """The name itself, or else the first free one of `name_1`, `name_2`, …"""
        return self._take(name) or self.numbered(f"{name}_", start=1)

    def numbered(self, stem: str, start: int = 0) -> str:
        """The next free one of `stem0`, `stem1`, …"""
        while True:
            self._counts[stem] += 1
            if name := self._take(f"{stem}{start + self._counts[stem] - 1}"):
                return name

    def _take(self, name: str) -> str | None:
        if name in self._taken:
            return None
        self._taken.add(name)
        return name
