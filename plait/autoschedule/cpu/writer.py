"""Writes directives for a CPU's lanes and cores."""

from __future__ import annotations

from collections.abc import Sequence

from plait.autoschedule.writer import Writer
from plait.nest.tree import Stage
from plait.targets import CpuTarget
from plait.transforms.directives import Scheduling

PARALLEL_WORK = 60_000
"""Scalar operations below which starting threads costs more than it saves."""


class CpuWriter(Writer):
    def __init__(self, scheduling: Scheduling, target: CpuTarget) -> None:
        super().__init__(scheduling)
        self.target, self.lanes = target, target.lanes("f32")

    def threads_pay(self, work: int, about: Sequence[Stage] = ()) -> bool:
        if about and self.target.cores > 1 and work < PARALLEL_WORK:
            reason = (
                f"too little work (threads pay from {PARALLEL_WORK:,} operations; it has {work:,})"
            )
            self.remark(about, f"not threaded: {reason}")
        return self.target.cores > 1 and work >= PARALLEL_WORK

    def spread(self, loops: Sequence[str]) -> str:
        """Run adjacent loops on all the cores, as one. Returns its name."""
        name = self.joined(loops)
        self("parallel", name)
        return name
