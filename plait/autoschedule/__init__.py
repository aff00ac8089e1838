"""The automatic scheduler. It chooses by access pattern and target, and only writes directives.

After inlining, it takes the nests from the last to the first, each with the producers that it can
hold. Should the checker refuse a plan, the nest gets a plainer one.
"""

from __future__ import annotations

from plait.autoschedule.cpu import CpuPlanner
from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.gpu import GpuPlanner
from plait.autoschedule.gpu.writer import GpuWriter
from plait.autoschedule.planner import Planner
from plait.targets import GpuTarget, Target
from plait.transforms.directives import Scheduling


def complete_schedule(scheduling: Scheduling, target: Target) -> None:
    """Schedule what the directives so far have left alone, and keep all that they chose."""
    if not scheduling.program.derived:
        planner_for(scheduling, target).run()


def planner_for(scheduling: Scheduling, target: Target) -> Planner:
    if isinstance(target, GpuTarget):
        return GpuPlanner(GpuWriter(scheduling, target))
    return CpuPlanner(CpuWriter(scheduling, target))
