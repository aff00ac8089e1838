"""Finds stages, loops and buffers by the names that directives use, and swaps nodes in the tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from plait.nest.directory import directory
from plait.nest.tree import (
    Attached,
    Buffer,
    Loop,
    Node,
    Parent,
    Path,
    Program,
    Stage,
    swapped,
    walk,
)
from plait.support.diagnostics import nearest, note
from plait.support.errors import ScheduleError


@dataclass(frozen=True)
class Placed:
    """A stage, with the nodes around it."""

    stage: Stage
    path: Path

    @property
    def root(self) -> Node:
        return self.path[0] if self.path else self.stage

    @property
    def attachment(self) -> Attached | None:
        around = (node for node in self.path if isinstance(node, Attached))
        return next((node for node in around if node.stage == self.stage.name), None)

    @property
    def loops(self) -> list[Loop]:
        """The loops that answer to the stage's name, outermost first."""
        start = self.path.index(self.attachment) if self.attachment else 0
        return [node for node in self.path[start:] if isinstance(node, Loop)]

    @property
    def context_loops(self) -> list[Loop]:
        """The source's loops that a pure stage merely stands in."""
        context = self.stage.context_variables
        loops = (node for node in self.path if isinstance(node, Loop))
        return [loop for loop in loops if not context.isdisjoint(loop.variables)]

    @property
    def own_loops(self) -> list[Loop]:
        context = self.context_loops
        return [loop for loop in self.loops if loop not in context]

    @property
    def nest(self) -> Node:
        """The node that holds all the stage's own loops."""
        return self.attachment or next(iter(self.own_loops), self.stage)

    def name_of(self, loop: Loop) -> str:
        return f"{self.stage.name}.{loop.label_for(self.stage.name)}"


@dataclass(frozen=True)
class NamedLoop:
    loop: Loop
    owner: Placed

    @property
    def name(self) -> str:
        return self.owner.name_of(self.loop)

    @property
    def path(self) -> Path:
        return self.owner.path[: self.owner.path.index(self.loop)]


def placed_stages(roots: Iterable[Node]) -> Iterator[Placed]:
    return (Placed(node, path) for node, path in walk(roots) if isinstance(node, Stage))


def name_among(owners: Iterable[Placed], loop: Loop) -> str:
    """The loop's name for the first of these stages that it answers to."""
    return next(placed.name_of(loop) for placed in owners if loop in placed.loops)


def _search(program: Program, name: str) -> Placed | None:
    if not (roots := directory(program).holders(name)):
        return None
    node, path = roots[-1], list[Parent]()
    stage = next(each for each in node.stages if each.name == name)
    while isinstance(node, Parent):
        path.append(node)
        node = next(inner for body in node.bodies for inner in body if stage in inner.stages)
    return Placed(stage, tuple(path))


def find_stage(program: Program, name: str) -> Placed:
    if placed := _search(program, name):
        return placed
    known = (stage.name for stage in program.stages if not stage.internal)
    raise ScheduleError(f"there is no stage {name!r}", notes=nearest(name, known))


def find_loop(program: Program, name: str) -> NamedLoop:
    # A stage's name may hold dots too, so every cut is tried.
    cuts = [name[:cut] for cut, character in enumerate(name) if character == "."]
    owners = [placed for cut in cuts if (placed := _search(program, cut))]
    for placed in owners:
        for loop in placed.loops:
            if placed.name_of(loop) == name:
                return NamedLoop(loop, placed)
    if owners:
        own = ", ".join(map(owners[0].name_of, owners[0].loops)) or "none"
        notes = [note(f"the loops of {owners[0].stage.name} are: {own}")]
    else:
        everywhere = (p.name_of(loop) for p in placed_stages(program.body) for loop in p.loops)
        notes = nearest(name, everywhere)
    raise ScheduleError(f"there is no loop {name!r}", notes=notes)


def find_buffer(program: Program, name: str) -> Buffer:
    if name not in program.buffers:
        raise ScheduleError(f"there is no buffer {name!r}", notes=nearest(name, program.buffers))
    return program.buffers[name]


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(1))


def fresh_name(program: Program, name: str) -> str:
    """A name that no stage or buffer has."""
    holders = directory(program).holders
    return next(n for n in _numbered(name) if n not in program.buffers and not holders(n))


def fresh_label(place: NamedLoop, label: str) -> str:
    """A label that no other loop of the stages in this one has."""
    owners = [placed for placed in placed_stages([place.owner.root]) if place.loop in placed.loops]
    taken = {loop.label_for(placed.stage.name) for placed in owners for loop in placed.loops}
    return next(name for name in _numbered(label) if name not in taken)


def replaced(program: Program, root: Node, changes: Mapping[Node, Sequence[Node]]) -> Program:
    """The program with some nodes swapped for others, all in one top-level nest."""
    at = program.body.index(root)
    body = (*program.body[:at], *swapped((root,), changes), *program.body[at + 1 :])
    return replace(program, body=body)


def with_loop(program: Program, place: NamedLoop, new: Loop) -> Program:
    return replaced(program, place.owner.root, {place.loop: [new]})


def with_buffers(program: Program, buffers: Iterable[Buffer]) -> Program:
    return replace(program, buffers={**program.buffers, **{b.name: b for b in buffers}})
