"""Emits a pipelined loop, whose shared caches have a slot for each trip that is under way.

start the loads of the first `depth` trips
for each trip:
  wait for its loads, and meet at a barrier:   the oldest slot is then free
  start the loads of the trip `depth` later, into that slot
  the rest of the body
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from xdsl.ir import SSAValue

from plait.lowering.to_gpu.boxes import Box, box_of, load_box
from plait.lowering.to_gpu.fills import (
    COMMIT,
    PROXY_FENCE,
    Filling,
    is_asynchronous,
    wait_for_copies,
)
from plait.lowering.to_gpu.lanes import LaneNests
from plait.lowering.to_gpu.threads import ThreadNests
from plait.lowering.to_scf.partition import tested_atoms
from plait.lowering.to_scf.scope import Emit, Scope, up_to
from plait.lowering.to_scf.statements import guarded
from plait.nest.affine import Affine
from plait.nest.copies import Pipeline
from plait.nest.projection import Bounds

_INIT = "mbarrier.init.shared::cta.b64 [{$r0}], 1;"
_INVALIDATE = "mbarrier.inval.shared::cta.b64 [{$r0}];"
_EXPECT = "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{$r0}], {$r1};"
_WAIT = (
    "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [{$r0}], {$r1}; "
    "@!done bra again; }"
)


class PipelinedLoop:
    def __init__(self, nests: ThreadNests, lanes: LaneNests, pipeline: Pipeline) -> None:
        """`nests` emits collective nodes."""
        self._nests, self._code, self._lanes = nests, nests.code, lanes
        self._pipeline, self._work = pipeline, nests.launch.work
        self._slots, self._depth = nests.launch.slots(pipeline), pipeline.loop.depth
        [self._range] = pipeline.loop.ranges
        self._slot = f"{self._range.variable}/slot"
        self._boxes: dict[str, Box] = {}

    def emit(self, scope: Scope) -> None:
        nests, scope, fills = self._nests, scope.nested(), self._pipeline.fills
        for alloc in fills:
            scope = scope.holding(nests.allocation(alloc, scope))
        any_trip = scope.counting(self._range.variable, scope.bounds(self._range))
        for name in (alloc.buffer for alloc in fills if alloc.buffer in self._work.copies):
            if box := box_of(nests, self._work.copies[name], any_trip):
                self._boxes[name] = box
        if self._boxes:
            self._on_each_barrier(_INIT, scope)
            self._code.ptx(PROXY_FENCE)
            self._code.op("gpu.barrier")
        first, ahead = f"{self._range.variable}/first", up_to(self._depth)
        nests.serial(first, ahead, scope, partial(self._start, Affine.of(first)))
        ([start], ends), trip = scope.bounds(self._range), f"{self._range.variable}/trip"
        trips = Bounds((Affine(0),), tuple(end - start for end in ends))
        nests.serial(trip, trips, scope, partial(self._trip, Affine.of(trip)))
        if nest := nests.launch.overlapped(self._pipeline):
            self._lanes.finish(nest, scope)
        if self._boxes:
            self._code.op("gpu.barrier")
            self._on_each_barrier(_INVALIDATE, scope)

    @property
    def _ends_raggedly(self) -> bool:
        """Whether the last trip needs code of its own, to spare the others its tests. An
        intrinsic makes none: its tiles end in zeros."""
        tensorized = self._work.lanes.tensorized if self._work.lanes else {}
        others = (node for node in self._pipeline.rest if node not in tensorized)
        return self._range.variable in tested_atoms(others)

    @property
    def _has_copies(self) -> bool:
        """Whether any cache may be filled by `cp.async`."""
        names = {alloc.buffer for alloc in self._pipeline.fills} - self._boxes.keys()
        return is_asynchronous(self._nests) and not names.isdisjoint(self._work.copies)

    def _crosses_proxies(self, name: str) -> bool:
        """Whether the threads fill what `wgmma` reads, or read what TMA is about to overwrite."""
        tiles, lanes = self._work.tiles, self._work.lanes
        if name not in self._boxes:
            return name in tiles and tiles[name].has_descriptors
        by_descriptor = {
            nest.stage
            for nest in (lanes.tensorized.values() if lanes else ())
            if all(use.operand.spreads is None for use in nest.uses if use.buffer == name)
        }
        return any(name in s.reads and s not in by_descriptor for s in self._pipeline.loop.stages)

    def _in(self, trip: Affine, scope: Scope) -> Scope:
        [start] = scope.bounds(self._range).starts
        scope = scope.nested().defining(self._range.variable, start + trip)
        # As a quotient in each address, the slot would cost a counter of 64 bits for each.
        code, name = self._code, self._slot
        operands = code.affine(scope.resolve(trip), scope), code.number(self._slots)
        scope.values[Affine.of(name)] = code.apply("arith.remui", operands, "index")
        scope, slot = scope.counting(name, up_to(self._slots)), (Affine.of(name), self._slots)
        for alloc in self._pipeline.fills:
            scope = scope.holding(replace(scope.storage[alloc.buffer], slot=slot))
        return scope

    def _trip(self, trip: Affine, scope: Scope) -> None:
        code = self._code
        if self._has_copies:
            code.ptx(wait_for_copies(self._depth - 1))
        if any(self._crosses_proxies(alloc.buffer) for alloc in self._pipeline.fills):
            code.ptx(PROXY_FENCE)
        code.op("gpu.barrier")
        self._start(trip + self._depth, scope)
        scope = self._in(trip, scope)
        if self._boxes:
            parity = code.affine(scope.resolve(trip // self._slots % 2), scope)
            parity = code.apply("arith.index_cast", [parity], "i32")
            code.ptx(_WAIT, [self._barrier(Affine.of(self._slot), scope), parity])
        # After the loop, the last trip's work would sink into the branches that store its results.
        ([start], ends), rest = scope.bounds(self._range), self._pipeline.rest
        goes_on = [end - start - trip - 2 for end in ends] if self._ends_raggedly else []
        self._nests.either(goes_on, rest, rest, scope, self._nests.body)

    def _start(self, trip: Affine, scope: Scope) -> None:
        """A trip past the last still has its group of copies, so that each wait counts alike."""
        [start], ends = scope.bounds(self._range)
        exists = [end - start - trip - 1 for end in ends]
        guarded(self._code, replace(scope, untested=()), exists, partial(self._load, trip))
        if self._has_copies:
            self._code.ptx(COMMIT)

    def _load(self, trip: Affine, scope: Scope) -> None:
        code, nests, scope = self._code, self._nests, self._in(trip, scope)

        def load_boxes(scope: Scope) -> None:
            barrier = self._barrier(Affine.of(self._slot), scope)
            size = sum(box.bytes for box in self._boxes.values())
            code.ptx(_EXPECT, [barrier, code.number(size, "i32")])
            for box in self._boxes.values():
                load_box(nests, box, barrier, scope)

        if self._boxes:
            self._on_one_thread(load_boxes, scope)
        for alloc, fill in self._pipeline.fills.items():
            if alloc.buffer not in self._work.copies:
                nests.body((fill,), scope)
            elif alloc.buffer not in self._boxes:
                Filling(nests, self._work.copies[alloc.buffer]).emit(scope)

    def _barrier(self, slot: Affine, scope: Scope) -> SSAValue:
        code, loop = self._code, self._pipeline.loop
        memory = code.shared(loop, f"{loop.stages[-1].name}_arrivals", "i64", self._slots)
        return code.address(memory, code.affine(slot, scope))

    def _on_each_barrier(self, instruction: str, scope: Scope) -> None:
        def emit(scope: Scope) -> None:
            for slot in range(self._slots):
                self._code.ptx(instruction, [self._barrier(Affine(slot), scope)])

        self._on_one_thread(emit, scope)

    def _on_one_thread(self, emit: Emit, scope: Scope) -> None:
        guarded(self._code, scope, [-self._nests.threads.number(range(3))[0]], emit)
