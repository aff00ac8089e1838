"""Accesses to memory that is updated in place keep their order, and no two threads race."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from plait.analysis.checker.context import Context, Illegal
from plait.analysis.checker.coverage import allow_regrouping
from plait.analysis.checker.statements import (
    Level,
    Statement,
    View,
    common_depth,
    earlier,
    element_text,
    equal,
    precedes,
    statements_of,
)
from plait.analysis.isl import Point, Unproved, find
from plait.nest.affine import Affine
from plait.nest.threads import terms_loop
from plait.nest.tree import Access, Alloc, Loop, Node, Program, variables_of


def _conflicts(a: Statement, b: Statement, buffers: Sequence[str]) -> list[tuple[Access, Access]]:
    pairs = product(a.accesses(buffers), b.accesses(buffers))
    return [(x, y) for x, y in dict.fromkeys(pairs) if x.is_write or y.is_write]


def _meeting(a: View, x: Access, b: View, y: Access) -> list[Affine]:
    return [*a.where(x), *b.where(y), *equal(a.element(x), b.element(y))]


def _example(a: View, x: Access, other: Statement, b: View, y: Access, point: Point) -> str:
    element = element_text(x.buffer, a.element(x), point)
    return (
        f"at {a.describe(point)} this {'writes' if x.is_write else 'reads'} {element}, which "
        f"{other.stage.name} {'writes' if y.is_write else 'reads'} at {b.describe(point)}"
    )


def _source_orders(a: Statement, b: Statement, view: View) -> Iterator[list[Affine]]:
    """Each way in which the source runs the point `a.view` before this point of `b`."""
    shared = [name for name in a.stage.axes if name in b.stage.axes]
    first, second = [a.view.axes[n] for n in shared], [view.axes[n] for n in shared]
    yield from precedes(first, second)
    if a.stage.serial < b.stage.serial:
        yield equal(first, second)


def _keeps_source_order(a: Statement, b: Statement, in_text: bool) -> bool:
    """Whether it is plain, without isl, that no point of `b` has moved ahead of one of `a`."""
    if in_text and a.stage.serial < b.stage.serial:
        return False
    shared = sum(name in b.stage.axes for name in a.stage.axes)
    counted = sum(level.counts for level in a.levels[: common_depth(a, b)])
    return shared == counted and (not shared or (a.is_as_written and b.is_as_written))


def check_order(context: Context, buffer: str) -> None:
    """For a buffer that is updated in place. An access to one of its caches counts as its own."""
    family = [name for name in context.buffers if context.root(name) == buffer]
    users = [s for s in context.users(family) if not s.stage.is_copy]
    if not context.is_updated(buffer):
        return
    for a, b in product(users, users):
        in_text = context.place(b) < context.place(a)
        if not context.is_changed(a, b) or _keeps_source_order(a, b, in_text):
            continue
        for view, order in earlier(a, b, a.scope(buffer), in_text):
            for x, y in _conflicts(a, b, family):
                meeting = [*_meeting(a.view, x, view, y), *order]
                if find(meeting) is None:
                    continue
                for source_order in _source_orders(a, b, view):
                    if (point := find([*meeting, *source_order])) is not None:
                        raise Illegal(
                            f"two accesses to {buffer} would change their order",
                            b.stage,
                            f"{_example(view, y, a, a.view, x, point)}; that has to come first",
                        )


def _is_concurrent(statement: Statement, depth: int) -> bool:
    """Whether nothing orders a level's trips. No block waits for another in a loop around it."""
    loop = statement.levels[depth].loop
    if loop is None:
        return False
    around, inside = statement.levels[:depth], statement.levels[depth:]
    in_launch = any(level.loop and level.loop.is_bound for level in around)
    spans_blocks = in_launch and any(level.loop and level.loop.on_blocks for level in inside)
    return loop.kind == "parallel" or loop.is_bound or spans_blocks


class _Race(NamedTuple):
    statement: Statement
    access: Access
    example: str


