"""Matches a tensorized loop's nest with its intrinsic, or finds the first difference.

The unrolled loops directly around the nest belong to it, so that instructions share their operands.
All these loops are taken at their full lengths, and what would cut them short becomes `edges`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from plait.nest.affine import Affine, negation
from plait.nest.expr import Expr, load
from plait.nest.facts import Facts
from plait.nest.projection import Bounds
from plait.nest.tensor_cores.intrinsics import Operand
from plait.nest.tensor_cores.table import intrinsic_named
from plait.nest.tree import Alloc, Loop, Node, Path, Range, Stage
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError

_COMMUTATIVE = ("math.fma", "arith.addf", "arith.mulf", "arith.addi", "arith.muli")


class Surroundings:
    """What is known inside some loops, on every thread: on one with no trip of its own too."""

    def __init__(
        self,
        path: Iterable[Node],
        facts: Facts,
        is_full: Callable[[Loop], bool] = attrgetter("on_threads"),
    ) -> None:
        """The loops that `is_full` picks are taken at their full lengths."""
        self.facts = facts
        self.values: dict[str, Affine] = {}
        """For each variable that has just one value, or that has been made to count from 0."""
        for loop in (node for node in path if isinstance(node, Loop)):
            for range in loop.ranges:
                bounds = self.bounds(range)
                span = bounds.span(self.facts)
                if span and span[1] <= 1:
                    self.values[range.variable] = span[0]
                    continue
                if span and is_full(loop):
                    bounds = Bounds((span[0],), (span[0] + span[1],))
                self.facts = self.facts.within(range.variable, *bounds)

    def resolve(self, expression: Affine) -> Affine:
        return self.facts.simplify(expression.substitute(self.values))

    def bounds(self, range: Range) -> Bounds:
        return Bounds(*(tuple(map(self.resolve, side)) for side in (range.starts, range.ends)))

    def count(self, variable: str, start: Affine, count: int) -> None:
        self.values[variable] = start + Affine.of(variable)
        self.facts = self.facts.within(variable, [Affine(0)], [Affine(count)])

    def relative(self, indices: Sequence[Affine], alloc: Alloc) -> list[Affine]:
        """Resolved indices, from an allocation's origin."""
        origin = map(self.resolve, alloc.origin or ())
        return [self.facts.simplify(index - start) for index, start in zip(indices, origin)]


class Use(NamedTuple):
    """What stands for one of the intrinsic's operands."""

    operand: Operand
    buffer: str
    indices: tuple[Affine, ...]
    dimensions: tuple[int, ...]
    """The buffer's dimension for each of the operand's."""


def allocation_for(buffer: str, path: Path) -> Alloc | None:
    nodes = (node for parent in reversed(path) for body in parent.bodies for node in body)
    return next((n for n in nodes if isinstance(n, Alloc) and n.buffer == buffer), None)


