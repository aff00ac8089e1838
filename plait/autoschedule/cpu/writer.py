"""Writes directives for a CPU's lanes and cores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from plait.autoschedule.cpu.products import best_tile
from plait.autoschedule.cpu.windows import JAM, has_far_rows, is_box_window, masks_often
from plait.autoschedule.survey import Survey
from plait.autoschedule.writer import Writer
from plait.nest.constants import constant_buffers
from plait.nest.tree import Stage
from plait.targets import CpuTarget
from plait.targets.cpu import LINE_BYTES, WIDEST_VECTOR
from plait.transforms.directives import Scheduling

PARALLEL_WORK = 60_000
"""Scalar operations below which starting threads costs more than it saves."""

LONG_BODY = 128
"""As many operations for each element as LLVM repeats quickly."""

_SURELY = 64
"""With this many times the work, there is no doubt that threads pay."""

_TASKS_EACH = 4
"""Tasks for each core, at which an uneven split stops mattering."""


class Block(NamedTuple):
    """The part of a chain of stages that one trip of a loop computes."""

    root: str
    root_loops: Mapping[str, str]
    """The root's loops inside the block, by axis."""
    loop: str
    batch_loop: str | None
    """The loop further out, in whose trips the vector operands stay the same."""
    limits: Mapping[str, int]
    members: frozenset[str]
    """The buffers that are computed in the block."""


class CpuWriter(Writer):
    spare_operations = 12
    rows_together = JAM

    def __init__(self, scheduling: Scheduling, target: CpuTarget) -> None:
        super().__init__(scheduling)
        # A core gathers parts of lines in only a few buffers. A whole line needs none.
        self.rows_streamed = JAM if target.vector_bytes >= LINE_BYTES else 2
        self.target, self.lanes = target, target.lanes("f32")
        self.several_vectors = min(4 * self.lanes, 64)
        """The lanes that a chain of dependent instructions needs to keep a core busy."""
        self.block: Block | None = None

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Meanwhile, stages seem to be of the block's size, and none is threaded."""
        self.block, self.limits = block, block.limits
        try:
            yield
        finally:
            self.block, self.limits = None, {}

    def loops(self, stage: str) -> dict[str, str]:
        if self.block and stage == self.block.root:
            return dict(self.block.root_loops)
        return super().loops(stage)

    def unrolls(self, reader: Survey) -> bool:
        constants = constant_buffers(self.program)
        return is_box_window(reader) and not best_tile(reader, self.target, constants)

    def masks_slowly(self, padding: Survey, reader: Survey) -> bool:
        return (
            not self.target.has_masks
            and self.unrolls(reader)
            and masks_often(padding, reader, self.lanes)
        )

    def axis_of_rows(self, stage: str, sharing: Sequence[str]) -> str | None:
        """Of the axes along which points share loads, the one to take several points of."""
        if len(sharing) < 2:
            return next(iter(sharing), None)
        survey, (outer, inner) = self.survey(stage), sharing[-2:]
        is_far = has_far_rows(survey, outer, inner, self.target.l2_bytes)
        best = outer if is_far and not survey.stage.nontemporal else inner
        return self.cheapest(survey.stage, "rows along", sharing, lambda a: 1 if a == best else 1.1)

    def threads_pay(self, work: int, about: Sequence[Stage] = ()) -> bool:
        if self.block or self.target.cores == 1:
            return False
        if about and work < PARALLEL_WORK:
            reason = (
                f"too little work (threads pay from {PARALLEL_WORK:,} operations; it has {work:,})"
            )
            self.remark(about, f"not threaded: {reason}")
        return work >= PARALLEL_WORK

    def threaded(self, work: int, stages: Sequence[Stage]) -> bool:
        """Whether to thread the nest of these stages."""
        pays = self.threads_pay(work, stages)
        if self.block or self.target.cores == 1 or work > _SURELY * PARALLEL_WORK:
            return pays
        return self.whether(stages[0], "threads", pays)

    def parts_for(self, tasks: int) -> int:
        """Into how many parts to cut each of so many tasks, for the cores to finish together."""
        cores = self.target.cores
        return 1 if self.block or tasks % cores == 0 else -(-_TASKS_EACH * cores // tasks)

    def spills(self, loop: str, cost: int) -> bool:
        """A short vector loop is one vector. The values of a long body may then spill from the
        registers, which is also slow to compile."""
        return cost > LONG_BODY and self.several_vectors < self.trips(loop) <= WIDEST_VECTOR

    def spread(self, loops: Sequence[str]) -> str:
        """Run adjacent loops on all the cores, as one. Returns its name."""
        name = self.joined(loops)
        self("parallel", name)
        return name
