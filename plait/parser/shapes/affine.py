"""The affine dialect's loops and branches."""

from __future__ import annotations

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap, AffineSymExpr

from plait.dialects.attributes import Elements, ElementsAttr
from plait.dialects.shapes import INDEX
from plait.dialects.syntax.formats import KINDS
from plait.parser.affine import inline_map
from plait.parser.draft import Draft, Entries
from plait.parser.formats import read_property
from plait.parser.literals import read_integer
from plait.parser.shapes.scf import carried_values, counters
from plait.parser.source import Misread
from plait.parser.tokens import Parts, Token

_EXTREMES = {"lower": "max", "upper": "min"}


def affine_for(
    op: Draft,
    counter: Token,
    low: Parts,
    high: Parts,
    step: Token | None,
    carried: Parts,
    body: Parts,
    attributes: Entries,
) -> None:
    initial, arguments = carried_values(op, *carried)
    op.set_segments(_bound(op, "lower", low), _bound(op, "upper", high), initial)
    op.results = [value.type for value in initial]
    op.properties["step"] = builtin.IntegerAttr(read_integer(step) if step else 1, INDEX)
    op.add_region(body, [(counter, INDEX), *arguments])
    op.annotate(attributes)


def _bound(op: Draft, side: str, parts: Parts) -> list[SSAValue]:
    key = f"{side}BoundMap"
    match parts:
        case [Token() as token] if token.type == "VALUE":
            op.properties[key] = builtin.AffineMapAttr(AffineMap(0, 1, (AffineSymExpr(0),)))
            return op.indices(parts)
        case [number]:
            op.properties[key] = builtin.AffineMapAttr(AffineMap.constant_map(read_integer(number)))
            return []
    extreme, applied = parts
    operands = op.applied(key, applied)
    if extreme or len(applied[0].data.results) > 1:
        _check_extreme(side, extreme, op.token)
    return operands


def _check_extreme(side: str, extreme: Token | None, at: Token) -> None:
    if extreme != _EXTREMES[side]:
        raise Misread(f"expected '{_EXTREMES[side]}' before several {side} bounds", extreme or at)


def affine_if(
    op: Draft,
    condition: Parts,
    types: Parts,
    then: Parts,
    otherwise: Parts | None,
    attributes: Entries,
) -> None:
    op.operands = op.applied("condition", condition, builtin.AffineSetAttr)
    op.results = types
    op.add_region(then)
    op.add_region(otherwise)
    op.annotate(attributes)


def affine_parallel(
    op: Draft,
    names: Parts,
    lows: Parts,
    highs: Parts,
    steps: Parts | None,
    reductions: Parts,
    types: Parts,
    body: Parts,
    attributes: Entries,
) -> None:
    op.operands = _grouped_bounds(op, "lower", lows) + _grouped_bounds(op, "upper", highs)
    op.results = types
    sizes = [1] * len(names) if steps is None else list(map(read_integer, steps))
    op.properties["steps"] = builtin.ArrayAttr(builtin.IntegerAttr(size, 64) for size in sizes)
    kinds = (read_property(KINDS["atomic"], reduction) for reduction in reductions)
    op.properties["reductions"] = builtin.ArrayAttr(kinds)
    op.add_region(body, counters(op, names, lows, highs, sizes))
    op.annotate(attributes)


def _grouped_bounds(op: Draft, side: str, bounds: Parts) -> list[SSAValue]:
    """All of a side's bounds are one map, and a second property says how many each loop has."""
    groups = []
    for bound in bounds:
        if len(bound) == 2:
            _check_extreme(side, bound[0], op.token)
        groups.append(bound[1] if len(bound) == 2 else bound)
    affine_map, operands = inline_map([term for group in groups for term in group])
    sizes = np.array([len(group) for group in groups], np.int32)
    sizes.flags.writeable = False
    type = builtin.TensorType(builtin.i32, sizes.shape)
    op.properties[f"{side}BoundsMap"] = builtin.AffineMapAttr(affine_map)
    op.properties[f"{side}BoundsGroups"] = ElementsAttr(Elements(type, sizes))
    return op.indices(operands)


SHAPES = (affine_for, affine_if, affine_parallel)
