"""Finds the steady state of a loop body: where its tiles are whole, and no test can fail.

The body is then emitted twice, for that state and for the rest. The choice is made as far out as
it can be, so that whole tiles keep constant extents, no masks, and accumulators in registers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from plait.lowering.to_scf.scope import Scope
from plait.nest.affine import Affine, Atom, normalized
from plait.nest.expr import conjuncts, postorder
from plait.nest.tree import Body, Let, Loop, LoopKind, Node, Range, Stage
from plait.targets.cpu import WIDEST_VECTOR

_WINDOW = 16
"""A padding test is moved out of a serial loop of up to this many trips."""

_TESTED: WeakKeyDictionary[Node, frozenset[Atom]] = WeakKeyDictionary()


class _Wish(NamedTuple):
    constraint: Affine
    is_padding: bool = False


def steady_state(body: Iterable[Node], scope: Scope) -> list[Affine]:
    """Constraints, on the variables outside the body, under which it has no partial work."""
    wishes = [wish.constraint for wish in _wishes(body, scope)]
    kept: list[Affine] = []
    for wish in sorted(dict.fromkeys(wishes), key=lambda wish: wish.constant):
        if scope.facts.assuming(kept).decides(wish) is None:
            kept.append(wish)
    return kept


def steady_lanes(
    body: Body, scope: Scope, variable: str, first: Affine, width: int
) -> list[Affine]:
    """The same, for all the lanes of one vector."""
    lanes = Range(variable, (first,), (first + width,))
    return steady_state([Loop(variable, (lanes,), body, "vector")], scope)


def tested_atoms(body: Iterable[Node]) -> frozenset[Atom]:
    """The variables and quotients in the body's bounds, guards and conditions. A steady state
    depends on no others."""
    return frozenset[Atom]().union(*map(_tested_atoms, body))


def _tested_atoms(node: Node) -> frozenset[Atom]:
    if (found := _TESTED.get(node)) is None:
        tests: list[Affine] = []
        if isinstance(node, Stage):
            tests = [*node.guards, *_padding_tests(node)]
        elif isinstance(node, Loop):
            tests = [bound for each in node.ranges for bound in (*each.starts, *each.ends)]
        inside = tested_atoms(node.body if isinstance(node, Loop) else ())
        quotients = (atom for test in tests for atom, _ in test.quotients())
        found = _TESTED[node] = inside.union(quotients, *(test.variables for test in tests))
    return found


def peeled_parts(loop: Loop, scope: Scope) -> list[Loop]:
    """A peeled loop as the loops that it stands for."""
    [range], (front, back) = loop.ranges, loop.peeled
    starts, ends = bounds = scope.bounds(range)
    first = (bounds.span(scope.facts) or starts)[0]
    after_front, before_back = [first + front] * (front > 0), [ends[0] - back] * (back > 0)

    def part(lows: list[Affine], highs: list[Affine], kind: LoopKind) -> Loop:
        ranges = (Range(range.variable, (*starts, *lows), (*ends, *highs)),)
        return replace(loop, ranges=ranges, kind=kind, peeled=(0, 0))

    return [
        *(part([], [end], "serial") for end in after_front),
        part(after_front, before_back, loop.kind),
        *(part([*after_front, start], [], "serial") for start in before_back),
    ]


def _wishes(body: Iterable[Node], scope: Scope) -> list[_Wish]:
    found: list[_Wish] = []
    defined: set[str] = set()
    for node in body:
        if isinstance(node, Stage):
            found += _stage_wishes(node, scope)
        elif isinstance(node, Loop):
            found += _loop_wishes(node, 0, scope)
        elif isinstance(node, Let):
            defined.add(node.symbol)
    wishes = dict.fromkeys(_Wish(normalized(wish), is_padding) for wish, is_padding in found)
    return [
        wish
        for wish in wishes
        if defined.isdisjoint(wish.constraint.variables)
        and scope.facts.decides(wish.constraint) is None
    ]


def _stage_wishes(stage: Stage, scope: Scope) -> Iterator[_Wish]:
    yield from (_Wish(scope.resolve(guard)) for guard in stage.guards)
    yield from (_Wish(scope.resolve(test), is_padding=True) for test in _padding_tests(stage))


def _padding_tests(stage: Stage) -> Iterator[Affine]:
    for expr in postorder(stage.expressions, lambda expr: expr.reads):
        if expr.op == "if" and bool(expr.args[1].reads) != bool(expr.args[2].reads):
            for test in conjuncts(expr.args[0], truth=bool(expr.args[1].reads)):
                yield test.substitute(stage.bound_axes)


def _loop_wishes(loop: Loop, depth: int, scope: Scope) -> Iterator[_Wish]:
    if depth == len(loop.ranges):
        yield from _wishes(loop.body, scope)
        return
    variable, bounds = loop.ranges[depth].variable, scope.bounds(loop.ranges[depth])
    # A peeled loop has its own way with the trips at its ends.
    start, count = (not any(loop.peeled) and bounds.span(scope.facts)) or (None, 0)
    is_vector = loop.kind == "vector" and count <= WIDEST_VECTOR
    whole = loop.kind == "unroll" or is_vector or loop.on_threads
    if start and whole and count > 1:
        yield from (_Wish(start - other) for other in bounds.starts)
        yield from (_Wish(end - start - count) for end in bounds.ends)
    for wish in _loop_wishes(loop, depth + 1, scope.counting(variable, bounds)):
        constraint = wish.constraint
        if variable not in constraint.variables:
            yield wish
        elif (
            start
            and constraint.is_linear_in(variable)
            and (whole or count == 1 or (wish.is_padding and count <= _WINDOW))
        ):
            worst = start if constraint.coefficient(variable) > 0 else start + (count - 1)
            yield _Wish(constraint.substitute({variable: worst}), wish.is_padding)
