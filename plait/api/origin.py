"""What a kernel was compiled from, as text. It keys the cache, and can give the plan again."""

from __future__ import annotations

import mmap
import os
import tempfile
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from plait.support import disk_cache
from plait.support.background import Background
from plait.support.declarations import MEANINGS
from plait.support.plugins import installed_state
from plait.support.text import Text
from plait.targets import Target

if TYPE_CHECKING:
    from plait.api.programs import Plan
    from plait.api.schedule import Schedule
    from plait.api.sources import Source

LARGE_BYTES = 1 << 20
"""A kernel keeps no second copy of this many bytes of weights, or of text."""


class Origin:
    def __init__(self, source: Source | Schedule, entry: str) -> None:
        self.source = Text.of(source) if isinstance(source, str | os.PathLike) else source
        self.entry = entry
        is_large = isinstance(self.source, Text) and len(self.source.data) >= LARGE_BYTES
        self._keeping = Background(partial(KeptText, *self._printed[:2])) if is_large else None

    @cached_property
    def _printed(self) -> tuple[bytes, str, object]:
        """The program's text, its entry, and all else in the source that affects a compile."""
        if isinstance(self.source, Text):
            return self.source.data, self.entry, self.source.filename
        from plait.api.printing import printed

        return printed(self.source, self.entry)

    def key(self, *options: object) -> str:
        return disk_cache.key_of(
            *self._printed, installed_state(), sorted(MEANINGS.items()), *options
        )

    def kept(self) -> KeptText:
        return self._keeping.result() if self._keeping else KeptText(*self._printed[:2])


class KeptText:
    """A large text waits in a nameless file, and so takes up none of the process's memory."""

    def __init__(self, data: bytes, entry: str) -> None:
        self._data: bytes | mmap.mmap = data
        self._entry = entry
        if len(data) >= LARGE_BYTES:
            with suppress(OSError), tempfile.TemporaryFile() as file:
                file.write(data)
                file.flush()
                self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def plan(self, target: Target, schedule: str) -> Plan:
        from plait.api.pipeline import replayed

        return replayed(Text(self._data[:]), self._entry, target, schedule)
