"""Writes affine expressions, maps and sets, with only the parentheses that they need."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind

_SUM, _PRODUCT, _FACTOR = range(3)


def expression_text(expression: AffineExpr, dims: Sequence[str], symbols: Sequence[str]) -> str:
    def write(term: AffineExpr, context: int) -> str:
        text, strength = bare(term)
        return f"({text})" if strength < context else text

    def bare(term: AffineExpr) -> tuple[str, int]:
        match term:
            case AffineDimExpr():
                return dims[term.position], _FACTOR
            case AffineSymExpr():
                return symbols[term.position], _FACTOR
            case AffineConstantExpr():
                return str(term.value), _FACTOR
            case AffineBinaryOpExpr(Kind.Add, left, right):
                negated = _negated(right)
                sign = "-" if negated else "+"
                return f"{write(left, _SUM)} {sign} {write(negated or right, _PRODUCT)}", _SUM
            case AffineBinaryOpExpr(Kind.Mul, left, AffineConstantExpr(-1)):
                return f"-{write(left, _FACTOR)}", _PRODUCT
            case AffineBinaryOpExpr(kind, left, right):
                return (
                    f"{write(left, _FACTOR)} {kind.get_token()} {write(right, _FACTOR)}",
                    _PRODUCT,
                )
        raise TypeError(term)

    return write(expression, _SUM)


def _negated(term: AffineExpr) -> AffineExpr | None:
    """What to subtract instead of adding this term, if it has a minus sign."""
    match term:
        case AffineConstantExpr(value) if value < 0:
            return AffineConstantExpr(-value)
        case AffineBinaryOpExpr(Kind.Mul, left, AffineConstantExpr(-1)):
            return left
        case AffineBinaryOpExpr(Kind.Mul, left, AffineConstantExpr(value)) if value < 0:
            return AffineBinaryOpExpr(Kind.Mul, left, AffineConstantExpr(-value))
    return None


def _variables(space: AffineMap | AffineSet) -> tuple[str, list[str], list[str]]:
    dims = [f"d{i}" for i in range(space.num_dims)]
    symbols = [f"s{i}" for i in range(space.num_symbols)]
    return f"({', '.join(dims)})" + (f"[{', '.join(symbols)}]" if symbols else ""), dims, symbols


def map_text(affine_map: AffineMap) -> str:
    head, dims, symbols = _variables(affine_map)
    results = (expression_text(result, dims, symbols) for result in affine_map.results)
    return f"{head} -> ({', '.join(results)})"


def set_text(affine_set: AffineSet) -> str:
    head, dims, symbols = _variables(affine_set)
    constraints = (
        f"{expression_text(c.lhs, dims, symbols)} {c.kind.value}"
        f" {expression_text(c.rhs, dims, symbols)}"
        for c in affine_set.constraints
    )
    return f"{head} : ({', '.join(constraints)})"
