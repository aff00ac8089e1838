"""Finds the loops of a ragged tile that a thread may run to their full lengths, with no tests.

The extra trips must only fill cells that hold no element, in the thread's own buffers, from cells
that exist. Nothing that counts ever reads what they compute.

unrolled i in 0..min(2001 - 8*t, 8):             unrolled i in 0..8:
  sums[8*t + i] += row[8*t + i] * x       ->       sums[8*t + i] += row[8*t + i] * x
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from plait.nest.affine import Affine, between, negation
from plait.nest.expr import postorder
from plait.nest.storage import coordinates
from plait.nest.tensor_cores.matching import Surroundings, allocation_for
from plait.nest.tree import Access, Alloc, Let, Loop, Node, Range, Stage, walk
from plait.transforms.launches.launch import Launch
from plait.transforms.to_loop.builder import DIVISIONS

_BRANCHLESS = ("math.fma", "math.exp")
"""Of the math ops. LLVM takes a branch on a value that was never written to be unreachable."""
_UNSAFE = {"if", "arith.remf", *DIVISIONS}


class Slack:
    def __init__(self, launch: Launch) -> None:
        self._launch, self._paths = launch, launch.work.paths
        lanes = launch.work.lanes
        self._spread = lanes.spread if lanes else {}
        self._tensorized = {nest.stage for nest in lanes.tensorized.values()} if lanes else set()
        """An instruction reads all of its operands, whatever its loops' bounds."""
        self._known = cache(
            lambda node: Surroundings(self._paths[node], launch.facts, self._is_tile)
        )
        self._is_harmless = cache(self._stays_inside)

    def loosened(self, loop: Loop) -> Loop:
        """Without the ends that it need not test."""
        if loop not in self._paths or not self._is_tile(loop) or not loop.limit_variables:
            return loop
        if not self.is_harmless(loop):
            return loop
        return replace(loop, ranges=tuple(self._loosened(loop, each) for each in loop.ranges))

    def is_harmless(self, root: Node) -> bool:
        """Whether it touches only cells that exist and writes only a thread's own, even on the
        extra trips, and on a thread that has no trip of the loops around it."""
        nodes = [node for node, _ in walk([root])]
        is_plain = all(isinstance(node, Loop | Alloc | Stage) for node in nodes)
        return is_plain and all(map(self._is_harmless, root.stages))

    def _is_tile(self, loop: Loop) -> bool:
        is_spread = not self._spread.keys().isdisjoint(loop.variables)
        return loop.on_threads or loop.kind in ("unroll", "vector") or is_spread

    def _loosened(self, loop: Loop, range: Range) -> Range:
        known = self._known(loop)
        span = known.bounds(range).span(known.facts)
        if not span or span[1] <= 1 or len(range.starts) != 1:
            return range
        value, start = Affine.of(range.variable), range.starts[0]
        kept = (e for e in range.ends if not all(self._is_idle(s, value - e) for s in loop.stages))
        return replace(range, ends=tuple(dict.fromkeys([*kept, start + span[1]])))

    def _is_idle(self, stage: Stage, beyond: Affine) -> bool:
        """Whether the cells that it writes hold no element, where `beyond` is not negative."""
        known = self._known(stage)
        facts = known.facts.assuming([known.resolve(beyond)])

        def is_outside(access: Access) -> bool:
            at = dict(zip(coordinates(len(access.indices)), _indices(stage, access)))
            limits = self._elements(stage, access.buffer)
            return any(facts.proves(negation(known.resolve(c.substitute(at)))) for c in limits)

        return all(is_outside(access) for access in stage.accesses if access.is_write)

    def _elements(self, stage: Stage, buffer: str) -> set[Affine]:
        """Constraints that the coordinates of each written cell meet, while the buffer lasts."""
        alloc = allocation_for(buffer, self._paths[stage])
        assert alloc
        parent, shape = self._paths[alloc][-1], self._launch.program.buffers[buffer].shape
        inside = [node for body in parent.bodies for node, _ in walk(body)]
        moving = {v for node in inside if isinstance(node, Loop) for v in node.variables}
        moving |= {node.symbol for node in inside if isinstance(node, Let)}
        domains = (_domain(each, buffer) for each in parent.stages if buffer in each.writes)
        common = {c for c in set.intersection(*domains) if moving.isdisjoint(c.variables)}
        names = coordinates(len(shape))
        return common | {size - 1 - Affine.of(name) for name, size in zip(names, shape)}

    def _stays_inside(self, stage: Stage) -> bool:
        ops = {expr.op for expr in postorder(stage.expressions)}
        branches = any(op.startswith("math.") and op not in _BRANCHLESS for op in ops)
        if stage in self._tensorized or stage.checks or branches or ops & _UNSAFE:
            return False
        return all(self._is_inside(stage, access) for access in stage.accesses)

    def _is_inside(self, stage: Stage, access: Access) -> bool:
        launch, known = self._launch, self._known(stage)
        alloc = allocation_for(access.buffer, self._paths[stage])
        if alloc is None or alloc.folds or None in (alloc.extents, *access.indices):
            return False
        # A copy has zeros where its source has ended.
        if alloc in launch.shared and (access.is_write or alloc.buffer not in launch.work.copies):
            return False
        places = known.relative([*map(known.resolve, _indices(stage, access))], alloc)
        sizes = map(known.resolve, alloc.extents or ())
        return all(known.facts.proves(c) for at, n in zip(places, sizes) for c in between(0, at, n))


def _indices(stage: Stage, access: Access) -> list[Affine]:
    return [index.substitute(stage.bound_axes) for index in access.indices if index]


def _domain(stage: Stage, buffer: str) -> set[Affine]:
    """A writer's, with a coordinate of the buffer for each axis that is that index by itself."""
    first, *others = (a for a in stage.accesses if a.is_write and a.buffer == buffer)
    places = dict(zip(first.indices, map(Affine.of, coordinates(len(first.indices)))))
    values = {axis: places.get(Affine.of(axis), value) for axis, value in stage.bound_axes.items()}
    return set() if others else {constraint.substitute(values) for constraint in stage.domain}
