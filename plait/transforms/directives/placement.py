"""Directives that decide where a stage is computed: in its readers, or in one of their loops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from plait.nest.expr import Expr, postorder
from plait.nest.facts import Facts
from plait.nest.folding import rewrite
from plait.nest.tree import (
    Alloc,
    Attached,
    Case,
    If,
    Let,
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
    find_buffer,
    find_loop,
    find_stage,
    placed_stages,
    replaced,
)
from plait.transforms.directives.promotion import promoted

MOST_NODES = 20_000
"""How large inlining may make one stage's expression."""


def outputs(placed: Placed) -> frozenset[str]:
    """The buffers in which a stage's results end up, past its write caches."""
    return final_writes(placed.stage, placed.root.stages)


def readers(program: Program, placed: Placed) -> list[Stage]:
    buffers = outputs(placed)
    nests = (node for node in program.body if not buffers.isdisjoint(node.reads))
    stages = (stage for node in nests for stage in node.stages)
    own = placed.stage
    return [s for s in stages if s is not own and not buffers.isdisjoint(s.reads)]


def _require_movable(program: Program, placed: Placed) -> None:
    name, buffers = placed.stage.name, outputs(placed)
    if any(program.buffers[buffer].role == "result" for buffer in buffers):
        raise ScheduleError(f"{name} is a result, so all of it has to be computed and stored")
    if placed.stage.checks:
        raise ScheduleError(f"{name} makes run-time checks, so all of it has to be computed")
    if isinstance(placed.root, Case) and any(
        buffers & side[0].writes
        for side in placed.root.bodies
        if placed.stage not in side[0].stages
    ):
        raise ScheduleError(f"{name} is specialized, and its two versions share their storage")


def _allocations(program: Program, buffers: Collection[str]) -> list[Alloc]:
    """A temporary is allocated at the top level, or else in a nest that uses it."""
    near = (n for n in program.body if isinstance(n, Alloc) or not n.writes.isdisjoint(buffers))
    return [node for node, _ in walk(near) if isinstance(node, Alloc) and node.buffer in buffers]


def _without(program: Program, root: Node, gone: Collection[Node]) -> Program:
    """The program less some nodes, each of which is at the top level or in one nest."""

    def change(node: Node) -> tuple[()] | None:
        is_emptied = isinstance(node, Attached) and all(inner in gone for inner in node.body)
        return () if node in gone or is_emptied else None

    inside = {node for node, _ in walk([root])}
    return replace(program, body=edited(program.body, change, inside.__contains__))


def facts_of(stage: Stage) -> Facts:
    """What holds of a stage's axes wherever any of its expressions is evaluated."""
    terms = (term for term in stage.terms if not term.variables.isdisjoint(stage.reduction))
    return Facts.of(stage.axes, [*stage.domain, *terms])


def inline(program: Program, name: str) -> tuple[Program, None]:
    program = promoted(program, name)
    placed = find_stage(program, name)
    stage, consumers = placed.stage, readers(program, placed)
    if not stage.pure:
        raise ScheduleError(f"{name} updates memory in place, and does not just fill a temporary")
    _require_movable(program, placed)
    allocations = _allocations(program, stage.writes)
    if stage.init is not None:
        advice = note("compute_at in its reader's innermost loop keeps one element at a time")
        raise ScheduleError(f"{name} is a reduction", notes=[advice])
    untouched = [loop.variables for loop in placed.own_loops] == [(a,) for a in stage.spatial]
    if (
        not untouched
        or placed.nest.stages != (stage,)
        or any(
            loop.kind != "serial" or any(loop.peeled) or loop.prefetches
            for loop in placed.own_loops
        )
        or any(alloc.folds or alloc.pinned for alloc in allocations)
        or (placed.attachment and placed.attachment.follows)
        or any(program.buffers[buffer].layout for buffer in stage.writes)
    ):
        raise ScheduleError(f"{name} is scheduled already, and inlining would discard that")
    if stage.role != "compute" or any(consumer.role != "compute" for consumer in consumers):
        raise ScheduleError(f"{name} is a cache, or is read by one")
    if any(not set(stage.axes[: stage.context]) <= set(consumer.axes) for consumer in consumers):
        raise ScheduleError(f"{name} is read outside the loops that it stands in")
    _require_unchanged_inputs(program, stage, consumers)

    changes = {consumer: [_with_inlined(consumer, stage)] for consumer in consumers}
    for [new] in changes.values():
        if sum(1 for _ in postorder(new.expressions)) > MOST_NODES:
            raise ScheduleError(f"{new.name} would grow past {MOST_NODES:,} operations")
    program = _without(program, placed.root, {placed.nest, *allocations})
    body = edited(program.body, changes.get, lambda node: not stage.writes.isdisjoint(node.reads))
    buffers = {key: value for key, value in program.buffers.items() if key not in stage.writes}
    return replace(program, body=body, buffers=buffers), None


