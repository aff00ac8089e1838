"""Asks isl for an integer point that meets affine constraints, within a quota of work.

A question is cut into parts that share no variable, and each part is written with its variables
numbered. The parts are small and recur across loops, edits and kernels, so most answers are cached.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence

import islpy

from plait.nest.affine import Affine
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.support.remembering import remembered

QUOTA = 400_000
"""isl operations for one part, which is about a second's work."""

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


@remembered
def _template(constraint: Affine) -> tuple[str, list[str]]:
    """Its text with a gap for each use of a variable, and those variables."""
    used: list[str] = []

    def gap(variable: str) -> str:
        used.append(variable)
        return f"{{{len(used) - 1}}}"

    return f"{constraint.render(gap, 'floor(({}) / {})')} >= 0", used


@remembered
def _solve(constraints: tuple[Affine, ...], *unless: tuple[Affine, ...]) -> Point | None:
    names: dict[str, str] = {}

    def text(system: Sequence[Affine], table: dict[str, str]) -> str:
        parts = [
            template.format(*[table.setdefault(name, f"x{len(table)}") for name in used])
            for template, used in map(_template, system)
        ]
        return " and ".join(parts) or "true"

    inside = text(constraints, names)
    # A symbol has one value on both sides, even if the first does not constrain it.
    for name in sorted({v for system in unless for c in system for v in c.variables}):
        if name.startswith("%"):
            names.setdefault(name, f"x{len(names)}")
    excluded = []
    for system in unless:
        table = dict(names)
        body = text(system, table)
        hidden = list(table.values())[len(names) :]
        excluded.append(f"exists ({', '.join(hidden)} : {body})" if hidden else body)
    values = _sample(len(names), inside, tuple(excluded))
    return None if values is None else dict(zip(names, values))


_THREAD = threading.local()


@remembered
def _sample(count: int, inside: str, excluded: tuple[str, ...]) -> tuple[int, ...] | None:
    if not hasattr(_THREAD, "context"):
        _THREAD.context = islpy.Context()
    context = _THREAD.context
    context.set_max_operations(QUOTA)
    context.reset_operations()
    space = ", ".join(f"x{number}" for number in range(count))
    try:
        points = islpy.Set(f"{{ [{space}] : {inside} }}", context)
        for system in excluded:
            points = points.subtract(islpy.Set(f"{{ [{space}] : {system} }}", context))
        if points.is_empty():
            return None
        point = points.sample_point()
        values = (point.get_coordinate_val(islpy.dim_type.set, n) for n in range(count))
        return tuple(value.to_python() for value in values)
    except islpy.Error as error:
        advice = note("nested divisions are the usual cause: fuse loops last, or inline less")
        raise Unproved("could not prove it legal", notes=[advice]) from error
