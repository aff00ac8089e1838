"""Builds a declared tree from the top down, keeping what is known in each open scope."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from plait.dialects.scalars import bit_width
from plait.nest.affine import Affine, negation, normalized
from plait.nest.expr import FALSE, TRUE, Expr, conjuncts, index, load, postorder
from plait.nest.facts import Facts
from plait.nest.tree import Alloc, Buffer, If, Let, Loop, Node, Range, Stage, Store, While, walk
from plait.support.diagnostics import Location
from plait.support.names import Names
from plait.transforms.to_loop.conditions import (
    compare,
    constraints_of,
    negated,
    operands_of,
    satisfied,
)

DIVISIONS = frozenset(
    f"arith.{name}"
    for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
)
_LINEAR = ("arith.addi", "arith.subi")


@dataclass(frozen=True)
class Axis:
    """A loop variable, which counts from the greatest of `starts` to below all of `ends`."""

    variable: str
    label: str
    starts: tuple[Affine, ...]
    ends: tuple[Affine, ...]
    counter: Affine | None = None
    """The source's induction variable, if that is not the variable itself."""

    @cached_property
    def constraints(self) -> tuple[Affine, ...]:
        return tuple(map(normalized, Range(self.variable, self.starts, self.ends).constraints))

    def around(self, body: Iterable[Node]) -> Loop:
        return Loop(self.label, (Range(self.variable),), tuple(body))


@dataclass(eq=False)
class Scope:
    """A body under construction."""

    facts: Facts
    kind: Literal["block", "while", "axis", "lazy"] = "block"
    """An "axis" is a loop of a pure stage, and "lazy" a side of an `if` expression. Neither can
    hold statements."""
    axis: Axis | None = None
    condition: Expr = TRUE
    """When the body runs, given that the one around it does."""
    domain: tuple[Affine, ...] = ()
    nodes: list[Node] = field(default_factory=list)
    defined: set[str] = field(default_factory=set)
    """The symbols of its Lets."""
    symbols: dict[Expr, Affine] = field(default_factory=dict)
    known: dict[Expr, None] = field(default_factory=dict)
    """Conditions that hold from here on, in the order in which they were learnt."""
    checked: set[Expr] = field(default_factory=set)
    """The keys of the checks that have nests of their own."""


