"""Works out, for one nest, what each attached stage covers and how far each loop runs.

An attached stage covers the box around what the others touch in one iteration of its loop, and
its own loops count from that box's origin. A loop runs over the values that its own stages need.
Each answer is found on demand from the others, which puts consumers before producers.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from plait.nest.affine import Affine, normalized
from plait.nest.facts import Facts, weeded
from plait.nest.projection import Bounds, bounds_of, eliminated, hull, range_of
from plait.nest.threads import thread_loops
from plait.nest.tree import Access, Alloc, Attached, Body, Loop, Program, Range, Stage
from plait.support.errors import ScheduleError
from plait.transforms.derive.cooperation import blind_to, is_shared
from plait.transforms.derive.sites import sites_of


class Span(NamedTuple):
    """One axis of a box. `extent` cells from `origin` hold it, in every iteration."""

    bounds: Bounds
    origin: Affine
    extent: Affine


class Points(NamedTuple):
    """A stage's axes and constraints, in terms of the loops' variables."""

    axes: dict[str, Affine]
    constraints: tuple[Affine, ...]


class Regions:
    def __init__(self, body: Body, program: Program) -> None:
        self.body, self.program, self.sites = body, program, sites_of(body)
        self.facts = cache(self._facts)
        self.ranges = cache(self._ranges)
        self.points = cache(self._points)
        self.box = cache(self._box)
        self._projected = cache(self._project)
        self._begun: set[Attached] = set()

    def _facts(self, loops: tuple[Loop, ...]) -> Facts:
        """What holds inside these loops."""
        if not loops:
            return Facts()
        facts = self.facts(loops[:-1])
        for range in self.ranges(loops[-1]):
            facts = facts.within(range.variable, range.starts, range.ends)
        return facts

    def _points(self, stage: Stage) -> Points:
        axes, constraints = dict(stage.bound_axes), list(stage.domain + stage.terms)
        if attachments := self.sites[stage].attachments:
            for index, span in self._placement(stage, attachments[-1]):
                constraints += span.bounds.constraints(index)
                if (axis := _sole_axis(index, stage)) and axes[axis] == stage.bound_axes[axis]:
                    axes[axis] += span.origin - index.constant
        bound = [*(constraint.substitute(axes) for constraint in constraints), *stage.guards]
        kept = weeded(map(normalized, bound), lower=False)
        return Points(axes, tuple(c for c in kept if c.terms or c.constant < 0))

    def _placement(self, stage: Stage, attached: Attached) -> list[tuple[Affine, Span]]:
        """Expressions in the stage's axes, each with the span that it has to stay in."""
        if attached.follows is None:
            indices = stage.accesses[0].indices if stage.stores else ()
            return [(index, span) for index, span in zip(indices, self.box(attached)) if index]
        # A consumer runs a point in the iteration that makes the last element that it needs.
        host, root = self.sites[attached], self.program.root
        sources = {root(name) for name in self._producer(attached).writes}
        consumer = [other for other in attached.stages if other.name == attached.stage][-1]
        uses = [
            a.indices for a in consumer.accesses if not a.is_write and root(a.buffer) in sources
        ]
        found = []
        for indices, span in zip(zip(*uses), self.box(attached)):
            bounds = (bound for side in span.bounds for bound in side)
            moves = any(not bound.variables.isdisjoint(host.variables) for bound in bounds)
            if moves and (latest := _latest(indices, consumer)):
                found.append((latest, span))
        return found

    def _producer(self, attached: Attached) -> Stage:
        loop = self.sites[attached].loops[-1]
        if found := [stage for stage in loop.stages if stage.name == attached.follows]:
            return found[-1]
        raise ScheduleError(f"{attached.stage} follows {attached.follows} in {loop.name}")

    def _project(self, stage: Stage, depth: int) -> tuple[Affine, ...]:
        """The stage's constraints on its first `depth` variables."""
        variables = self.sites[stage].variables
        if depth == len(variables):
            return self.points(stage).constraints
        return eliminated(self._projected(stage, depth + 1), [variables[depth]])

    def _ranges(self, loop: Loop) -> tuple[Range, ...]:
        site = self.sites[loop]
        facts, depth = self.facts(site.loops), len(site.variables) + len(loop.ranges)
        owners = [stage for stage in loop.stages if loop in self.sites[stage].own_loops]
        unseen = blind_to(loop, site.loops, self.program)
        ranges, limits = [], self._limits(unseen)
        for variable in loop.variables:
            others = [v for each in (*unseen, loop) for v in each.variables if v != variable]
            each = [
                bounds_of(eliminated((*self._projected(stage, depth), *limits), others), variable)
                for stage in owners
            ]
            # A stage that has no points at all may leave a variable without bounds.
            each = [bounds for bounds in each if bounds.starts and bounds.ends]
            bounds = hull(each, facts) if each else Bounds((Affine(0),), (Affine(0),))
            if not (bounds.starts and bounds.ends):
                names = ", ".join(dict.fromkeys(stage.name for stage in owners))
                raise ScheduleError(f"could not find bounds for {loop.name} that suit {names}")
            ranges.append(Range(variable, *bounds.tightened(facts)))
        return tuple(ranges)

    def _limits(self, loops: Iterable[Loop]) -> list[Affine]:
        """The loops' bounds, as constraints."""
        return [c for loop in loops for range in self.ranges(loop) for c in range.constraints]

    def _box(self, attached: Attached) -> list[Span]:
        """The box of the buffer that decides what is attached here, in one iteration."""
        site, name = self.sites[attached], attached.stage
        if attached in self._begun:
            raise ScheduleError(f"what {name} has to cover would depend on what it covers")
        self._begun.add(attached)
        if attached.follows:
            users = [self._producer(attached)]
            buffers = users[0].writes
        else:
            buffers, loop = self.held_by(attached), site.loops[-1]
            # A write cache has two attachments in its loop, and neither is a user.
            mine = (n for n in loop.body if isinstance(n, Attached) and n.stage == name)
            own = {stage for node in mine for stage in node.stages}
            users = [s for s in loop.stages if s not in own and buffers & (s.reads | s.writes)]
        if not users:
            raise ScheduleError(f"{name} would have nothing to do in {site.loops[-1].name}")
        facts, shape = self.facts(site.loops), self.program.buffers[min(buffers)].shape
        # A shared cache serves all the threads.
        team = thread_loops(site.loops) if is_shared(attached, self.program) else ()
        fixed = set(site.variables).difference(*(loop.variables for loop in team))
        uses = [
            use
            for stage in users
            for use in self._touched(stage, buffers, fixed, bool(attached.follows))
        ]
        return [
            span_of(hull(list(dict.fromkeys(each)), facts), size, facts, site.variables)
            for each, size in zip(zip(*uses), shape)
        ]

    def held_by(self, attached: Attached) -> frozenset[str]:
        """The buffers through which what is attached meets the rest of its loop."""
        if held := [node.buffer for node in attached.body if isinstance(node, Alloc)]:
            return frozenset(held)
        own = [stage for stage in attached.stages if stage.name == attached.stage][-1]
        return own.reads if own.role == "copy_out" else final_writes(own, attached.stages)

    def _touched(
        self, stage: Stage, buffers: Collection[str], fixed: Collection[str], only_writes: bool
    ) -> Iterator[list[Bounds]]:
        """For each access, the bounds of each index with some of the variables fixed."""
        (axes, constraints), site = self.points(stage), self.sites[stage]
        constraints += (*self._limits(site.loops[: site.hosts]),)
        facts = Facts.of(site.variables, constraints)
        inner = [variable for variable in site.variables if variable not in fixed]
        accesses: dict[object, Access] = {
            (access.indices, access.conditions): access
            for access in stage.accesses
            if access.buffer in buffers and (access.is_write or not only_writes)
        }
        for access in accesses.values():
            where = [*constraints, *(condition.substitute(axes) for condition in access.conditions)]
            yield [
                range_of(facts.simplify(index.substitute(axes)), where, inner)
                if index
                else Bounds((), ())
                for index in access.indices
            ]


