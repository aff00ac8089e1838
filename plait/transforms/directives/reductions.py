"""rfactor: gives each trip of a reduction loop a partial result, and joins those afterwards.

total[i] = sum over (ko, ki) of x[i, 16 * ko + ki]        and rfactor(ki) give

total_partial[i, ki] = sum over ko of x[i, 16 * ko + ki]
total[i] = sum over ki of total_partial[i, ki]
"""

from __future__ import annotations

from dataclasses import replace

from plait.nest.affine import Affine, between
from plait.nest.expr import index, load
from plait.nest.facts import Facts
from plait.nest.folding import apply, rewrite
from plait.nest.projection import range_of
from plait.nest.reductions import Combiner, combiners, has_floats
from plait.nest.tree import (
    Alloc,
    Attached,
    Buffer,
    Loop,
    Node,
    Program,
    Range,
    Stage,
    Store,
    edited,
)
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import (
    Placed,
    find_loop,
    fresh_name,
    replaced,
    with_buffers,
)


def rfactor(program: Program, loop_name: str) -> tuple[Program, str]:
    place = find_loop(program, loop_name)
    placed, stage = place.owner, place.owner.stage
    folding, joins = _require_factorable(program, placed, place.loop)
    [variable] = place.loop.variables
    name = fresh_name(program, f"{stage.name}_partial")

    # The partial stage's axes are the spatial ones, and the reduction loops' own variables.
    others = [v for loop in folding for v in loop.variables if v != variable]
    new = {old: f"{name}/{old}" for old in (*stage.spatial, variable, *others)}
    renamed = {old: Affine.of(axis) for old, axis in new.items()}
    values = {axis: renamed[axis] for axis in stage.spatial}
    values |= {axis: stage.bound_axes[axis].substitute(renamed) for axis in stage.reduction}
    own_guards = [g for g in stage.guards if not g.variables.isdisjoint([variable, *others])]
    terms = [
        *(t.substitute(values) for t in stage.terms),
        *(g.substitute(renamed) for g in own_guards),
    ]
    domain = [constraint.substitute(values) for constraint in stage.domain]
    context = stage.axes[: stage.context]
    bounds = range_of(renamed[variable], domain + terms, [*context, *new.values()]).tightened(
        Facts()
    )
    start, end = (min(side, key=lambda bound: len(bound.terms)) for side in bounds)
    shift = {new[variable]: renamed[variable] + start}
    values = {axis: value.substitute(shift) for axis, value in values.items()}

    axes = (*context, *new.values())
    indices = tuple(index(new[axis]) for axis in (*stage.spatial, variable))
    buffers = [
        Buffer(
            f"{name}#{n}" if n else name,
            s.value.type,
            (*program.buffers[s.buffer].shape, end - start),
        )
        for n, s in enumerate(stage.stores)
    ]
    loads = {
        store.buffer: lambda _, buffer=buffer: load(buffer.name, indices, buffer.element)
        for store, buffer in zip(stage.stores, buffers)
    }
    updates = rewrite([store.value for store in stage.stores], values=values, loads=loads)
    partial = replace(
        stage,
        name=name,
        serial=stage.serial - 1,
        axes=axes,
        domain=(*domain, *between(0, renamed[variable], end - start)),
        binding=(*stage.binding[: stage.context], *renamed.values()),
        guards=tuple(g for g in stage.guards if _is_of_context(g, stage)),
        stores=tuple(Store(b.name, indices, value) for b, value in zip(buffers, updates)),
        reduction=tuple(new[v] for v in others),
        terms=tuple(term.substitute(shift) for term in terms),
        init=tuple(join.identity for join in joins),
    )
    nest: Node = partial
    for loop in reversed(folding):
        nest = replace(loop, ranges=tuple(Range(new[v]) for v in loop.variables), body=(nest,))
    for axis in reversed(stage.spatial):
        nest = Loop(axis.removeprefix(f"{stage.name}."), (Range(new[axis]),), (nest,))
    before = (*(Alloc(buffer.name) for buffer in buffers), nest)

    joined = _joining(stage, variable, end - start, buffers, joins, own_guards)
    [after] = _without_loops(
        placed.nest, stage, joined, [f for f in folding if f is not place.loop], place.loop
    )
    placement = (Attached(name, before),) if placed.attachment else before
    program = with_buffers(
        replaced(program, placed.root, {placed.nest: (*placement, after)}), buffers
    )
    reordered = (stage.name,) if has_floats(stage) else ()
    return replace(program, reordered=(*program.reordered, *reordered)), name


def _is_of_context(guard: Affine, stage: Stage) -> bool:
    return any(not guard.variables.isdisjoint(a.variables) for a in stage.binding[: stage.context])


def _require_factorable(
    program: Program, placed: Placed, loop: Loop
) -> tuple[list[Loop], list[Combiner]]:
    """The stage's reduction loops, and how its partial results are joined."""
    stage = placed.stage
    folded = {v for axis in stage.reduction for v in stage.bound_axes[axis].variables}
    spatial = {v for axis in stage.spatial for v in stage.bound_axes[axis].variables}
    folding = [own for own in placed.own_loops if not folded.isdisjoint(own.variables)]
    if loop not in folding:
        raise ScheduleError("it is not a loop of a tensor-level reduction")
    if len(loop.ranges) > 1 or any(not spatial.isdisjoint(f.variables) for f in folding):
        raise ScheduleError(f"it is fused, or another reduction loop of {stage.name} is")
    if placed.nest.stages != (stage,):
        raise ScheduleError(f"other stages are placed in the loops of {stage.name}")
    if (joins := combiners(stage)) is None:
        raise ScheduleError(f"the result of {stage.name} depends on the order of its terms")
    if has_floats(stage) and program.numerics != "relaxed":
        raise ScheduleError(
            f"it regroups the float terms of {stage.name}, which changes their rounding",
            notes=[note('numerics="relaxed" allows that')],
        )
    return folding, joins


def _joining(
    stage: Stage,
    variable: str,
    count: Affine,
    partials: list[Buffer],
    joins: list[Combiner],
    dropped_guards: list[Affine],
) -> Stage:
    """The stage as a reduction of its partial results."""
    kept, stores = len(stage.axes) - len(stage.reduction), []
    for store, partial, join in zip(stage.stores, partials, joins):
        running = load(store.buffer, store.indices, partial.element)
        part = load(partial.name, (*store.indices, index(variable)), partial.element)
        stores.append(replace(store, value=apply(join.op, (running, part), partial.element)))
    return replace(
        stage,
        axes=(*stage.axes[:kept], variable),
        binding=(*stage.binding[:kept], Affine.of(variable)),
        guards=tuple(guard for guard in stage.guards if guard not in dropped_guards),
        stores=tuple(stores),
        reduction=(variable,),
        terms=between(0, Affine.of(variable), count),
    )


def _without_loops(
    nest: Node, old: Stage, new: Stage, dropped: list[Loop], factored: Loop
) -> tuple[Node, ...]:
    """The nest around the new stage. The partial stage takes over how the reduction loops run."""

    def change(node: Node) -> tuple[Node, ...] | None:
        if isinstance(node, Loop) and node in dropped:
            return edited(node.body, change)
        if isinstance(node, Loop) and node is factored:
            return (replace(node, body=edited(node.body, change), kind="serial"),)
        return (new,) if node is old else None

    return edited((nest,), change)
