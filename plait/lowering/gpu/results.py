"""Has each host function copy its results to where its caller expects them.

A scalar, or a memref of static shape, goes into a new last argument that is marked
`bufferize.result`. A memref of dynamic shape is returned as a `gpu.alloc` of its own.
"""

from __future__ import annotations

from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.base import segment_sizes, set_name, unsupported
from plait.dialects.scalars import scalar_name
from plait.dialects.shapes import DYNAMIC, element_of, is_memref, shape_of
from plait.dialects.structure import body_of, data, terminator
from plait.lowering.gpu.kernels import host_functions
from plait.transforms.integers import Integers

_RESULT = "bufferize.result"


def result_count(function: Operation) -> int:
    """How many of the function's last arguments are places for results."""
    marks = data(function, "arg_attrs") if "arg_attrs" in function.properties else ()
    return sum(_RESULT in each.data for each in marks)


def require_passable(op: Operation, value: SSAValue) -> None:
    if not (is_memref(value) or scalar_name(value.type)):
        raise unsupported(
            op, f"a gpu program takes and gives memrefs and scalars, not {value.type}"
        )


def pass_results_out(module: Operation) -> None:
    for function in host_functions(module):
        body = body_of(function)
        end, count, returned = terminator(body), len(body.args), list[SSAValue]()
        build = Integers.before(end)
        for position, result in enumerate(end.operands):
            require_passable(end, result)
            type = builtin.MemRefType(cast(Any, element_of(result)), shape_of(result))
            if DYNAMIC in shape_of(result):
                sizes = [size for size in build.sizes_of(result) if isinstance(size, SSAValue)]
                place = build.value("gpu.alloc", *sizes, type=type, **segment_sizes((), sizes, ()))
                returned.append(place)
            else:
                place = body.insert_arg(type, len(body.args))
            set_name(place, f"result{position}")
            build.op("gpu.memcpy" if is_memref(result) else "gpu.memset", [place, result])
        end.operands = returned
        marks = [{_RESULT: builtin.UnitAttr()} if a.index >= count else {} for a in body.args]
        function.properties.pop("res_attrs", None)
        function.properties |= {
            "arg_attrs": builtin.ArrayAttr(map(builtin.DictionaryAttr, marks)),
            "function_type": builtin.FunctionType.from_lists(body.arg_types, end.operand_types),
        }
