"""Tells each kernel what all its launches agree on, and drops the parameters that it does not use.

A parameter that is always one constant, one of the launch's sizes, or the same as an earlier
parameter, is replaced with that. Constant sizes become `known_grid_size` and `known_block_size`.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import cast

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from plait.dialects import gpu
from plait.dialects.base import clone, int_array, location_of, set_name
from plait.dialects.structure import body_of, constant_integer, producer
from plait.lowering.gpu.kernels import Kernel, launched_kernels
from plait.transforms.integers import Integers


def specialize_kernels(module: Operation) -> None:
    for kernel in launched_kernels(module):
        launches = [gpu.launch_of(op) for op in kernel.launches]
        _state_sizes(kernel.function, launches)
        _replace_parameters(kernel, launches)
        kernel.drop_unused_parameters()


def _state_sizes(function: Operation, launches: list[gpu.Launch]) -> None:
    for of in ("grid", "block"):
        first, *others = {tuple(map(constant_integer, getattr(each, of))) for each in launches}
        if not others and all(size is not None and 0 < size < 2**31 for size in first):
            sizes = int_array(cast(tuple[int, ...], first), builtin.i32)
            function.properties.setdefault(f"known_{of}_size", sizes)


def _identity(value: SSAValue) -> Hashable:
    """Equal floats can differ in their bits, so only integers are told by their value."""
    constant = producer(value, "arith.constant")
    if constant and isinstance(number := constant.properties["value"], builtin.IntegerAttr):
        return cast(Hashable, number)
    return value


def _replace_parameters(kernel: Kernel, launches: list[gpu.Launch]) -> None:
    build = Integers(InsertPoint.at_start(body_of(kernel.function)), location_of(kernel.function))
    sizes = {
        tuple(_identity(getattr(launch, of)[axis]) for launch in launches): (f"gpu.{of}_dim", axis)
        for of in ("block", "grid")
        for axis in range(3)
    }
    seen: dict[tuple[Hashable, ...], SSAValue] = {}
    for position, parameter in enumerate(kernel.parameters):
        if not parameter.first_use:
            continue
        given = tuple(_identity(launch.operands[position]) for launch in launches)
        constant = producer(launches[0].operands[position], "arith.constant")
        if given in seen:
            same = seen[given]
        elif constant and len(set(given)) == 1:
            same = build.insert(clone(constant)).results[0]
        else:
            same = build.along(*sizes[given]) if given in sizes else parameter
        if seen.setdefault(given, same) is not parameter:
            name = same.name_hint or parameter.name_hint
            parameter.replace_all_uses_with(same)
            set_name(same, name)
