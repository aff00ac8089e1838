"""Moves each producer into its readers: inlined if it can be, and else into one of their loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from plait.nest.tree import Loop, Program, Stage
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import Placed, find_stage, name_among, placed_stages
from plait.transforms.directives.placement import outputs, readers
from plait.transforms.sweeps import Sweep, first_legal


@dataclass(frozen=True)
class FuseStages(Sweep):
    """Append sched ops that inline each producer, or compute it in its readers' loops."""

    name = "fuse-stages"
    inline: bool = True
    """Whether to try `inline` first. It does not weigh the work that is repeated."""
    depth: int = 1
    """How many of a reader's loops a producer may enter. It takes the deepest that is legal."""

    def __post_init__(self) -> None:
        if self.depth < (0 if self.inline else 1):
            raise ValueError("depth must be positive, or 0 to inline only")

    def sweep(self, scheduling: Scheduling, stages: Sequence[str]) -> None:
        # Readers go first, so that a producer follows them to wherever they have moved.
        for name in reversed(stages):
            program = scheduling.program
            placed = find_stage(program, name)
            later = [s for s in readers(program, placed) if s.serial > placed.stage.serial]
            is_intermediate = any(program.buffers[b].role != "argument" for b in outputs(placed))
            if later and (self.stages or (is_intermediate and not placed.attachment)):
                hosts = _host_loops(program, placed, later[0])[: self.depth]
                choices: list[tuple[str, ...]] = [("inline", name)] if self.inline else []
                choices += [("compute_at", name, loop) for loop in reversed(hosts)]
                first_legal(scheduling, placed.stage, *choices)


def _host_loops(program: Program, producer: Placed, reader: Stage) -> list[str]:
    """The loops around a reader that are not around the producer yet, outermost first."""
    placed = find_stage(program, reader.name)
    owners = [placed, *placed_stages([placed.root])]
    loops = (node for node in placed.path if isinstance(node, Loop) and node not in producer.path)
    return [name_among(owners, loop) for loop in loops]
