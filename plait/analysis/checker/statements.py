"""A derived tree as the checker sees it: statements, each with its points and its place in time."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from plait.analysis.isl import Point
from plait.nest.affine import Affine
from plait.nest.tree import Access, Alloc, Body, Let, Loop, Node, Parent, Stage, While, variables_of


@dataclass(frozen=True, eq=False)
class Level:
    """One variable around a statement. Statements in the same loop share the object."""

    variable: str
    constraints: tuple[Affine, ...] = ()
    loop: Loop | None = None
    counts: bool = True
    """False for a `Let` symbol, which has one value in each iteration of the loops outside it."""


@dataclass(frozen=True)
class View:
    """A statement's points, with the variables from some depth on renamed or not."""

    variables: tuple[Affine, ...]
    constraints: tuple[Affine, ...]
    axes: Mapping[str, Affine]
    counters: tuple[tuple[str, Affine], ...]

    def element(self, access: Access) -> list[Affine | None]:
        return [index and index.substitute(self.axes) for index in access.indices]

    def where(self, access: Access) -> list[Affine]:
        return [*self.constraints, *(c.substitute(self.axes) for c in access.conditions)]

    def describe(self, point: Point) -> str:
        """The point in the source's terms, such as `(i=2, j=1)`."""
        values = {**self.axes, **{name: c.substitute(self.axes) for name, c in self.counters}}
        pairs = ((name.rpartition(".")[2], value_at(a, point)) for name, a in values.items())
        return f"({', '.join(f'{name}={value}' for name, value in pairs)})"


Branches = frozenset[tuple[Node, int, int]]
"""The branches on data around a statement: each with its side, and the number of levels outside."""


@dataclass(frozen=True, eq=False)
class Statement:
    stage: Stage
    levels: tuple[Level, ...]
    position: int
    """Its place in the text of its top-level nest."""
    allocations: Mapping[str, tuple[Alloc, int]]
    """The allocations in scope, each with the number of levels around it."""
    branches: Branches
    _renamed: dict[tuple[int, str], View] = field(default_factory=dict)

    @cached_property
    def view(self) -> View:
        bounds = (constraint for level in self.levels for constraint in level.constraints)
        variables = tuple(Affine.of(level.variable) for level in self.levels)
        stage = self.stage
        return View(variables, (*bounds, *stage.guards), stage.bound_axes, stage.counters)

    def other(self, shared: int, mark: str = "'") -> View:
        """A further point, which has only its first `shared` variables in common with `view`."""
        if (shared, mark) not in self._renamed:
            new = {v.variable: Affine.of(mark + v.variable) for v in self.levels[shared:]}
            self._renamed[shared, mark] = View(
                tuple(variable.substitute(new) for variable in self.view.variables),
                tuple(constraint.substitute(new) for constraint in self.view.constraints),
                {name: axis.substitute(new) for name, axis in self.view.axes.items()},
                self.stage.counters,
            )
        return self._renamed[shared, mark]

    def same_cell(
        self, buffer: str, first: Sequence[Affine | None], second: Sequence[Affine | None]
    ) -> list[Affine]:
        """The constraints for two elements to share their storage."""
        folds = dict(self.allocations[buffer][0].folds) if buffer in self.allocations else {}
        apart = (a and b and a - b for a, b in zip(first, second))
        gaps = [gap and gap % folds[n] if n in folds else gap for n, gap in enumerate(apart)]
        return equal(gaps, [Affine(0)] * len(gaps))

    def accesses(self, buffers: Container[str], is_write: bool | None = None) -> list[Access]:
        return [
            a for a in self.stage.accesses if a.buffer in buffers and is_write in (None, a.is_write)
        ]

    def scope(self, buffer: str) -> int:
        """How many levels are outside the buffer's allocation."""
        return self.allocations[buffer][1] if buffer in self.allocations else 0

    def vouches_from(self, reader: Statement, scope: int) -> int | None:
        """How many levels it must share with a reader, for its points to be certain to have run.
        In another trip, a branch may have gone the other way, and a symbol had another value."""
        used = variables_of((*self.view.constraints, *self.stage.binding))
        symbols = (
            n + 1 for n, own in enumerate(self.levels) if not own.counts and own.variable in used
        )
        depth = max([scope, *symbols, *(depth for _, _, depth in self.branches)])
        is_certain = self.branches <= reader.branches and depth <= common_depth(self, reader)
        return depth if is_certain else None

    @cached_property
    def is_as_written(self) -> bool:
        """Whether its loops are still its axes, in their order."""
        counted = tuple(level.variable for level in self.levels if level.counts)
        return counted == self.stage.axes and self.stage.binding == tuple(map(Affine.of, counted))


def common_depth(a: Statement, b: Statement) -> int:
    return sum(1 for first, second in zip(a.levels, b.levels) if first is second)


def earlier(
    a: Statement, b: Statement, scope: int, in_text: bool
) -> Iterator[tuple[View, list[Affine]]]:
    """Each way in which a point of `b` can run before the point `a.view`, in one iteration of the
    first `scope` levels. `in_text` tells whether `b` stands before `a`."""
    depth = common_depth(a, b)
    if in_text:
        yield b.other(depth), []
    for level in range(scope, depth):
        if a.levels[level].counts:
            view = b.other(level)
            yield view, [a.view.variables[level] - view.variables[level] - 1]


def precedes(first: Sequence[Affine], second: Sequence[Affine]) -> Iterator[list[Affine]]:
    """Each way in which one tuple can be lexicographically below another."""
    for length, (low, high) in enumerate(zip(first, second)):
        yield [*equal(first[:length], second[:length]), high - low - 1]


def equal(first: Iterable[Affine | None], second: Iterable[Affine | None]) -> list[Affine]:
    """An unknown index may equal anything."""
    pairs = ((a, b) for a, b in zip(first, second) if a is not None and b is not None)
    return [constraint for a, b in pairs for constraint in (a - b, b - a)]


def value_at(expression: Affine, point: Point) -> int:
    values = {name: Affine(point.get(name, 0)) for name in expression.variables}
    return expression.substitute(values).constant


def element_text(buffer: str, indices: Iterable[Affine | None], point: Point) -> str:
    shown = ", ".join("?" if index is None else str(value_at(index, point)) for index in indices)
    return f"{buffer}[{shown}]" if shown else buffer


Held = Mapping[str, tuple[Alloc, int]]


def statements_of(root: Node, outside: Held) -> list[Statement]:
    """The statements of one top-level node, in the order of the text."""
    found: list[Statement] = []

    def visit(body: Body, levels: tuple[Level, ...], held: Held, branches: Branches) -> None:
        for node in body:
            inner = levels
            match node:
                case Stage():
                    found.append(Statement(node, levels, len(found), held, branches))
                case Alloc():
                    held = {**held, node.buffer: (node, len(levels))}
                case Let():
                    levels = (*levels, Level(node.symbol, counts=False))
                case While():
                    inner = (*levels, Level(node.variable, (Affine.of(node.variable),)))
                case Loop():
                    for r in node.ranges:
                        inner = (*inner, Level(r.variable, tuple(r.constraints), node))
            if isinstance(node, Parent):
                for side, child in enumerate(node.bodies):
                    taken = (
                        branches
                        if isinstance(node, Loop)
                        else branches | {(node, side, len(inner))}
                    )
                    visit(child, inner, held, taken)

    visit((root,), (), outside, frozenset())
    return found
