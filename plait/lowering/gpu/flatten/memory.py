"""Rules for the ops that allocate, read, write and copy memory."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.base import int_array, segment_sizes, unsupported
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import (
    DYNAMIC,
    SLICE_KEYS,
    Mixed,
    element_name,
    element_of,
    mixed,
    shape_of,
)
from plait.dialects.structure import integer
from plait.lowering.gpu.checks import ACCESSES, SCALAR_ACCESSES, place_of
from plait.lowering.gpu.flatten.descriptors import Descriptor, checked_count, flat_type
from plait.lowering.gpu.flatten.rewriter import Flattener, flattens
from plait.targets.gpu import VECTOR_BYTES
from plait.transforms.integers import described, known


def allocate_in_kernel(
    f: Flattener, op: Operation, memref: SSAValue, sizes: Sequence[Mixed], space: str | None
) -> Descriptor:
    """Workgroup memory is an attribution, which follows the new body's other arguments."""
    if not isinstance(count := known(checked_count(f, sizes)), int):
        raise unsupported(op, "a kernel's own memory must have a constant size")
    if space == "workgroup":
        type = flat_type(memref, max(count, 0), gpu.address_space(space))
        return Descriptor.whole(f, f.body.insert_arg(type, len(f.body.args)), sizes)
    base = f.value("memref.alloca", type=flat_type(memref, max(count, 0)), **segment_sizes((), ()))
    return Descriptor.whole(f, base, sizes)


@flattens("memref.alloc memref.alloca gpu.alloc")
def _alloc(f: Flattener, op: Operation, *dynamic: SSAValue) -> Descriptor:
    [memref] = op.results
    sizes = mixed(shape_of(memref), dynamic)
    if f.in_kernel:
        return allocate_in_kernel(f, op, memref, sizes, gpu.space_of(memref))
    count = checked_count(f, sizes)
    # A negative size has failed its check by now, and must not stand in a type.
    count = max(count, 0) if isinstance(count, int) else count
    given = [count] if isinstance(count, SSAValue) else []
    groups = [(), given, ()] if op.name == "gpu.alloc" else [given, ()]
    properties = op.properties | segment_sizes(*groups)
    [base] = f.op(op.name, given, [flat_type(memref, count)], properties).results
    return Descriptor(base, 0, count, 0, sizes)


@flattens("memref.dealloc gpu.dealloc")
def _dealloc(f: Flattener, op: Operation, memref: Descriptor) -> None:
    if not f.in_kernel:
        f.op(op.name, [memref.base])


@flattens("memref.get_global")
def _global(f: Flattener, op: Operation) -> Descriptor:
    shape = shape_of(op.results[0])
    [base] = f.op(op.name, (), [flat_type(op.results[0], prod(shape))], op.properties).results
    return Descriptor.whole(f, base, shape)


@flattens("gpu.dynamic_shared_memory")
def _dynamic_shared(f: Flattener, op: Operation) -> Descriptor:
    return Descriptor.whole(f, f.value(op.name, type=op.results[0].type), [f.shared_size])


@flattens(" ".join((*ACCESSES, "memref.prefetch")))
def _access(f: Flattener, op: Operation, *operands: Any) -> Sequence[SSAValue]:
    (start, end), properties = place_of(op), dict(op.properties)
    memref, *indices = operands[start:end]
    position, name = memref.position(f, indices), described(op.operands[start])
    properties.pop("alignment", None)
    if op.name not in (*SCALAR_ACCESSES, "memref.prefetch"):
        side_by_side = f.compare("eq", memref.strides(f)[-1], 1)
        f.require(side_by_side, f"a vector's elements must be side by side in {name}")
    if op.name in ("vector.load", "vector.store") and "alignment" in op.properties:
        size = min(integer(op, "alignment"), VECTOR_BYTES)
        byte = f.multiply(position, numpy_type(element_name(memref.base)).itemsize)
        aligned = f.compare("eq", f.apply("remui", byte, size), 0)
        f.require(aligned, f"a vector in {name} must start at a multiple of {size} bytes")
        properties["alignment"] = builtin.IntegerAttr(size, builtin.i64)
    blocks = [f.region(region.block, op.results) for region in op.regions]
    flat = [*operands[:start], memref.base, f.ssa(position), *operands[end:]]
    return f.op(op.name, flat, op.result_types, properties, blocks).results


def _window(f: Flattener, old: SSAValue, memref: Descriptor) -> SSAValue:
    """The memref's elements, as a copy or a fill takes them."""
    memref = memref.contiguous(f, f"{described(old)} must be contiguous")
    lists = [known(memref.offset), known(f.multiply(*memref.sizes)), 1]
    offset, size, _ = static = [n if isinstance(n, int) and n >= 0 else DYNAMIC for n in lists]
    if offset == 0 and (size,) == shape_of(memref.base) != (DYNAMIC,):
        return memref.base
    dynamic = [[f.ssa(n)] if fixed == DYNAMIC else [] for n, fixed in zip(lists, static)]
    layout = builtin.StridedLayoutAttr([1], None if offset == DYNAMIC else offset)
    type = builtin.MemRefType(cast(Any, element_of(old)), [size], layout)
    properties = {key: int_array([entry]) for key, entry in zip(SLICE_KEYS, static)}
    properties |= segment_sizes([memref.base], *dynamic)
    operands = [memref.base, *(value for group in dynamic for value in group)]
    return f.op("memref.reinterpret_cast", operands, [type], properties).results[0]


@flattens("gpu.memcpy gpu.memset")
def _transfer(f: Flattener, op: Operation, *operands: Any) -> None:
    pairs = zip(op.operands, operands)
    f.op(op.name, [_window(f, old, new) if old in f.memrefs else new for old, new in pairs])
