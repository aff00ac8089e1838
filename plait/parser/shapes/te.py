"""`te.compute` and `te.reduce`."""

from __future__ import annotations

from xdsl.dialects import builtin

from plait.parser.draft import Argument, Draft, Entries
from plait.parser.literals import read_string
from plait.parser.shapes.loop import axis_arguments, axis_names
from plait.parser.tokens import Parts, Token


def te_compute(
    op: Draft,
    name: Token,
    axes: Parts,
    sizes: Parts | None,
    body: Parts,
    attributes: Entries,
    types: Parts,
) -> None:
    op.properties["name"] = builtin.StringAttr(read_string(name))
    op.operands = op.indices(sizes or ())
    op.results = types
    op.add_region(body, _axes(op, axes))
    op.annotate(attributes)


def te_reduce(
    op: Draft, ranges: Parts, accumulators: Parts, body: Parts, attributes: Entries
) -> None:
    op.results = [type for _, _, type in accumulators]
    op.operands = op.indices([low for _, low, _ in ranges] + [high for _, _, high in ranges])
    op.operands += op.values([initial for _, initial, _ in accumulators], op.results)
    axes = _axes(op, [axis for axis, _, _ in ranges])
    op.add_region(body, axes + [(name, type) for name, _, type in accumulators])
    op.annotate(attributes)


def _axes(op: Draft, axes: Parts) -> list[Argument]:
    op.properties["axes"] = builtin.ArrayAttr(axis_names(axes))
    return axis_arguments(axes)


SHAPES = (te_compute, te_reduce)
