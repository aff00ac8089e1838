"""A function at the loop level: an immutable tree of loops around stages.

The tree has two states. In a *declared* tree, which directives edit, loops have no bounds and
allocations no size: each stage says which points it runs, and loops only give them an order.
`transforms.derive` turns that into a *derived* tree, with bounds, regions and storage, which the
checker proves and lowering compiles.

Affine expressions use three kinds of variable: a stage's axes, the variables of the loops around
it, and symbols (an argument's dynamic size, or what a `Let` defines), which start with `%`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal

import numpy as np

from plait.nest.affine import Affine
from plait.nest.expr import Expr, guarded_loads, load
from plait.nest.facts import Facts
from plait.nest.folding import rewrite
from plait.nest.projection import Bounds
from plait.support.diagnostics import Location, note
from plait.support.errors import ScheduleError

Binding = Literal["block.x", "block.y", "block.z", "thread.x", "thread.y", "thread.z", "threads"]
"""An axis of a GPU's grid or of its blocks, or else all the threads of a block, in turns."""
LoopKind = Literal["serial", "unroll", "vector", "parallel"] | Binding


def variables_of(expressions: Iterable[Affine]) -> frozenset[str]:
    return frozenset[str]().union(*(expression.variables for expression in expressions))


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array in logical coordinates. A scalar is a buffer of rank 0."""

    name: str
    element: str
    shape: tuple[Affine, ...]
    role: Literal["argument", "result", "constant", "global", "temporary"] = "temporary"
    """Only a temporary has an `Alloc`. A global keeps its contents from call to call."""
    data: np.ndarray | None = None
    """A constant's contents, or a global's first ones."""
    caches: str | None = None
    """The buffer whose elements this one holds copies of, at the same coordinates."""
    layout: tuple[Affine, ...] | None = None
    """Storage coordinates, from `d0`, `d1`, …: the logical ones less the allocation's origin."""
    shared: bool = False
    """A cache of which all the threads of a GPU's block have one copy."""


@dataclass(frozen=True)
class Store:
    buffer: str
    indices: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True)
class Check:
    """The call fails with the message unless the condition is true."""

    condition: Expr
    message: str
    location: Location | None = None


@dataclass(frozen=True)
class Access:
    """A read or write in terms of a stage's axes. An index that is not affine is None."""

    buffer: str
    indices: tuple[Affine | None, ...]
    is_write: bool
    conditions: tuple[Affine, ...] = ()


