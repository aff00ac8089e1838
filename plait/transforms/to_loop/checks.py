"""Proves what an op requires, or else places a run-time check as far out as it can go.

for i in 0..n: load a[i]       becomes       check n <= size of a; for i in 0..n: load a[i]
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from plait.analysis import bounds
from plait.nest.affine import Affine
from plait.nest.expr import FALSE, TRUE, Expr, conjuncts, holds, postorder
from plait.nest.folding import all_of, rewrite
from plait.nest.tree import Check, Node, Stage
from plait.transforms.to_loop.builder import Axis, NestBuilder, Scope
from plait.transforms.to_loop.conditions import choose, compare, satisfied

_LARGEST = 2**48
"""Sums and small multiples of numbers below this do not wrap."""


class Checks:
    def __init__(self, nest: NestBuilder) -> None:
        self.nest = nest
        self.sizes: set[str] = set()
        """The symbols that are sizes of arguments."""
        self.accumulators: frozenset[str] = frozenset()
        """The buffers of the reduction that is being converted."""
        self.kept: list[Check] = []
        """The checks that read the accumulators, and so cannot leave that reduction."""

    def require_index(self, position: Expr, size: Affine, message: str) -> None:
        facts = self.nest.facts
        if position.affine is None:
            self.require(compare("ult", position, size), message)
        elif not (facts.proves(position.affine) and facts.proves(size - 1 - position.affine)):
            tests = compare("sge", position, 0, facts), compare("slt", position, size, facts)
            self.require(all_of(tests), message)

    def require_sizes(self, sizes: Iterable[Affine]) -> None:
        for size in sizes:
            if not self.nest.facts.proves(size):
                self.require(holds(size), "a size is negative")

    def require_shape(self, shape: Sequence[Affine], wanted: Sequence[Affine], what: str) -> None:
        for dimension, sizes in enumerate(zip(shape, wanted)):
            message = f"{what} must have the same size in dimension {dimension}"
            self.require(compare("eq", *sizes, self.nest.facts), message)

    def require(self, condition: Expr, message: str) -> None:
        """Make the call fail if it can reach this point with the condition false."""
        scopes = self.nest.scopes
        if condition is TRUE or any(condition in scope.known for scope in scopes):
            return
        if bounds.implies(self._premises(condition), condition):
            return
        depth = self._outermost(condition)
        lifted = self._lifted(condition, depth)
        if lifted is None:
            depth, lifted = len(scopes) - 1, condition
        if lifted is not TRUE and not any(lifted in scope.known for scope in scopes):
            with self.nest.outside(depth):
                self._place(Check(self._without_wrapping(lifted), message, self.nest.location))
            self.nest.learn(depth, lifted)
        if lifted is not condition:
            self.nest.learn(len(scopes) - 1, condition)

    def _premises(self, goal: Expr) -> list[Expr]:
        """What is known here that bears on the goal."""
        scopes = self.nest.scopes
        path = [s.condition for s in scopes if s.condition.reads.isdisjoint(self.nest.mutable)]
        known = [condition for scope in scopes for condition in scope.known]
        return [*path, *_related(known, [goal, *path])]

    def _outermost(self, condition: Expr) -> int:
        """The outermost scope that has the symbols, with no branch on data between it and here."""
        used = set(condition.variables)
        depth = len(self.nest.scopes) - 1
        if not condition.reads <= self.nest.scalar_arguments:
            return depth
        while depth:
            scope = self.nest.scopes[depth]
            if scope.kind == "while" or scope.condition.reads or not used.isdisjoint(scope.defined):
                break
            used |= scope.condition.variables
            depth -= 1
        return depth

    def _lifted(self, condition: Expr, depth: int) -> Expr | None:
        """The same requirement for all the points inside `scopes[depth]` at once."""
        outer, inner = self.nest.scopes[: depth + 1], self.nest.scopes[depth + 1 :]
        path = [scope.condition for scope in inner if scope.condition is not TRUE]
        if not path:
            return condition
        variables = [scope.axis.variable for scope in inner if scope.axis]
        known = (c for scope in outer for c in (scope.condition, *scope.known))
        given = _related([satisfied(conjuncts(c)) for c in known], [condition, *path])
        exact = bounds.requirement(path, condition, variables, given)
        if exact is None and condition.variables.isdisjoint(variables):
            unreached = bounds.requirement(path, FALSE, variables, given)
            return unreached and choose(unreached, TRUE, condition)
        return exact

    def _without_wrapping(self, condition: Expr) -> Expr:
        """isl's integers never wrap, but a sum of huge arguments would, and might then pass."""
        limits = (
            _LARGEST + Affine.of(symbol) * sign
            for constraint in _comparisons(condition)
            if sum(abs(factor) for atom, factor in constraint.terms if atom not in self.sizes) > 1
            for symbol in sorted(constraint.variables - self.sizes)
            if symbol.startswith("%")
            for sign in (1, -1)
        )
        unproved = (c for c in dict.fromkeys(limits) if not self.nest.facts.proves(c))
        return all_of([condition, *map(holds, unproved)])

    def _place(self, check: Check) -> None:
        scopes = self.nest.scopes
        host = max(n for n, scope in enumerate(scopes) if scope.kind in ("block", "while"))
        inner = scopes[host + 1 :]
        for scope in reversed(inner):
            if scope.kind == "lazy":
                check = replace(check, condition=choose(scope.condition, check.condition, TRUE))
        if not check.condition.reads.isdisjoint(self.accumulators):
            self.kept.append(check)
            return
        with self.nest.outside(host):
            if axes := [scope.axis for scope in inner if scope.axis]:
                self._place_in_nest(check, axes)
            else:
                self._append(check)

    def _append(self, check: Check) -> None:
        nodes = self.nest.scope.nodes
        stage = self.nest.stage("", checks=(check,), internal=True)
        last = nodes[-1] if nodes else None
        if isinstance(last, Stage) and not last.stores and last.domain == stage.domain:
            nodes[-1] = replace(last, checks=(*last.checks, check))
        else:
            nodes.append(replace(stage, name=self.nest.stage_names.numbered("check#")))

    def _place_in_nest(self, check: Check, around: Sequence[Axis]) -> None:
        """Give a pure stage's check a nest of its own, over the axes that it depends on."""
        axes, nonempty = self._needed(check.condition, around)
        constraints = [*(c for axis in axes for c in axis.constraints), *nonempty]
        numbered = {axis.variable: Affine.of(f"@{n}") for n, axis in enumerate(axes)}
        [key] = rewrite([choose(satisfied(constraints), check.condition, TRUE)], values=numbered)
        if any(key in scope.checked for scope in self.nest.scopes):
            return
        self.nest.scope.checked.add(key)
        name = self.nest.stage_names.numbered("check#")
        claim = self.nest.variable_names.claim
        own = {axis.variable: claim(f"{name}.{axis.label}") for axis in axes}
        values = {old: Affine.of(new) for old, new in own.items()}
        [condition] = rewrite([check.condition], values=values)
        stage = self.nest.stage(name, checks=(replace(check, condition=condition),), internal=True)
        node: Node = replace(
            stage,
            axes=(*stage.axes, *own.values()),
            binding=(*stage.binding, *values.values()),
            domain=(*stage.domain, *(c.substitute(values) for c in constraints)),
        )
        for axis in reversed(axes):
            node = replace(axis, variable=own[axis.variable]).around([node])
        self.nest.scope.nodes.append(node)

    def _needed(self, condition: Expr, around: Sequence[Axis]) -> tuple[list[Axis], list[Affine]]:
        """The axes that a condition depends on, and when the others have any point at all."""
        facts = self.nest.facts
        for axis in around:
            facts = facts.within(axis.variable, axis.starts, axis.ends)
        used, needed, nonempty = set(condition.variables), list[Axis](), list[Affine]()
        for axis in reversed(around):
            if axis.variable in used:
                needed.insert(0, axis)
                constraints = list(axis.constraints)
            else:
                gaps = (end - start - 1 for start in axis.starts for end in axis.ends)
                constraints = [gap for gap in gaps if not facts.proves(gap)]
                nonempty += constraints
            used.update(*(constraint.variables for constraint in constraints))
        return needed, nonempty


