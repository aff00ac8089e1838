"""The gpu dialect's ops. `verify` checks each launch against the kernel that it names."""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.ir import Operation
from xdsl.traits import IsolatedFromAbove

from plait.dialects import gpu
from plait.dialects import shape_checks as checks
from plait.dialects.base import ints, invalid, require, segments
from plait.dialects.func import check_annotations, check_symbol, function_type
from plait.dialects.scalars import is_float, is_signless
from plait.dialects.shapes import (
    DYNAMIC,
    INDEX,
    element_name,
    element_of,
    is_memref,
    rank_of,
    shape_of,
)
from plait.dialects.signature import (
    PURE,
    TERMINATOR,
    Kind,
    define_op,
    expect_block,
    expect_count,
    expect_types,
    keyword,
)
from plait.dialects.structure import ancestors, body_of, data, integer, terminator

_ISOLATED = [IsolatedFromAbove()]
_SIZE_TYPES = (INDEX, builtin.i32, builtin.i64)


def _enumeration(name: str) -> Kind:
    return keyword("gpu", (f"{name} {word}" for word in gpu.ENUMERATIONS[name]))


def _integer_kind(type: builtin.IntegerType | builtin.IndexType, least: int) -> Kind:
    return (
        f"an {type} of at least {least}",
        lambda a: isinstance(a, builtin.IntegerAttr) and a.type == type and a.value.data >= least,
    )


def _check_module(op: Operation) -> None:
    require(not body_of(op).args, op, "takes no block arguments")


def _check_attributions(op: Operation) -> None:
    count = op.attributes.get(gpu.WORKGROUP_COUNT, builtin.IntegerAttr(0, builtin.i64))
    if not isinstance(count, builtin.IntegerAttr) or count.value.data < 0:
        raise invalid(op, f"needs the attribute '{gpu.WORKGROUP_COUNT}' to be a count")
    _, workgroup, private = gpu.arguments_of(op)
    expect_count(op, "workgroup attribution", len(workgroup), count.value.data)
    for space, attributions in (("workgroup", workgroup), ("private", private)):
        for memref in attributions:
            if not isinstance(memref.type, builtin.MemRefType):
                raise invalid(op, f"needs a ranked memref as an attribution, not {memref.type}")
            numbered = isinstance(memref.type.memory_space, builtin.IntegerAttr | builtin.NoneAttr)
            if not numbered and gpu.space_of(memref) != space:
                raise invalid(op, f"needs its {space} attributions in #gpu.address_space<{space}>")
        if (key := f"{space}_attrib_attrs") in op.properties:
            expect_count(op, f"'{key}' item", len(data(op, key)), len(attributions))


def _check_function(op: Operation) -> None:
    parent, signature = op.parent_op(), function_type(op)
    require(parent is None or parent.name == "gpu.module", op, "must stand in a 'gpu.module'")
    named = isinstance(op.attributes.get("sym_name"), builtin.StringAttr)
    require(named, op, "needs the attribute 'sym_name' to be a string")
    require(
        not (gpu.is_kernel(op) and signature.outputs.data), op, "is a kernel, so has no results"
    )
    expect_types(op, "block arguments", gpu.arguments_of(op).inputs, signature.inputs)
    end = terminator(body_of(op))
    expect_types(end, "operands", end.operands, signature.outputs)
    for key in op.properties.keys() & _KNOWN_SIZES:
        sizes = op.properties[key]
        is_i32 = isinstance(sizes, builtin.DenseArrayBase) and sizes.elt_type == builtin.i32
        require(is_i32 and len(ints(op, key)) == 3, op, f"needs '{key}' to be three i32 sizes")


def _check_sizes(op: Operation) -> None:
    launch = gpu.launch_of(op)
    require(len(launch.cluster) in (0, 3), op, "needs all three cluster sizes, or none")
    sizes = [*launch.grid, *launch.block, *launch.cluster]
    require(sizes[0].type in _SIZE_TYPES, op, "needs sizes of type index, i32 or i64")
    expect_types(op, "sizes", sizes, [sizes[0]] * len(sizes))