@dataclass(frozen=True, eq=False)
class Stage:
    """One statement. At each point it makes its checks in order, evaluates every value and
    index, and only then stores.

    The axes are the source's loops around the statement, outermost first, and have those loops'
    variable names. So the source runs two stages' points in the lexicographic order of the axes
    that they share, and then in the order of `serial`.
    """

    name: str
    serial: int
    axes: tuple[str, ...]
    domain: tuple[Affine, ...]
    """Constraints on the axes."""
    binding: tuple[Affine, ...]
    """Each axis in terms of the loops' variables: at first, the variable of its own name."""
    stores: tuple[Store, ...] = ()
    checks: tuple[Check, ...] = ()
    guards: tuple[Affine, ...] = ()
    """Constraints on the loops' variables. In a derived tree these and the loops' bounds alone
    decide which points run."""
    location: Location | None = None
    counters: tuple[tuple[str, Affine], ...] = ()
    """For messages: the source's induction variable, for each axis that counts its trips."""
    internal: bool = False
    """Made to hold a value or a check, and so not offered to the user."""
    nontemporal: bool = False
    """Its vector stores go past a CPU's caches."""

    pure: bool = False
    """From `te.compute`: the only writer of its buffers, which it fills, each element once."""
    context: int = 0
    """How many of a pure stage's first axes are loops that it merely stands in. Those after
    them, less the reduction's, are its stores' indices."""
    reduction: tuple[str, ...] = ()
    """The axes that a pure stage folds over, which are its last."""
    terms: tuple[Affine, ...] = ()
    """The constraints on the reduction, which `domain` leaves out."""
    init: tuple[Expr, ...] | None = None
    """A reduction's initial values. Its stores' values load the running ones from the buffers.
    In a derived tree the initialisation is a stage of its own, with the role "init"."""
    role: Literal["compute", "init", "update", "copy_in", "copy_out"] = "compute"

    @property
    def spatial(self) -> tuple[str, ...]:
        return self.axes[self.context : len(self.axes) - len(self.reduction)]

    @property
    def is_copy(self) -> bool:
        return self.role in ("copy_in", "copy_out")

    @property
    def reads_its_stores(self) -> bool:
        return bool(self.reduction) or not self.reads.isdisjoint(self.writes)

    @property
    def loop_variables(self) -> frozenset[str]:
        """All that it uses. A skew can cancel a split's variable from all but the guards."""
        return variables_of((*self.binding, *self.guards))

    @property
    def context_variables(self) -> frozenset[str]:
        """The variables of the loops that it merely stands in."""
        return variables_of(self.binding[: self.context])

    @property
    def element_variables(self) -> frozenset[str]:
        """The loops' variables that move any axis but the reduction's."""
        return variables_of(self.binding[: len(self.axes) - len(self.reduction)])

    @property
    def term_variables(self) -> frozenset[str]:
        """The loops' variables that move the reduction's axes, or that only guards tie to them."""
        found = variables_of(self.binding[len(self.axes) - len(self.reduction) :])
        cancelled = self.loop_variables - variables_of(self.binding)
        for _ in cancelled:
            found |= cancelled & variables_of(g for g in self.guards if g.variables & found)
        return found

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        stored = (expr for store in self.stores for expr in (store.value, *store.indices))
        return (*(check.condition for check in self.checks), *stored, *(self.init or ()))

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset[str]().union(*(expr.reads for expr in self.expressions))

    @cached_property
    def writes(self) -> frozenset[str]:
        return frozenset(store.buffer for store in self.stores)

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        """All but those of `init`."""
        roots = self.expressions[: len(self.expressions) - len(self.init or ())]
        writes = (
            Access(store.buffer, tuple(i.affine for i in store.indices), True)
            for store in self.stores
        )
        reads = (
            Access(load.attribute, tuple(i.affine for i in load.args), False, conditions)
            for load, conditions in guarded_loads(roots)
        )
        return (*writes, *reads)

    @cached_property
    def bound_axes(self) -> Mapping[str, Affine]:
        return dict(zip(self.axes, self.binding))

    @cached_property
    def facts(self) -> Facts:
        """What holds of the axes wherever any of its expressions is evaluated."""
        terms = (term for term in self.terms if not term.variables.isdisjoint(self.reduction))
        return Facts.of(self.axes, [*self.domain, *terms])

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (self,)

    def rewritten(self, change: Callable[[Sequence[Expr]], Sequence[Expr]]) -> Stage:
        """This stage with all its expressions passed through one function."""
        new = iter(change(self.expressions))
        checks = tuple(replace(check, condition=next(new)) for check in self.checks)
        stores = tuple(
            Store(store.buffer, value=next(new), indices=tuple(next(new) for _ in store.indices))
            for store in self.stores
        )
        return replace(self, checks=checks, stores=stores, init=self.init and tuple(new))

    def redirected(self, reads: Mapping[str, Buffer], writes: Mapping[str, Buffer]) -> Stage:
        """This stage with other buffers in the place of some, at the same indices."""
        loads = {old: partial(load, new.name, type=new.element) for old, new in reads.items()}
        stage = self.rewritten(partial(rewrite, loads=loads))
        stores = (
            replace(store, buffer=writes[store.buffer].name) if store.buffer in writes else store
            for store in stage.stores
        )
        return replace(stage, stores=tuple(stores))


class _Leaf:
    stages: tuple[Stage, ...] = ()
    writes: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Alloc(_Leaf):
    """Fresh storage for a temporary, from here to the end of the enclosing body."""

    buffer: str
    origin: tuple[Affine, ...] | None = None
    extents: tuple[Affine, ...] | None = None
    """With `origin`, the box of logical coordinates that is held. Both are derived."""
    folds: tuple[tuple[int, int], ...] = ()
    """Pairs (axis, n): index `i` of that axis is kept at `i % n`."""
    pinned: bool = False
    """Placed by `store_at`, so it stays when its stage moves."""

    reads = frozenset[str]()


