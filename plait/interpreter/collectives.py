"""What the threads of a block do together: barriers, exchanges and reductions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.dialects import gpu
from plait.dialects.base import unsupported
from plait.dialects.shapes import element_name
from plait.interpreter.arith import binary
from plait.interpreter.gpu import SUBGROUP
from plait.interpreter.lockstep import one_by_one
from plait.interpreter.machine import Fault, Frame, Plan, Step, integer, is_scalar, planner, rule

Combiner = Callable[[Frame, Any, Any], Any]

_SOURCES: dict[str, Callable[[Any, Any], Any]] = {
    "xor": np.bitwise_xor,
    "up": np.subtract,
    "down": np.add,
    "idx": lambda lane, offset: offset,
}


def _threads(op: Operation, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Each thread's number, and whether it is active."""
    if frame.adapt is None:
        where = "in an op that each thread runs alone" if frame.place else "outside any kernel"
        raise Fault(f"'{op.name}' runs {where}")
    return frame.place.thread, frame.active(np.ones(frame.lanes, bool))


@rule("gpu.barrier")
def _barrier(op: Operation, frame: Frame) -> None:
    _, active = _threads(op, frame)
    if not active.all():
        raise Fault(
            f"'{op.name}' is divergent: in block {frame.place.block_id},"
            f" thread {active.argmax()} reaches it and thread {active.argmin()} does not"
        )


def _receive(op: Operation, frame: Frame, value: Any, lane: Any, wanted: Any) -> list[Any]:
    """The value in a lane of each thread's subgroup, and whether it was there to be had.

    A thread that gets nothing keeps its own value.
    """
    thread, active = _threads(op, frame)
    source = thread - thread % SUBGROUP + lane
    valid = active & wanted & (lane >= 0) & (lane < SUBGROUP) & (source < thread.size)
    source = np.where(valid, source, thread)
    if (stranded := valid & ~active[source]).any():
        reader = stranded.argmax()
        raise Fault(
            f"'{op.name}' is divergent: in block {frame.place.block_id},"
            f" thread {reader} reads from thread {source[reader]}, which does not reach it"
        )
    return [np.broadcast_to(value, frame.lanes)[source], valid]


@rule("gpu.shuffle")
def _shuffle(op: Operation, frame: Frame, value: Any, offset: Any, width: Any) -> list[Any]:
    lane = _threads(op, frame)[0] % SUBGROUP
    source = _SOURCES[gpu.word_of(op, "mode")](lane, np.uint32(offset))
    return _receive(op, frame, value, source, np.maximum(lane, source) < np.uint32(width))


@rule("gpu.rotate")
def _rotate(op: Operation, frame: Frame, value: Any) -> list[Any]:
    lane, width = _threads(op, frame)[0] % SUBGROUP, integer(op, "width")
    return _receive(op, frame, value, (lane + integer(op, "offset")) % width, lane < width)


@rule("gpu.subgroup_broadcast")
def _broadcast(op: Operation, frame: Frame, value: Any, lane: Any = None) -> Any:
    thread, active = _threads(op, frame)
    if lane is None:
        subgroups = np.pad(active, (0, -active.size % SUBGROUP)).reshape(-1, SUBGROUP)
        lane = subgroups.argmax(axis=1)[thread // SUBGROUP]
    return _receive(op, frame, value, lane, True)[0]


def _combiner(op: Operation) -> Combiner:
    if "op" not in op.properties:
        body = Plan.of(op.regions[0])
        return lambda frame, *pair: body(frame, pair)[0]
    element = element_name(op.results[0])
    function = binary(gpu.reduction_op(gpu.word_of(op, "op"), element), element)
    if is_scalar(op.results[0]):
        return lambda frame, *pair: function(*pair)
    return lambda frame, *pair: one_by_one(frame, lambda _, *x: function(*x), op.results, pair)[0]


def _reduce(op: Operation, frame: Frame, combine: Combiner, value: Any, bits: int) -> Any:
    """Combine the active threads whose numbers differ only in these bits, as a tree of pairs."""
    thread, held = _threads(op, frame)
    value = np.broadcast_to(value, frame.lanes)
    for distance in (1 << n for n in range(bits.bit_length()) if bits >> n & 1):
        leads = (thread & bits & (2 * distance - 1) == 0) & (thread + distance < thread.size)
        partner = np.where(leads, thread + distance, thread)
        offered, other = leads & held[partner], value[partner]
        if (both := offered & held).any():
            other = np.where(both, combine(replace(frame, mask=both), value, other), other)
        value, held = np.where(offered, other, value), held | offered
    return value[thread & ~bits]


@planner("gpu.all_reduce")
def _all_reduce(op: Operation) -> Step:
    combine = _combiner(op)

    def step(frame: Frame, value: Any) -> Any:
        _barrier(op, frame)
        return _reduce(op, frame, combine, value, (1 << frame.lanes[0].bit_length()) - 1)

    return step


@planner("gpu.subgroup_reduce")
def _subgroup_reduce(op: Operation) -> Step:
    size, stride = integer(op, "cluster_size", SUBGROUP), gpu.cluster_stride(op)
    if size * stride > SUBGROUP:
        raise unsupported(op, f"its cluster spans {size * stride} lanes of {SUBGROUP}")
    combine = _combiner(op)
    return lambda frame, value: _reduce(op, frame, combine, value, (size - 1) * stride)