def _check_launch(op: Operation) -> None:
    wanted = [INDEX] * (18 if gpu.launch_of(op).cluster else 12)
    expect_types(op, "ids and sizes", gpu.arguments_of(op).inputs, wanted)


def _check_launch_func(op: Operation) -> None:
    module = next((parent for parent in ancestors(op) if parent.name == "builtin.module"), None)
    if module is not None and gpu.CONTAINER not in module.attributes:
        raise invalid(op, f"needs its module to have 'attributes {{{gpu.CONTAINER}}}'")


def check_kernel_call(op: Operation, kernel: Operation) -> None:
    if not gpu.is_kernel(kernel):
        raise invalid(op, f"refers to @{gpu.name_of(kernel)}, which is not marked as a kernel")
    expect_types(op, "arguments", gpu.launch_of(op).operands, function_type(kernel).inputs)


def _check_exchanged(op: Operation) -> None:
    """The first operand goes between threads, and comes back as the first result."""
    value = op.operands[0]
    name, flat = element_name(value), rank_of(value) == isinstance(value.type, builtin.VectorType)
    plain = is_float(name) or (is_signless(name) and name != "index")
    if not (plain and flat) or isinstance(value.type, builtin.TensorType):
        raise invalid(op, f"needs an integer, a float or a 1-D vector of them, not {value.type}")
    expect_types(op, "a result", op.results[:1], [value])


def _expect_power_of_two(op: Operation, key: str) -> None:
    if key in op.properties and integer(op, key).bit_count() != 1:
        raise invalid(op, f"needs its {key} to be a power of two, not {integer(op, key)}")


def _check_rotate(op: Operation) -> None:
    _expect_power_of_two(op, "width")
    require(integer(op, "offset") < integer(op, "width"), op, "needs an offset below its width")


def _check_broadcast(op: Operation) -> None:
    expect_types(op, "a result", op.results, op.operands[:1])
    specific = gpu.word_of(op, "broadcast_type") == "specific_lane"
    expect_count(op, "lane", len(op.operands) - 1, int(specific))


def _check_kind(op: Operation) -> None:
    kind, value = gpu.word_of(op, "op"), op.operands[0]
    if not gpu.reduction_op(kind, element_name(value)):
        raise invalid(op, f"cannot apply '{kind}' to {value.type}")


def _check_all_reduce(op: Operation) -> None:
    named = "op" in op.properties
    require(named != bool(op.regions[0].blocks), op, "needs either a kind of reduction or a body")
    if named:
        _check_kind(op)
    else:
        expect_block(op, body_of(op), [op.operands[0]] * 2, op.results)


def _check_clusters(op: Operation) -> None:
    _expect_power_of_two(op, "cluster_size")
    _expect_power_of_two(op, "cluster_stride")
    strided = gpu.cluster_stride(op) != 1
    require("cluster_size" in op.properties or not strided, op, "has a stride, so needs a size")


def _check_dynamic_shared(op: Operation) -> None:
    bytes_type = builtin.MemRefType(
        builtin.i8, [DYNAMIC], memory_space=gpu.address_space("workgroup")
    )
    wanted = "memref<?xi8, #gpu.address_space<workgroup>>"
    require(op.results[0].type == bytes_type, op, f"needs a result of type {wanted}")


def _check_memcpy(op: Operation) -> None:
    target, source = op.operands[-2:]
    checks.expect_elements(op, source, target)
    checks.expect_shape(op, "a destination", target, shape_of(source))


def _check_memset(op: Operation) -> None:
    expect_types(op, "a value", op.operands[-1:], [element_of(op.operands[-2])])


def _check_unranked(op: Operation) -> None:
    require(not is_memref(op.operands[0]), op, "needs an unranked memref, such as memref<*xf32>")


_KNOWN_SIZES = {"known_block_size", "known_grid_size", "known_cluster_size"}
_ANNOTATIONS = ("arg_attrs", "res_attrs", "workgroup_attrib_attrs", "private_attrib_attrs")
_BOUND = {"upper_bound": _integer_kind(INDEX, 0)}
_POSITIVE = _integer_kind(builtin.i32, 1)
_KERNEL: Kind = (
    "a kernel's name such as @module::@kernel",
    lambda a: isinstance(a, builtin.SymbolRefAttr) and len(a.nested_references) == 1,
)

