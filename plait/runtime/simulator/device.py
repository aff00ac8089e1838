"""The `Device` that the simulator is. Work is done by the time that each method returns."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import memmove
from functools import partial
from math import prod

import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.simulator.instructions import Machine
from plait.runtime.simulator.launch import Launch
from plait.runtime.simulator.memory import Heap, borrowed_shadow
from plait.runtime.simulator.native import native
from plait.runtime.simulator.reports import report
from plait.runtime.simulator.traffic import COUNTS, Tally
from plait.support.errors import CallError
from plait.targets import GpuTarget, host
from plait.targets.gpu import Triple
from plait.targets.simulated_code import InstructionSite, SimulatedCode


class Simulator:
    """Its memory is the host's, so all of it is managed. Any number of threads may use it."""

    def __init__(self, code: SimulatedCode, target: GpuTarget) -> None:
        self._code, self._target, self._native, self._heap = code, target, native(), Heap()
        # The checks take most of the time, and no optimisation of their callers would shorten it.
        # Around matrix instructions Python does, and optimising their registers would take minutes.
        sites = (site for kernel in code.instrumentation.values() for site in kernel.sites)
        has_matrices = any(isinstance(site, InstructionSite) and site.updated for site in sites)
        machine_code = jit.generate(code.text, host(), level=0 if has_matrices else 1)
        symbols = [kernel.symbol for kernel in code.kernels.values()]
        self._library = jit.load(machine_code, self._native.symbols, symbols)

    def allocate(self, size: int, stream: int, managed: bool = False) -> int:
        return self._heap.allocate(size)

    def free(self, address: int, stream: int) -> None:
        self._heap.free(address)

    def upload(self, destination: int, source: int, size: int, stream: int) -> None:
        memmove(buffers.address(self._heap.part(destination, size, "copy to")), source, size)

    def download(self, destination: int, source: int, size: int, stream: int) -> None:
        memmove(destination, buffers.address(self._heap.part(source, size, "copy from")), size)

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        part = self._heap.part
        part(destination, size, "copy to")[:] = part(source, size, "copy from")

    def fill(self, destination: int, element: bytes, count: int, stream: int) -> None:
        unit = np.dtype((np.void, len(element)))
        part = self._heap.part(destination, count * len(element), "fill")
        part.view(unit)[:] = np.frombuffer(element, unit)

    def launch(
        self,
        kernel: str,
        grid: Triple,
        block: Triple,
        shared_bytes: int,
        words: Sequence[int],
        stream: int,
    ) -> None:
        """Raises `CallError` at the first fault. Memory is then as the launch left it."""
        if 0 in (*grid, *block):
            return
        compiled, described = self._code.kernels[kernel], self._code.instrumentation[kernel]
        shared_bytes += compiled.shared_bytes
        # A stamp has no room for more threads than a card has.
        if excess := self._target.excess(grid, block, shared_bytes):
            raise CallError(f"cannot launch @{kernel}: {excess}", described.location)
        launch = Launch(kernel, described, grid, block, self._native)
        with borrowed_shadow() as shadow:
            launch.bind(words, shared_bytes, self._heap, shadow)
            tally = Tally(launch) if COUNTS.get() else None
            has_instructions = any(isinstance(site, InstructionSite) for site in described.sites)
            execute = Machine(launch, tally).execute if has_instructions else None
            run = partial(launch.run, self._library[compiled.symbol], execute=execute)
            if tally:
                tally.count(run)
            else:
                run(prod(grid))
            error = report(launch)
            shadow.clock = launch.context.phase
        if error:
            raise error

    def synchronize(self, stream: int) -> None:
        pass
