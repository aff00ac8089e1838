"""What became of each stage: where it runs and how, and what the scheduler said about it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from plait.dialects.loop import BINDINGS
from plait.lowering.load_time import phases
from plait.nest.tree import Loop, Parent, Program, Stage
from plait.support.diagnostics import Location
from plait.support.remarks import StageRemark
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import Placed, placed_stages

_DONE = {"parallel": "threaded", "vector": "vectorized", "unroll": "unrolled"} | {
    axis: f"bound to {axis}" for axis in BINDINGS
}


class Group(NamedTuple):
    """The top-level nest that a stage is part of."""

    position: int
    title: str
    number: int = 0
    """Counts, from 1, the nests that each call runs."""


_NOWHERE = Group(-1, "removed")


@dataclass
class Story:
    name: str
    location: Location | None
    inputs: list[str]
    """The stages whose values it reads."""
    kernel: Group = _NOWHERE
    inlined: bool = False
    statements: set[str] = field(default_factory=set)
    """The stages of the scheduled tree that do its work: itself and its caches, or its hosts."""
    facts: list[str] = field(default_factory=list)
    reasons: list[StageRemark] = field(default_factory=list)


def stories(scheduling: Scheduling, reasons: Iterable[StageRemark]) -> dict[str, Story]:
    """For the source's stages, and then for those that directives added, caches aside."""
    source, program = scheduling.source, scheduling.program
    placed = {p.stage.name: p for p in placed_stages(program.body) if p.stage.role != "init"}
    told: dict[str, Story] = {}
    for version in (source, program):
        inputs = _inputs(version)
        for stage in filter(_is_told, version.stages):
            story = told.setdefault(stage.name, Story(stage.name, stage.location, []))
            added = [n for n in inputs[stage.name] if version is source or n not in source.nests]
            known = story.inputs if stage.name in source.nests else inputs[stage.name]
            story.inputs = list(dict.fromkeys([*known, *added]))

    groups = _groups(derive(program))
    for story in (story for story in told.values() if story.name in placed):
        here = placed[story.name]
        story.kernel = groups[story.name]
        story.statements = {story.name, *_caches(here.stage, program)}
        story.facts = [*_facts(here, story.kernel, program)]
    _tell_inlined(source, told, placed, groups)
    for reason in reasons:
        for story in (told[name] for name in reason.stages if name in told):
            if all(reason.finding != other.finding for other in story.reasons):
                story.reasons.append(reason)
    return told


def _is_told(stage: Stage) -> bool:
    return not stage.internal and not stage.is_copy


def _inputs(program: Program) -> dict[str, list[str]]:
    """For each stage, the last writers of what it reads. Caches and scalars are seen through."""
    writers: dict[str, list[str]] = {}
    found: dict[str, list[str]] = defaultdict(list)
    for stage in program.stages:
        read = (name for buffer in sorted(stage.reads) for name in writers.get(buffer, ()))
        found[stage.name] += (name for name in dict.fromkeys(read) if name != stage.name)
        for buffer in stage.writes:
            writers[buffer] = [stage.name] if _is_told(stage) else found[stage.name][:]
    return found


def _groups(program: Program) -> dict[str, Group]:
    once, numbers, found = set(phases(program).once), count(1), {}
    for position, node in enumerate(program.body):
        if node in once:
            group = Group(-1, "once, at load")
        elif isinstance(node, Parent) and any(
            _is_told(s) and s.role != "init" for s in node.stages
        ):
            number = next(numbers)
            group = Group(position, f"kernel {number}", number)
        else:
            group = Group(position, "outside any loop")
        found |= dict.fromkeys((stage.name for stage in node.stages), group)
    return found


def _caches(stage: Stage, program: Program) -> Iterator[str]:
    """A cache's buffer and the stage that copies it have one name."""
    for name in sorted(stage.reads | stage.writes):
        while source := program.buffers[name].caches:
            yield name
            name = source


def _facts(placed: Placed, group: Group, program: Program) -> Iterator[str]:
    stage, loops = placed.stage, [node for node in placed.path if isinstance(node, Loop)]
    own = placed.loops
    hosts = [loop for loop in loops if loop not in own]

    def name(loop: Loop) -> str:
        return placed.name_of(loop) if loop in own else loop.name

    where = f"in {group.title}" if group.number else group.title
    yield f"computed at {name(hosts[-1])}, {where}" if hosts else f"computed {where}"
    for kind, done in _DONE.items():
        if marked := [name(loop) for loop in loops if loop.kind == kind]:
            yield f"{done} along {', '.join(marked)}"
    for buffer in sorted(stage.reads | stage.writes):
        if program.buffers[buffer].caches:
            verb = "writes" if buffer in stage.writes else "reads"
            yield f"{verb} {program.root(buffer)} through the cache {buffer}"
    if stage.name in program.reordered:
        yield "reordered: its float reduction may round differently from the source's"


def _tell_inlined(
    source: Program,
    told: Mapping[str, Story],
    placed: Mapping[str, Placed],
    groups: Mapping[str, Group],
) -> None:
    """An inlined stage's hosts are its readers, or theirs where they are inlined too."""
    hosts: dict[str, set[str]] = defaultdict(set)
    order = {name: position for position, name in enumerate(placed)}
    for stage in reversed(source.stages):
        inside = {stage.name}
        if stage.name not in placed:
            inside = set[str]().union(*(hosts[buffer] for buffer in stage.writes))
            if story := told.get(stage.name):
                _tell_hosts(story, sorted(inside, key=order.__getitem__), groups)
        for buffer in stage.reads:
            hosts[buffer] |= inside


def _tell_hosts(story: Story, hosts: Sequence[str], groups: Mapping[str, Group]) -> None:
    story.inlined, story.statements = True, set(hosts)
    story.kernel = groups[hosts[0]] if hosts else _NOWHERE
    story.facts = [f"inlined into {', '.join(hosts)}" if hosts else "removed: nothing reads it"]
