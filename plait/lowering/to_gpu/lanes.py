"""Emits the nodes that a warp goes through with all its lanes, which hold fragments between them.

A spread loop is no branch. Its variable takes some digits from the lane's number and the others
from unrolled counters, and each stage inside tests its bounds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from plait.lowering.to_gpu.code import IDS, KernelCode
from plait.lowering.to_gpu.folds import fold_across_lanes
from plait.lowering.to_gpu.intrinsics import (
    PAIRS,
    ROW_DIGITS,
    Instructions,
    lane_digit,
    lane_offset,
)
from plait.lowering.to_gpu.pairs import PairedLoop
from plait.lowering.to_gpu.threads import ThreadNests
from plait.lowering.to_scf.scope import Emit, Scope, up_to
from plait.lowering.to_scf.statements import guarded
from plait.nest.affine import Affine
from plait.nest.tensor_cores.fragments import Lanework
from plait.nest.tensor_cores.intrinsics import Digit, Spread, period
from plait.nest.tensor_cores.matching import Tensorized
from plait.nest.tree import Loop, Node, Path, Stage, walk
from plait.support.errors import ScheduleError
from plait.targets import GpuTarget
from plait.transforms.launches.launch import Launch, axis_of
from plait.transforms.launches.slack import Slack


def with_lane_digits(code: KernelCode, scope: Scope, launch: Launch) -> Scope:
    """Each digit of the lane's number is a variable of its own, so that indices simplify."""
    nests = launch.work.lanes.tensorized.values() if launch.work.lanes else ()
    operands = [operand for nest in nests for operand in nest.intrinsic.operands]
    digits = [digit for each in operands for spread in each.spreads or () for digit in spread]
    for digit in (*digits, *ROW_DIGITS) if digits else ():
        value, name = Affine.of(IDS[0]) // digit.lane_step % digit.radix, lane_digit(digit)
        scope.values[Affine.of(name)] = code.affine(scope.resolve(value), scope)
        scope = scope.counting(name, up_to(digit.radix))
    return scope


def _bits(digits: Sequence[Digit]) -> list[int]:
    return [d.lane_step << bit for d in digits for bit in range(d.radix.bit_length() - 1)]


class LaneNests(ThreadNests):
    def __init__(self, code: KernelCode, launch: Launch, target: GpuTarget, slack: Slack) -> None:
        super().__init__(code, launch, target, slack)
        self._overlapped = set(map(launch.overlapped, launch.work.pipelines.values()))
        self._folding: dict[Node, Stage] = {}
        """While a fold is emitted: its stage, and the one that adds to a lane's own part."""

    @property
    def _lanes(self) -> Lanework:
        assert self.launch.work.lanes is not None
        return self.launch.work.lanes

    def root(self, node: Node, scope: Scope) -> None:
        scope = replace(scope, untested=()) if self.slack.is_harmless(node) else scope
        self._in_warps(node, scope, partial(self.node, node))

    def finish(self, nest: Tensorized, scope: Scope) -> None:
        """Wait for the instructions that a pipelined loop's last trip left running."""
        self._in_warps(nest.root, scope, lambda s: self._instructions(nest, s).finish())

    def _in_warps(self, node: Node, scope: Scope, emit: Emit) -> None:
        """A warp past the end of a ragged loop runs too, since its instructions harm nothing."""
        trips = {axis_of(loop): self.launch.trips(loop) for loop in self.launch.work.team(node)}
        tests = [(trips.get(axis) or 1) - 1 - self.threads.ids[axis] for axis in (1, 2)]
        guarded(self.code, scope, tests, emit)

    def _instructions(self, nest: Tensorized, scope: Scope) -> Instructions:
        self.code.location = nest.stage.location
        return Instructions(self.code, scope.nested(), nest, self.launch.work)

    def node(self, node: Node, scope: Scope) -> None:
        if nest := self._lanes.tensorized.get(node):
            self._instructions(nest, scope).emit(pending=int(nest in self._overlapped))
        elif isinstance(node, Loop) and node in self._lanes.folds and not self._folding:
            self._fold(node, self._lanes.folds[node], scope)
        elif isinstance(node, Stage):
            own, path = self._folding.get(node, node), self.launch.work.paths[node]
            tests = scope.untested if self._folding else self._tests(node, path, scope)
            guarded(self.code, scope, tests, partial(super().node, own))
        else:
            super().node(node, scope)

    def _tests(self, stage: Stage, path: Path, scope: Scope) -> list[Affine]:
        """Of the lanes that have the same point, all write a fragment, and the first memory."""
        if stage.writes <= self._lanes.fragments.keys():
            return [*scope.untested]
        every = _bits([Digit(1, self._lanes.lanes, 1)])
        free = (bit for bit in every if bit not in _bits(self._lanes.digits(path)))
        return [*scope.untested, *(scope.resolve(-(self.threads.ids[0] // b % 2)) for b in free)]

    def _fold(self, loop: Loop, stage: Stage, scope: Scope) -> None:
        def run(own: Stage, scope: Scope) -> None:
            self._folding = {stage: own}
            self.node(loop, scope)
            self._folding = {}

        inside = tuple(node for node, _ in walk([loop]) if isinstance(node, Loop))
        tests = self._tests(stage, self.launch.work.paths[loop], scope)
        bits = _bits(self._lanes.digits(inside))
        fold_across_lanes(self.code, scope, loop, stage, bits, run, tests)

    def trip(self, loop: Loop, scope: Scope) -> None:
        self.body(loop.body, scope)

    def ranges(self, loop: Loop, depth: int, scope: Scope) -> None:
        if depth == len(loop.ranges) or loop.variables[depth] not in self._lanes.spread:
            super().ranges(loop, depth, scope)
            return
        loop = self.slack.loosened(loop)
        variable, bounds = loop.variables[depth], scope.bounds(loop.ranges[depth])
        spread = self._lanes.spread[variable]
        if (span := bounds.span(scope.facts)) is None:
            raise ScheduleError(f"the lanes share the trips of {loop.name}, which are not constant")
        start = scope.resolve(span[0] // period(spread)) * period(spread)
        length = span[1] + int(min(scope.facts.maximum(span[0] - start), period(spread) - 1))

        stage, is_last = loop.body[0], depth == len(loop.ranges) - 1 and len(loop.body) == 1
        if spread == (PAIRS,) and is_last and isinstance(stage, Stage) and not self._folding:
            tests = self._tests(stage, self.launch.work.paths[stage], scope)
            tests += bounds.constraints(Affine.of(variable))
            if PairedLoop(self, stage, variable, start, length, tests).emit(scope):
                return

        def count(counters: list[tuple[int, int]], value: Affine, scope: Scope) -> None:
            if not counters:
                untested = (*scope.untested, *bounds.constraints(value))
                inside = replace(scope.defining(variable, value), untested=untested)
                self.ranges(loop, depth + 1, inside)
                return
            (step, trips), name = counters[0], f"{variable}/own{len(counters)}"
            inner = partial(count, counters[1:], value + Affine.of(name) * step)
            self.serial(name, up_to(trips), scope, inner, unroll=True)

        count(_own_digits(spread, length), start + lane_offset(spread), scope)


def _own_digits(spread: Spread, length: int) -> list[tuple[int, int]]:
    """The step and radix of each digit of an index that is not the lane's, the highest first."""
    steps = [1, *(digit.step * digit.radix for digit in spread)]
    counts = [digit.step // step for digit, step in zip(spread, steps)]
    pairs = zip(steps, [*counts, -(-length // steps[-1])])
    return [pair for pair in pairs if pair[1] != 1][::-1]
