"""inline: computes a stage wherever it is read, and stores none of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from plait.nest.directory import directory
from plait.nest.expr import Expr, postorder
from plait.nest.folding import at_indices, rewrite
from plait.nest.tree import Alloc, Program, Stage, swapped
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import Placed
from plait.transforms.directives.placement import allocations_of, find_pure, pruned, readers

MOST_NODES = 20_000
"""How large inlining may make one stage's expression."""

MOST_NESTING = 32
"""How deeply it may nest choices and gathers, each of which is a level of the generated code."""


def inline(program: Program, name: str) -> tuple[Program, None]:
    program, placed = find_pure(program, name)
    stage, consumers = placed.stage, readers(program, placed)
    allocations = allocations_of(program, stage.writes)
    if stage.init is not None:
        advice = note("compute_at in its reader's innermost loop keeps one element at a time")
        raise ScheduleError(f"{name} is a reduction", notes=[advice])
    if stage.role != "compute" or _is_scheduled(program, placed, allocations):
        raise ScheduleError(f"{name} is scheduled already, and inlining would discard that")
    if any(not set(stage.axes[: stage.context]) <= set(consumer.axes) for consumer in consumers):
        raise ScheduleError(f"{name} changes in loops that a cache of it does not follow")
    _require_unchanged_inputs(program, stage, consumers)

    changes = {consumer: [_with_inlined(consumer, stage)] for consumer in consumers}
    for [new] in changes.values():
        _require_modest(new)
    found, gone = directory(program), {placed.nest, *allocations}
    users = found.users(stage.writes)
    body = found.spliced({node: swapped(pruned(node, gone), changes) for node in users})
    buffers = dict(program.buffers)
    for buffer in [buffer for buffer in buffers.values() if buffer.caches in stage.writes]:
        buffers[buffer.name] = replace(buffer, caches=None)
    for written in stage.writes:
        del buffers[written]
    return replace(program, body=body, buffers=buffers), None


def _require_modest(stage: Stage) -> None:
    depths: dict[Expr, int] = {}
    for expr in postorder(stage.expressions):
        nests = expr.op in ("if", "load")
        depths[expr] = max(map(depths.__getitem__, expr.args), default=0) + nests
    if len(depths) > MOST_NODES:
        raise ScheduleError(f"{stage.name} would grow past {MOST_NODES:,} operations")
    if max(depths.values(), default=0) > MOST_NESTING:
        raise ScheduleError(f"{stage.name} would nest more than {MOST_NESTING} choices and gathers")


def _is_scheduled(program: Program, placed: Placed, allocations: Sequence[Alloc]) -> bool:
    stage, loops = placed.stage, placed.own_loops
    return bool(
        [loop.variables for loop in loops] != [(axis,) for axis in stage.spatial]
        or placed.nest.stages != (stage,)
        or stage.nontemporal
        or any(loop.kind != "serial" or any(loop.peeled) or loop.prefetches for loop in loops)
        or any(alloc.folds or alloc.pinned for alloc in allocations)
        or any(program.buffers[buffer].layout for buffer in stage.writes)
        or (placed.attachment and (placed.attachment.follows or placed.attachment.reuses))
    )


def _require_unchanged_inputs(program: Program, stage: Stage, consumers: list[Stage]) -> None:
    """An inlined read takes its consumer's place in the source's order, which the checker then
    takes for the truth. So nothing may write the buffer between the two places."""
    inputs = set(map(program.root, stage.reads))
    for writer in (each for node in directory(program).updaters() for each in node.stages):
        # A writer that shares a loop with the stage may come after it in a later trip.
        is_done = writer.serial < stage.serial and set(writer.axes).isdisjoint(stage.spatial)
        if writer.pure or is_done:
            continue
        for buffer in inputs.intersection(map(program.root, writer.writes)):
            for consumer in consumers:
                shared = set(writer.axes) & set(consumer.axes) - set(stage.axes[: stage.context])
                if writer.role == "compute" and (writer.serial <= consumer.serial or shared):
                    raise ScheduleError(
                        f"{writer.name} may overwrite {buffer} before {consumer.name} reads it",
                        notes=[note(f"{stage.name} needs its old contents", stage.location)],
                    )


def _with_inlined(consumer: Stage, producer: Stage) -> Stage:
    """A cache of the producer becomes an ordinary stage, which computes what it copied."""

    def value_at(value: Expr, indices: Sequence[Expr]) -> Expr:
        return at_indices([value], producer.spatial, indices, consumer.facts)[0]

    loads = {store.buffer: partial(value_at, store.value) for store in producer.stores}
    stage = consumer.rewritten(partial(rewrite, loads=loads, facts=consumer.facts))
    return replace(stage, role="compute")