@dataclass(frozen=True, eq=False)
class Let(_Leaf):
    """Defines a symbol, from here to the end of the enclosing body.

    `Let`, `If` and `While` take their values from a temporary of rank 0 that is allocated in the
    same body and written by a stage before. So only stages touch memory that others can see.
    """

    symbol: str
    source: str

    @property
    def reads(self) -> frozenset[str]:
        return frozenset([self.source])


class _Parent:
    """A node with bodies, which knows what is under it."""

    @property
    def bodies(self) -> tuple[Body, ...]:
        raise NotImplementedError

    @property
    def _tested(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(stage for body in self.bodies for node in body for stage in node.stages)

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(self._tested).union(*(n.reads for body in self.bodies for n in body))

    @cached_property
    def writes(self) -> frozenset[str]:
        return frozenset[str]().union(*(n.writes for body in self.bodies for n in body))


@dataclass(frozen=True)
class Range:
    """A variable that counts up by one, from the greatest of `starts` to below all of `ends`."""

    variable: str
    starts: tuple[Affine, ...] = ()
    ends: tuple[Affine, ...] = ()

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.starts, self.ends)

    @property
    def constraints(self) -> list[Affine]:
        return self.bounds.constraints(Affine.of(self.variable))


@dataclass(frozen=True, eq=False)
class Loop(_Parent):
    label: str
    """The loop answers to `stage.label`, for each stage that it belongs to."""
    ranges: tuple[Range, ...]
    """A fused loop has several, whose bounds do not depend on each other. A variable's name is
    unique in the program."""
    body: Body
    kind: LoopKind = "serial"
    peeled: tuple[int, int] = (0, 0)
    """How many trips run apart, serially, before and after the others."""
    prefetches: tuple[tuple[str, int], ...] = ()
    """Pairs (buffer, n): each trip prefetches what the nth next one will touch."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs (stage, label), for the stages that knew it by another label before a merge."""
    intrinsic: str = ""
    """The name of the instruction that runs this loop and all inside it."""
    depth: int = 0
    """How many trips ahead its shared caches are loaded."""

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(range.variable for range in self.ranges)

    @property
    def limit_variables(self) -> frozenset[str]:
        """The variables that its bounds depend on."""
        return variables_of(bound for r in self.ranges for bound in (*r.starts, *r.ends))

    @property
    def on_blocks(self) -> bool:
        return self.kind.startswith("block")

    @property
    def on_threads(self) -> bool:
        return self.kind.startswith("thread")

    @property
    def is_bound(self) -> bool:
        return self.on_blocks or self.on_threads

    def inside(self, facts: Facts) -> Facts:
        """The facts in a trip, from those around the loop."""
        for range in self.ranges:
            facts = facts.within(range.variable, range.starts, range.ends)
        return facts

    def label_for(self, stage: str) -> str:
        return dict(self.aliases).get(stage, self.label)

    @property
    def name(self) -> str:
        """One name that it answers to. A stage's variables start with the stage's name."""
        stages = sorted(self.stages, key=lambda s: (s.internal, s.is_copy, s.pure))
        own = (s for s in stages if self.variables[0].startswith((f"{s.name}.", f"{s.name}/")))
        owner = next((stage.name for stage in chain(own, stages)), "")
        return f"{owner}.{self.label_for(owner)}"


@dataclass(frozen=True, eq=False)
class Attached(_Parent):
    """In a declared tree, a stage's loops or storage, placed in a loop that is not its own.
    The stage covers only what that iteration needs, and moves wherever that loop moves."""

    stage: str
    body: Body
    reuses: bool = False
    """The stage is a cache that keeps what it holds from one trip to the next."""
    follows: str | None = None
    """The stage instead covers what this producer's part of the iteration makes possible."""

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)


@dataclass(frozen=True, eq=False)
class If(_Parent):
    """A branch on data. A condition on the axes is part of a stage's domain instead."""

    flag: str
    then: Body
    otherwise: Body = ()

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.then, self.otherwise)

    @property
    def _tested(self) -> tuple[str, ...]:
        return (self.flag,)


