"""A kernel's schedules: whatever the planner writes, and the checker passes, for some recipe."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

from plait.autoschedule import planner_for
from plait.autoschedule.choices import Choices, Point, Recipe
from plait.records.pieces import Piece
from plait.records.scripts import follow
from plait.support import remarks
from plait.targets import GpuTarget, Target
from plait.transforms.directives import Scheduling
from plait.tuning import variation


class Drafted(NamedTuple):
    scheduling: Scheduling
    script: str
    recipe: Recipe
    """The part of the one asked for that made a difference."""
    points: dict[str, Point]
    """Where the next candidate can differ from this one."""
    refusals: int
    """How often the planner fell back on a plainer plan."""


def draft(piece: Piece, target: Target, recipe: Recipe) -> Drafted:
    """Raises `ScheduleError` if the checker refuses it."""
    choices = Choices(piece.program, recipe)
    varied = variation.Varied(Scheduling(piece.program), choices, isinstance(target, GpuTarget))
    planner = planner_for(varied, target)
    write = planner.write
    write.choices, planner.chosen = choices, set(piece.chosen)
    planner.done.update(piece.program.nests.keys() - set(piece.stages))
    nests = piece.program.nests
    free = [n for n in piece.stages if piece.chosen.isdisjoint(s.name for s in nests[n].stages)]
    with remarks.muted():
        with varied.batch():
            variation.prepare(planner, free)
        varied.is_varying = True
        planner.schedule_nests()
        varied.is_varying = False
        with varied.batch():
            variation.finish(write, varied, free, target)
    script = varied.script(range(len(varied.directives)), piece.names)
    return Drafted(varied, script, choices.taken, choices.points, write.refusals)


def replay(piece: Piece, script: str) -> Scheduling:
    scheduling = Scheduling(piece.program)
    follow(script, scheduling, piece.names)
    return scheduling


def digest(script: str) -> str:
    return hashlib.blake2b(script.encode(), digest_size=8).hexdigest()
