"""What every translation of kernels shares: their arguments, their memory and the card's limits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

from llvmlite import ir
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, NoneAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from plait.dialects.base import ints, location_of, unsupported
from plait.dialects.func import INITIALIZER
from plait.dialects.gpu import arguments_of, launch_of, launched, name_of
from plait.dialects.structure import constant_integer, inner_ops
from plait.lowering.llvm.builder import (
    POINTER,
    Builder,
    UnsupportedType,
    Value,
    element_bytes,
    is_vector,
    llvm_type,
    width,
)
from plait.lowering.llvm.emitter import types_of
from plait.lowering.markers import TENSOR_MAP
from plait.support.errors import ScheduleError
from plait.targets.device_code import TensorMap
from plait.targets.gpu import PRIVATE_BYTES, VECTOR_BYTES, GpuTarget, Triple

_ONE = (1, 1, 1)
_MOST_WORDS = 512
"""A kernel's parameters take at most 4 KiB."""


def kernels_of(module: ModuleOp) -> dict[str, Operation]:
    """The `gpu.func`s, by name."""
    kernels = [op for each in module.ops if each.name == "gpu.module" for op in inner_ops(each)]
    for op in kernels:
        if op.name != "gpu.func" or len(op.regions[0].blocks) != 1:
            raise unsupported(op, "a gpu.module may hold only kernels, of one block each")
    return {name_of(op): op for op in kernels}


def checked_kernels(module: ModuleOp) -> set[str]:
    """Those that take the status word: all that can fail, or can follow one that has. Checks that
    are made only at load, such as batch norm's, do not make each call wait for the card."""
    kernels = kernels_of(module)
    failing = {
        n for n, each in kernels.items() if any(op.name == "cf.assert" for op in each.walk())
    }
    early, late = set[str](), set[str]()
    for function in (op for op in module.ops if op.name == "func.func"):
        names = early if name_of(function).endswith(INITIALIZER) else late
        names.update(launched(op)[1] for op in function.walk() if op.name == "gpu.launch_func")
    if not failing <= early - late:
        return set(kernels)
    return early if failing else set()


def known_size(kernel: Operation, of: str) -> Triple | None:
    """The size of every launch's `"block"` or `"grid"`, if the kernel states one that runs."""
    key = f"known_{of}_size"
    sizes = ints(kernel, key) if key in kernel.properties else (0,)
    return cast(Triple, sizes) if min(sizes) > 0 else None


def tensor_map_of(op: Operation) -> TensorMap | None:
    if (marker := cast(Any, op.attributes.get(TENSOR_MAP))) is None:
        return None
    numbers = tuple(marker.get_values()) if isinstance(marker, DenseArrayBase) else ()
    rank, array = len(numbers) // 3, cast(Any, next(iter(op.operands), None))
    is_argument = isinstance(array, BlockArgument) and array in _parameters_around(op)
    if not (is_argument and numbers and len(numbers) == 3 * rank and min(numbers) > 0):
        raise unsupported(op, "a tensor map is of an argument, with three sizes for each dimension")
    return TensorMap(array.index, numbers[:rank], numbers[rank:-rank], numbers[-rank:])


def _parameters_around(op: Operation) -> Sequence[SSAValue]:
    while op.name != "gpu.func":
        op = cast(Operation, op.parent_op())
    return arguments_of(op).inputs


def tensor_maps_of(kernel: Operation) -> tuple[TensorMap, ...]:
    return tuple(dict.fromkeys(filter(None, map(tensor_map_of, kernel.walk()))))


def is_shared(memref: SSAValue) -> bool:
    return not isinstance(cast(Any, memref.type).memory_space, NoneAttr)


def from_word(b: Builder, word: Value, mlir_type: Attribute) -> Value:
    """The argument that a launch passed as this i64."""
    type_ = llvm_type(mlir_type)
    if is_vector(type_):
        raise UnsupportedType(mlir_type)
    if type_ == POINTER:
        return b.inttoptr(word, POINTER)
    return b.convert("bitcast", b.convert("trunc", word, ir.IntType(width(type_))), type_)


def static_bytes(memref: Attribute) -> int:
    if not cast(Any, memref).has_static_shape():
        raise UnsupportedType(memref)
    return cast(Any, memref).element_count() * element_bytes(memref)


@dataclass(frozen=True)
class SharedLayout:
    """Where a kernel's attributions lie in a block's shared memory. The dynamic part follows."""

    offsets: Sequence[int]
    size: int


def shared_layout(kernel: Operation) -> SharedLayout:
    """Each attribution, and the end, is aligned for the widest load."""
    with types_of(kernel):
        sizes = [static_bytes(attribution.type) for attribution in arguments_of(kernel).workgroup]
    *offsets, size = accumulate((size + -size % VECTOR_BYTES for size in sizes), initial=0)
    return SharedLayout(offsets, size)


def check_limits(module: ModuleOp, target: GpuTarget) -> None:
    """Refuse a kernel that the card cannot run, and a launch whose constant sizes it cannot."""
    kernels, checked = kernels_of(module), checked_kernels(module)
    for name, kernel in kernels.items():
        grid, block = (known_size(kernel, of) or _ONE for of in ("grid", "block"))
        excess = target.excess(grid, block, shared_layout(kernel).size)
        if excess := excess or _thread_excess(kernel, name in checked):
            raise ScheduleError(f"cannot run @{name}: {excess}", location_of(kernel))
    for op in module.walk():
        if op.name == "gpu.launch_func":
            _, name = launched(op)
            if excess := _launch_excess(op, kernels[name], target):
                raise ScheduleError(f"cannot launch @{name}: {excess}", location_of(op))


def _thread_excess(kernel: Operation, checked: bool) -> str | None:
    count, most = len(arguments_of(kernel).inputs), _MOST_WORDS - checked
    if count > most:
        return f"it takes {count:,} arguments, and the limit is {most:,}"
    size = 0
    for op in kernel.walk():
        if op.name == "memref.alloca" and not op.operands:
            with types_of(op):
                size += static_bytes(op.results[0].type)
    if size <= PRIVATE_BYTES:
        return None
    return f"a thread needs {size:,} bytes of private memory, and the limit is {PRIVATE_BYTES:,}"


def _launch_excess(op: Operation, kernel: Operation, target: GpuTarget) -> str | None:
    launch, least = launch_of(op), []
    for of, operands in (("grid", launch.grid), ("block", launch.block)):
        sizes = [constant_integer(operand) for operand in operands]
        for axis, size, known in zip("xyz", sizes, known_size(kernel, of) or ()):
            if size and size != known:
                return f"its {of} has size {size:,} along {axis}, and the kernel states {known:,}"
        least.append(tuple(size or 1 for size in sizes))
    dynamic = launch.shared_size and constant_integer(launch.shared_size)
    return target.excess(least[0], least[1], shared_layout(kernel).size + (dynamic or 0))
