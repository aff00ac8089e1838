"""The discardable attributes that the last MLIR level carries for the back end."""

from __future__ import annotations

from typing import Any, cast

from xdsl.ir import Operation

UNROLL = "plait.unroll"
"""On an `scf.for` with constant bounds: unroll it fully."""

RELOAD = "plait.reload"
"""On a `memref.load`: its unrolled copies are not to share a register, since too few are free."""

IRREGULAR = "plait.irregular"
"""On a CPU's `vector.gather`: its offsets are not evenly spaced, and so may be close together."""

WORKERS = "plait.workers"
"""On an `scf.parallel` from 0 by 1: each iteration is a worker, and there are at most this many."""

LOWERED = "plait.lowered"
"""On an entry function: it is at this level, and takes its arguments as the runtime passes them."""

ARENA = "plait.arena"
"""On a function: its last argument is scratch memory, a static `memref<…xi8>`."""

DISTINCT = "plait.distinct"
"""On a `gpu.func`: no memref argument that it writes overlaps another."""

RESIDENT = "nvvm.minctasm"
"""On a `gpu.func`, as upstream has it: so many blocks' registers must fit one multiprocessor."""

HOST_ACCESS = "plait.host_access"
"""On a GPU program's entry: its host code reads or writes memory that kernels may see."""

TENSOR_MAP = "plait.tensor_map"
"""On a `memref.extract_aligned_pointer_as_index` of a kernel's argument: the address is that of a
tensor map of it. Its integers are the dimensions' sizes, their strides, and the box's sizes."""


def workers_of(loop: Operation) -> int | None:
    marker = cast(Any, loop.attributes.get(WORKERS))
    return None if marker is None else marker.value.data
