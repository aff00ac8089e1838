"""Makes every memref one of rank 1, and gives host functions the calling convention.

%v = memref.load %x[%i, %j] : memref<?x?xf32>

%row = arith.muli %i, %columns    %at = arith.addi %row, %j    %v = memref.load %x[%at]

A host function takes a memref for each argument, their dynamic sizes, and then the places for its
results. A kernel takes each memref as all its fields; `specialize_kernels` drops most again.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import set_name, unsupported
from plait.dialects.shapes import DYNAMIC, INDEX, element_of, is_any_memref, is_memref, shape_of
from plait.dialects.structure import body_of, terminator
from plait.lowering.gpu.flatten import control, memory, views
from plait.lowering.gpu.flatten.descriptors import Descriptor, flat_type
from plait.lowering.gpu.flatten.rewriter import Flattener
from plait.lowering.gpu.results import require_passable, result_count

RULES = (control, memory, views)
"""The modules whose import registers the rules."""


def flatten_memrefs(module: Operation) -> None:
    for op in list(module.walk()):
        if op.name == "memref.global":
            _flatten_global(op)
        elif op.name == "gpu.func":
            _flatten_kernel(op)
        elif op.name == "func.func" and op.regions[0].blocks:
            _flatten_host(op)


def _flatten_global(op: Operation) -> None:
    type, initial = op.properties["type"], op.properties.get("initial_value")
    op.properties["type"] = flat_type(type, count := prod(shape_of(type)))
    if isinstance(initial, ElementsAttr):
        tensor = builtin.TensorType(element_of(type), [count])
        flat = replace(initial.data, type=tensor, array=initial.data.array.reshape(-1))
        op.properties["initial_value"] = ElementsAttr(flat)


def _parameter(f: Flattener, type: Attribute) -> SSAValue:
    return f.body.insert_arg(type, len(f.body.args))


def _flatten_host(function: Operation) -> None:
    f, arguments = Flattener(function), body_of(function).args
    count = len(arguments) - result_count(function)
    for group in (arguments[:count], arguments[count:]):
        bases: list[SSAValue] = []
        for argument in group:
            require_passable(function, argument)
            size = None if DYNAMIC in shape_of(argument) else prod(shape_of(argument))
            bases.append(_parameter(f, flat_type(argument, size)))
        for argument, base in zip(group, bases):
            if is_memref(argument):
                sizes = [_parameter(f, INDEX) if n == DYNAMIC else n for n in shape_of(argument)]
                f.bind(argument, Descriptor.whole(f, base, sizes))
            else:
                set_name(base, argument.name_hint)
                f.bind(argument, f.value("memref.load", base, f.ssa(0), type=argument.type))
    _replace_body(f, len(f.body.args))


def _flatten_kernel(function: Operation) -> None:
    f, (inputs, workgroup, private) = Flattener(function), gpu.arguments_of(function)
    for value in inputs:
        if is_any_memref(value) and not is_memref(value):
            raise unsupported(function, f"the rank of {value.type} is not known")
        types = Descriptor.field_types(value) if is_memref(value) else [value.type]
        f.unpack([value], [_parameter(f, type) for type in types])
    f.shared_size = _parameter(f, INDEX)
    count = len(f.body.args)
    for space, attributions in (("workgroup", workgroup), ("private", private)):
        for memref in attributions:
            if DYNAMIC in shape_of(memref):
                raise unsupported(
                    function, f"its attribution {memref.type} must have a static size"
                )
            f.bind(memref, memory.allocate_in_kernel(f, function, memref, shape_of(memref), space))
    _replace_body(f, count)
    function.attributes[gpu.WORKGROUP_COUNT] = builtin.IntegerAttr(len(f.body.args) - count, 64)


def _replace_body(f: Flattener, parameters: int) -> None:
    function = f.function
    f.run(body_of(function))
    function.regions[0].erase_block(0)
    function.regions[0].add_block(f.body)
    types: Any = f.body.arg_types[:parameters], terminator(f.body).operand_types
    function.properties["function_type"] = builtin.FunctionType.from_lists(*types)
    for key in [key for key in function.properties if key.endswith("_attrs")]:
        del function.properties[key]