def _races(statements: Sequence[Statement], buffer: str, depth: int) -> Iterator[_Race]:
    """Conflicts between two trips of the level that these statements share."""
    users = [s for s in statements if buffer in s.stage.reads | s.stage.writes]
    for a, b in product(users, users):
        view = b.other(depth)
        order = a.view.variables[depth] - view.variables[depth] - 1
        for x, y in _conflicts(a, b, [buffer]):
            same = a.same_cell(buffer, a.view.element(x), view.element(y))
            if (point := find([*a.view.where(x), *view.where(y), *same, order])) is not None:
                yield _Race(a, x, _example(a.view, x, b, view, y, point))


def _written_across(statements: Sequence[Statement], depth: int) -> list[str]:
    return sorted({b for s in statements for b in s.stage.writes if s.scope(b) <= depth})


def carried(program: Program, nest: Node, loop: Loop) -> set[str]:
    """The buffers from outside a loop of a derived top-level nest through which the loop's trips
    may depend on each other."""
    held = {node.buffer: (node, 0) for node in program.body if isinstance(node, Alloc)}
    statements = statements_of(nest, held)
    inside = [s for s in statements if any(level.loop is loop for level in s.levels)]
    depths = [n for s in inside[:1] for n, level in enumerate(s.levels) if level.loop is loop]
    found = set[str]()
    for depth in depths:
        for buffer in _written_across(inside, depth):
            with suppress(Unproved):
                if not any(_races(inside, buffer, depth)):
                    continue
            found.add(buffer)
    return found


def check_races(context: Context) -> None:
    inside: dict[Level, list[Statement]] = {}
    for statement in context.changed:
        for depth, level in enumerate(statement.levels):
            if _is_concurrent(statement, depth) or (level.loop and level.loop.kind == "vector"):
                inside.setdefault(level, []).append(statement)
    for level, statements in inside.items():
        depth = statements[0].levels.index(level)
        for buffer in _written_across(statements, depth):
            for race in _races(statements, buffer, depth):
                _accept_as_reduction(context, race, level)


def _accept_as_reduction(context: Context, race: _Race, level: Level) -> None:
    """Lanes and threads can share the terms of one element, and then join their results."""
    a, loop, advice = race.statement, level.loop, []
    assert loop is not None
    one_element = all(i and level.variable not in i.variables for i in a.view.element(race.access))
    if a.stage.reduction and one_element:
        innermost = loop.body == (a.stage,) and level.variable == loop.variables[-1]
        if (loop.kind == "vector" and innermost) or (loop.on_threads and terms_loop(loop)):
            allow_regrouping(context, a, race.example)
            return
        if loop.on_threads:
            advice = ["threads can share a reduction's terms, if the loop holds nothing else"]
        elif loop.on_blocks:
            advice = ["rfactor gives each block a partial result of its own"]
    message = f"the iterations of {loop.name} depend on each other"
    raise Illegal(message, a.stage, race.example, *advice)


def check_guarding(context: Context) -> None:
    """A run-time check still comes before what followed it in the same trip of the source's loops,
    any of which may rely on it. Checks in other nests are never passed by a directive."""
    checks = [statement for statement in context.changed if statement.stage.checks]
    for check, later in product(checks, context.changed):
        if later.stage.serial <= check.stage.serial or later.stage.is_copy:
            continue
        in_text = context.place(later) < context.place(check)
        if _keeps_source_order(check, later, in_text) or _is_merged_in(check, later):
            continue
        ways = list(earlier(check, later, 0, in_text))
        for depth in range(common_depth(check, later)):
            if _is_concurrent(check, depth):
                view = later.other(depth)
                ways.append((view, [view.variables[depth] - check.view.variables[depth] - 1]))
        shared = [name for name in check.stage.axes if name in later.stage.axes]
        for view, order in ways:
            same = equal((check.view.axes[n] for n in shared), (view.axes[n] for n in shared))
            point = find([*check.view.constraints, *view.constraints, *order, *same])
            if point is not None:
                raise Illegal(
                    f"{later.stage.name} would run before a run-time check that comes first",
                    check.stage,
                    f"this is checked at {check.view.describe(point)}, and {later.stage.name} "
                    f"would have run at {view.describe(point)}",
                )


def _is_merged_in(check: Statement, later: Statement) -> bool:
    """Whether they share a loop that the source had around the check alone. What comes after such a
    loop never relies on a check inside it."""
    own = (axis for name, axis in check.view.axes.items() if name not in later.stage.axes)
    moving = variables_of(own)
    return any(level.variable in moving for level in check.levels[: common_depth(check, later)])
