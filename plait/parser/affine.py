"""Turns written affine expressions into xDSL's, once it is known what their names stand for.

xDSL's operators refuse the semi-affine forms that MLIR allows, such as `d0 floordiv s0`, so the
trees are built directly. They are kept as written, but for constants: folded, and on the right.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from plait.dialects.verify import MAX_NESTING
from plait.parser.literals import read_integer
from plait.parser.source import Misread
from plait.parser.tokens import Token

_OPERATORS: dict[str, tuple[Kind, Callable[[int, int], int]]] = {
    "+": (Kind.Add, operator.add),
    "*": (Kind.Mul, operator.mul),
    "mod": (Kind.Mod, operator.mod),
    "floordiv": (Kind.FloorDiv, operator.floordiv),
    "ceildiv": (Kind.CeilDiv, lambda a, b: -(-a // b)),
}


@dataclass(frozen=True)
class Term:
    """`a + b`, `-a` or `symbol(%a)`. A leaf is a token."""

    operator: Token
    operands: tuple[Term | Token, ...]
    depth: int

    @staticmethod
    def of(operator: Token, *operands: Term | Token) -> Term:
        depth = 1 + max(inner.depth if isinstance(inner, Term) else 0 for inner in operands)
        if depth > MAX_NESTING:
            raise Misread(f"the expression is nested more than {MAX_NESTING} deep", operator)
        return Term(operator, operands, depth)


Written = Term | Token
Lookup = Callable[[Token, bool], AffineExpr]
"""From a name, and whether it stands in `symbol(…)`, to its dimension or symbol."""


def named_map(dims: list[Token], symbols: list[Token], terms: Sequence[Written]) -> AffineMap:
    lookup = _declared(dims, symbols)
    return AffineMap(len(dims), len(symbols), tuple(_build(term, lookup) for term in terms))


def named_set(
    dims: list[Token], symbols: list[Token], constraints: Sequence[tuple[Written, Token, Written]]
) -> AffineSet:
    """Every constraint becomes `… >= 0` or `… == 0`."""
    lookup, zero = _declared(dims, symbols), AffineConstantExpr(0)
    built = []
    for left, relation, right in constraints:
        sides = (right, left) if relation[0] == "<" else (left, right)
        difference = _subtract(_build(sides[0], lookup), _build(sides[1], lookup), relation)
        kind = AffineConstraintKind.eq if relation[0] == "=" else AffineConstraintKind.ge
        built.append(AffineConstraintExpr(kind, difference, zero, canonicalize=False))
    always = AffineConstraintExpr(AffineConstraintKind.eq, zero, zero, canonicalize=False)
    return AffineSet(len(dims), len(symbols), tuple(built or [always]))


def inline_map(terms: Sequence[Written]) -> tuple[AffineMap, list[Token]]:
    """The map of subscripts such as `%i + 1, symbol(%n)`, and its operands."""
    dims: dict[Token, int] = {}
    symbols: dict[Token, int] = {}

    def lookup(name: Token, is_symbol: bool) -> AffineExpr:
        if name.type != "VALUE":
            raise Misread(f"expected a value such as %{name}, found '{name}'", name)
        if is_symbol or name in symbols:
            return AffineSymExpr(symbols.setdefault(name, len(symbols)))
        return AffineDimExpr(dims.setdefault(name, len(dims)))

    results = tuple(_build(term, lookup) for term in terms)
    return AffineMap(len(dims), len(symbols), results), [*dims, *symbols]


def _declared(dims: list[Token], symbols: list[Token]) -> Lookup:
    variables: dict[str, AffineExpr] = {}
    for names, variable in ((dims, AffineDimExpr), (symbols, AffineSymExpr)):
        for position, name in enumerate(names):
            if name.value in variables:
                raise Misread(f"'{name}' is declared twice", name)
            variables[name.value] = variable(position)

    def lookup(name: Token, _: bool) -> AffineExpr:
        if name.value not in variables:
            raise Misread(f"'{name}' is not a declared dimension or symbol", name)
        return variables[name.value]

    return lookup


def _build(term: Written, lookup: Lookup) -> AffineExpr:
    if isinstance(term, Token):
        is_number = term.type == "NATURAL"
        return AffineConstantExpr(read_integer(term)) if is_number else lookup(term, False)
    at, first = term.operator, term.operands[0]
    if at == "symbol" and isinstance(first, Token):
        return lookup(first, True)
    left, *rest = (_build(operand, lookup) for operand in term.operands)
    if not rest:
        return _combine("*", left, AffineConstantExpr(-1), at)
    return _subtract(left, rest[0], at) if at == "-" else _combine(at, left, rest[0], at)


def _subtract(left: AffineExpr, right: AffineExpr, at: Token) -> AffineExpr:
    return _combine("+", left, _combine("*", right, AffineConstantExpr(-1), at), at)


def _combine(symbol: str, left: AffineExpr, right: AffineExpr, at: Token) -> AffineExpr:
    kind, fold = _OPERATORS[symbol]
    commutes = kind in (Kind.Add, Kind.Mul)
    if commutes and isinstance(left, AffineConstantExpr):
        left, right = right, left
    if kind == Kind.Mul and _has_dims(right):
        left, right = right, left
    if kind != Kind.Add and _has_dims(right):
        side = "one side" if commutes else "the right side"
        raise Misread(f"not affine: {side} of '{symbol}' must be constant or symbolic", at)
    match left, right:
        case AffineConstantExpr(a), AffineConstantExpr(b) if commutes or b > 0:
            if abs(value := fold(a, b)) >= 2**63:
                raise Misread("the constant does not fit in 64 bits", at)
            return AffineConstantExpr(value)
        case _, AffineConstantExpr(b) if (kind, b) in ((Kind.Add, 0), (Kind.Mul, 1)):
            return left
        case AffineBinaryOpExpr(inner, x, AffineConstantExpr() as a), AffineConstantExpr():
            if commutes and inner == kind:
                return _combine(symbol, x, _combine(symbol, a, right, at), at)
    return AffineBinaryOpExpr(kind, left, right)


def _has_dims(expression: AffineExpr) -> bool:
    if isinstance(expression, AffineBinaryOpExpr):
        return _has_dims(expression.lhs) or _has_dims(expression.rhs)
    return isinstance(expression, AffineDimExpr)
