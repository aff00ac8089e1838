"""What is known at one point of the code that is being generated."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from xdsl.ir import SSAValue

from plait.nest.affine import Affine, normalized
from plait.nest.expr import Expr
from plait.nest.facts import Facts
from plait.nest.folding import rewrite
from plait.nest.projection import Bounds
from plait.nest.tree import Buffer, Range, Stage
from plait.support.chains import Chain

if TYPE_CHECKING:
    from plait.lowering.to_scf.code import Code

LANE = "@lane"
"""The variable that counts a vector's lanes. Whatever depends on it is a vector."""


def at_lane(tests: Iterable[Affine], lane: int) -> list[Affine]:
    return [normalized(test.substitute({LANE: Affine(lane)})) for test in tests]


@dataclass(frozen=True)
class Lanes:
    """The lanes of the enclosing vector loop, and which of them are switched on."""

    width: int
    mask: SSAValue | None = None
    constraints: tuple[Affine, ...] | None = ()
    """What the mask tests, unless it also depends on data."""
    some: bool = True
    """Whether at least one lane is known to be on."""


@dataclass(frozen=True)
class Storage:
    """A buffer's flat memory, and how its logical coordinates map there."""

    buffer: Buffer
    memory: SSAValue
    shape: tuple[Affine, ...]
    origin: tuple[Affine, ...] | None = None
    """None if it holds the whole buffer."""
    folds: tuple[tuple[int, int], ...] = ()
    padding: int = 0
    """Cells after each innermost row, which let whole vectors fit."""
    lanes: int = 1
    """Allocated inside a vector loop, it has a cell for each lane, side by side."""
    mask: SSAValue | None = None
    """The lanes that were on there. Nothing reads the cells of the others."""
    slot: tuple[Affine, int] = (Affine(0), 1)
    """Which of several copies, one after the other in the memory, is this thread's."""
    contended: bool = False
    """Other threads of a GPU write it, so a lane that is off must leave its cell alone."""


@dataclass(frozen=True)
class Stream:
    """A prefetch that is under way, of rows of `run` cells with `gap` cells between them."""

    variable: str
    """The inner loop's, each of whose points moves the cursor by `step`."""
    storage: Storage
    start: SSAValue
    cursor: SSAValue
    step: int
    run: int
    gap: int
    near: bool
    """Whether the cells are few enough for the first level of the cache."""


@dataclass(frozen=True)
class Scope:
    facts: Facts = field(default_factory=Facts)
    """These hold in every lane, on or off."""
    known: Mapping[str, Affine] = field(default_factory=dict)
    """The tree's loop variables that the code has no counter for, in terms of those it has."""
    storage: Mapping[str, Storage] = field(default_factory=dict)
    values: ChainMap[object, SSAValue] = field(default_factory=Chain[object, SSAValue])
    """Variables, and the expressions already emitted that do not read memory."""
    lanes: Lanes | None = None
    private: frozenset[str] = frozenset()
    """The buffers with a cell for each lane."""
    updated: frozenset[str] = frozenset()
    """The buffers that the stage here stores to."""
    staged: Mapping[Expr, Expr] = field(default_factory=dict)
    """Loads that are served from a transposed copy, and the loads of that copy."""
    streams: tuple[Stream, ...] = ()
    unrolled: frozenset[str] = frozenset()
    """The counters of the unrolled loops around here."""
    concurrent: frozenset[str] = frozenset()
    """The variables of the parallel and bound loops around here."""
    detours: int = 0
    """How many times the path here took the general version of a loop body."""
    untested: tuple[Affine, ...] = ()
    """On a GPU: what a thread has to meet, to have a trip of the loops on threads around here."""

    def but(self, **changes: Any) -> Scope:
        """`dataclasses.replace`, which with so many fields takes ten times as long."""
        scope = object.__new__(Scope)
        vars(scope).update(vars(self), **changes)
        return scope

    def nested(self) -> Scope:
        """The scope inside a region, whose values are gone after it."""
        return self.but(values=self.values.new_child())

    def captured(self, code: Code) -> Scope:
        """The scope inside a new function, which takes as arguments what it uses of this one."""
        code.foreign = {*self.values.values(), *(s.memory for s in self.storage.values())}
        return self.but(values=Chain({}, self.variables()))

    def variables(self) -> dict[object, SSAValue]:
        return {key: value for key, value in self.values.items() if _is_variable(key)}

    def defining(self, variable: str, value: Affine) -> Scope:
        return self.but(known={**self.known, variable: value})

    def counting(self, variable: str, bounds: Bounds) -> Scope:
        return self.but(facts=self.facts.within(variable, *bounds))

    def holding(self, storage: Storage) -> Scope:
        name = storage.buffer.name
        private = self.private | {name} if storage.lanes > 1 else self.private
        return self.but(storage={**self.storage, name: storage}, private=private)

    def assuming(self, constraints: Sequence[Affine]) -> Scope:
        """The scope where the constraints hold. A variable left with one value becomes that."""
        facts, fixed = self.facts.assuming(constraints), {}
        for variable in {v for constraint in constraints for v in constraint.variables}:
            least = facts.minimum(Affine.of(variable))
            if least == facts.maximum(Affine.of(variable)):
                fixed[variable] = Affine(int(least))
        known = {name: value.substitute(fixed) for name, value in self.known.items()}
        return self.but(facts=facts, known=known | fixed)

    def resolve(self, expression: Affine) -> Affine:
        return self.facts.simplify(expression.substitute(self.known))

    def bounds(self, range: Range) -> Bounds:
        starts, ends = (tuple(map(self.resolve, side)) for side in (range.starts, range.ends))
        return Bounds(starts, ends).tightened(self.facts)

    def open(self, constraints: Iterable[Affine]) -> list[Affine] | None:
        """Those of the constraints that need a test, or None if one cannot hold."""
        truths = {constraint: self.facts.decides(constraint) for constraint in constraints}
        if False in truths.values():
            return None
        return [constraint for constraint, truth in truths.items() if truth is None]

    def specialised(self, stage: Stage) -> Stage:
        """The stage with its expressions in terms of the code's own variables."""
        axes = {name: axis.substitute(self.known) for name, axis in stage.bound_axes.items()}
        values = {**self.known, **axes}
        return stage.rewritten(lambda roots: rewrite(roots, values=values, facts=self.facts))

    def varies(self, expr: Expr) -> bool:
        return LANE in expr.variables or not expr.reads.isdisjoint(self.private)


def up_to(count: int) -> Bounds:
    return Bounds((Affine(0),), (Affine(count),))


Emit = Callable[[Scope], None]


def _is_variable(key: object) -> bool:
    return isinstance(key, Affine) and [key] == [Affine.of(name) for name in key.variables]
