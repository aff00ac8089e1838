"""Makes the names of tensors and axes distinct, and gives them to SSA values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count

from xdsl.ir import SSAValue

from plait.dialects.base import set_name


class Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._suffixes: dict[str, count[int]] = {}

    def fresh(self, wanted: str) -> str:
        """`wanted`, or else the first of `wanted_1`, `wanted_2` … that is free."""
        name = wanted
        while name in self._taken:
            name = f"{wanted}_{next(self._suffixes.setdefault(wanted, count(1)))}"
        self._taken.add(name)
        return name

    def distinct(self, wanted: Sequence[str]) -> list[str]:
        """The first to want a name keeps it, even if a repeat of another would be called so."""
        kept = {name: self.fresh(name) for name in dict.fromkeys(wanted)}
        return [kept.pop(name) if name in kept else self.fresh(name) for name in wanted]


def hint(value: SSAValue, name: str) -> None:
    if re.fullmatch(r"[A-Za-z_$.-][\w$.-]*", name, re.ASCII):
        set_name(value, name)