@dataclass(frozen=True, eq=False)
class While(_Parent):
    """Runs `head`, then stops unless `flag` is true, then runs `body`, and so on.

    The variable counts the trips, and is an axis of the stages inside, but no expression uses
    it. What `head` allocates or defines is gone in `body`, and the flag is allocated outside.
    """

    variable: str
    head: Body
    flag: str
    body: Body

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.head, self.body)

    @property
    def _tested(self) -> tuple[str, ...]:
        return (self.flag,)


@dataclass(frozen=True, eq=False)
class Case(_Parent):
    """Two schedules of one top-level nest, each right for all sizes. The conditions choose."""

    conditions: tuple[Affine, ...]
    then: Body
    otherwise: Body

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.then, self.otherwise)


Parent = Loop | Attached | If | While | Case
Node = Stage | Alloc | Let | Parent
Body = tuple[Node, ...]


@dataclass(frozen=True)
class Port:
    """An argument or a result, as the caller sees it."""

    buffer: str
    kind: Literal["scalar", "tensor", "memref"]
    fixed: str = ""
    """The fixed-point type whose raw bits the buffer holds, if there is one."""


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    arguments: tuple[Port, ...]
    """Each dynamic size in an argument's shape is a symbol of its own."""
    results: tuple[Port, ...]
    """Each has a buffer of its own, whose shape uses only symbols defined at the top level."""
    buffers: Mapping[str, Buffer]
    body: Body
    numerics: Literal["strict", "relaxed"] = "strict"
    reordered: tuple[str, ...] = ()
    """The stages whose float reductions a directive reordered."""
    derived: bool = False
    location: Location | None = None

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(stage for node in self.body for stage in node.stages)

    def root(self, buffer: str) -> str:
        """The buffer that this one is a cache of, through any number of caches."""
        while source := self.buffers[buffer].caches:
            buffer = source
        return buffer

    def require_relaxed(self, change: str) -> None:
        """Refuse a change to float rounding, in these words, unless the numerics allow it."""
        if self.numerics != "relaxed":
            raise ScheduleError(change, notes=[note('numerics="relaxed" allows that')])

    @cached_property
    def nests(self) -> Mapping[str, Node]:
        """For each stage's name, the top-level node that holds it."""
        return {stage.name: node for node in self.body for stage in node.stages}


def with_bodies(node: Parent, bodies: Sequence[Body]) -> Parent:
    if all(new is old for new, old in zip(bodies, node.bodies)):
        return node
    match node:
        case If() | Case():
            return replace(node, then=bodies[0], otherwise=bodies[1])
        case While():
            return replace(node, head=bodies[0], body=bodies[1])
        case _:
            return replace(node, body=bodies[0])


def walk(body: Iterable[Node], path: tuple[Parent, ...] = ()) -> Iterator[tuple[Node, Path]]:
    """Every node in program order, parents first, each with the nodes around it."""
    for node in body:
        yield node, path
        if isinstance(node, Parent):
            for inner in node.bodies:
                yield from walk(inner, (*path, node))


Path = tuple[Parent, ...]


def edited(
    body: Body,
    change: Callable[[Node], Iterable[Node] | None],
    enter: Callable[[Parent], object] = bool,
) -> Body:
    """Replace each node for which `change` gives new ones. It looks inside the other parents
    that `enter` accepts. What is untouched stays the same object."""
    result: list[Node] = []
    for node in body:
        if (new := change(node)) is not None:
            result.extend(new)
        elif isinstance(node, Parent) and enter(node):
            result.append(with_bodies(node, [edited(b, change, enter) for b in node.bodies]))
        else:
            result.append(node)
    same = len(result) == len(body) and all(new is old for new, old in zip(result, body))
    return body if same else tuple(result)


def perfect_nest(stage: Stage, labels: Sequence[str]) -> Node:
    """An unscheduled stage in a loop for each of its last axes."""
    nest: Node = stage
    for axis, label in zip(reversed(stage.axes), reversed(labels)):
        nest = Loop(label, (Range(axis),), (nest,))
    return nest


def swapped(
    body: Body, changes: Mapping[Any, Iterable[Node]], enter: Callable[[Parent], object] = bool
) -> Body:
    """Replace each node that is a key of `changes`."""
    return edited(body, changes.get, enter)