def _related(conditions: Sequence[Expr], seeds: Iterable[Expr]) -> list[Expr]:
    """The conditions that share a variable or a buffer with the seeds, directly or not."""
    names = {name for seed in seeds for name in (*seed.variables, *seed.reads)}
    found: dict[Expr, None] = {}
    while new := [
        c
        for c in conditions
        if c not in found and not (names.isdisjoint(c.variables) and names.isdisjoint(c.reads))
    ]:
        found |= dict.fromkeys(new)
        names.update(name for c in new for name in (*c.variables, *c.reads))
    return list(found)


def _comparisons(condition: Expr) -> list[Affine]:
    return [part.attribute for part in postorder([condition]) if part.op == "holds"]


def equalities(prologue: Scope, order: Sequence[str]) -> dict[str, Affine]:
    """Values for the symbols that the prologue's checks prove equal to earlier ones."""
    constraints = dict.fromkeys(c for known in prologue.known for c in conjuncts(known))
    values: dict[str, Affine] = {}
    for constraint in constraints:
        zero = constraint.substitute(values)
        if -constraint in constraints and zero.variables:
            last = max(zero.variables, key=order.index)
            if abs(factor := zero.coefficient(last)) == 1 and zero.is_linear_in(last):
                solution = {last: zero.without(last) * -factor}
                values = {name: v.substitute(solution) for name, v in values.items()} | solution
    return values
