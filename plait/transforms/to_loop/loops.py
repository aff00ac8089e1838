"""Converts the loops of affine and scf. Parallel ones run in order, like any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, location_of, segments, unsupported
from plait.dialects.scf import FORALL_BOUNDS
from plait.dialects.shapes import element_name, mixed
from plait.dialects.structure import body_of, data, integer, terminator
from plait.nest.affine import Affine
from plait.nest.expr import Expr, index
from plait.nest.reductions import identity
from plait.nest.tree import Store, While
from plait.transforms.to_loop.arrays import Value, View
from plait.transforms.to_loop.builder import Axis
from plait.transforms.to_loop.carried import Carried
from plait.transforms.to_loop.conditions import arithmetic, compare, operands_of
from plait.transforms.to_loop.conversion import Conversion, rule
from plait.transforms.to_loop.joins import Arm, join, resolved
from plait.transforms.to_loop.memrefs import atomic_op, combined
from plait.transforms.to_loop.scalars import apply_map, folded, narrowed
from plait.transforms.to_loop.tensors import write_slice

Trip = Callable[[Sequence[Expr], Sequence[Value]], Sequence[Value]]
"""Converts a loop's body, from its induction variables and carried values to the next values."""


class Bounds(NamedTuple):
    """From the greatest of `lowers` to below all of `uppers`."""

    lowers: Sequence[Expr]
    uppers: Sequence[Expr]
    step: Expr


class _Counter(NamedTuple):
    """A loop whose induction variable is `first + step * variable`."""

    starts: Sequence[Affine]
    ends: Sequence[Affine]
    first: Affine = Affine()
    step: Affine = Affine(1)


def _counter(state: Conversion, bounds: Bounds) -> _Counter:
    nest = state.nest
    step = nest.affine(bounds.step, "step")
    state.checks.require(compare("sgt", step, 0, state.facts), "a loop's step must be positive")
    lowers, uppers = (
        [nest.affine(part, stem) for limit in limits for part in operands_of(limit, op)]
        for limits, op, stem in (
            (bounds.lowers, "arith.maxsi", "start"),
            (bounds.uppers, "arith.minsi", "end"),
        )
    )
    lowers = state.facts.tightest(lowers, True)
    moves = any(axis.variable in lowers[0].variables for axis in nest.axes)
    if step.value == 1 and (moves or len(lowers) > 1):
        return _Counter(lowers, uppers)
    first = nest.affine(reduce(lambda a, b: arithmetic("maxsi", a, b), map(index, lowers)), "start")
    stride = step if step.value is None else Affine(max(step.value, 1))
    trips = (arithmetic("ceildivsi", upper - first, stride) for upper in uppers)
    if stride.value:
        trips = (index((upper - first).ceildiv(stride.value)) for upper in uppers)
    return _Counter([Affine()], [nest.affine(count, "trips") for count in trips], first, stride)


def carried_loops(
    state: Conversion,
    op: Operation,
    bounds: Sequence[Bounds],
    initial: Sequence[SSAValue | Expr],
    names: Sequence[SSAValue],
    trip: Trip,
    labels: Sequence[str] = (),
) -> list[Value]:
    """Add a nest of loops that carries values, and give their final ones."""
    nest, block = state.nest, body_of(op)
    counters = [_counter(state, own) for own in bounds]
    carried = Carried(state, op, initial, names, terminator(block).operands)
    state.prepare_regions(op, repeated=True)
    with state.region(), ExitStack() as stack:
        variables: list[Expr] = []
        for number, (counter, argument) in enumerate(zip(counters, block.args)):
            label = labels[number] if labels else argument.name_hint or f"i{len(nest.axes)}"
            axis = nest.axis(label, counter.starts, counter.ends)
            distance = arithmetic("muli", Affine.of(axis.variable), counter.step)
            variables.append(arithmetic("addi", distance, counter.first))
            if variables[-1] is not index(axis.variable):
                axis = replace(axis, counter=variables[-1].affine)
            stack.enter_context(nest.loop(axis))
        carried.update(trip(variables, carried.current()))
    nest.location = location_of(op)
    return carried.current()


def _yielding(state: Conversion, op: Operation) -> Trip:
    """The body of a loop whose block takes the carried values, and yields the next ones."""
    block = body_of(op)

    def trip(variables: Sequence[Expr], values: Sequence[Value]) -> list[Value]:
        counter = narrowed(variables[0], element_name(block.args[0]))
        return state.values(state.run(block, [counter, *values]).operands)

    return trip


@rule("affine.for")
def _affine_for(state: Conversion, op: Operation) -> list[Value]:
    lower, upper, initial = segments(op)
    bounds = Bounds(
        apply_map(state, data(op, "lowerBoundMap"), state.scalars(lower)),
        apply_map(state, data(op, "upperBoundMap"), state.scalars(upper)),
        index(integer(op, "step")),
    )
    return carried_loops(state, op, [bounds], initial, body_of(op).args[1:], _yielding(state, op))


