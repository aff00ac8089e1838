"""Chooses the names that values are printed with.

Stages and loops are addressed by SSA name, so a name changes only if another value in scope has it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from xdsl.ir import Operation, SSAValue


class Names:
    def __init__(self, root: Operation) -> None:
        self._texts: dict[SSAValue, str] = {}
        self._visible: dict[str, None] = {}
        self._numbers = count()
        self._wanted = {value.name_hint for op in root.walk() for value in _defined_by(op)}
        self._suffixes: dict[str, Iterator[int]] = {}

    def __getitem__(self, value: SSAValue) -> str:
        return self._texts.get(value) or f"%<undefined {value.name_hint or 'value'}>"

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._texts

    def forget(self, op: Operation) -> None:
        """Of the values inside an op whose printing was given up."""
        for inner in op.walk():
            for value in _defined_by(inner):
                if value.owner is not op:
                    self._texts.pop(value, None)

    @contextmanager
    def scope(self, isolated: bool = False) -> Iterator[None]:
        """Names defined inside are free again afterwards."""
        outer, size = (self._visible, self._numbers, self._suffixes), len(self._visible)
        if isolated:
            self._visible, self._numbers, self._suffixes = {}, count(), {}
        try:
            yield
        finally:
            if isolated:
                self._visible, self._numbers, self._suffixes = outer
            while len(self._visible) > size:
                self._visible.popitem()

    def define(self, value: SSAValue, default: str | None = None) -> str:
        """`default` is for a value without a name, which would otherwise get a number."""
        self._texts[value] = self._claim(value.name_hint or default)
        return self._texts[value]

    def define_results(self, results: Sequence[SSAValue]) -> str:
        """What stands before `=`. Results that share a name are one pack, `%name:2`."""
        if len(results) == 1 or len({result.name_hint for result in results}) > 1:
            return ", ".join(map(self.define, results))
        pack = self._claim(results[0].name_hint)
        self._texts.update((result, f"{pack}#{n}") for n, result in enumerate(results))
        return f"{pack}:{len(results)}"

    def _claim(self, hint: str | None) -> str:
        if not hint:
            return f"%{next(self._numbers)}"
        name = re.sub(r"[^\w$.-]|^(?=\d)", "_", hint, flags=re.ASCII)
        if name in self._visible or name != hint:
            name = self._unclaimed(name)
        self._visible[name] = None
        return f"%{name}"

    def _unclaimed(self, stem: str) -> str:
        name = stem
        while name in self._visible or name in self._wanted:
            name = f"{stem}_{next(self._suffixes.setdefault(stem, count(1)))}"
        return name


def _defined_by(op: Operation) -> Iterator[SSAValue]:
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.args
