"""Directives that join sibling nests or part them: merge, fission and reverse_compute_at."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from plait.nest.affine import Affine
from plait.nest.threads import allocated_in
from plait.nest.tree import (
    Alloc,
    Attached,
    Let,
    Loop,
    Node,
    Path,
    Program,
    Range,
    Stage,
    swapped,
    walk,
    with_bodies,
)
from plait.support.errors import ScheduleError
from plait.support.names import Names
from plait.transforms.directives.lookup import (
    NamedLoop,
    Placed,
    find_loop,
    find_stage,
    placed_stages,
    replaced,
)
from plait.transforms.directives.loops import rebound, require_alike
from plait.transforms.directives.placement import allocations_of, outputs, readers, statements_in
from plait.transforms.directives.storage import store_at


def _brought_together(
    program: Program, path: Path, first: Node, second: Node, both: Node
) -> Program:
    """Put `both` in the place of two siblings. What stood between goes before it or after it."""
    bodies = path[-1].bodies if path else (program.body,)
    side = next((n for n, body in enumerate(bodies) if first in body and second in body), None)
    if side is None or bodies[side].index(first) > bodies[side].index(second):
        raise ScheduleError("they must stand in the same loop, the first before the second")
    body = bodies[side]
    start, end = body.index(first), body.index(second)
    before: list[Node] = []
    after: list[Node] = []
    for node in body[start + 1 : end]:
        follows = any(_depends(node, earlier) for earlier in (first, *after))
        (after if follows else before).append(node)
    for node in after:
        if isinstance(node, Let) or _depends(second, node):
            names = [stage.name for stage in node.stages if not stage.internal]
            raise ScheduleError(
                f"{[*names, 'a run-time check or size'][0]} has to come between them"
            )
    new = (*body[:start], *before, both, *after, *body[end + 1 :])
    if not path:
        return replace(program, body=new)
    parent = with_bodies(path[-1], [new if n == side else b for n, b in enumerate(bodies)])
    return replaced(program, path[0], {path[-1]: [parent]})


def _depends(later: Node, earlier: Node) -> bool:
    """What a check protects cannot be told from what it reads, so all that follows may need it."""
    if later.stages and any(stage.checks for stage in earlier.stages):
        return True
    return bool(later.reads & earlier.writes or later.writes & (earlier.reads | earlier.writes))


def merge(program: Program, first_name: str, second_name: str) -> tuple[Program, str]:
    first, second = find_loop(program, first_name), find_loop(program, second_name)
    a, b = first.loop, second.loop
    if a is b or first.path != second.path:
        raise ScheduleError("they must be two loops that stand directly in the same loop")
    if any(all(stage.internal for stage in loop.stages) for loop in (a, b)):
        raise ScheduleError("run-time checks keep their own loops")
    if len(a.ranges) != len(b.ranges):
        raise ScheduleError("they must be fused from as many loops")
    require_alike([first, second])
    body = rebound(b.body, {old: Affine.of(new) for old, new in zip(b.variables, a.variables)})
    aliases = tuple((stage.name, b.label_for(stage.name)) for stage in b.stages)
    both = replace(a, body=(*a.body, *body), aliases=(*a.aliases, *aliases))
    return _brought_together(program, first.path, a, b, both), first.name


def fission(program: Program, loop_name: str, name: str) -> tuple[Program, tuple[str, str]]:
    place, placed = find_loop(program, loop_name), find_stage(program, name)
    if place.loop not in placed.loops:
        raise ScheduleError(f"{loop_name} is not a loop of {name}")
    cut = placed.path[placed.path.index(place.loop) :]
    if not all(isinstance(node, Loop) for node in cut):
        raise ScheduleError(f"{name} runs under a condition inside that loop")
    taken = (v for node, _ in walk(program.body) if isinstance(node, Loop) for v in node.variables)
    head, tail = _cut(place.loop, (*cut[1:], placed.stage), Names(taken))
    if tail is None:
        raise ScheduleError(f"nothing comes after {name} in that loop")
    program = replaced(program, placed.root, {place.loop: [head, tail]})
    owners = (other for other in placed_stages([tail]) if tail in other.loops)
    later = min(owners, key=lambda other: other.stage.internal)
    return program, (placed.name_of(head), later.name_of(tail))


def _cut(loop: Loop, inside: Sequence[Node], variables: Names) -> tuple[Loop, Loop | None]:
    """The loop up to the last node of `inside`, and a copy of it with the rest."""
    at, holder = loop.body.index(inside[0]), inside[0]
    head, tail = _cut(holder, inside[1:], variables) if isinstance(holder, Loop) else (holder, None)
    nodes = [*loop.body[:at], head, *([tail] if tail else []), *loop.body[at + 1 :]]
    early = {node for node in nodes[: at + 1] if not isinstance(node, Attached | Alloc)}
    if all(node in early or isinstance(node, Attached | Alloc) for node in nodes):
        return replace(loop, body=tuple(nodes)), None
    if any(isinstance(node, Let) for node in early):
        raise ScheduleError("both parts could need a size that is computed inside the loop")
    # What is attached or allocated goes with the part that uses it.
    while added := [n for n in nodes if n not in early and _serves(n, early)]:
        early.update(added)
    new = {variable: variables.claim(f"{variable}/rest") for variable in loop.variables}
    rest = rebound(
        tuple(n for n in nodes if n not in early), {v: Affine.of(n) for v, n in new.items()}
    )
    second = replace(loop, ranges=tuple(map(Range, new.values())), body=rest)
    return replace(loop, body=tuple(node for node in nodes if node in early)), second


def _serves(node: Node, others: set[Node]) -> bool:
    if not isinstance(node, Attached | Alloc):
        return False
    held = allocated_in(node)
    if isinstance(node, Attached) and node.follows:
        return any(stage.name == node.follows for other in others for stage in other.stages)
    own = [
        stage for stage in node.stages if isinstance(node, Attached) and stage.name == node.stage
    ]
    held.update(*(stage.reads if stage.role == "copy_out" else node.writes for stage in own))
    return any(not held.isdisjoint(other.reads | other.writes) for other in others)


def reverse_compute_at(program: Program, name: str, loop_name: str) -> tuple[Program, None]:
    placed, place = find_stage(program, name), find_loop(program, loop_name)
    stage, producer = placed.stage, place.owner
    produced = outputs(producer)
    if producer.stage is stage or {program.root(b) for b in stage.reads}.isdisjoint(produced):
        raise ScheduleError(f"{name} does not read what {producer.stage.name} writes")
    if placed.attachment or producer.attachment or stage.role != "compute" or stage.internal:
        raise ScheduleError("both stages must still have nests of their own")
    shared = tuple(node for node in placed.path if node in producer.path)
    if place.loop in shared:
        raise ScheduleError(f"{name} is inside that loop already")
    nest, host = (*placed.path, stage)[len(shared)], producer.path[len(shared)]
    around = (*placed.path[len(shared) :], *place.path[len(shared) :])
    if not all(isinstance(node, Loop) for node in around):
        raise ScheduleError("one of them runs under a condition that the other does not")
    if any(other is not stage for other in statements_in(nest)):
        raise ScheduleError(f"the loops of {name} hold other statements too")
    attached = Attached(name, (nest,), follows=producer.stage.name)
    loop = replace(place.loop, body=(*place.loop.body, attached))
    [both] = swapped((host,), {place.loop: [loop]})
    shrinks = _is_used_at_once(program, producer, stage, place)
    program = _brought_together(program, shared, host, nest, both)
    return store_at(program, producer.stage.name, loop_name) if shrinks else (program, None)


def _is_used_at_once(program: Program, producer: Placed, consumer: Stage, at: NamedLoop) -> bool:
    """Whether the producer's storage can go into the loop too, as nothing needs it afterwards."""
    stage, produced = producer.stage, outputs(producer)
    allocations = allocations_of(program, produced)
    outside = {v for node in (*at.path, at.loop) if isinstance(node, Loop) for v in node.variables}
    return (
        stage.pure
        and produced == stage.writes
        and len(allocations) == len(produced)
        and not any(alloc.pinned for alloc in allocations)
        and outside.isdisjoint(stage.term_variables)
        and readers(program, producer) == [consumer]
        and len({a.indices for a in consumer.accesses if a.buffer in produced}) == 1
        and not consumer.reduction
    )
