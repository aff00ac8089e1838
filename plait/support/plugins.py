"""Finds what installed packages add to plait. Nothing of a plugin is imported until it is needed.

[project.entry-points."plait.dialects"]     signal = "plait_signal.dialect:Signal"
[project.entry-points."plait.passes"]       signal-simplify = "plait_signal.simplify:Simplify"
[project.entry-points."plait.lowerings"]    signal = "plait_signal.lowering:LOWERINGS"

The dialects and passes of an `xdsl.universe` entry point count too.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from plait.support.diagnostics import Diagnostic
from plait.support.errors import PlaitError
from plait.support.remarks import emit

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Kind = Literal["dialects", "passes", "lowerings"]
_UNIVERSE = "xdsl.universe"


@dataclass(frozen=True)
class Offer:
    """One dialect, one pass, or one dialect's lowerings."""

    plugin: str
    source: str
    loader: Callable[[], Any]

    def load(self) -> Any:
        try:
            return self.loader()
        except (Exception, SystemExit) as error:
            raise self.failure(f"{type(error).__name__}: {error}") from error

    def failure(self, reason: str) -> PlaitError:
        return PlaitError(f"the plugin '{self.plugin}' failed to load {self.source}: {reason}")


class Plugins:
    """One user's view of what is installed. It warns once of each thing that it cannot use."""

    def __init__(self) -> None:
        self.problems: list[Diagnostic] = []
        self._offers: dict[Kind, dict[str, Offer]] = {}

    def offers(self, kind: Kind) -> dict[str, Offer]:
        if kind not in self._offers:
            found = self._offers[kind] = {}
            for name, offer in self._survey(kind):
                if (first := found.setdefault(name, offer)) is not offer:
                    self.warn(
                        f"the plugins '{first.plugin}' and '{offer.plugin}' both have '{name}'"
                        f" among their {kind}: that of '{first.plugin}' is used"
                    )
        return self._offers[kind]

    def warn(self, message: str) -> None:
        if (problem := Diagnostic(message, severity="warning")) not in self.problems:
            self.problems.append(problem)
            emit(problem)

    def _survey(self, kind: Kind) -> Iterator[tuple[str, Offer]]:
        for entry in _entry_points(f"plait.{kind}"):
            yield entry.name, _offer(entry)
        for universe in map(_offer, _entry_points(_UNIVERSE) if kind != "lowerings" else ()):
            try:
                loaders = getattr(universe.load(), f"all_{kind}", {})
            except PlaitError as error:
                self.warn(error.diagnostic.message)
                continue
            for name, loader in loaders.items():
                yield name, Offer(universe.plugin, f"'{name}' of {universe.source}", loader)


def installed_state() -> list[tuple[object, ...]]:
    """What the plugins that can take part in a compile are, down to their files' dates."""
    groups = ("plait.dialects", "plait.lowerings", _UNIVERSE)
    entries = [entry for group in groups for entry in _entry_points(group)]
    state: list[tuple[object, ...]] = [
        (entry.group, entry.name, entry.value, entry.dist and entry.dist.version)
        for entry in entries
    ]
    for package in sorted({entry.module.partition(".")[0] for entry in entries}):
        for path in _files_of(package):
            status = path.stat()
            state.append((str(path), status.st_size, status.st_mtime_ns))
    return state


def _files_of(package: str) -> list[Path]:
    if (spec := find_spec(package)) is None:
        return []
    folders = spec.submodule_search_locations or ()
    paths = [path for folder in folders for path in Path(folder).rglob("*")]
    paths += [Path(spec.origin)] if spec.origin and not folders else []
    return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)


def _offer(entry: EntryPoint) -> Offer:
    return Offer(entry.dist.name if entry.dist else entry.name, entry.value, entry.load)


def _entry_points(group: str) -> list[EntryPoint]:
    found = (entry for entry in _scan(tuple(sys.path)) if entry.group == group)
    # xDSL's own universe has its versions of the dialects that plait defines.
    others = (entry for entry in found if entry.module != _UNIVERSE)
    return sorted(others, key=lambda entry: (entry.name, entry.value))


@cache
def _scan(_path: tuple[str, ...]) -> list[EntryPoint]:
    """Reading the packages' metadata takes a tenth of plait-opt's start, so it waits till here."""
    from importlib.metadata import entry_points

    found = entry_points()
    wanted = (group for group in found.groups if group.startswith("plait.") or group == _UNIVERSE)
    return [entry for group in wanted for entry in found.select(group=group)]
