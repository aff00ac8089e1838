"""Binds the loops of a nest that has to keep its shape: explicit loops, or a user's schedule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from plait.analysis.checker.dependences import carried
from plait.autoschedule.gpu.writer import THREADS, GpuWriter, share
from plait.autoschedule.survey import ASSUMED_SIZE, Survey
from plait.nest.threads import holds_blocks, holds_bound_loops, thread_loops
from plait.nest.tree import Attached, Body, Loop, Node, Parent, walk
from plait.targets.gpu import WARP
from plait.transforms.derive import derive, derive_node
from plait.transforms.directives.lookup import placed_stages

_WORTH_A_LAUNCH = 8192
"""Independent points from which a launch in each trip of a loop beats one block that loops."""

_LONG_VECTOR = 16


class _Facts(NamedTuple):
    name: str
    trips: int
    is_free: bool
    """Whether it can be bound."""


Chain = list[Loop]
"""Loops that can be bound, each the whole body of the one before."""


def complete(write: GpuWriter, name: str) -> None:
    """For the nest of a stage."""
    for loop, facts in _survey(write, name).items():
        if loop.kind == "vector" and facts.trips > _LONG_VECTOR and len(loop.ranges) == 1:
            write.attempt(write, "split", facts.name, write.target.lanes("f32"))
    _Completion(write, name).visit((write.program.nests[name],))


def _survey(write: GpuWriter, stage: str) -> dict[Loop, _Facts]:
    program, found = write.program, {}
    root = program.nests[stage]
    dependent = {
        node.variables
        for nest in derive_node(root, program)
        for node, _ in walk([nest])
        if isinstance(node, Loop) and node.kind in ("serial", "parallel")
        if carried(derive(program), nest, node)
    }
    for placed in sorted(placed_stages([root]), key=lambda placed: placed.stage.internal):
        is_shared = any(program.buffers[name].shared for name in placed.stage.writes)
        for loop in (loop for loop in placed.loops if loop not in found):
            is_plain = loop.kind in ("serial", "parallel") and not (any(loop.peeled) or is_shared)
            is_free = is_plain and loop.variables not in dependent
            found[loop] = _Facts(placed.name_of(loop), write.trips(placed.name_of(loop)), is_free)
    return found


class _Completion:
    def __init__(self, write: GpuWriter, stage: str) -> None:
        self.write, self.stage, self.facts = write, stage, _survey(write, stage)

    def visit(self, body: Body) -> None:
        """For nodes that are outside any launch."""
        for node in body:
            if not isinstance(node, Parent):
                continue
            if not holds_bound_loops(node):
                self._unbound(node)
            elif isinstance(node, Loop) and node.on_blocks:
                if not thread_loops(inner for inner, _ in walk([node])):
                    self._try(node, self._in_blocks, [], list(self._chains(node.body)))
            elif holds_blocks(node) and not (isinstance(node, Loop) and node.is_bound):
                self._descend(node)

    def _descend(self, node: Parent) -> None:
        for body in node.bodies:
            self.visit(body)

    def _unbound(self, node: Parent) -> None:
        chain = self._chain(node)
        below = chain[-1].body if chain else tuple(n for body in node.bodies for n in body)
        inner, trips = list(self._chains(below)), self._trips(chain)
        most, enough = max(map(self._trips, inner), default=0), self.write.target.multiprocessors
        if most >= _WORTH_A_LAUNCH and trips < enough // 4:
            self._descend(node)
            return
        plans = []
        if most >= WARP // 4 and (trips <= 1 or (most >= WARP and trips < THREADS * enough)):
            plans.append((self._in_blocks, chain, inner))
        if chain:
            plans += [(self._spread, chain), (self._in_blocks, chain, [])]
        if not any(self._try(node, *plan) for plan in plans) and inner:
            self._descend(node)

    def _try(self, node: Node, plan: Callable[..., None], *arguments: object) -> bool:
        def write() -> None:
            plan(*arguments)
            self.write.require_modest(self.stage, self.write.target.shared_bytes)

        return self.write.attempt(write, about=node.stages, failure="a mapping was refused")

    def _chain(self, node: Node) -> Chain:
        if not (isinstance(node, Loop) and node in self.facts and self.facts[node].is_free):
            return []
        goes_on = len(node.body) == 1 and not node.prefetches
        return [node, *(self._chain(node.body[0]) if goes_on else ())]

    def _chains(self, body: Body) -> Iterator[Chain]:
        """The outermost ones that make more than one trip."""
        for node in body:
            chain = self._chain(node)
            if self._trips(chain) > 1:
                yield chain
            elif isinstance(node, Parent) and not (
                isinstance(node, Loop) and node.kind == "vector"
            ):
                for inner in node.bodies:
                    yield from self._chains(inner)

    def _trips(self, chain: Chain) -> int:
        return prod(self.facts[loop].trips for loop in chain)

    def _names(self, loops: Sequence[Loop]) -> list[str]:
        return [self.facts[loop].name for loop in loops]

    def _in_blocks(self, chain: Chain, inner: Sequence[Chain]) -> None:
        """A block for each trip of a chain, whose threads share each of the inner ones."""
        if chain:
            self.write.bind(self._names(chain), "block.x")
        for own in inner:
            start = max(n for n, loop in enumerate(own) if not n or not self._is_static(loop))
            for name in self._names(own[start:]):
                self.write("bind", name, "threads")

    def _is_static(self, loop: Loop) -> bool:
        return self.facts[loop].trips != ASSUMED_SIZE

    def _spread(self, chain: Chain) -> None:
        """A thread for each trip."""
        write, names = self.write, self._names(chain)
        nearest = min(reversed(chain), key=self._stride)
        if nearest is not chain[-1] and all(not isinstance(n, Attached) for n in chain[-1].body):
            chain = [*(loop for loop in chain if loop is not nearest), nearest]
            names = self._names(chain)
            write("reorder", *names)
        room = self._trips(chain) // (2 * write.target.multiprocessors)
        room, threads = min(max(room // WARP * WARP, 2 * WARP), THREADS), []
        for loop in reversed(chain):
            trips = self.facts[loop].trips
            if self._is_static(loop) and trips <= room:
                threads.insert(0, names.pop())
                room //= max(trips, 1)
                continue
            if room > 1:
                size = share(trips if self._is_static(loop) else None, room, 8)
                names[-1], inner = write("split", names[-1], size)
                threads.insert(0, inner)
            break
        if names:
            write.bind(names, "block.x")
        write.bind(threads, "thread.x")

    def _stride(self, loop: Loop) -> float:
        """How far apart the accesses of neighbouring trips are, on the whole."""
        total = 0.0 if self.facts[loop].trips >= WARP // 4 else float("inf")
        for stage in loop.stages:
            survey = Survey(stage, self.write.program)
            axes = [
                a for a, value in stage.bound_axes.items() if loop.variables[-1] in value.variables
            ]
            total += sum(min(survey.stride(a, axis), WARP) for a in stage.accesses for axis in axes)
        return total
