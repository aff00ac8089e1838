"""Emits one launch as a kernel.

All the threads of a block go through its collective nodes together, and so all reach each barrier.
A loop on threads is no branch: it only defines its variable, and what is inside tests its bounds.
Any other node runs on the threads that have a trip of the loops around it, and that are the first
along each axis to which none of those loops is bound.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects import gpu
from plait.dialects.base import set_name
from plait.dialects.shapes import INDEX
from plait.lowering.markers import DISTINCT
from plait.lowering.to_gpu.code import IDS, UNROLLED_TURNS, KernelCode
from plait.lowering.to_gpu.fills import fill_at_once
from plait.lowering.to_gpu.folds import fold_across_threads
from plait.lowering.to_gpu.lanes import LaneNests, with_lane_digits
from plait.lowering.to_gpu.pipelines import PipelinedLoop
from plait.lowering.to_gpu.threads import ThreadNests
from plait.lowering.to_scf.code import Code
from plait.lowering.to_scf.loops import Nests
from plait.lowering.to_scf.memory import allocate
from plait.lowering.to_scf.scope import Emit, Scope, Storage, up_to
from plait.lowering.to_scf.statements import guarded
from plait.nest.affine import Affine
from plait.nest.copies import Copy
from plait.nest.projection import Bounds
from plait.nest.threads import allocated_in, holds_blocks
from plait.nest.tree import Alloc, Body, Let, Loop, Node, Stage, While, swapped, walk
from plait.targets import GpuTarget
from plait.transforms.launches.barriers import Barriers
from plait.transforms.launches.launch import Digit, Launch, axis_of, chain_of
from plait.transforms.launches.slack import Slack


def _grid_ranges(loop: Loop, scope: Scope) -> tuple[list[tuple[str, Bounds]], Scope]:
    """The variables that take several values, and the scope with the others defined."""
    ranges = []
    for range in loop.ranges:
        starts, ends = bounds = scope.bounds(range)
        if len(starts) == len(ends) == 1 and (ends[0] - starts[0]).value == 1:
            scope = scope.defining(range.variable, starts[0])
        else:
            ranges.append((range.variable, bounds))
    return ranges, scope


def grid_counts(host: Nests, launch: Launch, scope: Scope) -> dict[int, SSAValue]:
    """The trips of each loop on blocks whose bounds are not constants."""
    return {
        axis: host.numbering(_grid_ranges(loop, scope)[0], scope).total
        for axis, loop in launch.blocks.items()
        if launch.grid[axis] is None
    }


class Kernel:
    def __init__(
        self, launch: Launch, target: GpuTarget, host: Scope, scalars: Mapping[str, SSAValue]
    ) -> None:
        """`scalars` has the values of the host's buffers that the launch reads."""
        self._launch, self._code = launch, KernelCode()
        code, scope = self._code, host.captured(self._code)
        code.foreign.update(scalars.values())
        code.location = launch.stages[-1].location
        for name, value in scalars.items():
            buffer = launch.program.buffers[name]
            memory = allocate(code, scope, buffer.element, (), may_stack=True)
            code.op("memref.store", [code.local(value), memory, code.number(0)])
            scope = scope.holding(Storage(buffer, memory, ()))
        for name in launch.root.writes - allocated_in(launch.root):
            scope = scope.holding(replace(scope.storage[name], contended=True))
        for axis, size in enumerate(launch.block):
            if size > 1:
                scope = scope.counting(IDS[axis], up_to(size))
                scope.values[Affine.of(IDS[axis])] = _identifier(code, "thread_id", axis)
        scope = with_lane_digits(code, scope, launch)
        _Together(code, launch, target).versioned((launch.root,), scope)
        code.op("gpu.return")

        self.operands, self.body = list(code.captured), code.block
        names = {storage.memory: name for name, storage in host.storage.items()}
        for outside, argument in code.captured.items():
            set_name(argument, names.get(outside))
        for stand_in in code.attributions.args:
            argument = self.body.insert_arg(stand_in.type, len(self.body.args))
            set_name(argument, stand_in.name_hint)
            stand_in.replace_all_uses_with(argument)

    def function(self, name: str) -> Operation:
        workgroup, location = len(self._code.attributions.args), self._launch.stages[-1].location
        function = gpu.create_kernel(name, self.body, workgroup, location=location)
        function.attributes[DISTINCT] = builtin.UnitAttr()
        return function


def _identifier(code: Code, name: str, axis: int) -> SSAValue:
    return code.value(f"gpu.{name}", type=INDEX, dimension=gpu.dimension(axis))


