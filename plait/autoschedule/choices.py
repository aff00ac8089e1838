"""The scheduler's decisions as choice points, at which a search can have it decide otherwise.

A point is named for a stage's place in the program, and not for the stage, so that what is learnt
of one kernel holds for the same kernel under other names.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import log2, sqrt
from typing import NamedTuple, TypeVar, cast

from plait.autoschedule.survey import Survey, rounded_up
from plait.nest.tree import Program, Stage

Value = int | str
Recipe = Mapping[str, Value]
"""What to decide at some points. At the others the scheduler's own decision stands."""

Chosen = TypeVar("Chosen", bound=Value)

_DOUBT = 0.02
"""The expected cost of overruling the scheduler, or of doubling a size that it chose."""

_LEAST_REACH = 0.3


class Point(NamedTuple):
    usual: Value
    others: Mapping[Value, float]
    """For each, the logarithm of the time that the cost model expects, relative to `usual`."""
    reach: float
    """From 0 to 1: how much of the kernel's time the decision may move."""


class Choices:
    def __init__(self, program: Program, recipe: Recipe) -> None:
        self._recipe = recipe
        self.points: dict[str, Point] = {}
        """Those met so far."""
        self.taken: dict[str, Value] = {}
        """The part of the recipe that has made a difference."""
        work = {s.serial: Survey(s, program).work for s in program.stages if s.stores}
        self._places = {serial: place for place, serial in enumerate(sorted(work))}
        self._shares = {serial: n / max(sum(work.values()), 1) for serial, n in work.items()}
        self._sources: dict[int, set[int]] = {}
        """For each stage, itself and those that it depends on."""
        for stage in (stage for stage in program.stages if stage.stores):
            earlier = (s for s in program.stages if not s.writes.isdisjoint(stage.reads))
            sources = (self._sources.get(s.serial, ()) for s in earlier)
            self._sources[stage.serial] = {stage.serial}.union(*sources)

    def choose(
        self,
        stage: Stage,
        what: str,
        usual: Chosen,
        others: Iterable[Chosen] | Mapping[Chosen, float],
        reach: float = 1,
    ) -> Chosen:
        costs = others if isinstance(others, Mapping) else {v: _doubt(usual, v) for v in others}
        offered = {cast(Value, value): cost for value, cost in costs.items() if value != usual}
        role = "" if stage.role == "compute" else f" {stage.role}"
        name = f"{self._places.get(stage.serial)}{role}: {what}"
        if offered:
            self.points[name] = Point(usual, offered, reach)
        if self._recipe.get(name) not in offered:
            return usual
        self.taken[name] = self._recipe[name]
        return cast(Chosen, self._recipe[name])

    def reach(self, stage: Stage, own_loops: bool = True) -> float:
        """That of a decision about this stage's own loops, or else about its producers' too."""
        moved = [stage.serial] if own_loops else self._sources.get(stage.serial, ())
        share = sum(self._shares.get(n, 0) for n in moved) if stage.role == "compute" else 0
        return max(sqrt(share), _LEAST_REACH)


def _doubt(usual: Value, other: Value) -> float:
    if isinstance(usual, str) or isinstance(other, str) or min(usual, other) < 1:
        return _DOUBT
    return _DOUBT * max(abs(log2(other / usual)), 1)


def sizes_near(size: int, most: int, unit: int = 1) -> list[int]:
    """Multiples of the unit, from an eighth of the size to eight times it."""
    if not (most and unit):
        return []
    scaled = (size * factor for factor in (0.125, 0.25, 0.5, 0.75, 1.5, 2, 4, 8))
    limit = rounded_up(most, unit)
    return sorted({min(max(round(n / unit), 1) * unit, limit) for n in scaled} - {0})
