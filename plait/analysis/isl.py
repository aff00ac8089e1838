"""Asks isl for an integer point that meets affine constraints, within a quota of work.

A question is cut into parts that share no variable, and each part is written with its variables
numbered. The parts are small and recur across loops, edits and kernels, so most answers are cached.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import islpy

from plait.nest.affine import Affine, Atom, between
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.support.remembering import remembered

QUOTA = 400_000
"""isl operations for one part, which is about a second's work."""

_INEQUALITY = "1"

Point = dict[str, int]


class Unproved(ScheduleError):
    """The schedule may be legal, but the proof ran past its quota."""


def find(constraints: Iterable[Affine], *unless: Sequence[Affine]) -> Point | None:
    """A point that meets the constraints, and none of the systems in `unless`.

    A variable that only such a system has may take any value that helps to meet it.
    """
    constraints = list(constraints)
    if len(unless) > 1:
        point = _solve(tuple(constraints), *map(tuple, unless))
        return None if point is None else dict(point)
    excluded = list(unless[0]) if unless else []
    parts = _independent_parts(constraints, excluded)
    points: list[Point] = []
    for inside, _ in parts:
        if (point := _solve(tuple(inside))) is None:
            return None
        points.append(point)
    whole = {name: value for point in points for name, value in point.items()}
    if not unless:
        return whole
    for inside, outside in parts:
        if outside and (point := _solve(tuple(inside), tuple(outside))) is not None:
            return whole | point
    return None


def _independent_parts(
    first: Sequence[Affine], second: Sequence[Affine]
) -> list[tuple[list[Affine], list[Affine]]]:
    leader: dict[str, str] = {}

    def root(name: str) -> str:
        while (above := leader.setdefault(name, name)) != name:
            name = above
        return name

    for constraint in (*first, *second):
        if len(constraint.variables) > 1:
            head, *others = map(root, constraint.variables)
            leader.update(dict.fromkeys(others, head))
    parts: dict[str, tuple[list[Affine], list[Affine]]] = {}
    for side, constraints in enumerate((first, second)):
        for constraint in constraints:
            if constraint.variables or constraint.constant < 0:
                key = root(next(iter(constraint.variables), ""))
                parts.setdefault(key, ([], []))[side].append(constraint)
    return list(parts.values())


_Row = tuple[int, tuple[tuple[int, int], ...]]
"""A constraint's constant, and the number and the factor of each of its variables."""


class _System(NamedTuple):
    rows: tuple[_Row, ...]
    hidden: int
    """How many variables it has of its own, which are numbered after the question's."""


def _rows(system: Iterable[Affine], numbers: dict[Atom, int]) -> tuple[_Row, ...]:
    """`numbers` gains the atoms that it lacks. A quotient is a variable, which two rows define."""
    rows: list[_Row] = []

    def number(atom: Atom) -> int:
        if atom not in numbers:
            numbers[atom] = len(numbers)
            if not isinstance(atom, str):
                remainder = atom.numerator - Affine.of(atom) * atom.divisor
                add(between(0, remainder, atom.divisor))
        return numbers[atom]

    def add(constraints: Iterable[Affine]) -> None:
        for constraint in constraints:
            terms = [(number(atom), factor) for atom, factor in constraint.terms]
            rows.append((constraint.constant, tuple(terms)))

    add(system)
    return tuple(rows)


@remembered
def _solve(constraints: tuple[Affine, ...], *unless: tuple[Affine, ...]) -> Point | None:
    numbers: dict[Atom, int] = {}
    inside = _System(_rows(constraints, numbers), 0)
    # A symbol has one value on both sides, even if the first does not constrain it.
    for name in sorted({v for system in unless for c in system for v in c.variables}):
        if name.startswith("%"):
            numbers.setdefault(name, len(numbers))
    excluded = []
    for system in unless:
        own = dict(numbers)
        excluded.append(_System(_rows(system, own), len(own) - len(numbers)))
    if (values := _sample(len(numbers), inside, tuple(excluded))) is None:
        return None
    return {atom: value for atom, value in zip(numbers, values) if isinstance(atom, str)}


def _text(count: int, system: _System) -> str:
    """The values of `count` variables at which the system can be met, as a matrix in PolyLib's
    format. isl reads that several times faster than its own notation."""
    rows, hidden = system
    # Rows, columns, outputs, inputs, local variables and parameters.
    lines = [f"{len(rows)} {count + hidden + 2} {count} 0 {hidden} 0"]
    for constant, terms in rows:
        factors = ["0"] * (count + hidden)
        for number, factor in terms:
            factors[number] = str(factor)
        lines.append(" ".join([_INEQUALITY, *factors, str(constant)]))
    return "\n".join(lines)


_THREAD = threading.local()


@remembered
def _sample(count: int, inside: _System, excluded: tuple[_System, ...]) -> tuple[int, ...] | None:
    if not hasattr(_THREAD, "context"):
        _THREAD.context = islpy.Context()
    context = _THREAD.context
    context.set_max_operations(QUOTA)
    context.reset_operations()
    try:
        points = islpy.Set(_text(count, inside), context)
        for system in excluded:
            points = points.subtract(islpy.Set(_text(count, system), context))
        if points.is_empty():
            return None
        point = points.sample_point()
        values = (point.get_coordinate_val(islpy.dim_type.set, n) for n in range(count))
        return tuple(value.to_python() for value in values)
    except islpy.Error as error:
        advice = note("nested divisions are the usual cause: fuse loops last, or inline less")
        raise Unproved("could not prove it legal", notes=[advice]) from error
