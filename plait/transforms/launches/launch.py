"""One launch: its grid, its block, and which of its buffers the threads share."""

from __future__ import annotations

from functools import cached_property
from math import prod
from typing import NamedTuple, cast

from plait.dialects.scalars import numpy_type
from plait.nest.affine import Affine
from plait.nest.copies import Pipeline
from plait.nest.facts import Facts
from plait.nest.storage import static_size, storage_shape
from plait.nest.tensor_cores.matching import Tensorized
from plait.nest.tensor_cores.tiles import ALIGNMENT
from plait.nest.threads import Teamwork, thread_loops
from plait.nest.tree import Alloc, Buffer, If, Let, Loop, Node, Program, Range, Stage, While
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError
from plait.targets.gpu import PRIVATE_BYTES, REGISTERS, VECTOR_BYTES, WARP, GpuTarget, Triple

_TEAM = 256
"""The most threads of a block whose loops are all bound to "threads"."""

_MOST_REGISTERS = 255
_SPARE_REGISTERS = 32
"""What a thread needs beside its buffers, for addresses and values on their way."""


class Digit(NamedTuple):
    """One variable of a loop on threads. It takes up to `extent` values from `start`."""

    range: Range
    start: Affine
    extent: int | None


def axis_of(loop: Loop) -> int:
    return "xyz".index(loop.kind[-1])


def bytes_of(buffer: Buffer, alloc: Alloc) -> int | None:
    size = static_size(storage_shape(buffer, alloc))
    return None if size is None else size * numpy_type(buffer.element).itemsize


def chain_of(loop: Loop) -> list[Loop]:
    """A loop on threads, and those directly inside it that take their turns with it."""
    inner = loop.body[0]
    joins = loop.kind == "threads" and isinstance(inner, Loop) and inner.kind == "threads"
    return [loop, *(chain_of(cast(Loop, inner)) if joins else ())]