def _require_unchanged_inputs(program: Program, stage: Stage, consumers: list[Stage]) -> None:
    """An inlined read takes its consumer's place in the source's order, which the checker then
    takes for the truth. So nothing may write the buffer between the two places."""
    inputs = set(map(program.root, stage.reads))
    for writer in program.stages:
        if writer.pure or writer.serial < stage.serial:
            continue
        for buffer in inputs.intersection(map(program.root, writer.writes)):
            for consumer in consumers:
                shared = set(writer.axes) & set(consumer.axes) - set(stage.axes)
                if writer.role == "compute" and (writer.serial <= consumer.serial or shared):
                    raise ScheduleError(
                        f"{writer.name} may overwrite {buffer} before {consumer.name} reads it",
                        notes=[note(f"{stage.name} needs its old contents", stage.location)],
                    )


def _with_inlined(consumer: Stage, producer: Stage) -> Stage:
    facts = facts_of(consumer)

    def value_of(value: Expr) -> Callable[[Sequence[Expr]], Expr]:
        def at(indices: Sequence[Expr]) -> Expr:
            pairs = list(zip(producer.spatial, indices))
            known = {axis: index.affine for axis, index in pairs if index.affine}
            unknown = {axis: index for axis, index in pairs if axis not in known}
            return rewrite([value], values=known, computed=unknown, facts=facts)[0]

        return at

    loads = {store.buffer: value_of(store.value) for store in producer.stores}
    return consumer.rewritten(lambda roots: rewrite(roots, loads=loads, facts=facts))


def attach(loop: Loop, attached: Attached, buffers: Collection[str]) -> Loop:
    """The loop with a stage placed just before the first reader of its buffers."""
    at = next(n for n, node in enumerate(loop.body) if not node.reads.isdisjoint(buffers))
    return replace(loop, body=(*loop.body[:at], attached, *loop.body[at:]))


def compute_at(program: Program, name: str, loop_name: str) -> tuple[Program, None]:
    program = promoted(program, name)
    placed, place = find_stage(program, name), find_loop(program, loop_name)
    if placed.stage.role == "copy_out" or placed.stage.internal:
        raise ScheduleError(f"{name} has to stay where it is")
    _require_movable(program, placed)
    buffers, nest = outputs(placed), _movable_nest(placed, place)
    if place.loop in (node for node, _ in walk([nest])):
        raise ScheduleError(f"{loop_name} is one of the loops that compute {name}")
    consumers = [stage for stage in readers(program, placed) if stage not in nest.stages]
    outside = [stage for stage in consumers if stage not in place.loop.stages]
    if outside and placed.stage.pure:
        raise ScheduleError(
            f"{outside[0].name} reads it outside that loop",
            notes=[note(_legal_loops(program, consumers), outside[0].location)],
        )
    if len(outside) == len(consumers):
        raise ScheduleError(f"nothing in that loop reads {name}")
    allocations = _allocations(program, buffers) if placed.stage.pure else []
    moving = [alloc for alloc in allocations if not alloc.pinned]
    body = nest.body if isinstance(nest, Attached) else (*moving, nest)
    program = _without(program, placed.root, {nest, *moving})
    place = find_loop(program, loop_name)
    loop = attach(place.loop, Attached(name, body), buffers)
    return replaced(program, place.owner.root, {place.loop: [loop]}), None