@rule("scf.for")
def _for(state: Conversion, op: Operation) -> list[Value]:
    cast = "arith.index_castui" if "unsignedCmp" in op.properties else "arith.index_cast"
    lower, upper, step = (
        value if value.type == "index" else folded(cast, [value], "index", None, state.facts)
        for value in state.scalars(op.operands[:3])
    )
    bounds, names = [Bounds([lower], [upper], step)], body_of(op).args[1:]
    return carried_loops(state, op, bounds, op.operands[3:], names, _yielding(state, op))


@rule("affine.parallel")
def _affine_parallel(state: Conversion, op: Operation) -> list[Value]:
    operands = iter(state.scalars(op.operands))
    sides: list[list[list[Expr]]] = []
    for side in ("lower", "upper"):
        map = data(op, f"{side}BoundsMap")
        own = list(islice(operands, map.num_dims + map.num_symbols))
        limits = iter(apply_map(state, map, own))
        sides.append([list(islice(limits, n)) for n in data(op, f"{side}BoundsGroups").array])
    steps = (index(step.value.data) for step in data(op, "steps"))
    kinds = [atomic_op(kind.value.data) for kind in data(op, "reductions")]

    def trip(variables: Sequence[Expr], totals: Sequence[Value]) -> list[Value]:
        terms = state.scalars(state.run(body_of(op), variables).operands)
        triples = zip(kinds, totals, terms)
        return [combined(kind, old, new) for kind, old, new in triples if isinstance(old, Expr)]

    bounds = [Bounds(*limits) for limits in zip(*sides, steps)]
    initial = [identity(kind, element_name(result)) for kind, result in zip(kinds, op.results)]
    return carried_loops(state, op, bounds, initial, op.results, trip)


def _box(lowers: Sequence[Expr], uppers: Sequence[Expr], steps: Sequence[Expr]) -> list[Bounds]:
    return [Bounds([lower], [upper], step) for lower, upper, step in zip(lowers, uppers, steps)]


@rule("scf.parallel")
def _parallel(state: Conversion, op: Operation) -> list[Value]:
    *limits, initial = segments(op)

    def trip(variables: Sequence[Expr], totals: Sequence[Value]) -> list[Value]:
        end = state.run(body_of(op), variables)
        return [
            state.value(state.run(region.block, [total, state.value(term)]).operands[0])
            for region, total, term in zip(end.regions, totals, end.operands)
        ]

    return carried_loops(state, op, _box(*map(state.scalars, limits)), initial, op.results, trip)


@rule("scf.forall")
def _forall(state: Conversion, op: Operation) -> list[Value]:
    *dynamic, initial = segments(op)
    bounds = _box(*(state.scalars(mixed(ints(op, k), v)) for k, v in zip(FORALL_BOUNDS, dynamic)))
    shared = body_of(op).args[len(bounds) :]

    def trip(variables: Sequence[Expr], outputs: Sequence[Value]) -> Sequence[Value]:
        # Only the terminator may write the outputs: the body's own updates go to copies.
        buffers = {output.buffer.name for output in outputs if isinstance(output, View)}
        state.owned -= buffers
        end = state.run(body_of(op), [*variables, *outputs])
        for insert in end.regions[0].ops:
            if insert.name != "tensor.parallel_insert_slice" or insert.operands[1] not in shared:
                raise unsupported(insert, "it is not a slice inserted into a shared output")
            target, state.nest.location = state.array(insert.operands[1]), location_of(insert)
            assert isinstance(target, View)
            state.prepare_write([target.buffer.name], insert)
            write_slice(state, insert, target, state.stem(insert.operands[1]))
        state.owned |= buffers
        return outputs

    return carried_loops(state, op, bounds, initial, shared, trip)


@rule("scf.while")
def _while(state: Conversion, op: Operation) -> list[Value]:
    nest, before, after = state.nest, body_of(op), body_of(op, 1)
    carried = Carried(state, op, op.operands, before.args, _returning(op))
    state.prepare_regions(op, repeated=True)
    flag = nest.allocate("again", "i1").name
    axis = Axis(nest.variable_names.claim("trip"), "", (Affine(),), ())
    with state.inside(nest.loop_scope(axis, "while")) as head:
        again, *passed = state.values(state.run(before, carried.current()).operands)
        assert isinstance(again, Expr)
    results = join(state, op, op.results, [Arm(head, passed)])
    with nest.inside(head):
        nest.emit(f"{flag}#set", [Store(flag, (), again)], internal=True)
    with state.inside(nest.loop_scope(axis, "while")) as body:
        end = state.run(after, [resolved(state, result) for result in results])
        carried.update(state.values(end.operands))
    nest.scope.nodes.append(While(axis.variable, tuple(head.nodes), flag, tuple(body.nodes)))
    return [resolved(state, result) for result in results]


def _returning(op: Operation) -> list[SSAValue]:
    """What a while loop's body yields, seen as the values that its head passed on."""
    after = body_of(op, 1)
    passed = dict[SSAValue, SSAValue](zip(after.args, terminator(body_of(op)).operands[1:]))
    return [passed.get(value, value) for value in terminator(after).operands]
