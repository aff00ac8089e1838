"""How the automatic scheduler acts: by writing directives, exactly as a user would."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import log, prod
from typing import Any

from xdsl.ir.affine import AffineExpr, AffineMap

from plait.autoschedule.choices import Choices, Chosen
from plait.autoschedule.survey import ASSUMED_SIZE, Survey, estimate
from plait.dialects.sched import Directive
from plait.nest.tree import Alloc, Program, Stage, walk
from plait.support import remarks
from plait.support.diagnostics import Diagnostic
from plait.support.errors import ScheduleError
from plait.transforms.derive import derive_node
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import find_loop, find_stage
from plait.transforms.directives.loops import derived_bounds

_REFUSED = "a plan was refused"


class Writer:
    spare_operations = 4
    """Recomputing is worth this many more operations for each element, to save storing it."""
    rows_together = 1
    """How many rows of a stencil share what they compute."""
    rows_streamed = 1
    """The same, where their stores go past the caches."""

    def __init__(self, scheduling: Scheduling) -> None:
        self.scheduling = scheduling
        self.limits: Mapping[str, int] = {}
        self.choices: Choices | None = None
        """Set by a search."""
        self.refusals = 0
        """How many plans the checker has refused."""

    @property
    def program(self) -> Program:
        return self.scheduling.program

    def __call__(self, name: str, *arguments: object) -> Any:
        return self.scheduling.apply(Directive(name, arguments))

    def choose(
        self,
        stage: Stage,
        what: str,
        usual: Chosen,
        others: Iterable[Chosen] | Mapping[Chosen, float],
        own_loops: bool = False,
    ) -> Chosen:
        """The scheduler's `usual` decision, unless a search asks for one of the others. One about
        a stage's `own_loops` can gain no more time than that stage takes."""
        if self.choices is None:
            return usual
        reach = self.choices.reach(stage, own_loops)
        return self.choices.choose(stage, what, usual, others, reach)

    def whether(self, stage: Stage, what: str, usual: object, own_loops: bool = False) -> bool:
        answer = self.choose(stage, what, "yes" if usual else "no", ("yes", "no"), own_loops)
        return answer == "yes"

    def cheapest(
        self, stage: Stage, what: str, axes: Sequence[str], price: Callable[[str], float]
    ) -> str:
        """Of some of a stage's axes. The last wins a tie."""
        best = min(reversed(axes), key=price)
        if self.choices is None:
            return best
        labels = {f"axis {stage.axes.index(axis)}": axis for axis in axes}
        costs = {label: log(price(axis) / price(best)) / 4 for label, axis in labels.items()}
        return labels[self.choose(stage, what, f"axis {stage.axes.index(best)}", costs, True)]

    def attempt(
        self,
        plan: Callable[..., object],
        *arguments: object,
        about: Sequence[Stage] = (),
        failure: str = _REFUSED,
    ) -> bool:
        """Write all of a plan, checked once at its end, or else none of it. A refused plan's own
        remarks go with it, and one about these stages tells of the failure."""
        held: list[Diagnostic] = []
        try:
            with remarks.listening(held.append), self.scheduling.batch():
                plan(*arguments)
        except ScheduleError as error:
            self.refusals += failure == _REFUSED
            self.remark(about, f"{failure}: {error.diagnostic.message}", error.diagnostic.notes)
            return False
        for remark in held:
            remarks.emit(remark)
        return True

    def remark(
        self, stages: Sequence[Stage], finding: str, notes: Sequence[Diagnostic] = ()
    ) -> None:
        """Say what was not done to some stages, and why. It is located at the first."""
        shown = [stage for stage in stages if not stage.internal] or stages
        names = tuple(dict.fromkeys(stage.name for stage in shown))
        message = f"{names[0]}: {finding}" if shown else finding
        location = shown[0].location if shown else None
        remarks.emit(remarks.StageRemark(message, location, "remark", tuple(notes), names, finding))

    def survey(self, stage: str) -> Survey:
        return Survey(find_stage(self.program, stage).stage, self.program, self.limits)

    def unrolls(self, reader: Survey) -> bool:
        """Whether a reduction's terms will be unrolled, so that tests on them cost little."""
        return False

    def masks_slowly(self, padding: Survey, reader: Survey) -> bool:
        """Whether a stage that only tests and loads is better kept apart from this reader."""
        return False

    def loops(self, stage: str) -> dict[str, str]:
        """For a stage whose loops are as they were made: the name of each axis's loop."""
        placed = find_stage(self.program, stage)
        return {loop.variables[0]: placed.name_of(loop) for loop in placed.loops}

    def order(self, stage: str, innermost: Sequence[str]) -> None:
        """Make these the stage's innermost loops. The others keep their order."""
        placed = find_stage(self.program, stage)
        now = [placed.name_of(loop) for loop in placed.own_loops]
        wanted = [*(name for name in now if name not in innermost), *innermost]
        moved = next((n for n, name in enumerate(now) if name != wanted[n]), None)
        if moved is not None:
            self("reorder", *wanted[moved:])

    def joined(self, loops: Sequence[str]) -> str:
        """Adjacent loops as one."""
        return loops[0] if len(loops) == 1 else self("fuse", *loops)

    def trips(self, loop: str) -> int:
        """The most that a loop makes, with an estimate for each dynamic size."""
        bounds, facts = derived_bounds(self.program, find_loop(self.program, loop))
        spans = (each.span(facts) for each in bounds)
        return prod(span[1] if span else ASSUMED_SIZE for span in spans)

    def held(self, stage: str) -> dict[str, list[int]]:
        """The extents of each buffer that is allocated in a stage's nest."""
        nodes = walk(derive_node(self.program.nests[stage], self.program))
        allocations = (node for node, _ in nodes if isinstance(node, Alloc))
        return {a.buffer: [estimate(extent) for extent in a.extents or ()] for a in allocations}

    def put_last(self, buffer: str, dimension: int, block: int | None = None) -> None:
        """Lay a buffer out with one dimension innermost: whole, or in separate blocks. One that has
        a layout keeps it."""
        rank, moved = len(self.program.buffers[buffer].shape), AffineExpr.dimension(dimension)
        if (block or dimension != rank - 1) and not self.program.buffers[buffer].layout:
            outer, inner = ([moved // block], [moved % block]) if block else ([], [moved])
            self._lay_out(buffer, dimension, outer, inner)

    def put_axis_last(self, stage: Stage, axis: str) -> None:
        for buffer in sorted(stage.writes):
            self.put_last(buffer, stage.spatial.index(axis))

    def _lay_out(
        self, buffer: str, dimension: int, outer: Sequence[AffineExpr], inner: Sequence[AffineExpr]
    ) -> None:
        """The other dimensions keep their order, between the outer and inner parts of this one."""
        rank = len(self.program.buffers[buffer].shape)
        others = (AffineExpr.dimension(d) for d in range(rank) if d != dimension)
        self("transform_layout", buffer, AffineMap(rank, 0, (*outer, *others, *inner)))