def _movable_nest(placed: Placed, target: NamedLoop) -> Node:
    """What has to move for a stage to be computed in the target loop."""
    stage, shared = placed.stage, (*target.path, target.loop)
    apart = [node for node in (*placed.path, stage) if node not in shared]
    nest = placed.attachment or (placed.nest if stage.pure else apart[0])
    if isinstance(nest, Attached) and (nest.reuses or nest.follows):
        raise ScheduleError(f"{stage.name} is placed already, by reuse_at or reverse_compute_at")
    context = {v for axis in stage.binding[: stage.context] for v in axis.variables}
    for node in apart[: apart.index(nest)] if nest in apart else ():
        if isinstance(node, If | While | Case) or (
            isinstance(node, Loop) and context & {*node.variables}
        ):
            raise ScheduleError(
                f"{stage.name} is computed under a loop or a condition that is not around {target.name}"
            )
    top = nest.body if isinstance(nest, Attached) else (nest,)
    for inner, path in walk(top):
        if any(isinstance(node, Attached) for node in path) and not isinstance(inner, Attached):
            continue
        if isinstance(inner, Attached) and not inner.follows:
            continue
        is_alien = (
            isinstance(inner, Stage)
            and inner is not stage
            and (stage.pure or inner.writes != stage.writes)
        )
        if is_alien or isinstance(inner, Attached | If | While | Let):
            raise ScheduleError(f"the loops of {stage.name} hold other statements too")
    return nest


def store_at(program: Program, name: str, where: str) -> tuple[Program, None]:
    """`where` is a loop, or else a stage, outside whose whole nest the storage goes."""
    program = promoted(program, name)
    placed = find_stage(program, name)
    if not placed.stage.pure:
        raise ScheduleError(f"{name} updates memory in place, and does not just fill a temporary")
    _require_movable(program, placed)
    if placed.attachment and placed.attachment.reuses:
        raise ScheduleError(f"{name} is a reuse buffer, whose storage is just outside its loop")
    place = None if where in program.nests else find_loop(program, where)
    if place and place.loop not in placed.path:
        if placed.attachment:
            raise ScheduleError(f"{name} is computed outside that loop")
        program = compute_at(program, name, where)[0]
        placed = find_stage(program, name)
    old = _allocations(program, outputs(placed))
    new = tuple(replace(alloc, pinned=True) for alloc in old)
    program = _without(program, placed.root, old)
    if place is None:
        root = find_stage(program, name).root
        return replaced(program, root, {root: (*new, root)}), None
    place = find_loop(program, where)
    loop = replace(place.loop, body=(Attached(name, new), *place.loop.body))
    return replaced(program, place.owner.root, {place.loop: [loop]}), None


def fold(program: Program, name: str, axis: int, size: int) -> tuple[Program, None]:
    buffer = find_buffer(program, name)
    if buffer.role != "temporary":
        raise ScheduleError(f"the {buffer.role} {name} has to be kept whole")
    if not 0 <= axis < len(buffer.shape) or size < 1:
        raise ScheduleError(f"the axis must be below {len(buffer.shape)}, and the size positive")
    if buffer.layout is not None and (buffer.shape[axis].value or 0) < size:
        raise ScheduleError(f"the layout of {name} does not reach that far")
    [alloc] = _allocations(program, [name])
    folded = replace(alloc, folds=(*(dict(alloc.folds) | {axis: size}).items(),))
    return replace(program, body=edited(program.body, {alloc: [folded]}.get)), None


def _legal_loops(program: Program, consumers: Sequence[Stage]) -> str:
    first = find_stage(program, consumers[0].name)
    shared = [n for n in first.path if isinstance(n, Loop) and set(consumers) <= set(n.stages)]
    owners = list(placed_stages([first.root]))
    names = [next(p.name_of(loop) for p in owners if loop in p.loops) for loop in shared]
    if names:
        return f"the loops around all its readers are: {', '.join(names)}"
    return f"no loop is around all of {', '.join(stage.name for stage in consumers)}"