class Launch:
    def __init__(self, root: Node, program: Program, facts: Facts, nest: Node) -> None:
        """`facts` hold at the root, and `nest` is the top-level node around it."""
        self.root, self.program, self.facts, self.nest = root, program, facts, nest
        self.work = Teamwork(root, program, facts)
        self.blocks: dict[int, Loop] = {}
        """The loop on each axis of the grid."""
        self._spans: dict[Loop, list[Digit]] = {}
        inside: dict[Node, Facts] = {}
        for node, path in self.work.paths.items():
            here = inside[path[-1]] if path else facts
            inside[node] = node.inside(here) if isinstance(node, Loop) else here
            if isinstance(node, Loop) and node.on_blocks:
                self.blocks[axis_of(node)] = node
            elif isinstance(node, Loop) and node.on_threads:
                self._spans[node] = [_digit(range, here) for range in node.ranges]
        self.is_sequential = not (self.blocks or self._spans or self.work.lanes)

    @property
    def stages(self) -> list[Stage]:
        """Those that the user knows of, if there are any."""
        return [stage for stage in self.root.stages if not stage.internal] or [*self.root.stages]

    def digits_of(self, loop: Loop) -> list[Digit]:
        """Only the first can have no count, and then only in a loop that takes turns."""
        digits = [digit for each in chain_of(loop) for digit in self._spans[each]]
        if any(digit.extent is None for digit in digits[loop.kind == "threads" :]):
            raise ScheduleError(
                f"{loop.name} is bound to {loop.kind}, and has no constant extent",
                self.stages[0].location,
                [note("split it, and bind the inner part")],
            )
        return digits

    def trips(self, loop: Loop) -> int | None:
        counts = [digit.extent for digit in self.digits_of(loop)]
        return None if None in counts else prod(cast(list[int], counts))

    @cached_property
    def block(self) -> Triple:
        sizes = [1, 1, 1]
        for loop in self._spans:
            if loop.kind != "threads":
                sizes[axis_of(loop)] = max(sizes[axis_of(loop)], self.trips(loop) or 1)
        if self.work.lanes:
            if sizes[0] > self.work.lanes.lanes:
                raise ScheduleError(
                    f"thread.x has {sizes[0]} trips, and must be the intrinsic's "
                    f"{self.work.lanes.lanes} lanes",
                    self.stages[0].location,
                )
            sizes[0] = self.work.lanes.lanes
        elif all(loop.kind == "threads" for loop in self._spans) and self._spans:
            most = max(self.trips(loop) or _TEAM for loop in self._spans)
            sizes[0] = min(-(-most // WARP) * WARP, _TEAM)
        return cast(Triple, tuple(sizes))

    @cached_property
    def grid(self) -> tuple[int | None, ...]:
        """None stands for a size that the call decides."""

        def size(loop: Loop) -> int | None:
            if loop.limit_variables:
                return None
            return prod(
                max(min(e.constant for e in r.ends) - max(s.constant for s in r.starts), 0)
                for r in loop.ranges
            )

        return tuple(size(self.blocks[axis]) if axis in self.blocks else 1 for axis in range(3))

    @cached_property
    def tested(self) -> set[str]:
        """The scalars that all the threads read, to decide what they do together."""
        collective, found = self.work.collective, set[str]()
        for node, path in self.work.paths.items():
            # Threads that take a loop's trips in turns do nothing together inside one.
            if any(loop.kind == "threads" for loop in thread_loops(path)):
                continue
            if isinstance(node, Let) and path[-1] in collective:
                found.add(node.source)
            elif isinstance(node, If | While) and node in collective:
                found.add(node.flag)
        return found

    @cached_property
    def shared(self) -> dict[Alloc, tuple[int, ...]]:
        """The buffers in shared memory, each with the axes along which threads have copies of their
        own. The others are private: a single thread uses each copy."""
        work, found = self.work, {}
        for alloc, path in work.paths.items():
            if not isinstance(alloc, Alloc):
                continue
            name, team = alloc.buffer, work.team(alloc)
            users = (stage for stage in path[-1].stages if name in stage.reads | stage.writes)
            if work.lanes and name in work.lanes.fragments:
                continue
            if name in work.common:
                found[alloc] = ()
            elif (
                self.program.buffers[name].shared
                or name in self.tested
                or any(work.team(user) != team for user in users)
            ):
                found[alloc] = tuple(map(axis_of, team))
        return found

    def overlapped(self, pipeline: Pipeline) -> Tensorized | None:
        """The nest whose instructions go on running while the next trip starts, if it is all that
        a trip does, and needs no registers but the accumulators."""
        lanes, rest = self.work.lanes, pipeline.rest
        nest = lanes.tensorized.get(rest[0]) if lanes and len(rest) == 1 else None
        if nest is None or nest.intrinsic.completion == "immediate":
            return None
        moved = (variable for index in nest.corner(nest.uses[0]) for variable in index.variables)
        by_descriptor = all(use.operand.spreads is None for use in nest.uses[1:])
        return nest if by_descriptor and pipeline.loop.variables[0] not in moved else None

    def slots(self, pipeline: Pipeline) -> int:
        """How many trips have their caches in shared memory at once."""
        return pipeline.loop.depth + 1 + bool(self.overlapped(pipeline))

    def cells(self, alloc: Alloc) -> tuple[int | None, int]:
        """The elements of one copy of a buffer, and how many copies a block or a thread has."""
        work, name = self.work, alloc.buffer
        if work.lanes and name in work.lanes.fragments:
            return prod(work.lanes.fragments[name].own_extents), 1
        size = static_size(storage_shape(self.program.buffers[name], alloc))
        copies = prod(self.block[axis] for axis in self.shared.get(alloc, ()))
        for pipeline in (each for each in work.pipelines.values() if alloc in each.fills):
            copies *= self.slots(pipeline)
        return work.tiles[name].size if name in work.tiles else size, copies

    def memory(self) -> tuple[int, int]:
        """The bytes of its buffers: those of a block in shared memory, and a thread's own."""
        # A pipeline may need an mbarrier of 8 bytes for each slot.
        shared = sum(-(-self.slots(each) // 2) * 16 for each in self.work.pipelines.values())
        private = 0
        for alloc in (node for node in self.work.paths if isinstance(node, Alloc)):
            size, copies = self.cells(alloc)
            if size is None:
                raise ScheduleError(
                    f"{alloc.buffer} is allocated inside a launch, and has no constant size",
                    self.stages[0].location,
                    [note("split the loops that run over it, and place it in the outer part")],
                )
            size *= copies * numpy_type(self.program.buffers[alloc.buffer].element).itemsize
            size += ALIGNMENT * (alloc.buffer in self.work.tiles)
            if alloc in self.shared:
                shared += -(-size // VECTOR_BYTES) * VECTOR_BYTES
            else:
                private += size
        return shared, private

    def just_fits_twice(self, target: GpuTarget) -> bool:
        """Whether two blocks of a pipelined launch share a multiprocessor only if the assembler is
        frugal with registers. One then computes while the other waits."""
        (shared, private), lanes = self.memory(), self.work.lanes
        words = private // 4
        if lanes:
            # The other fragments take the places of the sums, but for factors in registers.
            nests = lanes.tensorized.values()
            words = sum(prod(lanes.fragments[nest.uses[0].buffer].own_extents) for nest in nests)
            words += _SPARE_REGISTERS * any(nest.uses[-1].operand.spreads for nest in nests)
        most = REGISTERS // (2 * WARP * -(-prod(self.block) // WARP))
        is_tight = most // 2 < words + _SPARE_REGISTERS <= most <= _MOST_REGISTERS
        return bool(self.work.pipelines) and is_tight and 2 * shared < target.shared_bytes

    def require_within(self, target: GpuTarget) -> None:
        shared, private = self.memory()
        excess = target.excess(cast(Triple, tuple(n or 1 for n in self.grid)), self.block, shared)
        if private > PRIVATE_BYTES:
            excess = f"a thread needs {private:,} bytes, and the limit is {PRIVATE_BYTES:,}"
        for nest in self.work.lanes.tensorized.values() if self.work.lanes else ():
            if not target.has(needed := nest.intrinsic.architecture):
                excess = f"{nest.intrinsic.name} needs {needed}, and the target is "
                excess += target.architecture
        if excess:
            last = self.stages[-1]
            notes = [
                note(f"{each.loop.name} is pipelined, and keeps {self.slots(each)} trips' caches")
                for each in self.work.pipelines.values()
                if shared > target.shared_bytes
            ]
            raise ScheduleError(f"cannot launch {last.name}: {excess}", last.location, notes)


def _digit(range: Range, facts: Facts) -> Digit:
    span = range.bounds.span(facts)
    return Digit(range, span[0], max(span[1], 1)) if span else Digit(range, range.starts[0], None)