define_op(
    "gpu.module",
    "->",
    check_symbol,
    _check_module,
    required={"sym_name": "string"},
    optional={"targets": "[any]"},
    regions="none",
    traits=_ISOLATED,
)
define_op(
    "gpu.func",
    "->",
    _check_attributions,
    _check_function,
    check_annotations,
    required={"function_type": "function_type"},
    optional=dict.fromkeys(_ANNOTATIONS, "[dictionary]"),
    regions="gpu.return",
    traits=_ISOLATED,
)
define_op(
    "gpu.launch",
    f"token* {'index ' * 6} {'index? ' * 3} i32? -> token?",
    _check_sizes,
    _check_attributions,
    _check_launch,
    optional={"module": "symbol", "function": "symbol"},
    regions="gpu.terminator",
)
define_op(
    "gpu.launch_func",
    f"token* {'integer ' * 6} {'integer? ' * 3} i32? any* any? -> token?",
    _check_sizes,
    _check_launch_func,
    required={"kernel": _KERNEL},
)
define_op("gpu.return gpu.yield", "any* ->", traits=TERMINATOR)
define_op("gpu.terminator", "->", traits=TERMINATOR)

define_op(
    """gpu.thread_id gpu.block_id gpu.block_dim gpu.grid_dim gpu.global_id
    gpu.cluster_id gpu.cluster_dim gpu.cluster_block_id gpu.cluster_dim_blocks""",
    "-> index",
    required={"dimension": _enumeration("dim")},
    optional=_BOUND,
    traits=PURE,
)
define_op(
    "gpu.lane_id gpu.subgroup_id gpu.num_subgroups gpu.subgroup_size",
    "-> index",
    optional=_BOUND,
    traits=PURE,
)

# Every lane must take part in an exchange, even one that ignores the result, so none is pure.
define_op("gpu.barrier", "->")
define_op(
    "gpu.shuffle",
    "numbers i32 i32 -> numbers bool",
    _check_exchanged,
    required={"mode": _enumeration("shuffle_mode")},
)
define_op(
    "gpu.rotate",
    "numbers -> numbers bool",
    _check_exchanged,
    _check_rotate,
    required={"offset": _integer_kind(builtin.i32, 0), "width": _POSITIVE},
)
define_op(
    "gpu.subgroup_broadcast",
    "any i32? -> any",
    _check_broadcast,
    required={"broadcast_type": _enumeration("broadcast")},
)
define_op(
    "gpu.all_reduce",
    "scalar -> scalar",
    _check_exchanged,
    _check_all_reduce,
    optional={"op": _enumeration("all_reduce_op"), "uniform": "flag"},
    regions="gpu.yield?",
    traits=_ISOLATED,
)
define_op(
    "gpu.subgroup_reduce",
    "numbers -> numbers",
    _check_exchanged,
    _check_kind,
    _check_clusters,
    required={"op": _enumeration("all_reduce_op")},
    optional={"uniform": "flag", "cluster_size": _POSITIVE, "cluster_stride": _POSITIVE},
)
define_op("gpu.dynamic_shared_memory", "-> memref", _check_dynamic_shared, traits=PURE)
define_op("gpu.printf", "scalar* ->", required={"format": "string"})

define_op(
    "gpu.alloc",
    "token* index* index* -> memref token?",
    lambda op: checks.expect_sizes(op, segments(op)[1]),
    optional={"hostShared": "flag"},
)
define_op("gpu.dealloc", "token* memref -> token?")
define_op("gpu.memcpy", "token* memref memref -> token?", _check_memcpy)
define_op("gpu.memset", "token* memref scalar -> token?", _check_memset)
define_op("gpu.wait", "token* -> token?")
define_op("gpu.host_register gpu.host_unregister", "any_memref ->", _check_unranked)
define_op("gpu.set_default_device", "i32 ->")
