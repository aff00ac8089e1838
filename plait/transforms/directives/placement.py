"""compute_at, and what all the directives that move a stage have in common."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from plait.nest.directory import directory
from plait.nest.tree import (
    Alloc,
    Attached,
    Body,
    Case,
    If,
    Loop,
    Node,
    Program,
    Stage,
    While,
    edited,
    walk,
)
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.transforms.derive.regions import final_writes
from plait.transforms.directives.lookup import (
    NamedLoop,
    Placed,
    find_loop,
    find_stage,
    name_among,
    placed_stages,
    with_loop,
)
from plait.transforms.directives.promotion import promoted


def outputs(placed: Placed) -> frozenset[str]:
    """The buffers in which a stage's results end up, past its write caches."""
    return final_writes(placed.stage, placed.root.stages)


def readers(program: Program, placed: Placed) -> list[Stage]:
    buffers = outputs(placed)
    stages = (stage for node in directory(program).users(buffers) for stage in node.stages)
    own = placed.stage
    return [s for s in stages if s is not own and not buffers.isdisjoint(s.reads)]


def require_movable(program: Program, placed: Placed) -> None:
    name, buffers = placed.stage.name, outputs(placed)
    if any(program.buffers[buffer].role == "result" for buffer in buffers):
        raise ScheduleError(f"{name} is a result, so all of it has to be computed and stored")
    if placed.stage.checks:
        raise ScheduleError(f"{name} makes run-time checks, so all of it has to be computed")
    sides = placed.root.bodies if isinstance(placed.root, Case) else ()
    if sum(any(not buffers.isdisjoint(node.writes) for node in side) for side in sides) > 1:
        raise ScheduleError(f"{name} is specialized, and its two versions share their storage")


def find_pure(program: Program, name: str) -> tuple[Program, Placed]:
    """A stage that only fills a temporary, and the program in which it is marked so."""
    program = promoted(program, name)
    placed = find_stage(program, name)
    if not placed.stage.pure or placed.stage.internal:
        raise ScheduleError(f"{name} updates memory in place, and does not just fill a temporary")
    require_movable(program, placed)
    return program, placed


def allocations_of(program: Program, buffers: Collection[str]) -> list[Alloc]:
    """A temporary is allocated at the top level, or else in a nest that uses it."""
    near = directory(program).users(buffers)
    return [node for node, _ in walk(near) if isinstance(node, Alloc) and node.buffer in buffers]


def without(program: Program, root: Node, gone: Collection[Node]) -> Program:
    """The program less some nodes, each of which is at the top level or in one nest."""
    found = directory(program)
    changes = {node: pruned(node, gone) for node in (root, *gone) if node in found}
    return replace(program, body=found.spliced(changes))


def pruned(root: Node, gone: Collection[Node]) -> Body:
    def change(node: Node) -> tuple[()] | None:
        is_emptied = isinstance(node, Attached) and all(inner in gone for inner in node.body)
        return () if node in gone or is_emptied else None

    return edited((root,), change)


def attach(loop: Loop, attached: Attached, buffers: Collection[str]) -> Loop:
    """The loop with a stage placed just before the first reader of its buffers."""
    at = next(n for n, node in enumerate(loop.body) if not node.reads.isdisjoint(buffers))
    return replace(loop, body=(*loop.body[:at], attached, *loop.body[at:]))


def compute_at(program: Program, name: str, loop_name: str) -> tuple[Program, None]:
    program = promoted(program, name)
    placed, place = find_stage(program, name), find_loop(program, loop_name)
    if placed.stage.role == "copy_out" or placed.stage.internal:
        raise ScheduleError(f"{name} has to stay where it is")
    require_movable(program, placed)
    buffers, nest = outputs(placed), _movable_nest(placed, place)
    if place.loop in (node for node, _ in walk([nest])):
        raise ScheduleError(f"{loop_name} is one of the loops that compute {name}")
    consumers = [stage for stage in readers(program, placed) if stage not in nest.stages]
    outside = [stage for stage in consumers if stage not in place.loop.stages]
    if outside and placed.stage.pure and outside[0].internal:
        raise ScheduleError(
            "its values are checked, as indices or conditions, before that loop starts",
            notes=[
                note(f"inline({name!r}) computes them where they are used", outside[0].location)
            ],
        )
    if outside and placed.stage.pure:
        raise ScheduleError(
            f"{outside[0].name} reads it outside that loop",
            notes=[note(_legal_loops(program, consumers), outside[0].location)],
        )
    if len(outside) == len(consumers):
        raise ScheduleError(f"nothing in that loop reads {name}")
    allocations = allocations_of(program, buffers) if placed.stage.pure else []
    moving = [alloc for alloc in allocations if not alloc.pinned]
    body = nest.body if isinstance(nest, Attached) else (*moving, nest)
    program = without(program, placed.root, {nest, *moving})
    place = find_loop(program, loop_name)
    loop = attach(place.loop, Attached(name, body), buffers)
    return with_loop(program, place, loop), None


def _movable_nest(placed: Placed, target: NamedLoop) -> Node:
    """What has to move for a stage to be computed in the target loop."""
    stage, shared = placed.stage, (*target.path, target.loop)
    apart = [node for node in (*placed.path, stage) if node not in shared]
    nest = placed.attachment or (placed.nest if stage.pure else apart[0])
    if isinstance(nest, Attached) and (nest.reuses or nest.follows):
        raise ScheduleError(f"{stage.name} is placed already, by reuse_at or reverse_compute_at")
    for node in apart[: apart.index(nest)] if nest in apart else ():
        if isinstance(node, If | While | Case) or node in placed.context_loops:
            raise ScheduleError(f"a loop or branch around {stage.name} is not around {target.name}")
    others = (other for other in statements_in(nest) if other is not stage)
    # The statements of an explicit loop may move together, as an initialisation and a sum do.
    if any(stage.pure or not isinstance(s, Stage) or s.writes != stage.writes for s in others):
        raise ScheduleError(f"the loops of {stage.name} hold other statements too")
    return nest


def statements_in(nest: Node) -> Iterator[Node]:
    """What a nest does of its own, leaving out its loops and the producers attached in them."""
    if not isinstance(nest, Loop | Attached):
        yield nest
        return
    for node in nest.body:
        if not isinstance(node, Alloc | Attached) or (isinstance(node, Attached) and node.follows):
            yield from statements_in(node)


def _legal_loops(program: Program, consumers: Sequence[Stage]) -> str:
    first = find_stage(program, consumers[0].name)
    shared = [n for n in first.path if isinstance(n, Loop) and set(consumers) <= set(n.stages)]
    owners = list(placed_stages([first.root]))
    names = [name_among(owners, loop) for loop in shared]
    if names:
        return f"the loops around all its readers are: {', '.join(names)}"
    return f"no loop is around all of {', '.join(stage.name for stage in consumers)}"
