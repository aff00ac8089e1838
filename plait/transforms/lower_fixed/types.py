"""Replaces each fixed-point type with the signless integer of its width, wherever it stands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.rewriter import Rewriter

from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import set_name
from plait.dialects.scalars import bit_width, is_fixed, numpy_type, scalar_type
from plait.dialects.shapes import element_name, element_of


def retype(root: Operation, convert: Callable[[Any], Any]) -> None:
    """Convert every value's type and every property. What is to stay must be returned as it is."""

    def converted(attribute: Attribute) -> Attribute:
        if not isinstance(attribute, builtin.FunctionType):
            return convert(attribute)
        return attribute.from_lists(
            *([*map(convert, ts)] for ts in (attribute.inputs, attribute.outputs))
        )

    for op in root.walk():
        blocks = (block for region in op.regions for block in region.blocks)
        for value in (*op.results, *(argument for block in blocks for argument in block.args)):
            if (lowered := convert(value.type)) is not value.type:
                name = value.name_hint
                set_name(Rewriter.replace_value_with_new_type(value, lowered), name)
        op.properties.update({key: converted(value) for key, value in op.properties.items()})


def signless(attribute: Any) -> Any:
    """A type or constant data without fixed-point types. If it has none, it is not copied."""
    if isinstance(attribute, builtin.FunctionType):
        before = [*attribute.inputs, *attribute.outputs]
        after, count = list(map(signless, before)), len(attribute.inputs)
        return attribute if after == before else attribute.from_lists(after[:count], after[count:])
    if isinstance(attribute, ElementsAttr):
        return _data(attribute)
    if not is_fixed(name := element_name(attribute)):
        return attribute
    element, bits = element_of(attribute), scalar_type(f"i{bit_width(name)}")
    if element is attribute:
        return bits
    assert isinstance(attribute, ParametrizedAttribute)
    return attribute.new([bits if part is element else part for part in attribute.parameters])


def _data(attribute: ElementsAttr) -> Attribute:
    data: Any = attribute.data
    if (lowered := signless(data.type)) is data.type:
        return attribute
    storage = numpy_type(name := element_name(lowered))
    # Slicing away the broadcast axes keeps a splat a splat.
    stored = data.array[tuple(slice(None if stride else 1) for stride in data.array.strides)]
    spare = 64 - bit_width(name)
    extended = (stored.astype(np.int64) << spare >> spare).astype(storage)
    return ElementsAttr(
        replace(data, type=lowered, array=np.broadcast_to(extended, data.array.shape))
    )
