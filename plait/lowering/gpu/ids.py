"""Derives every id and size from those of the thread, the block and the grid.

A subgroup is a warp: 32 threads that follow each other in the block, with x varying fastest.
A cluster is one block.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Operation

from plait.dialects import gpu
from plait.dialects.base import unsupported
from plait.dialects.shapes import Mixed
from plait.lowering.gpu.kernels import set_launch
from plait.targets.gpu import WARP
from plait.transforms.integers import Integers, lowers
from plait.transforms.patterns import apply_patterns


def thread_number(build: Integers) -> Mixed:
    """The thread's place in its block."""
    number: Mixed = build.along("gpu.thread_id", 2)
    for axis in (1, 0):
        rows = build.multiply(number, build.along("gpu.block_dim", axis))
        number = build.add(rows, build.along("gpu.thread_id", axis))
    return number


def thread_count(build: Integers) -> Mixed:
    return build.multiply(*(build.along("gpu.block_dim", axis) for axis in range(3)))


def warp_count(build: Integers) -> Mixed:
    return build.apply("divui", build.add(thread_count(build), WARP - 1), WARP)


_OF_WARPS: dict[str, Callable[[Integers], Mixed]] = {
    "gpu.lane_id": lambda build: build.apply("remui", thread_number(build), WARP),
    "gpu.subgroup_id": lambda build: build.apply("divui", thread_number(build), WARP),
    "gpu.num_subgroups": warp_count,
    "gpu.subgroup_size": lambda build: WARP,
}
_OF_CLUSTERS = {
    "gpu.cluster_id": "gpu.block_id",
    "gpu.cluster_dim": "gpu.grid_dim",
    "gpu.cluster_block_id": 0,
    "gpu.cluster_dim_blocks": 1,
}


@lowers(" ".join(_OF_WARPS))
def _of_warps(op: Operation, build: Integers) -> Sequence[Mixed]:
    return [_OF_WARPS[op.name](build)]


@lowers(" ".join(_OF_CLUSTERS))
def _of_clusters(op: Operation, build: Integers) -> Sequence[Mixed]:
    same = _OF_CLUSTERS[op.name]
    return [build.along(same, gpu.dimension_of(op)) if isinstance(same, str) else same]


@lowers("gpu.global_id")
def _global_id(op: Operation, build: Integers) -> Sequence[Mixed]:
    names = ("gpu.block_id", "gpu.block_dim", "gpu.thread_id")
    block, size, thread = (build.along(name, gpu.dimension_of(op)) for name in names)
    return [build.add(build.multiply(block, size), thread)]


@lowers("gpu.launch_func")
def _without_clusters(op: Operation, build: Integers) -> None:
    launch = gpu.launch_of(op)
    for size in launch.cluster:
        if (single := build.compare("eq", size, 1)) is False:
            raise unsupported(op, "a cluster must be one block")
        build.require(single, "a cluster must be one block")
    set_launch(op, launch._replace(cluster=()))


@lowers("gpu.func")
def _forget_clusters(op: Operation, build: Integers) -> None:
    op.properties.pop("known_cluster_size", None)


def expand_ids(module: Operation) -> None:
    patterns = [_of_warps, _of_clusters, _global_id, _without_clusters, _forget_clusters]
    apply_patterns(module, patterns)