class NestBuilder:
    def __init__(self) -> None:
        self.prologue = Scope(Facts())
        """What depends only on scalar arguments and argument sizes, and runs first."""
        self.scopes = [self.prologue, Scope(Facts())]
        self.buffers: dict[str, Buffer] = {}
        self.mutable: set[str] = set()
        """The buffers that may be written again after they have been read."""
        self.scalar_arguments: set[str] = set()
        self.symbols: list[str] = []
        """In order of definition."""
        self.location: Location | None = None
        self.stage_names, self.buffer_names, self.variable_names = Names(), Names(), Names()

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    @property
    def facts(self) -> Facts:
        return self.scope.facts

    @property
    def axes(self) -> list[Axis]:
        return [scope.axis for scope in self.scopes if scope.axis]

    @property
    def at_top(self) -> bool:
        return len(self.scopes) == 2

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        self.scopes.append(scope)
        yield scope
        self.scopes.pop()

    @contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """Build at the end of `scopes[depth]`, and so before the scopes that are open in it."""
        inner = self.scopes[depth + 1 :]
        del self.scopes[depth + 1 :]
        yield
        self.scopes += inner

    def axis(
        self, label: str, starts: Iterable[Affine], ends: Iterable[Affine], stage: str = ""
    ) -> Axis:
        label = Names(axis.label for axis in self.axes).claim(label)
        variable = self.variable_names.claim((f"{stage}.{label}" if stage else label).lstrip("%@"))
        bounds = self.facts.tightest(starts, True), self.facts.tightest(ends, False)
        return Axis(variable, label, *bounds)

    def loop_scope(self, axis: Axis, kind: Literal["block", "while", "axis"] = "block") -> Scope:
        facts = self.facts.within(axis.variable, axis.starts, axis.ends)
        return Scope(facts, kind, axis, satisfied(axis.constraints), axis.constraints)

    def branch_scope(self, condition: Expr, kind: Literal["block", "lazy"] = "block") -> Scope:
        domain = tuple(map(normalized, conjuncts(condition)))
        scope = Scope(self.facts.assuming(domain), kind, None, condition, domain)
        if condition.reads:
            scope.known[condition] = None
        return scope

    @contextmanager
    def loop(self, axis: Axis, kind: Literal["block", "axis"] = "block") -> Iterator[Scope]:
        with self.inside(self.loop_scope(axis, kind)) as scope:
            yield scope
        self.scope.nodes.append(axis.around(scope.nodes))

    @contextmanager
    def box(
        self,
        stage: str,
        shape: Sequence[Affine],
        labels: Sequence[str] = (),
        kind: Literal["block", "axis"] = "block",
    ) -> Iterator[list[Expr]]:
        """A nest over all the indices of a shape."""
        with ExitStack() as stack:
            indices: list[Expr] = []
            for number, size in enumerate(shape):
                axis = self.axis(
                    labels[number] if labels else f"d{number}", [Affine()], [size], stage
                )
                stack.enter_context(self.loop(axis, kind))
                indices.append(index(axis.variable))
            yield indices

    def branch(self, then: Scope, otherwise: Scope | None = None) -> None:
        """Add the two sides of a branch, without an `If` where their stages' domains suffice."""
        sides = [side for side in (then, otherwise) if side and side.nodes]
        if all(self._is_guarded_by_domain(side) for side in sides):
            self.scope.nodes += (node for side in sides for node in side.nodes)
        elif then.nodes:
            flag = self.hold("flag", then.condition).attribute
            self.scope.nodes.append(If(flag, *(tuple(side.nodes) for side in sides)))
        else:
            flag = self.hold("flag", negated(then.condition)).attribute
            self.scope.nodes.append(If(flag, tuple(sides[0].nodes)))

    def _is_guarded_by_domain(self, side: Scope) -> bool:
        """Only stages have domains: the other nodes would run where the condition is false."""
        return constraints_of(side.condition) is not None and not any(
            isinstance(node, Let | If | While)
            or (isinstance(node, Alloc) and any(n.terms for n in self.buffers[node.buffer].shape))
            for node, _ in walk(side.nodes)
        )

    def declare(
        self, name: str, element: str, shape: Iterable[Affine] = (), **fields: Any
    ) -> Buffer:
        """The name must have been claimed."""
        buffer = self.buffers[name] = Buffer(name, element, tuple(shape), **fields)
        return buffer

    def allocate(self, stem: str, element: str, shape: Iterable[Affine] = ()) -> Buffer:
        """A temporary that may be written many times."""
        buffer = self.declare(self.buffer_names.claim(stem), element, shape)
        self.mutable.add(buffer.name)
        self.scope.nodes.append(Alloc(buffer.name))
        return buffer

    def stage(self, name: str, stores: Iterable[Store] = (), **fields: Any) -> Stage:
        """A stage at every point of the open scopes. The caller places it."""
        axes = tuple(axis.variable for axis in self.axes)
        scopes = self.scopes[: len(self.scopes) - len(fields.get("reduction", ()))]
        domain = tuple(dict.fromkeys(c for scope in scopes for c in scope.domain))
        binding = tuple(map(Affine.of, axes))
        fields["counters"] = tuple((a.variable, a.counter) for a in self.axes if a.counter)
        return Stage(
            name, 0, axes, domain, binding, tuple(stores), location=self.location, **fields
        )

    def emit(self, stem: str, stores: Iterable[Store], internal: bool = False) -> None:
        self.scope.nodes.append(self.stage(self.stage_names.claim(stem), stores, internal=internal))

    def hold(self, stem: str, value: Expr) -> Expr:
        """Evaluate an expression here, into a temporary. Returns the load of that."""
        buffer = self.allocate(stem, value.type).name
        self.mutable.remove(buffer)
        self.emit(f"{buffer}#set", [Store(buffer, (), value)], internal=True)
        return load(buffer, (), value.type)

    def new_symbol(self, stem: str) -> str:
        self.symbols.append(self.variable_names.claim(f"%{stem}"))
        return self.symbols[-1]

    def is_early(self, value: Expr) -> bool:
        """Whether the prologue can evaluate the expression, with no check before it."""
        return (
            value.reads <= self.scalar_arguments
            and value.variables <= self.prologue.defined
            and all(e.args[1].number for e in postorder([value]) if e.op in DIVISIONS)
        )

    def affine(self, value: Expr, stem: str = "size") -> Affine:
        """An expression of type index as an affine one, with symbols for the parts that are not."""
        if value.op in _LINEAR and any(arg.affine is not None for arg in value.args):
            left, right = (self._symbol(arg, stem) for arg in value.args)
            return left + right if value.op == "arith.addi" else left - right
        return self._symbol(value, stem)

    def _symbol(self, value: Expr, stem: str) -> Affine:
        if value.affine is not None:
            return value.affine
        for scope in self.scopes:
            if value in scope.symbols:
                return scope.symbols[value]
        depth = 0 if self.is_early(value) else len(self.scopes) - 1
        with self.outside(depth):
            name = self.new_symbol(stem)
            self.scope.nodes.append(Let(name, self.hold(f"{stem}.value", value).attribute))
            self.scope.defined.add(name)
            symbol = self.scope.symbols[value] = Affine.of(name)
            if depth:
                self.scope.facts = self.facts.within(name, (), ())
        self.learn(depth, satisfied(self._range(value, symbol)))
        self.learn(depth, compare("eq", symbol, value))
        return symbol

    def _range(self, value: Expr, symbol: Affine) -> Iterator[Affine]:
        """The constraints on a new symbol that its definition gives at a glance."""
        for op, sign in (("arith.maxsi", 1), ("arith.minsi", -1)):
            bounds = (part.affine for part in operands_of(value, op))
            yield from ((symbol - bound) * sign for bound in bounds if bound is not None)
        if value.op == "arith.index_cast" and (width := bit_width(value.args[0].type)) <= 32:
            yield from (symbol + (1 << width - 1), negation(symbol - (1 << width - 1)))

    def learn(self, depth: int, condition: Expr) -> None:
        """Record that a condition holds from the end of `scopes[depth]` on."""
        if condition is TRUE or condition is FALSE:
            return
        self.scopes[depth].known[condition] = None
        if constraints := conjuncts(condition):
            for scope in self.scopes[depth:]:
                scope.facts = scope.facts.assuming(constraints)

    def forget(self, buffers: Collection[str]) -> None:
        """Drop all knowledge of these buffers' contents."""
        for scope in self.scopes[1:]:
            scope.known = {c: None for c in scope.known if c.reads.isdisjoint(buffers)}
            scope.symbols = {e: s for e, s in scope.symbols.items() if e.reads.isdisjoint(buffers)}
            scope.checked = {key for key in scope.checked if key.reads.isdisjoint(buffers)}
