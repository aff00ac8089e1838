"""A kernel with its launches, and the edits that keep the two in step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.base import segment_sizes
from plait.dialects.structure import ancestors, body_of, inner_ops


def on_device(op: Operation) -> bool:
    return any(parent.name in ("gpu.module", "gpu.launch") for parent in ancestors(op))


def host_functions(module: Operation) -> list[Operation]:
    return [op for op in inner_ops(module) if op.name == "func.func" and op.regions[0].blocks]


def set_launch(op: Operation, launch: gpu.Launch) -> None:
    groups = launch.groups(op.name)
    op.operands = [operand for group in groups for operand in group]
    op.properties.update(segment_sizes(*groups))


def add_workgroup_memory(function: Operation, type: Attribute) -> SSAValue:
    inputs, workgroup, _ = gpu.arguments_of(function)
    function.attributes[gpu.WORKGROUP_COUNT] = builtin.IntegerAttr(len(workgroup) + 1, builtin.i64)
    function.properties.pop("workgroup_attrib_attrs", None)
    return body_of(function).insert_arg(type, len(inputs) + len(workgroup))


@dataclass
class Kernel:
    function: Operation
    launches: list[Operation] = field(default_factory=list[Operation])

    @property
    def parameters(self) -> Sequence[SSAValue]:
        return gpu.arguments_of(self.function).inputs

    def add_parameter(self, type: Attribute, supply: Callable[[Operation], SSAValue]) -> SSAValue:
        """`supply` gives the argument for each launch."""
        for op in self.launches:
            launch = gpu.launch_of(op)
            set_launch(op, launch._replace(operands=[*launch.operands, supply(op)]))
        count = len(self.parameters)
        parameter = body_of(self.function).insert_arg(type, count)
        self._set_count(count + 1)
        return parameter

    def drop_unused_parameters(self) -> None:
        body, count = body_of(self.function), len(self.parameters)
        kept = [position for position in range(count) if body.args[position].first_use]
        for op in self.launches:
            launch = gpu.launch_of(op)
            set_launch(op, launch._replace(operands=[launch.operands[n] for n in kept]))
        for parameter in reversed(body.args[:count]):
            if not parameter.first_use:
                body.erase_arg(parameter)
        self._set_count(len(kept))

    def _set_count(self, count: int) -> None:
        types = body_of(self.function).arg_types[:count]
        self.function.properties["function_type"] = builtin.FunctionType.from_lists(types, [])
        self.function.properties.pop("arg_attrs", None)


def launched_kernels(module: Operation) -> list[Kernel]:
    """In the order of their first launches."""
    functions = {
        (gpu.name_of(holder), gpu.name_of(op)): op
        for holder in inner_ops(module)
        if holder.name == "gpu.module"
        for op in inner_ops(holder)
        if op.name == "gpu.func"
    }
    kernels: dict[Operation, Kernel] = {}
    for op in (op for host in host_functions(module) for op in host.walk()):
        if op.name == "gpu.launch_func":
            function = functions[gpu.launched(op)]
            kernels.setdefault(function, Kernel(function)).launches.append(op)
    return list(kernels.values())
