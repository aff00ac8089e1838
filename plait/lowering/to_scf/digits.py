"""Gives a flattened loop its counters back, since facts can bound a variable, and not a remainder.

for v in 0..192: min(128 - 24 * (v % 6), 24)   ->   v = 6 * high + low: min(128 - 24 * low, 24)
"""

from __future__ import annotations

from plait.lowering.to_scf.code import Code
from plait.lowering.to_scf.partition import tested_atoms
from plait.lowering.to_scf.scope import Scope, up_to
from plait.nest.affine import Affine, Quotient
from plait.nest.projection import Bounds
from plait.nest.tree import Loop


def in_digits(code: Code, scope: Scope, loop: Loop) -> tuple[Scope, list[str]]:
    """The scope of a trip, and the variables that change from one trip to the next."""
    range, names = loop.ranges[-1], [*loop.variables]
    if not code.cpu or scope.lanes or range.variable in scope.known or not (units := _units(loop)):
        return scope, names
    whole, bounds, total = Affine.of(range.variable), scope.bounds(range), Affine(0)
    inside = scope.nested()
    for outer, unit in zip([None, *units], [*units, 1]):
        names.append(name := f"{range.variable}/digit{unit}")
        if outer is None:
            starts = tuple(start // unit for start in bounds.starts)
            ends = tuple(end.ceildiv(unit) for end in bounds.ends)
            digit, limits = whole // unit, Bounds(starts, ends)
        else:
            digit, limits = whole // unit % (outer // unit), up_to(outer // unit)
        inside.values[Affine.of(name)] = code.affine(digit, scope)
        inside, total = inside.counting(name, limits), total + Affine.of(name) * unit
    if range.variable in scope.concurrent:
        inside = inside.but(concurrent=inside.concurrent.union(names))
    return inside.defining(range.variable, total), names


def _units(loop: Loop) -> list[int]:
    """What the bounds and tests of the loops inside divide its variable by, each a factor of the
    one before."""
    whole, units = Affine.of(loop.variables[-1]), list[int]()
    atoms = tested_atoms(node for node in loop.body if isinstance(node, Loop))
    divisors = (a.divisor for a in atoms if isinstance(a, Quotient) and a.numerator == whole)
    for divisor in sorted(divisors, reverse=True):
        if not units or units[-1] % divisor == 0:
            units.append(divisor)
    return units
