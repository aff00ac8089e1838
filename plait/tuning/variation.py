"""Choice points on the directives themselves, which hold for any planner and any target.

Before the planner, temporaries can be inlined or laid out, and explicit loops tiled or exchanged.
As it writes, each size, order and place can be varied. After it, loops can be unrolled or widened.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from plait.autoschedule.choices import Choices, Chosen
from plait.autoschedule.planner import Planner
from plait.autoschedule.survey import SHORT_LOOP, Survey
from plait.autoschedule.writer import Writer
from plait.dialects.sched import Directive
from plait.nest.tree import Loop
from plait.records.scripts import Traced
from plait.targets import CpuTarget, Target
from plait.transforms.directives import Scheduling
from plait.transforms.directives.lookup import NamedLoop, Placed, find_loop, placed_stages

_DETAIL = 0.5
"""The reach of a change to one directive, beside that of a decision of the planner's."""

_UNLIKELY = 0.06
"""The expected cost of not unrolling what the planner would."""

_VARIED = ("split", "reorder", "bind", "unroll", "prefetch", "compute_at", "cache_read")
_PLACING = ("compute_at", "cache_read")
_EXCHANGED = {"thread.x": "thread.y", "thread.y": "thread.x"}


class Varied(Traced):
    """Applies each directive as the choices have it, while `is_varying`."""

    def __init__(self, start: Scheduling, choices: Choices, varies_sizes: bool) -> None:
        """A planner that offers its own sizes keeps them in step, which this cannot."""
        super().__init__(start)
        self.choices, self.is_varying, self._varies_sizes = choices, False, varies_sizes

    def apply(self, directive: Directive) -> Any:
        varied = self._varied(directive) if self.is_varying else directive
        return varied and super().apply(varied)

    def choose(
        self,
        place: NamedLoop,
        what: str,
        usual: Chosen,
        others: Iterable[Chosen] | Mapping[Chosen, float],
    ) -> Chosen:
        """The point is named for the loop's axis and for the splits that made it."""
        stage, variable = place.owner.stage, place.loop.variables[-1]
        axis = next((n for n, at in enumerate(stage.binding) if variable in at.variables), "")
        path = "".join(f" {part}" for part in variable.split("/")[1:] if part in ("outer", "inner"))
        reach = _DETAIL * self.choices.reach(stage)
        return self.choices.choose(stage, f"{what}, axis {axis}{path}", usual, others, reach)

    def _varied(self, directive: Directive) -> Directive | None:
        name, arguments = directive.name, list(directive.arguments)
        if name == "fuse":
            # An earlier variation may have exchanged them.
            arguments.sort(key=lambda loop: len(find_loop(self.program, loop).path))
            return Directive(name, tuple(arguments))
        if name not in _VARIED:
            return directive
        if (loop := arguments[name in (*_PLACING, "prefetch")]) in self.program.nests:
            return directive
        place = find_loop(self.program, loop)
        if name == "unroll" and self.choose(place, name, "yes", {"no": _UNLIKELY}) == "no":
            return None
        if name == "prefetch":
            arguments[2] = self.choose(place, "prefetch distance", arguments[2], [2, 4])
        elif name == "split" and self._varies_sizes:
            size = arguments[1]
            sizes = [n for n in (size // 2, size * 2, size * 4) if n > 1]
            arguments[1] = self.choose(place, name, size, sizes)
        elif name == "reorder":
            long = [self._is_long(each) for each in arguments[:-1]]
            pairs = {f"exchange {n}": n for n, both in enumerate(pairwise(long)) if all(both)}
            if pair := self.choose(place, name, "", pairs.keys()):
                at = pairs[pair]
                arguments[at : at + 2] = arguments[at + 1], arguments[at]
        elif name == "bind" and arguments[1] in _EXCHANGED:
            stage = place.owner.stage
            if self.choices.choose(stage, "exchanging x and y", "no", ["yes"], _DETAIL) == "yes":
                arguments[1] = _EXCHANGED[arguments[1]]
        elif name in _PLACING:
            loops = place.owner.loops
            at = loops.index(place.loop)
            near = {"further out": loops[max(at - 1, 0) : at], "further in": loops[at + 1 : at + 2]}
            move = self.choose(place, name, "", [word for word, found in near.items() if found])
            arguments[1] = place.owner.name_of(near[move][0]) if move else loop
        return Directive(name, tuple(arguments))

    def _is_long(self, name: str) -> bool:
        """Whether a loop runs along an axis that has more than one point."""
        place = find_loop(self.program, name)
        survey, own = Survey(place.owner.stage, self.program), set(place.loop.variables)
        return any(own & survey.stage.bound_axes[a].variables for a in survey.long(survey.extents))


def prepare(planner: Planner, free: Collection[str]) -> None:
    """`free` has the stages that are the search's to reshape."""
    write = planner.write
    for name in free:
        stage = write.survey(name).stage
        if planner.is_free(stage) and stage.pure:
            _prepare_temporary(write, write.survey(name))
    seen: set[Loop] = set()
    for placed in list(placed_stages(write.program.body)):
        is_explicit = not planner.is_plain(placed.root)
        if is_explicit and {s.name for s in placed.root.stages} <= set(free):
            pairs = [(a, b) for a, b in pairwise(placed.loops) if a.body == (b,) and a not in seen]
            seen.update(placed.loops)
            _reshape(write, placed, pairs)


def _prepare_temporary(write: Writer, survey: Survey) -> None:
    stage = survey.stage
    if write.program.buffers[stage.stores[0].buffer].layout:
        return
    if not stage.reduction and write.whether(stage, "inlining", False, True):
        write("inline", stage.name)
        return
    axes = {f"axis {stage.spatial.index(a)}": a for a in survey.long(stage.spatial)[:-1]}
    if last := write.choose(stage, "innermost dimension", "", axes.keys(), True):
        write.put_axis_last(stage, axes[last])


def _reshape(write: Writer, placed: Placed, pairs: list[tuple[Loop, Loop]]) -> None:
    """Exchange one pair of perfectly nested loops, or tile it."""
    moves = {
        f"{what} at {placed.loops.index(pair[0])}": (pair, size)
        for pair in pairs
        for what, size in (("exchange", 0), ("tile by 16", 16), ("tile by 64", 64))
        if max(write.trips(placed.name_of(loop)) for loop in pair) > size
    }
    if move := write.choose(placed.stage, "loops", "", moves.keys(), True):
        pair, size = moves[move]
        names = tuple(map(placed.name_of, pair))
        if size:
            write("tile", names, (size, size))
        else:
            write("reorder", *reversed(names))


def finish(write: Writer, varied: Varied, free: Collection[str], target: Target) -> None:
    for name in [stage.name for stage in write.program.stages]:
        placed = next(p for p in placed_stages([write.program.nests[name]]) if p.stage.name == name)
        is_free = name in free or (
            placed.stage.role != "compute" and name not in varied.source.nests
        )
        if is_free and not placed.stage.internal and placed.stage.stores:
            if isinstance(target, CpuTarget):
                _prefetch(write, placed, target)
            _widen(write, varied, placed, target)


def _serial_loops(write: Writer, placed: Placed) -> Iterator[NamedLoop]:
    """Those of a stage that make several trips, from the innermost out."""
    for loop in reversed(placed.loops):
        is_plain = loop.kind == "serial" and len(loop.ranges) == 1
        if is_plain and write.trips(placed.name_of(loop)) > 1:
            yield NamedLoop(loop, placed)


def _prefetch(write: Writer, placed: Placed, target: CpuTarget) -> None:
    survey, program = Survey(placed.stage, write.program), write.program
    large = {
        access.buffer: None
        for access in placed.stage.accesses
        if survey.buffer_bytes(access) > target.l2_bytes // 2
        and program.buffers[access.buffer].role != "temporary"
    }
    loops = (place for place in _serial_loops(write, placed) if _is_outside_lanes(place))
    places = list(loops)[:3] if large else []
    offers = {
        f"{distance} ahead in loop {depth} from the inside": (place, distance)
        for depth, place in enumerate(places)
        for distance in ((1,) if depth else (1, 8))
    }
    for number, buffer in enumerate(large):
        what = f"prefetching access {number}"
        if offer := write.choose(placed.stage, what, "", offers.keys(), True):
            write("prefetch", buffer, offers[offer][0].name, offers[offer][1])


def _is_outside_lanes(place: NamedLoop) -> bool:
    return not any(isinstance(node, Loop) and node.kind == "vector" for node in place.path)


def _widen(write: Writer, varied: Varied, placed: Placed, target: Target) -> None:
    """Take several vectors at once, or several trips of the innermost serial loop."""
    stage = placed.stage
    vector = next((loop for loop in placed.loops if loop.kind == "vector"), None)
    serial = next(_serial_loops(write, placed), None)
    trips = write.trips(serial.name) if serial and stage is serial.loop.stages[-1] else 1
    if vector and isinstance(target, CpuTarget) and stage is vector.stages[-1]:
        place, lanes = NamedLoop(vector, placed), target.lanes("f32")
        most = write.trips(place.name)
        widths = [n for n in (lanes // 2, 2 * lanes, 4 * lanes) if 2 * n <= most and most > 64]
        if (width := varied.choose(place, "vector width", lanes, widths)) != lanes:
            write("split", place.name, width)
    steps = [n for n in (2, 4, 8) if n <= trips]
    if (
        serial
        and 1 < trips <= SHORT_LOOP
        and varied.choose(serial, "unrolling all", "no", ["yes"]) != "no"
    ):
        write("unroll", serial.name)
    elif serial and (step := varied.choose(serial, "unrolling", 1, steps)) > 1:
        write("unroll", write("split", serial.name, step)[1])