class Tensorized:
    def __init__(self, loop: Loop, path: Path, facts: Facts) -> None:
        self.loop, self.intrinsic = loop, intrinsic_named(loop.intrinsic)
        tile, self.stage = self._nest()
        self.root, outside = loop, list(path)
        while outside and _only_repeats(around := outside[-1]):
            self.root = around if isinstance(around, Loop) else loop
            outside.pop()
        self.path: Path = tuple(outside)
        self.known = Surroundings(outside, facts)
        self.repeats: dict[str, int] = {}
        """The trips of each variable of the unrolled loops."""
        self.axes = [each.variables[0] for each in tile]
        """The variable of each of the intrinsic's axes."""
        self._limits: list[Affine] = []
        for each in path[len(outside) :]:
            for range in each.ranges if isinstance(each, Loop) else ():
                self.repeats[range.variable] = self._enter(range, None)
        counts = [self._enter(each.ranges[0], n) for each, n in zip(tile, self.intrinsic.extents)]
        limits = dict.fromkeys([*self._limits, *map(self.known.resolve, self.stage.guards)])
        self.edges = [limit for limit in limits if not self.known.facts.proves(limit)]
        """The constraints that only some points of the full loops meet."""
        self.uses = self._match()
        for each, count, extent in zip(tile, counts, self.intrinsic.extents):
            if count > extent or (count < extent and not self._ends_at(each.variables[0], count)):
                raise self.differs(f"{each.name} makes {count} trips, and the intrinsic {extent}")
        for edge in self.edges:
            if len(edge.variables & set(self.axes)) > 1 or (
                self.cuts_results(edge) and not edge.variables.isdisjoint(self._folding)
            ):
                raise self.differs("its loops' bounds depend on each other")

    def differs(self, difference: str) -> ScheduleError:
        where = [note(f"{self.stage.name} is defined here", self.stage.location)]
        return ScheduleError(f"the nest is not {self.intrinsic.name}: {difference}", notes=where)

    def cuts_results(self, edge: Affine) -> bool:
        """Whether an edge leaves out elements of the accumulator, and not terms."""
        return not edge.variables.isdisjoint(self._moving)

    @property
    def _moving(self) -> set[str]:
        moved = (variable for index in self.uses[0].indices for variable in index.variables)
        return {*self.repeats, *self.axes}.intersection(moved)

    @property
    def _folding(self) -> set[str]:
        return {*self.repeats, *self.axes} - self._moving

    def _nest(self) -> tuple[list[Loop], Stage]:
        loops, node = [], self.loop
        while isinstance(node, Loop) and len(node.body) == 1:
            loops.append(node)
            node = node.body[0]
        self.stage = self.loop.stages[-1]
        if not isinstance(node, Stage):
            others = [s for s in self.loop.stages if s is not self.stage]
            if others and others[0].role == "init":
                raise self.differs(
                    "it starts the sums too, as no loop around it is the reduction's"
                )
            raise self.differs(f"it also holds {others[0].name if others else 'an allocation'}")
        if len(loops) != len(self.intrinsic.extents):
            wanted = len(self.intrinsic.extents)
            raise self.differs(f"it is {len(loops)} loops deep, and the intrinsic {wanted}")
        for loop in loops:
            marked = loop.kind != "serial" or any(loop.peeled) or loop.prefetches
            if marked or len(loop.ranges) > 1 or (loop.intrinsic and loop is not self.loop):
                raise self.differs(f"{loop.name} is not a plain loop")
        if len(node.stores) != 1 or node.checks:
            raise self.differs(f"{node.name} does more than update one element")
        return loops, node

    def _enter(self, range: Range, extent: int | None) -> int:
        bounds = self.known.bounds(range)
        if (span := bounds.span(self.known.facts)) is None:
            raise self.differs("one of its loops has no constant extent")
        self.known.count(range.variable, span[0], extent or span[1])
        self._limits += bounds.constraints(self.known.values[range.variable])
        return span[1]

    def _ends_at(self, variable: str, count: int) -> bool:
        """Whether a short loop is short because the stage has no more points."""
        stage, past = self.stage, {variable: Affine(count)}
        limits = (c.substitute(stage.bound_axes) for c in stage.domain + stage.terms)
        beyond = (self.known.resolve(limit).substitute(past) for limit in limits)
        return any(self.known.facts.proves(negation(limit)) for limit in beyond)

    def _match(self) -> list[Use]:
        [store], operands = self.stage.stores, self.intrinsic.operands
        running = load(store.buffer, store.indices, store.value.type)
        outcomes = list(self._pairings(self.intrinsic.update, store.value))
        for outcome in outcomes:
            if isinstance(outcome, str):
                continue
            if outcome[operands[0].name] is not running:
                raise self.differs(
                    f"it does not add to the element of {store.buffer} that it writes"
                )
            if any(outcome[other.name].attribute == store.buffer for other in operands[1:]):
                raise self.differs(f"{store.buffer} is both its accumulator and a factor")
            return [self._use(operand, outcome[operand.name]) for operand in operands]
        raise self.differs(str(outcomes[0]))

    def _pairings(self, wanted: Expr, found: Expr) -> Iterator[Mapping[str, Expr] | str]:
        """For each order of commutative operands, the load for each of ours, or a difference."""
        leaf = not wanted.args and wanted is not found
        named = wanted.op != "load" and wanted.attribute != found.attribute
        if (wanted.op, wanted.type) != (found.op, found.type) or leaf or named:
            yield f"it has {_described(found)} where the intrinsic has {_described(wanted)}"
        elif wanted.op == "load":
            operand = next(o for o in self.intrinsic.operands if o.name == wanted.attribute)
            yield self._misindexed(operand, found) or {operand.name: found}
        else:
            yield from self._all_paired(wanted.args, found.args)
            if wanted.op in _COMMUTATIVE:
                yield from self._all_paired(wanted.args, (*found.args[1::-1], *found.args[2:]))

    def _all_paired(
        self, wanted: Sequence[Expr], found: Sequence[Expr]
    ) -> Iterator[Mapping[str, Expr] | str]:
        if not wanted:
            yield {}
            return
        for first in self._pairings(wanted[0], found[0]):
            if isinstance(first, str):
                yield first
                continue
            for rest in self._all_paired(wanted[1:], found[1:]):
                yield rest if isinstance(rest, str) else {**first, **rest}

    def _indices(self, found: Expr) -> tuple[Affine, ...]:
        axes = self.stage.bound_axes
        return tuple(self.known.resolve(i.attribute.substitute(axes)) for i in found.args)

    def _misindexed(self, operand: Operand, found: Expr) -> str | None:
        if any(index.affine is None for index in found.args):
            return f"an index of {found.attribute} is not affine"
        indices, taken = self._indices(found), set[int]()
        for axis, variable in enumerate(self.axes):
            moved = [n for n, index in enumerate(indices) if variable in index.variables]
            loop = f"the {('first', 'second', 'third', 'next')[min(axis, 3)]} loop"
            if axis not in operand.axes and moved:
                return f"{found.attribute} moves with {loop}, and its {operand.name} does not"
            if axis in operand.axes:
                alone = len(moved) == 1 and moved[0] not in taken
                index = indices[moved[0]] if alone else Affine(0)
                if index.coefficient(variable) != 1 or not index.is_linear_in(variable):
                    return f"{loop} does not step through one dimension of {found.attribute} by 1"
                taken.update(moved)
        return None

    def _use(self, operand: Operand, found: Expr) -> Use:
        indices = self._indices(found)
        dimensions = tuple(
            next(n for n, index in enumerate(indices) if self.axes[axis] in index.variables)
            for axis in operand.axes
        )
        return Use(operand, found.attribute, indices, dimensions)

    def corner(self, use: Use) -> list[Affine]:
        """Where one instruction's part of an operand starts, from its allocation's origin."""
        alloc = allocation_for(use.buffer, self.path)
        assert alloc is not None
        once = (variable for variable, count in self.repeats.items() if count == 1)
        first = dict.fromkeys([*self.axes, *once], Affine(0))
        return [index.substitute(first) for index in self.known.relative(use.indices, alloc)]

    def reach(self, use: Use) -> list[int] | None:
        """The extents that the allocation needs for the full loops, unless no constants do."""
        alloc, facts = allocation_for(use.buffer, self.path), self.known.facts
        if alloc is None or alloc.folds or any(size.terms for size in alloc.extents or ()):
            return None
        indices = self.known.relative(use.indices, alloc)
        if not all(facts.proves(index) and facts.maximum(index) < 2**20 for index in indices):
            return None
        pairs = zip(indices, alloc.extents or ())
        return [max(int(facts.maximum(index)) + 1, size.constant) for index, size in pairs]


def _only_repeats(node: Node) -> bool:
    if not isinstance(node, Loop) or node.kind != "unroll" or len(node.body) > 1:
        return False
    return not (any(node.peeled) or node.prefetches)


def _described(expr: Expr) -> str:
    if expr.op == "load":
        return f"a load of {expr.type} from {expr.attribute}"
    if expr.args:
        return f"{'a choice' if expr.op == 'if' else expr.op} giving {expr.type}"
    return repr(expr)
