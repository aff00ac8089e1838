"""Expands reductions, rotations and broadcasts into shuffles, barriers and workgroup memory.

A reduction is a balanced tree over the threads in their order: neighbours first, then pairs of
those, and so on. A value with no partner goes up a level as it is, so the lanes that a last warp
lacks do not count, and a reduction needs no identity.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from math import prod

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.base import ints, set_name, unsupported
from plait.dialects.shapes import Mixed, element_name, is_memref, rank_of, shape_of
from plait.dialects.structure import ancestors, body_of, integer
from plait.lowering.gpu.ids import thread_count, thread_number, warp_count
from plait.lowering.gpu.kernels import add_workgroup_memory
from plait.targets.gpu import MOST_THREADS, WARP
from plait.transforms.integers import Integers, Values, lowers
from plait.transforms.patterns import apply_patterns


def _shuffle(build: Integers, mode: str, value: SSAValue, lane: Mixed, width: Mixed) -> Values:
    operands = [value, *(build.cast(each, builtin.i32) for each in (lane, width))]
    properties = {"mode": gpu.enumerator("shuffle_mode", mode)}
    return build.op("gpu.shuffle", operands, [value.type, builtin.i1], properties).results


def _place_in_warp(build: Integers) -> tuple[Mixed, SSAValue]:
    """The thread's lane, and how many lanes its warp has, as an i32."""
    number = thread_number(build)
    first = build.multiply(build.apply("divui", number, WARP), WARP)
    width = build.apply("minsi", build.subtract(thread_count(build), first), WARP)
    return build.subtract(number, first), build.cast(width, builtin.i32)


def _kernel_of(op: Operation) -> Operation:
    if kernel := next((parent for parent in ancestors(op) if parent.name == "gpu.func"), None):
        return kernel
    raise unsupported(op, "it is not in a kernel")


def _most_threads(op: Operation) -> int:
    kernel = _kernel_of(op)
    stated = "known_block_size" in kernel.properties
    return prod(ints(kernel, "known_block_size")) if stated else MOST_THREADS


def _gather(
    op: Operation, build: Integers, value: SSAValue, width: Mixed, span: int, stride: int = 1
) -> SSAValue:
    """Each lane's reduction of the `span` lanes that start with its own, taking every `stride`."""

    def combine(a: SSAValue, b: SSAValue) -> Values:
        if "op" not in op.properties:
            return build.inline(body_of(op), [a, b])
        return [build.value(gpu.reduction_op(gpu.word_of(op, "op"), element_name(a)), a, b)]

    def merge(own: SSAValue, distance: int) -> SSAValue:
        other, exists = _shuffle(build, "down", own, distance, width)
        return build.branch(exists, lambda: combine(own, other), lambda: [own])[0]

    while stride < span:
        value, stride = merge(value, stride), 2 * stride
    return value


@lowers("gpu.subgroup_reduce")
def _subgroup_reduce(op: Operation, build: Integers) -> Values:
    size = integer(op, "cluster_size") if "cluster_size" in op.properties else WARP
    stride = gpu.cluster_stride(op)
    if size * stride > WARP:
        raise unsupported(op, f"its cluster spans {size * stride} lanes, and a warp has {WARP}")
    lane, width = _place_in_warp(build)
    total = _gather(op, build, op.operands[0], width, min(size * stride, _most_threads(op)), stride)
    leader = build.apply("andi", lane, (WARP - 1) & ~((size - 1) * stride))
    return _shuffle(build, "idx", total, leader, width)[:1]


def _all_reduce(
    op: Operation, build: Integers, scratch: Callable[[Operation, Attribute], SSAValue]
) -> Values:
    """Each warp leaves its total in a cell, and the first warp leaves theirs in one more.

    So a cell is read on one side of a barrier and written on the other, however soon the next
    reduction follows. The first warp is the only one that is sure to have a lane for each cell.
    """
    (lane, width), threads = _place_in_warp(build), _most_threads(op)
    total = _gather(op, build, op.operands[0], width, min(threads, WARP))
    if threads <= WARP:
        return _shuffle(build, "idx", total, 0, width)[:1]
    cells, number = scratch(_kernel_of(op), total.type), thread_number(build)

    def publish(value: SSAValue, cell: Mixed) -> Values:
        operands = [value, cells, build.ssa(cell)]
        is_first = build.compare("eq", lane, 0)
        return build.branch(is_first, lambda: build.op("memref.store", operands).results)

    def across_warps() -> Values:
        own = build.value("memref.load", cells, build.ssa(number), type=total.type)
        return publish(_gather(op, build, own, warps, -(-threads // WARP)), WARP)

    publish(total, build.apply("divui", number, WARP))
    build.op("gpu.barrier")
    warps = warp_count(build)
    build.branch(build.compare("ult", number, warps), across_warps)
    build.op("gpu.barrier")
    return [build.value("memref.load", cells, build.ssa(WARP), type=total.type)]


@lowers("gpu.rotate")
def _rotate(op: Operation, build: Integers) -> Sequence[Mixed]:
    """Lanes past the width may come here too, but must stay out of the shuffle."""
    value, offset, width = op.operands[0], integer(op, "offset"), integer(op, "width")
    if width > WARP:
        raise unsupported(op, f"its width is {width}, and a warp has {WARP} lanes")
    lane, _ = _place_in_warp(build)
    source = build.apply("andi", build.add(lane, offset), width - 1)
    valid = build.compare("ult", lane, width)
    moved = build.branch(
        valid, lambda: _shuffle(build, "idx", value, source, width)[:1], lambda: [value]
    )
    return [*moved, valid]


@lowers("gpu.subgroup_broadcast")
def _broadcast(op: Operation, build: Integers) -> Values:
    value, *lane = op.operands
    if is_memref(value) or rank_of(value) > 1 or not element_name(value):
        raise unsupported(op, f"a {value.type} cannot go from one lane to another")
    _kernel_of(op)
    words = builtin.VectorType(builtin.i64, shape_of(value)) if rank_of(value) else builtin.i64
    sent = build.cast(value, words) if element_name(value) == "index" else value
    received, _ = _shuffle(build, "idx", sent, lane[0] if lane else 0, _place_in_warp(build)[1])
    return [build.cast(received, value.type)]


def expand_collectives(module: Operation) -> None:
    @cache
    def scratch(kernel: Operation, element: Attribute) -> SSAValue:
        type = builtin.MemRefType(element, [WARP + 1], memory_space=gpu.address_space("workgroup"))
        set_name(cells := add_workgroup_memory(kernel, type), "partials")
        return cells

    all_reduce = lowers("gpu.all_reduce")(lambda op, build: _all_reduce(op, build, scratch))
    apply_patterns(module, [all_reduce, _subgroup_reduce, _rotate, _broadcast])
