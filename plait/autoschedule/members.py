"""Finds the producers that can be computed tile by tile inside a stage, their root."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf

from plait.autoschedule.survey import Survey
from plait.autoschedule.writer import Writer
from plait.nest.affine import Affine
from plait.nest.tree import Stage

_MOST_MEMBERS = 24


@dataclass(frozen=True)
class Follows:
    """A member's axis that moves with an axis of the root, and how many root steps it overlaps."""

    axis: str
    scale: float = 1
    halo: float = 0


class Members:
    def __init__(self, write: Writer, root: Survey, is_free: Callable[[Stage], bool]) -> None:
        """`is_free` tells which stages may be taken in."""
        self.write, self.root = write, root
        self.axes = root.long(root.spatial)
        self.members: list[Survey] = []
        """Readers come before what they read."""
        self.follows = {root.stage: {axis: Follows(axis) for axis in self.axes}}
        program = write.program
        for stage in reversed(program.stages[: program.stages.index(root.stage)]):
            inside = [s for s in self.follows if not stage.writes.isdisjoint(s.reads)]
            if inside and stage.pure and is_free(stage) and (reason := self._take(stage, inside)):
                write.remark([stage], f"not fused into {root.stage.name}: {reason}")

    @property
    def everyone(self) -> list[Survey]:
        return [self.root, *self.members]

    @property
    def member_buffers(self) -> frozenset[str]:
        return frozenset(name for member in self.members for name in member.stage.writes)

    def _take(self, stage: Stage, inside: list[Stage]) -> str | None:
        """Make a member of a stage that these members read, or say why not."""
        program = self.write.program
        if len(self.members) == _MOST_MEMBERS:
            return f"that nest holds {_MOST_MEMBERS} producers already"
        readers = (s for s in program.stages if not stage.writes.isdisjoint(s.reads))
        if other := next((s for s in readers if s is not stage and s not in inside), None):
            return f"it has several readers, and {other.name} is outside that nest"
        if not self.root.stage.spatial:
            return "that stage has one element, and so no tiles"
        survey = self.write.survey(stage.name)
        follows = self._following(stage, inside)
        if reason := self.objection(survey, follows):
            return reason
        self.follows[stage] = follows
        self.members.append(survey)
        return None

    def objection(self, survey: Survey, follows: Mapping[str, Follows]) -> str | None:
        """Why a producer that follows the root in this way is better left out."""
        raise NotImplementedError

    def _following(self, stage: Stage, readers: list[Stage]) -> dict[str, Follows]:
        surveys = [Survey(reader, self.write.program) for reader in readers]
        found = {}
        for axis in self.axes:
            for dimension, own in enumerate(stage.spatial):
                if follows := self._along(axis, stage, dimension, surveys):
                    found[axis] = Follows(own, *follows)
        return found

    def _along(
        self, axis: str, stage: Stage, dimension: int, readers: list[Survey]
    ) -> tuple[float, float] | None:
        """The scale and halo with which one dimension of a stage follows an axis of the root."""
        scales, low, high, halo = set(), inf, -inf, 0.0
        for reader in readers:
            via = self.follows[reader.stage].get(axis)
            uses = [a.indices[dimension] for a in reader.loads if a.buffer in stage.writes]
            if any(not stage.writes.isdisjoint(value.reads) for value in reader.stage.init or ()):
                return None
            for index in uses:
                if not (via and index):
                    return None
                if index.coefficient(via.axis) <= 0 or not index.is_linear_in(via.axis):
                    return None
                rest: Affine = index.without(via.axis)
                scales.add(via.scale * index.coefficient(via.axis))
                low = min(low, reader.facts.minimum(rest))
                high = max(high, reader.facts.maximum(rest))
                halo = max(halo, via.halo)
        if len(scales) != 1 or high - low == inf:
            return None
        [scale] = scales
        return scale, halo + max(0, high - low + 1 - scale) / scale
