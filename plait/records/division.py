"""Divides a program into kernels as the automatic scheduler does, and schedules it by scripts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from plait.autoschedule import planner_for
from plait.autoschedule.planner import Step
from plait.nest.tree import Alloc, Node, Program
from plait.records.pieces import Piece, cut_out
from plait.records.scripts import Traced, follow
from plait.support import remarks
from plait.support.diagnostics import Diagnostic, note
from plait.support.errors import PlaitError
from plait.targets import Target
from plait.transforms.directives import Scheduling


class Part(NamedTuple):
    piece: Piece
    automatic: str
    """The script of its automatic schedule."""
    at_load: bool
    """Whether it needs only constants, and so takes no time in a call."""


@dataclass
class _Group:
    nests: set[Node]
    places: list[int] = field(default_factory=list)


class Division:
    def __init__(self, start: Scheduling, target: Target) -> None:
        self._remarks: list[Diagnostic] = []
        self._automatic = traced = Traced(start)
        planner = planner_for(traced, target)
        with remarks.listening(self._remarks.append):
            planner.run()
        steps, end = planner.steps, len(traced.directives)
        self._span = range(steps[0].directives.start, steps[-1].directives.stop) if steps else None
        program = traced.before(self._span.start if self._span is not None else end)
        self.parts: list[Part] = []
        """From the program's last to its first."""
        for group in _with_feeders(_groups(traced, steps, program), program, planner.constants):
            piece = cut_out(program, group.nests, planner.constants, planner.chosen)
            writes = [name for nest in group.nests for name in nest.writes]
            at_load = planner.constants.issuperset(writes) and bool(writes)
            self.parts.append(Part(piece, traced.script(group.places, piece.names), at_load))

    def scheduled(self, scripts: Mapping[str, str]) -> Scheduling:
        """The whole schedule: a script for each kernel whose key is there, else the automatic."""
        traced, replaced = self._automatic, set[str]()
        if self._span is None or all(part.piece.key not in scripts for part in self.parts):
            scheduling = traced.copy()
        else:
            first = self._span.start
            scheduling = Scheduling(traced.before(first), traced.directives[:first])
            scheduling.source = traced.source
            for piece, automatic, _ in self.parts:
                if piece.key in scripts and _tried(scripts[piece.key], scheduling, piece):
                    replaced.update(piece.stages)
                else:
                    follow(automatic, scheduling, piece.names)
            scheduling.apply_all(traced.directives[self._span.stop :])
        for remark in self._remarks:
            if not isinstance(remark, remarks.StageRemark) or replaced.isdisjoint(remark.stages):
                remarks.emit(remark)
        return scheduling


def _tried(script: str, scheduling: Scheduling, piece: Piece) -> bool:
    try:
        follow(script, scheduling, piece.names)
    except PlaitError as error:
        stage = piece.program.nests[piece.stages[-1]].stages[-1]
        message = f"{stage.name} keeps its automatic schedule, since the recorded one was refused"
        reason = note(error.diagnostic.message)
        remarks.emit(Diagnostic(message, stage.location, "warning", (reason,)))
        return False
    return True


def _groups(traced: Traced, steps: list[Step], program: Program) -> list[_Group]:
    """The nests that each step changed. Steps that changed the same one are joined."""
    groups: list[_Group] = []
    for stage, places in steps:
        gone = set(traced.before(places.start).body).difference(traced.before(places.stop).body)
        names = {
            stage,
            *(s.name for node in gone if not isinstance(node, Alloc) for s in node.stages),
        }
        group = _Group({program.nests[name] for name in names if name in program.nests}, [*places])
        for earlier in [each for each in groups if not each.nests.isdisjoint(group.nests)]:
            groups.remove(earlier)
            group = _Group(earlier.nests | group.nests, sorted(earlier.places + group.places))
        groups.append(group)
    return groups


def _with_feeders(groups: list[_Group], program: Program, constants: set[str]) -> list[_Group]:
    """A padding or a copy that one kernel alone reads is part of it, and may be tuned into it."""
    kept: list[_Group] = []
    for group in groups:
        stage, *others = (stage for nest in group.nests for stage in nest.stages)
        is_private = all(program.buffers[name].role == "temporary" for name in stage.writes)
        is_copy = stage.pure and not (others or stage.reduction or stage.writes <= constants)
        readers = {node for node in program.body if not stage.writes.isdisjoint(node.reads)}
        home = next((each for each in kept if readers and readers <= each.nests), None)
        if home and is_private and is_copy:
            home.nests |= group.nests
            home.places += group.places
        else:
            kept.append(group)
    return kept
