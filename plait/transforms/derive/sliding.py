"""Sliding windows: a stage whose storage outlives a trip computes only what that trip adds.

for y: { for r in 0..5: lines[y + r] = ... }      becomes

for y: { on the first trip: for r in 0..4: lines[y + r] = ...
         for r in 4..5: lines[y + r] = ... }
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from plait.nest.affine import Affine, negation, normalized, solved_for
from plait.nest.facts import weeded
from plait.nest.tree import (
    Alloc,
    Attached,
    Body,
    Loop,
    Node,
    Parent,
    Program,
    Range,
    Stage,
    edited,
    with_bodies,
)
from plait.support.errors import ScheduleError
from plait.transforms.derive.regions import Regions, Span


class Window(NamedTuple):
    range: Range
    """The loop that it slides along."""
    spans: Sequence[Span]
    axis: int | None
    """The axis that moves. With none, the first trip computes everything."""
    edge: Affine
    """The end of the last trip's window, or its start if the window moves backwards."""
    forwards: bool


def window_of(regions: Regions, attached: Attached) -> Window | None:
    """How the stage slides, if it does. A reuse buffer has to."""
    site = regions.sites[attached]
    loop = site.loops[-1]
    if not attached.reuses and not _is_stored_outside(regions, attached):
        return None

    def refuse(reason: str) -> None:
        if attached.reuses:
            raise ScheduleError(f"{attached.stage} cannot slide along {loop.name}: {reason}")

    if len(loop.ranges) > 1:
        return refuse("the loop is fused")
    [range], spans, facts = regions.ranges(loop), regions.box(attached), regions.facts(site.loops)
    variable = range.variable
    trips = range.bounds.span(regions.facts(site.loops[:-1]))
    if trips and trips[1] < 2:
        return refuse("it has no second trip")
    bounds = [[b for side in span.bounds.tightened(facts) for b in side] for span in spans]
    symbols = site.variables[site.variables.index(variable) + 1 :]
    if any(not bound.variables.isdisjoint(symbols) for own in bounds for bound in own):
        return refuse("its window depends on data")
    moving = [n for n, own in enumerate(bounds) if any(variable in b.variables for b in own)]
    if not moving:
        return Window(range, spans, None, Affine(0), True)
    if len(moving) > 1:
        return refuse("its window moves along several axes at once")
    [axis], before = moving, {variable: Affine.of(variable) - 1}
    span = spans[axis]
    if span.extent.value is None:
        return refuse("its window has no constant size")
    own = span.bounds.tightened(facts)
    for forwards, side in ((True, own.ends), (False, own.starts)):
        for edge in (bound for bound in side if variable in bound.variables):
            step = (edge - edge.substitute(before)) * (1 if forwards else -1)
            if facts.proves(step):
                if facts.proves(step - span.extent):
                    return refuse("its trips share nothing")
                return Window(range, spans, axis, edge.substitute(before), forwards)
    return refuse("its window does not move steadily")


def _is_stored_outside(regions: Regions, attached: Attached) -> bool:
    if attached.follows or any(isinstance(node, Alloc) for node in attached.body):
        return False
    own = [stage for stage in attached.stages if stage.name == attached.stage]
    if not own or not own[0].pure:
        return False
    buffers, loop = regions.held_by(attached), regions.sites[attached].loops[-1]
    allocations = (n for n in regions.sites if isinstance(n, Alloc) and n.buffer in buffers)
    return all(loop not in regions.sites[alloc].loops for alloc in allocations)


def slid(nest: Body, window: Window, name: str, program: Program) -> Body:
    """The derived nest twice: for what the first trip has to start with, and for what is new."""
    own = next(stage for node in nest for stage in node.stages if stage.name == name)
    root, variable = program.root(min(own.writes)), Affine.of(window.range.variable)

    def is_new(stage: Stage) -> Affine | None:
        writes_back = stage.is_copy and not stage.pure
        if stage.name != name and not (writes_back and root in map(program.root, stage.writes)):
            return None
        if window.axis is None:
            return Affine(-1)
        index = stage.stores[0].indices[window.axis].attribute.substitute(stage.bound_axes)
        return normalized(index - window.edge if window.forwards else window.edge - index - 1)

    def part(new: bool) -> Body:
        def test(stage: Stage) -> Affine | None:
            constraint = is_new(stage)
            return constraint and (constraint if new else negation(constraint))

        tests = {stage: test(stage) for node in nest for stage in node.stages}
        return tuple(_restricted(node, tests)[0] for node in nest)

    # The loop starts at the greatest of its starts, so its first trip is the one that equals any.
    once = f"{window.range.variable}/first"
    first_trips = [
        Loop("first", (Range(once, (Affine(0),), (Affine(1), start - variable + 1)),), part(False))
        for start in window.range.starts
    ]
    return (*first_trips, *(part(True) if window.axis is not None else ()))


def _restricted(node: Node, tests: dict[Stage, Affine | None]) -> tuple[Node, set[Affine]]:
    """A copy whose stages also meet their tests. A test that a loop can take becomes a bound."""
    if isinstance(node, Stage):
        test = tests[node]
        added = [test] if test and (test.terms or test.constant < 0) else []
        return replace(node, guards=(*node.guards, *added)), set(added)
    if not isinstance(node, Parent):
        return replace(node), set()
    parts = [[_restricted(inner, tests) for inner in body] for body in node.bodies]
    node = with_bodies(node, [tuple(new for new, _ in body) for body in parts])
    pending = {test for body in parts for _, own in body for test in own}
    if not isinstance(node, Loop) or len(node.ranges) != 1:
        return node, set()
    [range] = node.ranges
    mine = {test for test in pending if range.variable in test.variables}
    if len(mine) == 1 and (test := min(mine, key=str)).is_linear_in(range.variable):
        is_lower, bound = solved_for(test, range.variable)
        starts = weeded([*range.starts, *[bound] * is_lower], lower=True)
        ends = weeded([*range.ends, *[bound + 1] * (not is_lower)], lower=False)
        node = replace(node, ranges=(Range(range.variable, starts, ends),))
    return node, pending - mine


def relocated(regions: Regions) -> Body | None:
    """Moves one reuse buffer, if any needs it, to the loop that really drives its axis.

    Once a stage is attached, its own loop over an axis may have one trip left, and a loop of its
    host moves that axis instead. So `reuse_at` and `compute_at` work in either order.
    """
    for attached, site in regions.sites.items():
        if not (
            isinstance(attached, Attached) and attached.reuses and site.hosts and site.own_loops
        ):
            continue
        loop = site.loops[-1]
        range = regions.ranges(loop)[0]
        trips = range.bounds.span(regions.facts(site.loops[:-1]))
        if len(loop.ranges) > 1 or trips is None or trips[1] > 1:
            continue
        owners = (stage for stage in loop.stages if loop in regions.sites[stage].own_loops)
        axes = [
            a
            for s in owners
            for a in regions.points(s).axes.values()
            if range.variable in a.variables
        ]
        for host in reversed(site.loops[: site.hosts]):
            if any(not axis.variables.isdisjoint(host.variables) for axis in axes):
                return _moved(regions.body, attached, host)
    return None


def _moved(body: Body, attached: Attached, host: Loop) -> Body:
    def change(node: Node) -> list[Node] | None:
        if node is not host:
            return None
        at = next(n for n, inner in enumerate(host.body) if attached.stages[0] in inner.stages)
        rest = edited(host.body[at:], lambda inner: () if inner is attached else None)
        return [replace(host, body=(*host.body[:at], attached, *rest))]

    return edited(body, change)
