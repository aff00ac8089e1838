"""Converts between `Affine` and xDSL's affine maps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from plait.nest.affine import Affine

_Kind = AffineBinaryOpKind


def from_expression(
    expression: AffineExpr, dims: Sequence[Affine], symbols: Sequence[Affine] = ()
) -> Affine | None:
    """None if it multiplies two variables, or divides by anything but a positive constant."""
    match expression:
        case AffineConstantExpr():
            return Affine(expression.value)
        case AffineDimExpr():
            return dims[expression.position]
        case AffineSymExpr():
            return symbols[expression.position]
    assert isinstance(expression, AffineBinaryOpExpr)
    a, b = (from_expression(side, dims, symbols) for side in (expression.lhs, expression.rhs))
    if a is None or b is None:
        return None
    if expression.kind == _Kind.Add:
        return a + b
    if expression.kind == _Kind.Mul:
        return a * b.constant if not b.terms else b * a.constant if not a.terms else None
    if b.terms or b.constant < 1:
        return None
    if expression.kind == _Kind.Mod:
        return a % b.constant
    return a // b.constant if expression.kind == _Kind.FloorDiv else a.ceildiv(b.constant)


def from_map(index_map: AffineMap, dims: Sequence[Affine]) -> tuple[Affine, ...] | None:
    results = [from_expression(result, dims) for result in index_map.results]
    found = tuple(result for result in results if result is not None)
    return found if len(found) == len(results) else None


def to_expression(value: Affine, dims: Sequence[str]) -> AffineExpr:
    """Positive terms come first. xDSL's own operators would regroup them."""
    parts: list[tuple[bool, AffineExpr]] = []
    for atom, factor in value.terms:
        if isinstance(atom, str):
            term = AffineDimExpr(dims.index(atom))
        else:
            term = _with_constant(_Kind.FloorDiv, to_expression(atom.numerator, dims), atom.divisor)
        parts.append((factor < 0, term if factor == 1 else _with_constant(_Kind.Mul, term, factor)))
    if value.constant or not parts:
        parts.append((value.constant < 0, AffineConstantExpr(value.constant)))
    terms = (term for _, term in sorted(parts, key=lambda part: part[0]))
    return reduce(lambda a, b: AffineBinaryOpExpr(_Kind.Add, a, b), terms)


def _with_constant(kind: AffineBinaryOpKind, left: AffineExpr, right: int) -> AffineExpr:
    return AffineBinaryOpExpr(kind, left, AffineConstantExpr(right))


def to_map(results: Sequence[Affine], dims: Sequence[str]) -> AffineMap:
    return AffineMap(len(dims), 0, tuple(to_expression(result, dims) for result in results))