def final_writes(stage: Stage, around: Sequence[Stage]) -> frozenset[str]:
    """The buffers in which a stage's results end up, past the write caches among `around`."""
    found = stage.writes
    for other in around:  # Write caches are emptied from the innermost out.
        if other.role == "copy_out" and other.reads <= found:
            found = found - other.reads | other.writes
    return found


def span_of(bounds: Bounds, size: Affine, facts: Facts, variables: Sequence[str]) -> Span:
    """Choose an origin from which a box of one size, for every iteration, holds the bounds."""
    bounds = Bounds(
        weeded([*map(facts.simplify, bounds.starts), Affine(0)], lower=True),
        weeded([*map(facts.simplify, bounds.ends), size], lower=False),
    )
    if span := bounds.span(facts):
        return Span(bounds, span[0], Affine(span[1]))
    pairs = ((start, end - start) for start in bounds.starts for end in bounds.ends)
    steady = (pair for pair in pairs if pair[1].variables.isdisjoint(variables))
    return Span(bounds, *next(steady, (Affine(0), size)))


def _sole_axis(index: Affine, stage: Stage) -> str | None:
    """The stage's own axis, if the index is that plus a constant."""
    own = stage.axes[stage.context :]
    return next((axis for axis in own if index.terms == ((axis, 1),)), None)


def _latest(indices: Sequence[Affine | None], stage: Stage) -> Affine | None:
    """The greatest of these indices at one element of the stage, over all its terms."""
    each = [range_of(i, stage.terms, stage.reduction) if i else Bounds((), ()) for i in indices]
    ends = hull(each, Facts.of(stage.axes, stage.domain)).ends
    return max(ends, key=lambda end: len(end.terms)) - 1 if ends else None
