"""Emits what one thread does by itself, and gives a launch's buffers their storage."""

from __future__ import annotations

from dataclasses import replace

from plait.lowering.to_gpu.code import IDS, KernelCode
from plait.lowering.to_gpu.folds import Block
from plait.lowering.to_gpu.tiles import allocate_tile
from plait.lowering.to_scf.loops import Nests
from plait.lowering.to_scf.memory import allocate
from plait.lowering.to_scf.scope import Scope, Storage
from plait.nest.affine import Affine
from plait.nest.storage import coordinates, storage_shape
from plait.nest.tree import Alloc, Body, Loop
from plait.targets import GpuTarget
from plait.transforms.launches.launch import Launch
from plait.transforms.launches.slack import Slack


class ThreadNests(Nests):
    code: KernelCode

    def __init__(self, code: KernelCode, launch: Launch, target: GpuTarget, slack: Slack) -> None:
        super().__init__(code, launch.program, target)
        self.launch, self.card, self.slack = launch, target, slack
        ids = [Affine.of(name) if n > 1 else Affine(0) for name, n in zip(IDS, launch.block)]
        self.threads = Block(ids, launch.block)

    def may_version_on(self, test: Affine) -> bool:
        """A warp whose threads disagree would run both versions."""
        return super().may_version_on(test) and test.variables.isdisjoint(IDS)

    def ranges(self, loop: Loop, depth: int, scope: Scope) -> None:
        super().ranges(self.slack.loosened(loop), depth, scope)

    def parallel(self, loop: Loop, scope: Scope) -> None:
        self.ranges(loop, 0, scope)

    def allocation(
        self, alloc: Alloc, scope: Scope, body: Body = (), may_stack: bool = False
    ) -> Storage:
        buffer, work = self.program.buffers[alloc.buffer], self.launch.work
        if work.lanes and (fragment := work.lanes.fragments.get(buffer.name)):
            shape = tuple(map(Affine, fragment.own_extents))
            layout = fragment.layout([*map(Affine.of, coordinates(len(shape)))])
            memory = allocate(self.code, scope, buffer.element, shape, may_stack=True)
            return Storage(replace(buffer, layout=layout), memory, shape, alloc.origin)
        if alloc not in self.launch.shared or scope.lanes:
            return super().allocation(alloc, scope, body, may_stack=True)
        size, copies = self.launch.cells(alloc)
        cells = (size or 0) * copies
        if buffer.name in work.tiles:
            memory = allocate_tile(self.code, scope, alloc, buffer.element, cells)
        else:
            memory = self.code.shared(alloc, buffer.name, buffer.element, cells)
        shape, slot = storage_shape(buffer, alloc), self.threads.number(self.launch.shared[alloc])
        return Storage(buffer, memory, shape, alloc.origin, alloc.folds, slot=slot, contended=True)
