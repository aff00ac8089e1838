"""Builds and takes apart the integer expressions and conditions that the conversion needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from plait.nest.affine import Affine
from plait.nest.expr import TRUE, Expr, holds, index, postorder
from plait.nest.facts import Facts
from plait.nest.folding import all_of, apply

_DUALS = {"arith.andi": "arith.ori", "arith.ori": "arith.andi"}
_NO_FACTS = Facts()

Index = Expr | Affine | int
"""An expression of type index, or what makes one."""


def as_expr(value: Index) -> Expr:
    return value if isinstance(value, Expr) else index(value)


def arithmetic(op: str, a: Index, b: Index, facts: Facts = _NO_FACTS) -> Expr:
    """An arith op on two integers, such as "addi"."""
    a, b = as_expr(a), as_expr(b)
    if (op, b.number) in (("addi", 0), ("subi", 0), ("muli", 1), ("divui", 1)):
        return a
    if (op, a.number) in (("addi", 0), ("muli", 1)):
        return b
    if op == "muli" and 0 in (a.number, b.number):
        return a if a.number == 0 else b
    return apply(f"arith.{op}", (a, b), a.type, facts=facts)


def product(factors: Iterable[Index]) -> Expr:
    return reduce(lambda a, b: arithmetic("muli", a, b), factors, index(1))


def compare(predicate: str, a: Index, b: Index, facts: Facts = _NO_FACTS) -> Expr:
    return apply("arith.cmpi", (as_expr(a), as_expr(b)), "i1", predicate, facts)


def linearize(indices: Sequence[Expr], sizes: Sequence[Index]) -> Expr:
    """The row-major position of an element."""
    position = index(0)
    for digit, size in zip(indices, sizes):
        position = arithmetic("addi", arithmetic("muli", position, size), digit)
    return position


def delinearize(position: Expr, sizes: Sequence[Index], facts: Facts) -> list[Expr]:
    """The indices of the element at a row-major position. The first size is not used."""
    digits: list[Expr] = []
    for size in reversed(sizes[1:]):
        quotient = arithmetic("floordivsi", position, size, facts)
        digits.append(arithmetic("subi", position, arithmetic("muli", quotient, size), facts))
        position = quotient
    return [position, *reversed(digits)][: len(sizes)]


def operands_of(root: Expr, op: str) -> list[Expr]:
    """The leaves of a tree of one op, such as the terms of a minimum."""
    inner = list(postorder([root], lambda expr: expr.op == op))
    leaves = (arg for expr in inner for arg in expr.args if arg.op != op)
    return list(dict.fromkeys(leaves)) or [root]


def satisfied(constraints: Iterable[Affine]) -> Expr:
    return all_of(map(holds, constraints))


def constraints_of(condition: Expr) -> list[Affine] | None:
    """The constraints that the condition is the conjunction of, if it is one."""
    parts = [part for part in operands_of(condition, "arith.andi") if part is not TRUE]
    return [part.attribute for part in parts] if all(p.op == "holds" for p in parts) else None


def negated(condition: Expr) -> Expr:
    """The opposite condition, negated at its leaves so that affine ones stay visible."""
    opposites: dict[Expr, Expr] = {}

    def opposite(expr: Expr) -> Expr:
        if expr.op == "arith.xori" and expr.args[1] is TRUE:
            return expr.args[0]
        return opposites.get(expr) or apply("arith.xori", (expr, TRUE), "i1")

    for expr in postorder([condition], lambda expr: expr.op in _DUALS):
        opposites[expr] = apply(_DUALS[expr.op], list(map(opposite, expr.args)), "i1")
    return opposite(condition)


def choose(test: Expr, then: Expr, otherwise: Expr) -> Expr:
    """A lazy `if`."""
    return apply("if", (test, then, otherwise), then.type)


def first_of(options: Sequence[tuple[Expr, Expr]]) -> Expr:
    """The value beside the first condition that holds, or else the last value."""
    value = options[-1][1]
    for test, option in reversed(options[:-1]):
        value = choose(test, option, value)
    return value
