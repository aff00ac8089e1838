"""Changes how a function takes its tensors and gives them: in other layouts, or as constants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from plait.dialects.attributes import Elements, ElementsAttr
from plait.dialects.base import set_name
from plait.dialects.shapes import element_of, shape_of
from plait.dialects.structure import body_of, terminator
from plait.support.names import Names
from plait.transforms.to_te.indices import ZERO, Index
from plait.transforms.to_te.stages import StageBuilder, Values, axis_names


@dataclass(frozen=True)
class Permuted:
    order: tuple[int, ...]
    """For each dimension of the storage, the tensor's."""

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(map(self.order.index, range(len(self.order))))


@dataclass(frozen=True)
class Strided:
    """A slice or a broadcast of some flat storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> int:
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))


Layout = Permuted | Strided


def adapt(
    function: Operation,
    arguments: Sequence[Layout | np.ndarray | None],
    results: Sequence[Permuted | None],
) -> None:
    """An argument that is given as an array becomes a constant. None leaves a tensor as it is."""
    block, build = body_of(function), StageBuilder(function, Names(), ())
    for argument, how in zip(block.args, arguments):
        if how is not None:
            argument.replace_all_uses_with(_replacement(build, argument, how))
            block.erase_arg(argument)
    end = terminator(block)
    build.point = InsertPoint.before(end)
    for position, layout in enumerate(results):
        if layout:
            stage = _permuted(build, f"stored{position}", end.operands[position], layout.order)
            end.operands[position] = stage
    function.properties["function_type"] = builtin.FunctionType.from_lists(
        block.arg_types, end.operand_types
    )


def _replacement(
    build: StageBuilder, argument: BlockArgument, how: Layout | np.ndarray
) -> SSAValue:
    name, shape = argument.name_hint, shape_of(argument)
    if isinstance(how, np.ndarray):
        value = ElementsAttr(Elements(cast(builtin.TensorType, argument.type), how))
        constant = build.value("arith.constant", type=argument.type, value=value)
        set_name(constant, name)
        return constant
    sizes = [how.span] if isinstance(how, Strided) else [shape[d] for d in how.order]
    storage = build.entry.insert_arg(
        builtin.TensorType(element_of(argument), sizes), argument.index
    )
    set_name(storage, name)
    if isinstance(how, Permuted):
        return _permuted(build, f"{name}_view", storage, how.inverse)

    def element(position: list[Index]) -> Values:
        offsets = (index * stride for index, stride in zip(position, how.strides) if stride)
        return [build.read(storage, [sum(offsets, ZERO)])]

    axes = axis_names(range(len(shape)))
    return build.compute(f"{name}_view", axes, [argument.type], build.indices(shape), element)[0]


def _permuted(build: StageBuilder, name: str, tensor: SSAValue, order: Sequence[int]) -> SSAValue:
    def element(position: list[Index]) -> Values:
        return [build.read(tensor, [position[order.index(d)] for d in range(len(order))])]

    type = builtin.TensorType(element_of(tensor), [shape_of(tensor)[d] for d in order])
    sizes = [build.size(tensor, d) for d in order]
    return build.compute(name, axis_names(range(len(order))), [type], sizes, element)[0]