class _Together(ThreadNests):
    """Emits the collective nodes."""

    def __init__(self, code: KernelCode, launch: Launch, target: GpuTarget) -> None:
        super().__init__(code, launch, target, slack := Slack(launch))
        self._alone, self._work = ThreadNests(code, launch, target, slack), launch.work
        self._lanes, self._barriers = LaneNests(code, launch, target, slack), Barriers(launch)
        self._copies: dict[Node, Copy] = {copy.root: copy for copy in self._work.copies.values()}
        self._folding: Mapping[Stage, Stage] = {}
        """While a fold is emitted: its stage, and the one that adds to a thread's own part."""

    def body(self, body: Body, scope: Scope) -> None:
        scope = scope.nested()
        for node in body:
            if node in self._barriers.before:
                self.code.location = next((s.location for s in node.stages), self.code.location)
                self.code.op("gpu.barrier")
            inside = replace(scope, untested=()) if node in self._work.cooperative else scope
            if isinstance(node, Alloc):
                storage = self.allocation(node, scope, body)
                scope = scope.holding(storage)
                if node.buffer in self.tested_in(body):
                    # A thread that has no trip reads its cell too.
                    self._first(node, replace(scope, untested=()), partial(self.clear, storage))
            elif isinstance(node, Let):
                self.node(node, scope)
            elif node in self._work.lane_roots:
                self._lanes.root(node, scope)
            elif node in self._copies:
                fill_at_once(self, self._copies[node], inside)
            elif isinstance(node, Stage):
                own = self._folding.get(node, node)
                self._first(node, inside, partial(self._alone.node, own))
            elif not self._folding and (stage := self._work.folded(node)):
                self._fold(node, stage, inside)
            elif node in self._work.collective or holds_blocks(node):
                self.node(node, inside)
            else:
                own = self._with_own_parts(node)
                self._first(node, inside, partial(self._alone.node, own))

    def _with_own_parts(self, node: Node) -> Node:
        changes = {old: [new] for old, new in self._folding.items()}
        return swapped((node,), changes)[0] if changes else node

    def _first(self, node: Node, scope: Scope, emit: Emit) -> None:
        """Emit something for the threads that run this node."""
        team = self._work.team(node)
        if any(loop.kind == "threads" for loop in team):
            idle = []
        else:
            idle = [axis for axis in range(3) if axis not in map(axis_of, team)]
        tests = [*scope.untested, *(-self.threads.ids[axis] for axis in idle)]
        guarded(self.code, scope, tests, emit)

    def node(self, node: Node, scope: Scope) -> None:
        if isinstance(node, Loop) and node.on_blocks:
            self._on_blocks(node, scope)
        elif isinstance(node, Loop) and node.depth:
            PipelinedLoop(self, self._lanes, self._work.pipelines[node]).emit(scope)
        elif isinstance(node, Loop) and node.kind == "threads":
            self._in_turns(node, scope)
        elif isinstance(node, Loop) and node.on_threads:
            self.trip(
                node, _entered(self.launch.digits_of(node), self.threads.ids[axis_of(node)], scope)
            )
        else:
            super().node(node, scope)

    def versioned(self, body: Body, scope: Scope, variables: Iterable[str] | None = None) -> None:
        """A pipelined loop needs no second version: its caches end in zeros, and its tiles have
        slack."""
        if any(isinstance(node, Loop) and node.depth for node, _ in walk(body)):
            self.body(body, scope)
        else:
            super().versioned(body, scope, variables)

    def proceeds(self, loop: While, scope: Scope) -> SSAValue:
        if loop in self._barriers.before_test:
            self.code.op("gpu.barrier")
        return super().proceeds(loop, scope)

    def _on_blocks(self, loop: Loop, scope: Scope) -> None:
        code, axis = self.code, axis_of(loop)
        ranges, scope = _grid_ranges(loop, scope)
        numbering, own = self.numbering(ranges, scope), _identifier(code, "block_id", axis)
        if self.launch.grid[axis] is not None:
            self.trip(loop, numbering.enter(own))
            return
        # The call may ask for more trips than a grid can have blocks.
        with code.loop(own, numbering.total, step=_identifier(code, "grid_dim", axis)) as number:
            self.trip(loop, numbering.enter(number))

    def _in_turns(self, loop: Loop, scope: Scope) -> None:
        digits, (own, size) = self.launch.digits_of(loop), self.threads.number(range(3))
        first, turn = digits[0], f"{loop.variables[0]}/turn"
        each = prod(digit.extent or 1 for digit in digits[1:])
        lengths = (
            [Affine(first.extent)] if first.extent else [e - first.start for e in first.range.ends]
        )
        turns = Bounds(
            (Affine(0),), tuple(scope.resolve((n * each).ceildiv(size)) for n in lengths)
        )

        def take(scope: Scope) -> None:
            number = scope.resolve(Affine.of(turn)) * size + own
            self.trip(chain_of(loop)[-1], _entered(digits, number, scope))

        count = turns.ends[0].value if first.extent else None
        if count == 1:
            take(scope.defining(turn, Affine(0)))
        else:
            self.serial(turn, turns, scope, take, unroll=bool(count and count <= UNROLLED_TURNS))

    def _fold(self, loop: Node, stage: Stage, scope: Scope) -> None:
        assert isinstance(loop, Loop)

        def run(own: Stage, scope: Scope) -> None:
            self._folding = {stage: own}
            self.node(loop, scope)
            self._folding = {}

        sharing = self._work.team(stage)[len(self._work.team(loop)) :]
        everyone = any(each.kind == "threads" for each in sharing)
        axes = range(3) if everyone else sorted(map(axis_of, sharing))
        first = partial(self._first, loop)
        fold_across_threads(self.code, scope, loop, stage, self.threads, axes, run, first)


def _entered(digits: Sequence[Digit], number: Affine, scope: Scope) -> Scope:
    """The scope in the trip of this number, which may be past the last."""
    weight = prod(digit.extent or 1 for digit in digits[1:])
    for position, (range, start, count) in enumerate(digits):
        if position:
            weight //= count or 1
        step = number // weight % (count or 1) if position else number // weight
        value, bounds = scope.resolve(start + step), scope.bounds(range)
        scope = scope.defining(range.variable, value)
        scope = replace(scope, untested=(*scope.untested, *bounds.constraints(value)))
        if position == 0 and count:
            scope = replace(scope, untested=(*scope.untested, scope.resolve(count - 1 - step)))
    return scope
