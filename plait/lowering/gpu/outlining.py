"""Makes a kernel of each `gpu.launch`, and gathers the kernels that are launched in one module.

Globals all end up beside the host functions, and a kernel takes those that it uses as arguments.
"""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from plait.dialects import gpu
from plait.dialects.base import create, location_of, segment_sizes, set_name, unsupported
from plait.dialects.shapes import INDEX
from plait.dialects.structure import body_of, inner_ops, symbol, used_from_above
from plait.lowering.gpu.kernels import (
    Kernel,
    add_workgroup_memory,
    host_functions,
    launched_kernels,
    on_device,
    set_launch,
)
from plait.lowering.gpu.specialization import specialize_kernels
from plait.support.names import Names
from plait.transforms.integers import Integers

_IDS = ("block_id", "thread_id", "grid_dim", "block_dim", "cluster_id", "cluster_dim_blocks")
"""What a launch's block arguments stand for, three at a time."""


def outline_kernels(module: Operation) -> None:
    for op in module.walk():
        if op.name in ("gpu.launch", "gpu.launch_func") and on_device(op):
            raise unsupported(op, "a kernel cannot launch another")
    kernels = launched_kernels(module)
    holders = [op for op in inner_ops(module) if op.name == "gpu.module"]
    tables = {holder: _globals_in(holder) for holder in (module, *holders)}
    symbols = Names(gpu.name_of(op) for op in inner_ops(module) if _is_host_symbol(op))
    name, names = symbols.claim(gpu.name_of(holders[0]) if holders else "kernels"), Names()
    for host in host_functions(module):
        kernels += [_outline(op, host) for op in list(host.walk()) if op.name == "gpu.launch"]

    gathered = gpu.create_module(name, location=location_of(module))
    for kernel in kernels:
        function = kernel.function
        _pass_globals(kernel, tables[function.parent_op() or module], module, symbols)
        function.attributes["sym_name"] = own = builtin.StringAttr(
            names.claim(gpu.name_of(function))
        )
        for launch in kernel.launches:
            launch.properties["kernel"] = builtin.SymbolRefAttr(name, [own])
            _use_indices(launch)
        if function.parent:
            function.detach()
        body_of(gathered).add_op(function)
    for holder in holders:
        Rewriter.erase_op(holder)
    Rewriter.insert_op(gathered, InsertPoint.at_start(body_of(module)))
    module.attributes[gpu.CONTAINER] = builtin.UnitAttr()
    specialize_kernels(module)


def _is_host_symbol(op: Operation) -> bool:
    return op.name in ("func.func", "memref.global")


def _globals_in(holder: Operation) -> dict[str, Operation]:
    return {gpu.name_of(op): op for op in inner_ops(holder) if op.name == "memref.global"}


def _outline(op: Operation, host: Operation) -> Kernel:
    """The kernel is in no module yet, so its launch does not name it."""
    captured, (ids, workgroup, private) = used_from_above(op), gpu.arguments_of(op)
    body = Block(arg_types=[value.type for value in (*captured, *workgroup, *private)])
    values = dict[SSAValue, SSAValue](zip((*captured, *workgroup, *private), body.args))
    build = Integers(InsertPoint.at_end(body), location_of(op))
    for position, argument in enumerate(ids):
        if argument.first_use:
            values[argument] = build.along(f"gpu.{_IDS[position // 3]}", position % 3)
    build.inline(body_of(op), values=values)
    build.op("gpu.return")

    name = symbol(op, "function") if "function" in op.properties else f"{gpu.name_of(host)}_kernel"
    groups = gpu.launch_of(op)._replace(operands=captured).groups("gpu.launch_func")
    operands = [operand for group in groups for operand in group]
    launch = create("gpu.launch_func", operands, op.result_types, segment_sizes(*groups))
    launch.location = op.location
    function = gpu.create_kernel(name, body, len(workgroup), len(private), location_of(op))
    Rewriter.replace_op(op, launch)
    return Kernel(function, [launch])


def _use_indices(op: Operation) -> None:
    build, launch = Integers.before(op), gpu.launch_of(op)
    sizes = [build.cast(size, INDEX) for size in (*launch.grid, *launch.block, *launch.cluster)]
    set_launch(op, launch._replace(grid=sizes[:3], block=sizes[3:6], cluster=sizes[6:]))


def _pass_globals(
    kernel: Kernel, table: Mapping[str, Operation], module: Operation, symbols: Names
) -> None:
    passed: dict[str, SSAValue] = {}
    for op in [op for op in kernel.function.walk() if op.name == "memref.get_global"]:
        if (name := symbol(op, "name")) not in passed:
            passed[name] = _stand_in(kernel, table[name], module, symbols)
        Rewriter.replace_op(op, [], [passed[name]])
        set_name(passed[name], name if name.isidentifier() and name.isascii() else None)


def _stand_in(kernel: Kernel, definition: Operation, module: Operation, symbols: Names) -> SSAValue:
    type = definition.properties["type"]
    if (space := gpu.space_of(type)) in ("workgroup", "private"):
        if not isinstance(definition.properties.get("initial_value"), builtin.UnitAttr | None):
            raise unsupported(definition, f"{space} memory cannot have an initial value")
        if space == "workgroup":
            return add_workgroup_memory(kernel.function, type)
        kernel.function.properties.pop("private_attrib_attrs", None)
        return body_of(kernel.function).insert_arg(type, len(body_of(kernel.function).args))
    if definition.parent_op() is not module:
        definition.properties["sym_name"] = builtin.StringAttr(
            symbols.claim(gpu.name_of(definition))
        )
        definition.detach()
        Rewriter.insert_op(definition, InsertPoint.at_start(body_of(module)))
    name = builtin.SymbolRefAttr(gpu.name_of(definition))

    def fetch(launch: Operation) -> SSAValue:
        return (
            Integers.before(launch).op("memref.get_global", (), [type], {"name": name}).results[0]
        )

    return kernel.add_parameter(type, fetch)
