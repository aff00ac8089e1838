"""The gpu dialect's launches, ids and memory. Blocks run one after another.

All memory is the host's, and every op has finished when the next starts, so a token is nothing.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.base import ints, unsupported
from plait.dialects.scalars import is_float, numpy_type
from plait.dialects.shapes import DYNAMIC, element_name, shape_of
from plait.dialects.structure import data
from plait.interpreter.arrays import MemRef, result_shape, same_shape, valid_shape
from plait.interpreter.lanes import points
from plait.interpreter.lockstep import broadcast, in_step, one_by_one
from plait.interpreter.machine import Fault, Frame, Plan, Step, planner, rule
from plait.interpreter.memref import allocate
from plait.support.printf import render

SUBGROUP = 32
"""The threads of a warp."""

Triple = tuple[int, ...]


@dataclass(frozen=True)
class Place:
    """Where in a launch the running threads are."""

    grid: Triple
    block: Triple
    cluster: Triple
    block_id: Triple
    thread: Any
    """Each one's number in its block, with x varying fastest."""
    shared: MemRef
    """The block's dynamic shared memory."""

    def thread_id(self, axis: int) -> Any:
        return self.thread // math.prod(self.block[:axis]) % self.block[axis]


_IDS: dict[str, Callable[[Place, int], Any]] = {
    "gpu.block_id": lambda p, axis: p.block_id[axis],
    "gpu.thread_id": Place.thread_id,
    "gpu.grid_dim": lambda p, axis: p.grid[axis],
    "gpu.block_dim": lambda p, axis: p.block[axis],
    "gpu.cluster_id": lambda p, axis: p.block_id[axis] // p.cluster[axis],
    "gpu.cluster_dim_blocks": lambda p, axis: p.cluster[axis],
    "gpu.cluster_dim": lambda p, axis: p.grid[axis] // p.cluster[axis],
    "gpu.cluster_block_id": lambda p, axis: p.block_id[axis] % p.cluster[axis],
    "gpu.global_id": lambda p, axis: p.block_id[axis] * p.block[axis] + p.thread_id(axis),
    "gpu.lane_id": lambda p, _: p.thread % SUBGROUP,
    "gpu.subgroup_id": lambda p, _: p.thread // SUBGROUP,
    "gpu.num_subgroups": lambda p, _: -(-math.prod(p.block) // SUBGROUP),
    "gpu.subgroup_size": lambda p, _: SUBGROUP,
}
"""The first six are in the order of a `gpu.launch`'s arguments."""


def _place(op: Operation, frame: Frame) -> Place:
    if frame.place is None:
        raise Fault(f"'{op.name}' runs outside any kernel")
    return frame.place


@planner(" ".join(_IDS), lanewise=True)
def _id(op: Operation) -> Step:
    find, axis = _IDS[op.name], gpu.dimension_of(op) if "dimension" in op.properties else 0
    return lambda frame: np.int64(find(_place(op, frame), axis))


@rule("gpu.dynamic_shared_memory")
def _dynamic_shared(op: Operation, frame: Frame) -> MemRef:
    return _place(op, frame).shared


class Kernel:
    """The body of a `gpu.func` or of a `gpu.launch`."""

    def __init__(self, op: Operation) -> None:
        self._body = Plan.of(op.regions[0])
        self.inputs, self._workgroup, self._private = gpu.arguments_of(op)
        if any(DYNAMIC in shape_of(memref) for memref in self._workgroup + self._private):
            raise unsupported(op, "an attribution needs a static shape")
        ids = ((find, axis) for find in _IDS.values() for axis in range(3))
        self._ids = list(islice(ids, len(self.inputs) if op.name == "gpu.launch" else 0))
        known = {of: f"known_{of}_size" for of in ("grid", "block", "cluster")}
        self._known = {of: ints(op, key) for of, key in known.items() if key in op.properties}

    def launch(
        self, symbols: dict[str, Any], sizes: gpu.Launch, given: Sequence[tuple[SSAValue, Any]]
    ) -> None:
        """`sizes` holds numbers. `given` are the parameters, or what a launch's body captures."""
        grid, block = valid_shape(sizes.grid), valid_shape(sizes.block)
        cluster, shared_size = valid_shape(sizes.cluster or (1, 1, 1)), sizes.shared_size or 0
        if 0 in grid + block:
            return
        if 0 in cluster or any(np.mod(grid, cluster)):
            raise Fault(f"clusters of {cluster} blocks do not divide the grid {grid}")
        for of, actual in (("grid", grid), ("block", block), ("cluster", cluster)):
            if self._known.get(of, actual) != actual:
                raise Fault(f"the {of} is {actual}, but the kernel states {self._known[of]}")
        threads = np.arange(math.prod(block))
        values = {id(name): broadcast(name, value, threads.size) for name, value in given}
        for position in points([range(size) for size in reversed(grid)]):
            shared = np.zeros(valid_shape([shared_size]), np.int8)
            place = Place(grid, block, cluster, position[::-1], threads, MemRef(shared, shared))
            self._run(Frame(symbols, dict(values), place, in_step, threads.shape))

    def _run(self, frame: Frame) -> None:
        ids = [np.int64(find(frame.place, axis)) for find, axis in self._ids]
        frame.values.update(zip(map(id, self.inputs), ids))
        frame.values.update((id(memref), _attribution(memref)) for memref in self._workgroup)
        if self._private:
            own = one_by_one(
                frame, lambda _: [*map(_attribution, self._private)], self._private, ()
            )
            frame.values.update(zip(map(id, self._private), own))
        self._body(frame)


def _attribution(memref: SSAValue) -> MemRef:
    return allocate(memref.type, shape_of(memref), numpy_type(element_name(memref)))


def _evaluated(op: Operation, operands: Sequence[Any]) -> gpu.Launch:
    """A launch, with each operand's value in its place."""
    value, launch = dict(zip(op.operands, operands)).get, gpu.launch_of(op)
    lists = ("grid", "block", "operands", "cluster")
    numbers: Any = {field: [*map(value, getattr(launch, field))] for field in lists}
    return gpu.Launch(**numbers, shared_size=launch.shared_size and value(launch.shared_size))


@planner("gpu.launch")
def _launch(op: Operation) -> Step:
    kernel, used = Kernel(op), {operand for inner in op.walk() for operand in inner.operands}

    def step(frame: Frame, *operands: Any) -> None:
        captured = [(value, frame.values[id(value)]) for value in used if id(value) in frame.values]
        kernel.launch(frame.symbols, _evaluated(op, operands), captured)

    return step


@rule("gpu.launch_func")
def _launch_function(op: Operation, frame: Frame, *operands: Any) -> None:
    (module, name), launch = gpu.launched(op), _evaluated(op, operands)
    symbols = frame.symbols[module]
    kernel: Kernel = symbols[name]
    kernel.launch(symbols, launch, list(zip(kernel.inputs, launch.operands)))


@rule("gpu.alloc")
def _alloc(op: Operation, frame: Frame, *operands: Any) -> list[Any]:
    memref, awaited = op.results[0], ints(op, "operandSegmentSizes")[0]
    shape = result_shape(op, operands[awaited:])
    return [allocate(memref.type, shape, numpy_type(element_name(memref))), None]


@rule("gpu.memcpy")
def _memcpy(op: Operation, frame: Frame, *operands: Any) -> None:
    target, source = operands[-2:]
    same_shape(source.array, target.array)
    target.writable()[...] = source.array


@rule("gpu.memset")
def _memset(op: Operation, frame: Frame, *operands: Any) -> None:
    target, value = operands[-2:]
    target.writable()[...] = value


@rule("gpu.printf")
def _printf(op: Operation, frame: Frame, *operands: Any) -> None:
    kinds = (float if is_float(element_name(operand)) else int for operand in op.operands)
    sys.stdout.write(render(data(op, "format"), [kind(x) for kind, x in zip(kinds, operands)]))
