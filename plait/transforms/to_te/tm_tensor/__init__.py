"""Converts the tm_tensor ops. On memrefs they compute tensors, which are then stored."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import segments, set_name
from plait.dialects.shapes import is_tensor
from plait.transforms.patterns import Replacement
from plait.transforms.to_te.naming import name_store
from plait.transforms.to_te.stages import StageBuilder, Values
from plait.transforms.to_te.tm_tensor import attention, ordering, updates

_CONVERSIONS: dict[str, Callable[[Operation, StageBuilder, str], Values]] = {
    "tm_tensor.scan": updates.scan,
    "tm_tensor.scatter": updates.scatter,
    "tm_tensor.sort": ordering.sort,
    "tm_tensor.topk": ordering.topk,
    "tm_tensor.attention": attention.attention,
}
"""Each takes the name for its first result, and gives a tensor for each output."""


def convert(op: Operation, build: StageBuilder) -> Replacement:
    outputs: tuple[SSAValue, ...] = segments(op)[1]
    if is_tensor(outputs[0]):
        return _CONVERSIONS[op.name](op, build, build.name)
    names = [name_store(op, output, build.names) for output in outputs]
    value = build.names.claim(f"{names[0]}_value")
    results = _CONVERSIONS[op.name](op, build, value)
    set_name(results[0], value)
    for name, result, output in zip(names, results, outputs):
        build.store(name, result, output)
    return []
