"""No stage is left to one GPU thread, and no GPU directive is dropped, without a word."""

from __future__ import annotations

from plait.nest.tree import Alloc, Loop, Program, Stage, walk
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling
from plait.transforms.launches import Plan


def unbound_stages(scheduling: Scheduling) -> list[Stage]:
    """Those with loops that one thread would run, less those that the schedule calls sequential."""
    program = derive(scheduling.program)
    accepted = {d.arguments[0] for d in scheduling.directives if d.name == "sequential"}
    launches = Plan(program).launches.values()
    found = {
        stage.name: stage
        for launch in launches
        if launch.is_sequential and accepted.isdisjoint(stage.name for stage in launch.stages)
        for stage, path in launch.work.paths.items()
        if isinstance(stage, Stage) and not stage.internal
        if any(isinstance(node, Loop) for node in path)
    }
    return list(found.values())


def require_consent(scheduling: Scheduling) -> None:
    if stages := unbound_stages(scheduling):
        names, first = ", ".join(stage.name for stage in stages), stages[0].name
        raise ScheduleError(
            f"no loop of {names} is bound to a GPU's blocks or threads",
            stages[0].location,
            [
                note(f"bind one, inline {first}, or compute it at a loop of a stage that is bound"),
                note(f'sequential("{first}") runs it on one thread, and auto=True maps it for you'),
            ],
        )


def require_no_gpu(program: Program) -> None:
    advice = [note('compile it with target="cuda" or "cuda-sim"')]
    for node, _ in walk(program.body):
        if isinstance(node, Alloc) and program.buffers[node.buffer].shared:
            message = f"{node.buffer} is in shared memory, which a CPU does not have"
            raise ScheduleError(message, program.location, advice)
        if isinstance(node, Loop) and node.is_bound:
            message = f"{node.name} is bound to {node.kind}, which a CPU does not have"
            raise ScheduleError(message, node.stages[-1].location, advice)
        if isinstance(node, Loop) and node.intrinsic:
            message = f"{node.name} is tensorized with {node.intrinsic}, which a CPU does not have"
            raise ScheduleError(message, node.stages[-1].location, advice)
