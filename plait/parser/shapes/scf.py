"""The scf dialect's loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from plait.dialects.base import int_array
from plait.dialects.scf import FORALL_BOUNDS
from plait.dialects.shapes import INDEX
from plait.parser.draft import Argument, Draft, Entries
from plait.parser.literals import read_integer
from plait.parser.tokens import Parts, Token


def carried_values(
    op: Draft, assignments: Sequence[Parts] = (), types: Sequence[Attribute] = ()
) -> tuple[list[SSAValue], list[Argument]]:
    """The initial values of `(%a = %x, …)`, and the block arguments that they start."""
    initial = op.values([value for _, value in assignments], types)
    return initial, [(name, type) for (name, _), type in zip(assignments, types)]


def counters(op: Draft, names: Sequence[Token], *bounds: Sequence[object]) -> list[Argument]:
    if any(len(listed) != len(names) for listed in bounds):
        raise op.error(f"needs bounds and a step for each of its {len(names)} induction variables")
    return [(name, INDEX) for name in names]


def scf_for(
    op: Draft,
    unsigned: Token | None,
    counter: Token,
    low: Token,
    high: Token,
    step: Token,
    carried: Parts,
    type: Attribute | None,
    body: Parts,
    attributes: Entries,
) -> None:
    if unsigned:
        op.properties["unsignedCmp"] = builtin.UnitAttr()
    initial, arguments = carried_values(op, *carried)
    op.operands = op.values([low, high, step], [type or INDEX] * 3) + initial
    op.results = [value.type for value in initial]
    op.add_region(body, [(counter, type or INDEX), *arguments])
    op.annotate(attributes)


def scf_if(
    op: Draft,
    condition: Token,
    types: Parts,
    then: Parts,
    otherwise: Parts | None,
    attributes: Entries,
) -> None:
    op.operands = op.values([condition], [builtin.i1])
    op.results = types
    op.add_region(then)
    op.add_region(otherwise)
    op.annotate(attributes)


def scf_while(
    op: Draft,
    assignments: Parts | None,
    signature: builtin.FunctionType,
    before: Parts,
    after: Parts,
    attributes: Entries,
) -> None:
    op.operands, arguments = carried_values(op, assignments or (), signature.inputs.data)
    op.results += signature.outputs.data
    op.add_region(before, arguments)
    op.add_region(after)
    op.annotate(attributes)


def scf_parallel(
    op: Draft,
    names: Parts,
    lows: Parts,
    highs: Parts,
    steps: Parts,
    initial: Parts | None,
    types: Parts,
    body: Parts,
    attributes: Entries,
) -> None:
    op.set_segments(*map(op.indices, (lows, highs, steps)), op.values(initial or (), types))
    op.results = types
    op.add_region(body, counters(op, names, lows, highs, steps))
    op.annotate(attributes)


def scf_reduce(op: Draft, reduced: Parts | None, attributes: Entries) -> None:
    if reduced:
        op.operands = op.values(*reduced[0])
        for region in reduced[1:]:
            op.add_region(region)
    op.annotate(attributes)


def scf_forall(
    op: Draft,
    names: Parts,
    bounds: Parts,
    shared: Parts | None,
    types: Parts,
    body: Parts,
    attributes: Entries,
) -> None:
    if len(bounds) == 1:
        zeros, ones = ([Token("NUMBER", digit)] * len(names) for digit in "01")
        bounds = [zeros, bounds[0], ones]
    outputs, arguments = carried_values(op, shared or (), types)
    op.set_segments(*map(op.mixed, FORALL_BOUNDS, bounds), outputs)
    op.results = types
    op.add_region(body, counters(op, names, *bounds) + arguments)
    op.annotate(attributes)


def scf_switch(
    op: Draft, value: Token, attributes: Entries, types: Parts | None, cases: Parts, default: Parts
) -> None:
    op.operands = op.indices([value])
    op.results = types or []
    op.properties["cases"] = int_array(read_integer(number) for number, _ in cases)
    for region in (default, *(region for _, region in cases)):
        op.add_region(region)
    op.annotate(attributes)


SHAPES = (scf_for, scf_if, scf_while, scf_parallel, scf_reduce, scf_forall, scf_switch)
