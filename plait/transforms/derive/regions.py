"""Works out, for one nest, what each attached stage covers and how far each loop runs.

An attached stage covers the box around what the others touch in one iteration of its loop, and
its own loops count from that box's origin. A loop runs over the values that its own stages need.
Each answer is found on demand from the others, which puts consumers before producers.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from plait.nest.affine import Affine, normalized
from plait.nest.facts import Facts, weeded
from plait.nest.projection import Bounds, bounds_of, eliminated, hull, range_of
from plait.nest.tree import (
    Alloc,
    Attached,
    Body,
    Buffer,
    Let,
    Loop,
    Node,
    Parent,
    Program,
    Range,
    Stage,
    While,
    with_bodies,
)
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError


@dataclass(frozen=True)
class _Site:
    """Where a node stands."""

    loops: tuple[Loop, ...] = ()
    variables: tuple[str, ...] = ()
    """All that varies within the nest, outermost first: loop variables and `Let` symbols."""
    attachment: tuple[str, _Site] | None = None
    """The stage of the innermost `Attached` around, and where that stands."""

    @property
    def own_loops(self) -> tuple[Loop, ...]:
        return self.loops[len(self.attachment[1].loops) :] if self.attachment else self.loops


@dataclass(frozen=True)
class _Axis:
    """One axis of a footprint."""

    bounds: Bounds
    origin: Affine
    extent: Affine


class Regions:
    def __init__(self, body: Body, program: Program) -> None:
        self._body, self._program = body, program
        self._sites: dict[Node, _Site] = {}
        self._visit(body, _Site())
        self._stages = [node for node in self._sites if isinstance(node, Stage)]
        self._facts = cache(self._facts_inside)
        self._ranges = cache(self._loop_ranges)
        self._points = cache(self._stage_points)
        self._projected = cache(self._project)
        self._footprint = cache(self._find_footprint)

    def _visit(self, body: Body, site: _Site) -> None:
        for node in body:
            self._sites[node] = inner = site
            match node:
                case Let():
                    site = replace(site, variables=(*site.variables, node.symbol))
                case Loop():
                    variables = (*site.variables, *node.variables)
                    inner = _Site((*site.loops, node), variables, site.attachment)
                case While():
                    inner = replace(site, variables=(*site.variables, node.variable))
                case Attached():
                    inner = replace(site, attachment=(node.stage, site))
            if isinstance(node, Parent):
                for child in node.bodies:
                    self._visit(child, inner)

    def _facts_inside(self, loops: tuple[Loop, ...]) -> Facts:
        if not loops:
            return Facts()
        facts = self._facts(loops[:-1])
        for range in self._ranges(loops[-1]):
            facts = facts.within(range.variable, range.starts, range.ends)
        return facts

    def _stage_points(self, stage: Stage) -> tuple[dict[str, Affine], tuple[Affine, ...]]:
        """The stage's axes and constraints, in terms of the loops' variables."""
        axes, constraints = dict(stage.bound_axes), list(stage.domain + stage.terms)
        if attachment := self._sites[stage].attachment:
            for name, axis in zip(stage.spatial, self._footprint(*attachment)):
                axes[name] += axis.origin
                constraints += axis.bounds.constraints(Affine.of(name))
        bound = [*(constraint.substitute(axes) for constraint in constraints), *stage.guards]
        return axes, tuple(
            c for c in weeded(map(normalized, bound), min) if c.value is None or c.constant < 0
        )

    def _project(self, stage: Stage, depth: int) -> tuple[Affine, ...]:
        """The stage's constraints on its first `depth` variables."""
        variables = self._sites[stage].variables
        if depth == len(variables):
            return self._points(stage)[1]
        return eliminated(self._projected(stage, depth + 1), [variables[depth]])

    def _loop_ranges(self, loop: Loop) -> tuple[Range, ...]:
        site = self._sites[loop]
        facts, depth = self._facts(site.loops), len(site.variables) + len(loop.ranges)
        owners = [stage for stage in loop.stages if loop in self._sites[stage].own_loops]
        ranges = []
        for variable in loop.variables:
            siblings = [other for other in loop.variables if other != variable]
            each = [
                bounds_of(eliminated(self._projected(stage, depth), siblings), variable)
                for stage in owners
            ]
            # A stage that has no points at all may leave a variable without bounds.
            each = [bounds for bounds in each if bounds.starts and bounds.ends]
            bounds = hull(each, facts) if each else Bounds((Affine(0),), (Affine(0),))
            if not (bounds.starts and bounds.ends):
                raise ScheduleError(
                    f"could not find bounds for {owners[0].name}.{loop.label} that suit all of "
                    + ", ".join(stage.name for stage in owners)
                )
            ranges.append(Range(variable, *bounds.tightened(facts)))
        return tuple(ranges)

    def _local_buffers(self, name: str) -> set[str]:
        """The buffers whose use by other stages decides what an attached stage covers."""
        own = [stage for stage in self._stages if stage.name == name]
        if write_back := [stage for stage in own if stage.role == "copy_out"]:
            return set(write_back[0].reads)
        found = set().union(*(stage.writes for stage in own))
        for stage in self._stages:  # Write caches stand innermost first.
            if stage.role == "copy_out" and stage.reads <= found:
                found = found - stage.reads | stage.writes
        return found

    def _find_footprint(self, name: str, site: _Site) -> list[_Axis]:
        buffers, facts = self._local_buffers(name), self._facts(site.loops)
        buffer = self._program.buffers[min(buffers)]
        uses: list[list[Bounds]] = []
        for stage in site.loops[-1].stages:
            if not buffers.isdisjoint(stage.reads | stage.writes) and not self._in(stage, name):
                uses += self._touched(stage, buffers, buffer, len(site.variables))
        if not uses:
            raise ScheduleError(
                f"nothing inside that loop uses {name}",
                notes=[note(f"{name} has to be computed in a loop around its readers")],
            )
        return [
            _axis(hull(list(dict.fromkeys(each)), facts), size, facts, site.variables)
            for each, size in zip(zip(*uses), buffer.shape)
        ]

    def _in(self, stage: Stage, name: str) -> bool:
        """Whether the stage is the attached stage of this name, or stands in its loops."""
        attachment = self._sites[stage].attachment
        while attachment and attachment[0] != name:
            attachment = attachment[1].attachment
        return attachment is not None

    def _touched(
        self, stage: Stage, buffers: set[str], buffer: Buffer, depth: int
    ) -> Iterable[list[Bounds]]:
        """For each access, the bounds of each index with the first `depth` variables fixed."""
        (axes, constraints), site = self._points(stage), self._sites[stage]
        variables, host = site.variables, site.attachment[1].loops if site.attachment else ()
        for range in (range for loop in host for range in self._ranges(loop)):
            constraints += (*Bounds(range.starts, range.ends).constraints(Affine.of(range.variable)),)
        facts = Facts.of(variables, constraints)
        seen = {(a.indices, a.conditions): None for a in stage.accesses if a.buffer in buffers}
        for indices, conditions in seen:
            where = [*constraints, *(condition.substitute(axes) for condition in conditions)]
            yield [
                Bounds((Affine(0),), (size,))
                if index is None
                else range_of(facts.simplify(index.substitute(axes)), where, variables[depth:])
                for index, size in zip(indices, buffer.shape)
            ]

    def derived(self, body: Body | None = None) -> Body:
        result: list[Node] = []
        for node in self._body if body is None else body:
            site = self._sites[node]
            match node:
                case Attached():
                    result += self.derived(node.body)
                case Alloc():
                    result.append(self._allocation(node, site))
                case Stage():
                    axes, constraints = self._points(node)
                    facts = self._facts(site.loops)
                    guards = tuple(c for c in constraints if not facts.proves(c))
                    result.append(replace(node, binding=tuple(axes.values()), guards=guards))
                case Loop():
                    inner = self.derived(node.body)
                    result.append(replace(node, ranges=self._ranges(node), body=inner))
                case Let():
                    result.append(replace(node))
                case _:
                    inner = [self.derived(child) for child in node.bodies]
                    result.append(replace(with_bodies(node, inner)))
        return tuple(result)

    def _allocation(self, alloc: Alloc, site: _Site) -> Alloc:
        if site.attachment and not site.own_loops:
            axes = self._footprint(*site.attachment)
            origin, extents = tuple(a.origin for a in axes), tuple(a.extent for a in axes)
        else:
            extents = self._program.buffers[alloc.buffer].shape
            origin = (Affine(0),) * len(extents)
        return replace(alloc, origin=origin, extents=extents)


def _axis(bounds: Bounds, size: Affine, facts: Facts, variables: Sequence[str]) -> _Axis:
    """Choose an origin from which a box of one size, for every iteration, holds the bounds."""
    bounds = Bounds(
        weeded([*map(facts.simplify, bounds.starts), Affine(0)], max),
        weeded([*map(facts.simplify, bounds.ends), size], min),
    )
    if span := bounds.span(facts):
        return _Axis(bounds, span[0], Affine(span[1]))
    pairs = ((start, end - start) for start in bounds.starts for end in bounds.ends)
    steady = (pair for pair in pairs if pair[1].variables.isdisjoint(variables))
    return _Axis(bounds, *next(steady, (Affine(0), size)))
