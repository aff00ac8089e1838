"""rfactor: gives each trip of a reduction loop a partial result, and joins those afterwards.

total[i] = sum over (ko, ki) of x[i, 16 * ko + ki]        and rfactor(ki) give

total_partial[i, ki] = sum over ko of x[i, 16 * ko + ki]
total[i] = sum over ki of total_partial[i, ki]
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from plait.nest.affine import Affine, between
from plait.nest.expr import index, load
from plait.nest.facts import Facts
from plait.nest.folding import apply
from plait.nest.projection import range_of
from plait.nest.reductions import Combiner, accumulating_in, combiners, has_floats
from plait.nest.tree import Alloc, Attached, Buffer, Loop, Node, Program, Range, Stage, edited
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import Placed, find_loop, fresh_name, replaced, with_buffers


def rfactor(program: Program, loop_name: str) -> tuple[Program, str]:
    place = find_loop(program, loop_name)
    placed, stage = place.owner, place.owner.stage
    folding, joins = _require_factorable(program, placed, place.loop)
    name, [variable] = fresh_name(program, f"{stage.name}_partial"), place.loop.variables

    # The partial stage's axes are the spatial ones, and the reduction loops' own variables.
    others = [v for loop in folding for v in loop.variables if v != variable]
    axes = {old: f"{name}/{old}" for old in (*stage.spatial, variable, *others)}
    partial, buffers = _partial(program, stage, name, axes, variable, joins)
    nest: Node = partial
    for loop in reversed(folding):
        nest = replace(loop, ranges=tuple(Range(axes[v]) for v in loop.variables), body=(nest,))
    for axis in reversed(stage.spatial):
        nest = Loop(axis.removeprefix(f"{stage.name}."), (Range(axes[axis]),), (nest,))
    before = (*(Alloc(buffer.name) for buffer in buffers), nest)
    before = (Attached(name, before),) if placed.attachment else before

    guards = tuple(g for g in stage.guards if g.variables.isdisjoint([variable, *others]))
    joined = replace(_joining(stage, variable, buffers, joins), guards=guards)
    dropped = [loop for loop in folding if loop is not place.loop]
    after = _without_loops(placed.nest, stage, joined, dropped, place.loop)
    program = replaced(program, placed.root, {placed.nest: (*before, *after)})
    reordered = (*program.reordered, stage.name) if has_floats(stage) else program.reordered
    return replace(with_buffers(program, buffers), reordered=reordered), name


def _partial(
    program: Program,
    stage: Stage,
    name: str,
    axes: Mapping[str, str],
    variable: str,
    joins: list[Combiner],
) -> tuple[Stage, list[Buffer]]:
    """The stage that computes a partial result for each value of a loop variable, and its buffers.
    `axes` has its axis for each spatial axis, then for that variable, then for the other loops'."""
    new = {old: Affine.of(axis) for old, axis in axes.items()}
    looping, context = list(axes)[len(stage.spatial) :], stage.axes[: stage.context]
    values = {axis: new[axis] for axis in stage.spatial}
    values |= {axis: stage.bound_axes[axis].substitute(new) for axis in stage.reduction}
    domain = [constraint.substitute(values) for constraint in stage.domain]
    terms = [term.substitute(values) for term in stage.terms]
    terms += [g.substitute(new) for g in stage.guards if not g.variables.isdisjoint(looping)]

    bounds = range_of(new[variable], domain + terms, [*context, *axes.values()])
    start, end = (min(side, key=lambda b: len(b.terms)) for side in bounds.tightened(Facts()))
    from_zero = {axes[variable]: new[variable] + start}
    values = {axis: value.substitute(from_zero) for axis, value in values.items()}

    shape = (*program.buffers[stage.stores[0].buffer].shape, end - start)
    indices = tuple(index(axes[axis]) for axis in (*stage.spatial, variable))
    buffers = [
        Buffer(f"{name}#{n}" if n else name, store.value.type, shape)
        for n, store in enumerate(stage.stores)
    ]
    partial = replace(
        accumulating_in(stage, buffers, indices, values),
        name=name,
        serial=stage.serial - 1,
        axes=(*context, *axes.values()),
        domain=(*domain, *between(0, new[variable], end - start)),
        binding=(*stage.binding[: stage.context], *new.values()),
        guards=tuple(guard for guard in stage.guards if guard.variables & stage.context_variables),
        reduction=tuple(axes[other] for other in looping[1:]),
        terms=tuple(term.substitute(from_zero) for term in terms),
        init=tuple(join.identity for join in joins),
    )
    return partial, buffers


def _require_factorable(
    program: Program, placed: Placed, loop: Loop
) -> tuple[list[Loop], list[Combiner]]:
    """The stage's reduction loops, and how its partial results are joined."""
    stage, folded = placed.stage, placed.stage.term_variables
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
    if has_floats(stage):
        program.require_relaxed(
            f"it regroups the float terms of {stage.name}, which changes their rounding"
        )
    return folding, joins


def _joining(stage: Stage, variable: str, partials: list[Buffer], joins: list[Combiner]) -> Stage:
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
        stores=tuple(stores),
        reduction=(variable,),
        terms=between(0, Affine.of(variable), partials[0].shape[-1]),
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
