"""Reads and builds the gpu dialect's ops and attributes. `gpu_ops` defines and verifies the ops.

As upstream has it, `sym_name`, `gpu.kernel` and `workgroup_attributions` are attributes of a
`gpu.func` or a `gpu.launch`, and not properties.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, Region, SSAValue

from plait.dialects.attributes import KeywordAttr
from plait.dialects.base import create, segment_sizes, segments
from plait.dialects.func import function_type
from plait.dialects.scalars import is_float
from plait.dialects.shapes import Typed, type_of
from plait.dialects.structure import body_of, data, integer
from plait.support.diagnostics import Location

CONTAINER = "gpu.container_module"
KERNEL = "gpu.kernel"
WORKGROUP_COUNT = "workgroup_attributions"

DIMENSIONS = ("x", "y", "z")
REDUCTIONS = {
    "add": ("arith.addi", "arith.addf"),
    "mul": ("arith.muli", "arith.mulf"),
    **{kind: (f"arith.{kind}", "") for kind in ("minui", "minsi", "maxui", "maxsi")},
    **{kind: (f"arith.{kind}i", "") for kind in ("and", "or", "xor")},
    **{kind: ("", f"arith.{kind}") for kind in ("minnumf", "maxnumf", "minimumf", "maximumf")},
}
"""The op that each kind of reduction applies to integers, and to floats, if it can."""

ENUMERATIONS = {
    "dim": DIMENSIONS,
    "shuffle_mode": ("xor", "up", "down", "idx"),
    "all_reduce_op": tuple(REDUCTIONS),
    "broadcast": ("first_active_lane", "specific_lane"),
}
"""The words of each `#gpu<name word>`."""

_SPACES = {1: "global", 3: "workgroup", 5: "private"}
"""By their numbers in NVVM."""


def enumerator(enumeration: str, word: str) -> KeywordAttr:
    """Such as `#gpu<shuffle_mode xor>`."""
    return KeywordAttr(("gpu", f"{enumeration} {word}"))


def word_of(op: Operation, key: str) -> str:
    """The `xor` of a property such as `#gpu<shuffle_mode xor>`."""
    return data(op, key)[1].split()[1]


def dimension(axis: int) -> KeywordAttr:
    """The `dimension` property of an op such as `gpu.thread_id`."""
    return enumerator("dim", DIMENSIONS[axis])


def dimension_of(op: Operation) -> int:
    return DIMENSIONS.index(word_of(op, "dimension"))


def cluster_stride(op: Operation) -> int:
    """How many lanes apart the members of a `gpu.subgroup_reduce`'s cluster are."""
    return integer(op, "cluster_stride") if "cluster_stride" in op.properties else 1


def reduction_op(kind: str, element: str) -> str:
    """The arith op that a kind of reduction applies to a type such as "f32", or ""."""
    return REDUCTIONS[kind][is_float(element)]


def address_space(name: str) -> KeywordAttr:
    """A memref's memory space: "global", "workgroup" or "private"."""
    return KeywordAttr(("gpu.address_space", name))


def space_of(memref: Typed) -> str | None:
    """The name of a memref's address space, or None for an unknown one. The default is global."""
    space = cast(builtin.MemRefType, type_of(memref)).memory_space
    if isinstance(space, builtin.IntegerAttr):
        return _SPACES.get(space.value.data)
    if isinstance(space, builtin.NoneAttr):
        return "global"
    return next((name for name in _SPACES.values() if space == address_space(name)), None)


def name_of(op: Operation) -> str:
    """The name of a module, a function of either dialect, or a global."""
    return cast(Any, op.get_attr_or_prop("sym_name")).data


def is_kernel(op: Operation) -> bool:
    return KERNEL in op.attributes


class Arguments(NamedTuple):
    """The block arguments of a `gpu.func` or a `gpu.launch`."""

    inputs: tuple[SSAValue, ...]
    """A function's parameters. In a launch, three each of: block ids, thread ids, grid sizes and
    block sizes, and then, if it has clusters, cluster ids and cluster sizes."""
    workgroup: tuple[SSAValue, ...]
    private: tuple[SSAValue, ...]


def arguments_of(op: Operation) -> Arguments:
    if op.name == "gpu.func":
        start = len(function_type(op).inputs)
    else:
        start = 18 if launch_of(op).cluster else 12
    count: Any = op.attributes.get(WORKGROUP_COUNT)
    end, arguments = start + (0 if count is None else count.value.data), tuple(body_of(op).args)
    return Arguments(arguments[:start], arguments[start:end], arguments[end:])


class Launch(NamedTuple):
    """The operands of a `gpu.launch` or a `gpu.launch_func`."""

    grid: Sequence[SSAValue]
    block: Sequence[SSAValue]
    operands: Sequence[SSAValue] = ()
    """What a `gpu.launch_func` passes to its kernel."""
    shared_size: SSAValue | None = None
    """The bytes of dynamic shared memory, an i32."""
    cluster: Sequence[SSAValue] = ()
    dependencies: Sequence[SSAValue] = ()

    def groups(self, name: str) -> list[Sequence[SSAValue]]:
        """The operands of the op with this name, in its segments."""
        sizes = [[size] for size in (*self.grid, *self.block)]
        cluster = [self.cluster[axis : axis + 1] for axis in range(3)]
        shared = [] if self.shared_size is None else [self.shared_size]
        passed = [self.operands, ()] if name == "gpu.launch_func" else []
        return [self.dependencies, *sizes, *cluster, shared, *passed]


def launch_of(op: Operation) -> Launch:
    groups = segments(op)
    grid, block, cluster = (sum(groups[start : start + 3], ()) for start in (1, 4, 7))
    operands = groups[11] if op.name == "gpu.launch_func" else ()
    return Launch(grid, block, operands, next(iter(groups[10]), None), cluster, groups[0])


def launched(op: Operation) -> tuple[str, str]:
    """The names of the module and of the kernel that a `gpu.launch_func` refers to."""
    kernel = cast(builtin.SymbolRefAttr, op.properties["kernel"])
    return kernel.root_reference.data, kernel.nested_references.data[0].data


def create_module(
    name: str, ops: Sequence[Operation] = (), location: Location | None = None
) -> Operation:
    properties = {"sym_name": builtin.StringAttr(name)}
    return create("gpu.module", (), (), properties, [Region(Block(ops))], location)


def create_kernel(
    name: str, body: Block, workgroup: int = 0, private: int = 0, location: Location | None = None
) -> Operation:
    """A `gpu.func`. The last of the body's arguments are so many attributions of each kind."""
    inputs = body.arg_types[: len(body.args) - workgroup - private]
    properties = {"function_type": builtin.FunctionType.from_lists(inputs, [])}
    kernel = create("gpu.func", (), (), properties, [Region(body)], location)
    kernel.attributes = {
        "sym_name": builtin.StringAttr(name),
        KERNEL: builtin.UnitAttr(),
        WORKGROUP_COUNT: builtin.IntegerAttr(workgroup, builtin.i64),
    }
    return kernel


def create_launch(
    module: str, kernel: str, launch: Launch, location: Location | None = None
) -> Operation:
    """A synchronous `gpu.launch_func`."""
    groups = launch.groups("gpu.launch_func")
    properties = {"kernel": builtin.SymbolRefAttr(module, [kernel]), **segment_sizes(*groups)}
    operands = [operand for group in groups for operand in group]
    return create("gpu.launch_func", operands, (), properties, (), location)
