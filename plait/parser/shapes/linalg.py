"""The linalg dialect's structured ops, whose bodies may be written, abbreviated or implied."""

from __future__ import annotations

from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Region, SSAValue

from plait.dialects.attributes import KeywordAttr, PositionAttr
from plait.dialects.base import OPS, create, int_array
from plait.dialects.linalg_named import implicit_body
from plait.dialects.shapes import element_of
from plait.dialects.syntax.table import implied_maps
from plait.parser.draft import Draft, Entries
from plait.parser.literals import read_integer
from plait.parser.source import Misread
from plait.parser.tokens import Parts
from plait.support.diagnostics import nearest

Operands = Parts | None
"""The values and the types of `ins(…)` or `outs(…)`."""


def linalg_generic(
    op: Draft,
    traits: Entries | Attribute,
    ins: Operands,
    outs: Operands,
    attributes: Entries,
    body: Parts,
    types: Parts,
) -> None:
    if isinstance(traits, Attribute):
        if not isinstance(traits, builtin.DictionaryAttr):
            raise op.error("needs a dictionary with its indexing maps and iterator types")
        traits = traits.data
    op.set_segments(_values(op, ins), _values(op, outs))
    op.results = types
    op.annotate(traits)
    op.annotate(attributes)
    iterators = op.properties.get("iterator_types")
    if isinstance(iterators, builtin.ArrayAttr):
        op.properties["iterator_types"] = builtin.ArrayAttr(map(_iterator, iterators))
    op.add_region(body)


def _iterator(written: Attribute) -> Attribute:
    is_word = isinstance(written, builtin.StringAttr)
    return KeywordAttr(("linalg.iterator_type", written.data)) if is_word else written


def linalg_named(
    op: Draft,
    settings: Parts,
    properties: Entries,
    leading: Entries,
    ins: Operands,
    outs: Operands,
    trailing: Entries,
    types: Parts,
) -> None:
    inputs, outputs = _values(op, ins), _values(op, outs)
    op.set_segments(inputs, outputs)
    op.results = types
    given = {k: v for k, v in zip(("kind", "indexing_maps"), settings) if v is not None}
    for entries in (given, properties, leading, trailing):
        op.annotate(entries)
    _imply_body(op, inputs, outputs)
    if maps := implied_maps(op.name, op.operands):
        op.properties.setdefault("indexing_maps", maps)


def linalg_transpose(
    op: Draft, leading: Entries, ins: Operands, outs: Operands, axes: Parts, trailing: Entries
) -> None:
    _rearrangement(op, "permutation", axes, ins, outs, leading, trailing)


def linalg_broadcast(
    op: Draft, leading: Entries, ins: Operands, outs: Operands, axes: Parts, trailing: Entries
) -> None:
    _rearrangement(op, "dimensions", axes, ins, outs, leading, trailing)


def _rearrangement(
    op: Draft, key: str, axes: Parts, ins: Operands, outs: Operands, *attributes: Entries
) -> None:
    op.properties[key] = int_array(map(read_integer, axes))
    for entries in attributes:
        op.annotate(entries)
    _imply_body(op, *_destination_style(op, ins, outs))


def linalg_map(
    op: Draft, payload: Parts, ins: Operands, outs: Operands, attributes: Entries, body: Parts
) -> None:
    inputs, outputs = _destination_style(op, ins, outs)
    if len(outputs) != 1:
        raise op.error("needs one output")
    op.annotate(attributes)
    _add_combiner(op, payload, body, list(range(len(inputs))))


def linalg_reduce(
    op: Draft,
    payload: Parts,
    ins: Operands,
    outs: Operands,
    axes: Parts,
    attributes: Entries,
    body: Parts,
) -> None:
    inputs, outputs = _destination_style(op, ins, outs)
    if not inputs or len(inputs) != len(outputs):
        raise op.error("needs one output for each input")
    op.properties["dimensions"] = int_array(map(read_integer, axes))
    op.annotate(attributes)
    _add_combiner(op, payload, body, [-1, *range(len(op.operands) - 1)])


def _values(op: Draft, operands: Operands) -> list[SSAValue]:
    return op.values(*operands) if operands else []


def _destination_style(
    op: Draft, ins: Operands, outs: Operands
) -> tuple[list[SSAValue], list[SSAValue]]:
    """Sets the operands, and a result for each output that is a tensor."""
    inputs, outputs = _values(op, ins), _values(op, outs)
    op.operands = inputs + outputs
    op.results = [value.type for value in outputs if isinstance(value.type, builtin.TensorType)]
    return inputs, outputs


def _imply_body(op: Draft, inputs: list[SSAValue], outputs: list[SSAValue]) -> None:
    input_types, output_types = ([value.type for value in side] for side in (inputs, outputs))
    try:
        body = implicit_body(op.name, input_types, output_types, op.properties)
    except ValueError as error:
        raise op.error(str(error)) from None
    position = cast(Any, PositionAttr(op.location))
    for inner in body.walk():
        inner.location = position
    op.regions.append(body)


def _add_combiner(op: Draft, payload: Parts, body: Parts, order: list[int]) -> None:
    """`{ arith.addf }` stands for a body of that one op, on the block's arguments in this order."""
    if bool(payload) == bool(body):
        raise op.error("needs either an op in braces before its operands, or a body after them")
    if body:
        op.add_region(body[1], body[0])
        return
    name, attributes = payload
    if name not in OPS:
        raise Misread(f"unknown op '{name}'", name, nearest(name, OPS))
    block = Block(arg_types=[element_of(v.type) for v in op.operands])
    inner = op.sibling(name.value, name)
    inner.operands = [block.args[position] for position in order]
    inner.results = [block.args[-1].type]
    inner.annotate(attributes)
    applied = inner.finish()
    block.add_ops([applied, create("linalg.yield", applied.results, location=op.location)])
    op.regions.append(Region(block))


SHAPES = (
    linalg_generic,
    linalg_named,
    linalg_transpose,
    linalg_broadcast,
    linalg_map,
    linalg_reduce,
)
