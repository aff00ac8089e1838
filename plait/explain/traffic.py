"""Simulates the first block of each launch, and tells what its accesses would cost a card."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from plait.api.kernel import Kernel
from plait.api.pipeline import built
from plait.api.programs import Scheduled
from plait.autoschedule.survey import elements, estimate
from plait.dialects.scalars import numpy_type
from plait.nest.tree import Alloc, Program
from plait.runtime.simulator.traffic import Traffic
from plait.support.errors import PlaitError
from plait.targets import GpuTarget
from plait.transforms.directives import Scheduling

HEADING = "Memory traffic"
_MOST_BYTES = 1 << 30


def traffic_lines(scheduling: Scheduling, target: GpuTarget) -> list[str]:
    plan = Scheduled(scheduling, replace(target, simulated=True))
    program = plan.program
    if _bytes(program) > _MOST_BYTES:
        return ["not counted: the simulator would need more than 1 GiB"]
    shapes = (program.buffers[port.buffer].shape for port in program.arguments)
    zeros = [np.zeros([*map(estimate, s)], p.dtype) for s, p in zip(shapes, plan.parameters)]
    try:
        counts = Kernel(built(plan), plan).traffic(*zeros, blocks=1)
    except PlaitError as error:
        return [f"not counted: {error.diagnostic.message}"]
    lines = ["the requests of each launch's first block, simulated on arguments of zeros"]
    for kernel in dict.fromkeys(each.kernel for each in counts):
        lines += [f"@{kernel}", *(f"  {_row(each)}" for each in counts if each.kernel == kernel)]
    return lines


def _bytes(program: Program) -> int:
    whole = {node.buffer for node in program.body if isinstance(node, Alloc)}
    buffers = (b for b in program.buffers.values() if b.role != "temporary" or b.name in whole)
    return sum(elements(each.shape) * numpy_type(each.element).itemsize for each in buffers)


def _row(count: Traffic) -> str:
    if count.space == "shared":
        cost = f"{count.conflicts:,} bank conflict{'s' * (count.conflicts != 1)}"
    else:
        cost = f"{count.uncoalesced:,} uncoalesced"
    what = f"{count.buffer.removeprefix('%')} in {count.space} memory, {count.access}"
    return f"{what}: {count.requests:,} request{'s' * (count.requests != 1)}, {cost}"
