"""Gives each window that a stage reads a reuse buffer on each loop that it slides along.

For a convolution, that is a line buffer on its rows and, from that, a window buffer on its columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from plait.nest.tree import Attached, Program, walk
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import Placed, find_loop, find_stage
from plait.transforms.sweeps import Sweep, first_legal


@dataclass(frozen=True)
class ReuseBuffers(Sweep):
    """Append sched ops that keep sliding windows in line and window buffers."""

    name = "reuse-buffers"
    levels: int | None = None
    """How many of a window's loops get a buffer, from the outermost in. By default, all."""

    def __post_init__(self) -> None:
        if self.levels is not None and self.levels < 1:
            raise ValueError("levels must be positive")

    def sweep(self, scheduling: Scheduling, stages: Sequence[str]) -> None:
        for name in stages:
            placed = find_stage(scheduling.program, name)
            stage = placed.stage
            for buffer in sorted(stage.reads - stage.writes if stage.pure else stage.reads):
                for loop in _sliding_loops(placed, buffer)[: self.levels]:
                    if not _is_reused(scheduling.program, buffer, loop):
                        buffer = (
                            first_legal(scheduling, stage, ("reuse_at", buffer, loop)) or buffer
                        )


def _sliding_loops(placed: Placed, buffer: str) -> list[str]:
    """For each dimension in which the stage reads a window of the buffer, the loop that moves it.

    A window is an index made of several axes, as `y + r` is, or indices a constant apart. Each axis
    steps with its innermost loop, and the outermost of those moves what the others go through.
    """
    stage, loops = placed.stage, placed.loops
    depths = {variable: n for n, loop in enumerate(loops) for variable in loop.variables}
    steps = {
        axis: max(depths[variable] for variable in position.variables & depths.keys())
        for axis, position in stage.bound_axes.items()
        if not position.variables.isdisjoint(depths)
    }
    reads = (a.indices for a in stage.accesses if a.buffer == buffer and not a.is_write)
    found: set[int] = set()
    for dimension in zip(*reads):
        indices = {index for index in dimension if index is not None}
        for index in indices:
            moving = [steps[axis] for axis in index.variables & steps.keys()]
            shifted = any(other.terms == index.terms for other in indices - {index})
            if len(moving) + shifted > 1:
                found.add(min(moving))
    return [placed.name_of(loops[depth]) for depth in sorted(found)]


def _is_reused(program: Program, buffer: str, name: str) -> bool:
    """Whether the loop, or one inside it, slides a window over this buffer's elements already."""
    loop = find_loop(program, name).loop
    caches = (n.stage for n, _ in walk([loop]) if isinstance(n, Attached) and n.reuses)
    return program.root(buffer) in map(program.root, caches)
