"""Converts te.compute to a perfect nest around one pure stage.

A reduction whose bounds are not affine (a row of a sparse matrix, say), or that other ops follow,
does not fit one stage. It becomes ordinary loops around ordinary stages.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from xdsl.ir import Operation

from plait.dialects.base import location_of
from plait.dialects.shapes import element_name
from plait.dialects.structure import body_of, terminator
from plait.dialects.te import axes_of
from plait.nest.expr import Expr, index, load
from plait.nest.folding import apply
from plait.nest.tree import Alloc, Buffer, Store
from plait.transforms.to_loop.arrays import Value, View
from plait.transforms.to_loop.conditions import operands_of
from plait.transforms.to_loop.conversion import Conversion, rule
from plait.transforms.to_loop.loops import Bounds, carried_loops


@rule("te.compute")
def _compute(state: Conversion, op: Operation) -> list[View]:
    nest, name, block = state.nest, state.stage_names[op], body_of(op)
    shape = state.result_shape(op, op.operands)
    state.prepare_regions(op, repeated=True)
    names = [name, *(nest.buffer_names.claim(f"{name}#{n}") for n in range(1, len(op.results)))]
    buffers = [nest.declare(n, element_name(r), shape) for n, r in zip(names, op.results)]
    nest.scope.nodes += map(Alloc, names)
    *ops, end = block.ops
    cut = next((n for n, inner in enumerate(ops) if inner.name == "te.reduce"), len(ops))
    reduction, *after = ops[cut:] or [None]
    context, depth = len(nest.axes), len(nest.scopes)
    with state.region(), nest.box(name, shape, axes_of(op), "axis") as at:
        state.bind_all(block.args, at)
        for inner in ops[:cut]:
            state.convert(inner)
        if reduction is None or (not after and _has_affine_bounds(state, reduction)):
            _pure_stage(state, op, reduction, buffers, at, context)
        else:
            for scope in nest.scopes[depth:]:
                scope.kind = "block"
            for inner in ops[cut:]:
                state.convert(inner)
            nest.location = location_of(op)
            stores = _stores(buffers, at, state.scalars(end.operands))
            nest.scope.nodes.append(nest.stage(name, stores))
    return [View.of(buffer) for buffer in buffers]


def _stores(buffers: Sequence[Buffer], at: Sequence[Expr], values: Sequence[Expr]) -> list[Store]:
    return [Store(buffer.name, tuple(at), value) for buffer, value in zip(buffers, values)]


def _bounds(state: Conversion, reduction: Operation) -> list[Bounds]:
    count = len(axes_of(reduction))
    operands = state.scalars(reduction.operands[: 2 * count])
    return [
        Bounds(operands_of(lower, "arith.maxsi"), operands_of(upper, "arith.minsi"), index(1))
        for lower, upper in zip(operands, operands[count:])
    ]


def _has_affine_bounds(state: Conversion, reduction: Operation) -> bool:
    limits = (e for bounds in _bounds(state, reduction) for e in (*bounds.lowers, *bounds.uppers))
    return all(limit.affine is not None for limit in limits)


def _pure_stage(
    state: Conversion,
    op: Operation,
    reduction: Operation | None,
    buffers: Sequence[Buffer],
    at: Sequence[Expr],
    context: int,
) -> None:
    nest, checks, name = state.nest, state.checks, buffers[0].name
    if reduction is None:
        stores = _stores(buffers, at, state.scalars(terminator(body_of(op)).operands))
        nest.location = location_of(op)
        nest.scope.nodes.append(nest.stage(name, stores, pure=True, context=context))
        return
    labels = axes_of(reduction)
    init = tuple(state.scalars(reduction.operands[2 * len(labels) :]))
    running = [load(buffer.name, at, buffer.element) for buffer in buffers]
    with ExitStack() as stack:
        axes = []
        for label, bounds in zip(labels, _bounds(state, reduction)):
            starts, ends = ([e.attribute for e in side] for side in (bounds.lowers, bounds.uppers))
            axes.append(nest.axis(label, starts, ends, name))
            stack.enter_context(nest.loop(axes[-1], "axis"))
        checks.accumulators, checks.kept = frozenset(buffer.name for buffer in buffers), []
        end = state.run(body_of(reduction), [*(index(axis.variable) for axis in axes), *running])
        checks.accumulators = frozenset()
        nest.location = location_of(op)
        stage = nest.stage(
            name,
            _stores(buffers, at, list(map(_fused, state.scalars(end.operands), running))),
            checks=tuple(checks.kept),
            pure=True,
            context=context,
            reduction=tuple(axis.variable for axis in axes),
            terms=tuple(constraint for axis in axes for constraint in axis.constraints),
            init=init,
        )
        nest.scope.nodes.append(stage)


def _fused(value: Expr, running: Expr) -> Expr:
    """`running + a * b` with one rounding. Nothing else ever becomes an FMA."""
    if value.op == "arith.addf" and value.type in ("f32", "f64"):
        for total, term in (value.args, reversed(value.args)):
            if total is running and term.op == "arith.mulf":
                return apply("math.fma", [*term.args, running], value.type)
    return value


@rule("te.reduce")
def _reduce_in_loops(state: Conversion, op: Operation) -> list[Value]:
    block, bounds = body_of(op), _bounds(state, op)
    accumulators = block.args[len(bounds) :]

    def trip(indices: Sequence[Expr], running: Sequence[Value]) -> list[Value]:
        end = state.run(block, [*indices, *running])
        return list(map(_fused, state.scalars(end.operands), state.scalars(accumulators)))

    initial = op.operands[2 * len(bounds) :]
    return carried_loops(state, op, bounds, initial, accumulators, trip, axes_of(op))
