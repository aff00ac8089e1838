"""Scalar expressions: the bodies of stages, as graphs in which equal nodes are one object.

An `op` is the name of an arith or math op, or one of:

    constant   `attribute` is the number; an i1 is 0 or 1, and other integers are signed
    affine     `attribute` is an Affine; every index and i64 constant is one of these
    holds      an i1, true when the Affine in `attribute` is at least zero
    load       `attribute` names the buffer, and the arguments are the indices
    if         like select, but only the side that is taken is evaluated

Expressions have no effects and cannot fail: what may fail is tested before, by a stage's checks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from plait.dialects.scalars import bit_width, is_float
from plait.nest.affine import Affine, negation

AFFINE_TYPES = ("index", "i64")
_NOTHING: frozenset[str] = frozenset()
_INTERNED: WeakValueDictionary[object, Expr] = WeakValueDictionary()


class Expr:
    """Make these with the functions below, or with `folding.apply`."""

    __slots__ = ("__weakref__", "args", "attribute", "op", "reads", "type", "variables")

    def __init__(self, op: str, args: tuple[Expr, ...], type: str, attribute: Any) -> None:
        self.op = op
        self.args = args
        self.type = type
        self.attribute = attribute
        """For a comparison, the predicate's keyword, such as "slt" or "ogt". For a math op,
        "afn" if it may be approximated."""
        self.reads: frozenset[str] = frozenset([attribute]) if op == "load" else _NOTHING
        self.variables: frozenset[str] = (
            attribute.variables if isinstance(attribute, Affine) else _NOTHING
        )
        for arg in args:
            if not arg.reads <= self.reads:
                self.reads = self.reads | arg.reads
            if not arg.variables <= self.variables:
                self.variables = self.variables | arg.variables

    @property
    def affine(self) -> Affine | None:
        return self.attribute if self.op == "affine" else None

    @property
    def number(self) -> int | float | None:
        """The value, if this is a constant."""
        if self.op == "affine":
            return self.attribute.value
        return self.attribute if self.op == "constant" else None

    def __repr__(self) -> str:
        args = ", ".join(map(repr, self.args))
        if self.op == "load":
            return f"{self.attribute}[{args}]"
        if self.args:
            return f"{self.op.partition('.')[2] or self.op}{self.attribute or ''}({args})"
        return f"{self.attribute} >= 0" if self.op == "holds" else str(self.attribute)


def node(op: str, args: Iterable[Expr], type: str, attribute: Any = None) -> Expr:
    """The node exactly as given, with no folding."""
    args = tuple(args)
    # The repr tells -0.0 from 0.0, and makes NaN equal to itself.
    key = (op, args, type, repr(attribute) if isinstance(attribute, float) else attribute)
    return _INTERNED.get(key) or _INTERNED.setdefault(key, Expr(op, args, type, attribute))


def constant(value: float, type: str) -> Expr:
    """A float must be exact in its type already. An integer wraps."""
    if is_float(type):
        return node("constant", (), type, float(value))
    half = 1 << (bit_width(type) - 1)
    wrapped = int(value) & 1 if type == "i1" else (int(value) + half) % (2 * half) - half
    return index(wrapped, type) if type in AFFINE_TYPES else node("constant", (), type, wrapped)


def index(value: Affine | str | int, type: str = "index") -> Expr:
    return node("affine", (), type, Affine.of(value))


def holds(constraint: Affine) -> Expr:
    if constraint.value is not None:
        return constant(constraint.value >= 0, "i1")
    return node("holds", (), "i1", constraint)


def load(buffer: str, indices: Iterable[Expr], type: str) -> Expr:
    return node("load", indices, type, buffer)


TRUE, FALSE = constant(1, "i1"), constant(0, "i1")


def postorder(roots: Iterable[Expr], enter: Callable[[Expr], object] = bool) -> Iterator[Expr]:
    """Each node once, after its arguments. Nodes that `enter` rejects are passed over whole."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        expr, finished = stack.pop()
        if finished:
            yield expr
        elif expr not in seen and enter(expr):
            seen.add(expr)
            stack.append((expr, True))
            stack.extend((arg, False) for arg in reversed(expr.args))


def substituted(root: Expr, changes: Mapping[Expr, Expr]) -> Expr:
    """The expression with other nodes in the place of some, and no folding."""
    new = dict(changes)
    for expr in postorder([root], lambda expr: expr not in changes):
        new[expr] = node(expr.op, (new[arg] for arg in expr.args), expr.type, expr.attribute)
    return new[root]


def conjuncts(condition: Expr, truth: bool = True) -> list[Affine]:
    """Affine constraints that must hold for the condition to have this truth value."""
    joiner = "arith.andi" if truth else "arith.ori"
    parts = postorder([condition], lambda part: part.op in (joiner, "holds"))
    return [p.attribute if truth else negation(p.attribute) for p in parts if p.op == "holds"]


def guarded_loads(roots: Sequence[Expr]) -> list[tuple[Expr, tuple[Affine, ...]]]:
    """Each load, with affine constraints that hold whenever it is evaluated at that place."""
    found: list[tuple[Expr, tuple[Affine, ...]]] = []
    seen: set[tuple[Expr, tuple[Affine, ...]]] = set()
    stack: list[tuple[Expr, tuple[Affine, ...]]] = [(root, ()) for root in reversed(roots)]
    while stack:
        expr, path = entry = stack.pop()
        if not expr.reads or entry in seen or (expr, ()) in seen:
            continue
        seen.add(entry)
        if expr.op == "load":
            found.append(entry)
        if expr.op == "if":
            condition, then, otherwise = expr.args
            stack.append((otherwise, (*path, *conjuncts(condition, False))))
            stack.append((then, (*path, *conjuncts(condition))))
            stack.append((condition, path))
        else:
            stack.extend((arg, path) for arg in reversed(expr.args))
    return found
