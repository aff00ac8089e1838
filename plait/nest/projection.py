"""Fourier-Motzkin elimination: the bounds that a set of constraints puts on one variable.

The result may admit more points than the constraints do, and never fewer.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from math import inf
from typing import NamedTuple

from plait.nest.affine import Affine, normalized, relaxed, solved_for
from plait.nest.facts import Facts, weeded
from plait.support.remembering import remembered

_MANY, _FEW = 64, 3
"""Each elimination can square the number of constraints, so past `_MANY` they are thinned."""


class Bounds(NamedTuple):
    """A value is at least each of `starts`, and below each of `ends`."""

    starts: tuple[Affine, ...]
    ends: tuple[Affine, ...]

    def constraints(self, value: Affine) -> list[Affine]:
        return [*(value - start for start in self.starts), *(end - value - 1 for end in self.ends)]

    def tightened(self, facts: Facts) -> Bounds:
        return Bounds(facts.tightest(self.starts, True), facts.tightest(self.ends, False))

    def span(self, facts: Facts) -> tuple[Affine, int] | None:
        """A start and the least constant count that covers the values from it, if there is one."""
        best: tuple[float, int, Affine] | None = None
        for start in self.starts:
            count = min((facts.maximum(end - start) for end in self.ends), default=inf)
            if count < inf and (best is None or (count, len(start.terms)) < best[:2]):
                best = (count, len(start.terms), start)
        return best and (best[2], max(0, int(best[0])))


def _linear_in(constraint: Affine, variable: str) -> Affine:
    while not constraint.is_linear_in(variable):
        atom = next(a for a, _ in constraint.quotients() if variable in a.numerator.variables)
        constraint = normalized(relaxed(constraint, atom))
    return constraint


def _sides(
    constraints: Iterable[Affine], variable: str
) -> tuple[list[Affine], list[Affine], list[Affine]]:
    """The constraints that bound the variable from below, from above, and not at all."""
    below, above, rest = [], [], []
    for constraint in constraints:
        if variable not in constraint.variables:
            rest.append(constraint)
            continue
        constraint = _linear_in(normalized(constraint), variable)
        factor = constraint.coefficient(variable)
        (below if factor > 0 else above if factor < 0 else rest).append(constraint)
    return below, above, rest


def eliminated(constraints: Iterable[Affine], variables: Sequence[str]) -> tuple[Affine, ...]:
    """Project the variables out, the last one first."""
    return reduce(_without, reversed(variables), tuple(constraints))


@remembered
def _without(constraints: tuple[Affine, ...], variable: str) -> tuple[Affine, ...]:
    below, above, rest = _sides(constraints, variable)
    for low, high in product(below, above):
        both = normalized(low * -high.coefficient(variable) + high * low.coefficient(variable))
        if both.terms:
            rest.append(both)
    found = weeded(rest, lower=False)
    return found if len(found) <= _MANY else _thinned(found)


def _thinned(constraints: Sequence[Affine]) -> tuple[Affine, ...]:
    """The simplest few of each group that bounds the same variables from the same sides."""
    groups: dict[object, list[Affine]] = {}
    for each in sorted(constraints, key=lambda c: (len(c.terms), sum(abs(f) for _, f in c.terms))):
        sides = frozenset((v, each.coefficient(v) > 0) for v in each.variables)
        groups.setdefault(sides, []).append(each)
    return tuple(each for group in groups.values() for each in group[:_FEW])


def bounds_of(constraints: Iterable[Affine], variable: str) -> Bounds:
    below, above, _ = _sides(constraints, variable)
    return Bounds(
        weeded((solved_for(low, variable)[1] for low in below), lower=True),
        weeded((solved_for(high, variable)[1] + 1 for high in above), lower=False),
    )


def range_of(value: Affine, constraints: Iterable[Affine], variables: Sequence[str]) -> Bounds:
    """The bounds of an expression while these variables take every value that is allowed."""
    name = "@value"
    related = [Affine.of(name) - value, value - Affine.of(name)]
    # Constraints on unrelated variables could only tell that there are no points at all.
    free, reached, others = set(variables), set(value.variables), list(constraints)
    while linked := [c for c in others if not (c.variables & free).isdisjoint(reached)]:
        related += linked
        reached.update(*(c.variables for c in linked))
        others = [c for c in others if c not in linked]
    return bounds_of(eliminated(related, [v for v in variables if v in reached]), name)


def hull(alternatives: Sequence[Bounds], facts: Facts) -> Bounds:
    """Bounds that hold for each of the alternatives. Either side may come out empty."""

    def common(sides: Sequence[tuple[Affine, ...]], sign: int) -> Iterable[Affine]:
        for bound in dict.fromkeys(bound for side in sides for bound in side):
            slack = min(
                max((facts.minimum((other - bound) * sign) for other in side), default=-inf)
                for side in sides
            )
            if slack > -inf:
                yield bound + sign * int(min(slack, 0))

    if len(alternatives) == 1:
        return alternatives[0]
    return Bounds(
        weeded(common([bounds.starts for bounds in alternatives], 1), lower=True),
        weeded(common([bounds.ends for bounds in alternatives], -1), lower=False),
    )
