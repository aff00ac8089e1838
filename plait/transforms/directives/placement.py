"""Directives that decide where a stage is computed: in its readers, or in one of their loops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from plait.nest.expr import Expr, postorder
from plait.nest.facts import Facts
from plait.nest.folding import rewrite
from plait.nest.tree import Alloc, Attached, If, Loop, Node, Program, Stage, While, edited, walk
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import (
    Placed,
    find_loop,
    find_stage,
    placed_stages,
    replaced,
)

MOST_NODES = 20_000
"""How large inlining may make one stage's expression."""


def outputs(placed: Placed) -> frozenset[str]:
    """The buffers in which a pure stage's results end up, past its write caches."""
    found = placed.stage.writes
    for stage in placed.nest.stages:
        if stage.role == "copy_out" and stage.reads <= found:
            found = stage.writes
    return found


def readers(program: Program, placed: Placed) -> list[Stage]:
    buffers, own = outputs(placed), placed.nest.stages
    nests = (node for node in program.body if not buffers.isdisjoint(node.reads))
    stages = (stage for node in nests for stage in node.stages)
    return [s for s in stages if not buffers.isdisjoint(s.reads) and s not in own]


def _movable(program: Program, name: str) -> Placed:
    placed = find_stage(program, name)
    if not placed.stage.pure:
        raise ScheduleError(f"{name} updates memory in place, so it has to run where it stands")
    if any(program.buffers[buffer].role == "result" for buffer in outputs(placed)):
        raise ScheduleError(f"{name} is a result, so all of it has to be computed and stored")
    if placed.stage.checks:
        raise ScheduleError(f"{name} makes run-time checks, so all of it has to be computed")
    return placed


def _removed(program: Program, placed: Placed) -> Program:
    """The program without a stage's nest and allocations."""
    buffers, nest = outputs(placed), placed.nest

    def change(node: Node) -> tuple[()] | None:
        return () if node is nest or (type(node) is Alloc and node.buffer in buffers) else None

    return replace(program, body=edited(program.body, change, lambda node: node in placed.path))


def facts_of(stage: Stage) -> Facts:
    """What holds of a stage's axes wherever any of its expressions is evaluated."""
    terms = (term for term in stage.terms if not term.variables.isdisjoint(stage.reduction))
    return Facts.of(stage.axes, [*stage.domain, *terms])


def inline(program: Program, name: str) -> tuple[Program, None]:
    placed = _movable(program, name)
    stage, consumers = placed.stage, readers(program, placed)
    if stage.init is not None:
        advice = note("compute_at in its reader's innermost loop keeps one element at a time")
        raise ScheduleError(f"{name} is a reduction", notes=[advice])
    untouched = [loop.variables for loop in placed.own_loops] == [(a,) for a in stage.spatial]
    if (
        not untouched
        or placed.nest.stages != (stage,)
        or any(loop.kind != "serial" for loop in placed.own_loops)
        or any(program.buffers[buffer].layout for buffer in stage.writes)
    ):
        raise ScheduleError(f"{name} is scheduled already, and inlining would discard that")
    if stage.role != "compute" or any(consumer.role != "compute" for consumer in consumers):
        raise ScheduleError(f"{name} is a cache, or is read by one")
    _require_unchanged_inputs(program, stage, consumers)

    changes = {consumer: [_with_inlined(consumer, stage)] for consumer in consumers}
    for [new] in changes.values():
        if sum(1 for _ in postorder(new.expressions)) > MOST_NODES:
            raise ScheduleError(f"{new.name} would grow past {MOST_NODES:,} operations")
    program = _removed(program, placed)
    body = edited(program.body, changes.get, lambda node: not stage.writes.isdisjoint(node.reads))
    buffers = {key: value for key, value in program.buffers.items() if key not in stage.writes}
    return replace(program, body=body, buffers=buffers), None


def _require_unchanged_inputs(program: Program, stage: Stage, consumers: list[Stage]) -> None:
    """An inlined read takes its consumer's place in the source's order, which the checker then
    takes for the truth. So nothing may write the buffer between the two places."""

    def root(buffer: str) -> str:
        return root(source) if (source := program.buffers[buffer].caches) else buffer

    inputs = set(map(root, stage.reads))
    for writer in program.stages:
        if writer.pure or writer.serial < stage.serial:
            continue
        for buffer in inputs.intersection(map(root, writer.writes)):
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
    placed, place = _movable(program, name), find_loop(program, loop_name)
    buffers, nest = outputs(placed), placed.nest
    if any(node is place.loop for node, _ in walk([nest])):
        raise ScheduleError(f"{loop_name} is one of the loops that compute {name}")
    consumers = readers(program, placed)
    if outside := [stage for stage in consumers if stage not in place.loop.stages]:
        raise ScheduleError(
            f"{outside[0].name} reads it outside that loop",
            notes=[note(_legal_loops(program, consumers), outside[0].location)],
        )
    if not consumers:
        raise ScheduleError(f"nothing reads {name}")
    context = {v for axis in placed.stage.binding[: placed.stage.context] for v in axis.variables}
    within = placed.path[placed.path.index(place.loop) + 1 :] if place.loop in placed.path else ()
    if any(isinstance(node, Loop) and not context.isdisjoint(node.variables) for node in within):
        raise ScheduleError(f"{name} has new values in each trip of a loop inside {loop_name}")
    if any(isinstance(node, If | While) for node in within):
        raise ScheduleError(f"{name} is computed under a condition inside {loop_name}")
    body = nest.body if isinstance(nest, Attached) else (*map(Alloc, sorted(buffers)), nest)
    program = _removed(program, placed)
    place = find_loop(program, loop_name)
    loop = attach(place.loop, Attached(name, body), buffers)
    return replaced(program, place.owner.root, {place.loop: [loop]}), None


def _legal_loops(program: Program, consumers: Sequence[Stage]) -> str:
    first = find_stage(program, consumers[0].name)
    shared = [n for n in first.path if isinstance(n, Loop) and set(consumers) <= set(n.stages)]
    owners = list(placed_stages([first.root]))
    names = [next(p.name_of(loop) for p in owners if loop in p.loops) for loop in shared]
    if names:
        return f"the loops around all its readers are: {', '.join(names)}"
    return f"no loop is around all of {', '.join(stage.name for stage in consumers)}"
