"""Tiles each stage's outermost loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from plait.nest.tree import Loop
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import find_stage
from plait.transforms.sweeps import Sweep, first_legal


@dataclass(frozen=True)
class TileLoops(Sweep):
    """Append sched ops that tile each stage's loops."""

    name = "tile-loops"
    sizes: tuple[int, ...]
    """One for each loop, from the outermost in. A size of 0 leaves its loop whole."""

    def __post_init__(self) -> None:
        if not any(self.sizes) or min(self.sizes) < 0:
            raise ValueError("sizes needs a positive size, and no negative one")

    def sweep(self, scheduling: Scheduling, stages: Sequence[str]) -> None:
        # Loops are taken as they were before the pass, so those that stages share are tiled once.
        program, tiled = scheduling.program, set[Loop]()
        for name in stages:
            placed = find_stage(program, name)
            pairs = zip(placed.own_loops, self.sizes)
            if band := {loop: size for loop, size in pairs if size and loop not in tiled}:
                choice = "tile", tuple(map(placed.name_of, band)), tuple(band.values())
                if first_legal(scheduling, placed.stage, choice):
                    tiled.update(band)
