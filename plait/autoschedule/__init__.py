"""The automatic scheduler. It chooses by access pattern and target, and only writes directives.

After inlining, it takes the nests from the last to the first, each with the producers that it can
hold. Should the checker refuse a plan, the nest gets a plainer one.
"""

from __future__ import annotations

from plait.autoschedule.cpu import CpuPlanner
from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.gpu import GpuPlanner
from plait.autoschedule.gpu.writer import GpuWriter
from plait.targets import GpuTarget, Target
from plait.transforms.directives import Scheduling


def complete_schedule(scheduling: Scheduling, target: Target) -> None:
    """Schedule what the directives so far have left alone, and keep all that they chose."""
    if scheduling.program.derived:
        return
    if isinstance(target, GpuTarget):
        GpuPlanner(GpuWriter(scheduling, target)).run()
    else:
        CpuPlanner(CpuWriter(scheduling, target)).run()
