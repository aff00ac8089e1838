"""A vectorized reduction loop: each lane folds a share of the terms, and the lanes are joined."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from xdsl.ir import SSAValue

from plait.dialects.scalars import bit_width, is_float
from plait.lowering.to_scf.code import Code, width_of
from plait.lowering.to_scf.memory import Place, allocate, read, write
from plait.lowering.to_scf.scope import LANE, Lanes, Scope, Storage, up_to
from plait.lowering.to_scf.statements import Evaluator, guarded
from plait.nest.affine import Affine
from plait.nest.expr import load
from plait.nest.reductions import accumulating_in, combiners, has_floats
from plait.nest.tree import Body, Buffer, Loop, Program, Stage, Store

CHAINS = 4
"""How many vectors of partial results are kept, so that one addition need not wait for another."""


def folds_across_lanes(loop: Loop, variable: str, program: Program) -> Stage | None:
    """The loop's one stage, if every trip adds a term to the same element."""
    stage = loop.body[0]
    if len(loop.body) > 1 or not isinstance(stage, Stage) or combiners(stage) is None:
        return None
    if has_floats(stage) and program.numerics != "relaxed":
        return None
    element = stage.binding[: len(stage.axes) - len(stage.reduction)]
    return None if any(variable in axis.variables for axis in element) else stage


def reduce_across_lanes(
    code: Code,
    scope: Scope,
    stage: Stage,
    variable: str,
    width: int,
    run: Callable[[Body, Scope], None],
) -> None:
    """`run` emits the vector loop around a body."""
    joins = combiners(stage) or []
    partials = [Buffer(f"@partial{n}", s.value.type, ()) for n, s in enumerate(stage.stores)]

    def emit(scope: Scope) -> None:
        every_lane = scope.nested().counting(LANE, up_to(width))
        every_lane = replace(every_lane, lanes=Lanes(width))
        in_lanes, evaluate = Evaluator(code, every_lane), Evaluator(code, scope)
        places = []
        for buffer, join in zip(partials, joins):
            # A register's worth of bytes always fits on the stack.
            memory = allocate(code, scope, buffer.element, [Affine(width)], may_stack=True)
            storage = Storage(buffer, memory, (), lanes=width)
            places.append(Place(storage, (), every_lane))
            write(code, places[-1], evaluate(join.identity), in_lanes)
            scope = scope.holding(storage)
        run((accumulating_in(stage, partials, ()),), scope)
        totals = [
            _joined(code, read(code, place, in_lanes), join.op, buffer.element, width)
            for buffer, place, join in zip(partials, places, joins)
        ]
        add_to_result(code, scope, stage, totals)

    outer = [scope.resolve(guard) for guard in stage.guards if variable not in guard.variables]
    guarded(code, scope, outer, emit)


def add_to_result(code: Code, scope: Scope, stage: Stage, totals: Sequence[SSAValue]) -> None:
    """Join a reduction's running values with the totals of some more of its terms."""
    terms = stage.binding[len(stage.axes) - len(stage.reduction) :]
    is_shared = any(not term.variables.isdisjoint(scope.concurrent) for term in terms)
    for store, total, join in zip(scope.specialised(stage).stores, totals, combiners(stage) or ()):
        if is_shared:
            # The checker has proved that only one trip has terms. The others must keep away.
            has_terms = _differ(
                code, total, Evaluator(code, scope)(join.identity), store.value.type
            )
            code.branch(has_terms, partial(_add, code, scope.nested(), store, join.op, total))
        else:
            _add(code, scope, store, join.op, total)


def _add(code: Code, scope: Scope, store: Store, op: str, total: SSAValue) -> None:
    evaluate, element = Evaluator(code, scope), store.value.type
    running = evaluate(load(store.buffer, store.indices, element))
    result = code.apply(op, (running, total), element)
    write(code, Place(scope.storage[store.buffer], store.indices, scope), result, evaluate)


def _differ(code: Code, a: SSAValue, b: SSAValue, element: str) -> SSAValue:
    """In any bit."""
    if is_float(element):
        a, b = (code.apply("arith.bitcast", [each], f"i{bit_width(element)}") for each in (a, b))
    return code.apply("arith.cmpi", (a, b), "i1", "ne")


def _joined(code: Code, vector: SSAValue, op: str, element: str, width: int) -> SSAValue:
    while width > 1:
        halves = range(width // 2), range(width // 2, width)
        vector = code.apply(op, [code.piece(vector, half) for half in halves], element)
        width //= 2
    return code.piece(vector, range(1)) if width_of(vector) else vector
