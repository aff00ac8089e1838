"""Makes a CPU program's machine code, with LLVM at work on one core and Python on another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from plait.lowering.in_parts import Lowering
from plait.nest.tree import Node, Program
from plait.runtime import jit
from plait.support import collecting
from plait.support.background import prompt_switching
from plait.targets import CpuTarget
from plait.targets.translation import Translation
from plait.transforms.directives import Scheduling


class Generation:
    """Serves one program, once."""

    def __init__(self, target: CpuTarget) -> None:
        self._generator = jit.Generator(target)
        self._lowering = Lowering(target, self._generator.add)

    @contextmanager
    def following(self, scheduling: Scheduling) -> Iterator[None]:
        """Start on each nest as soon as its schedule is finished."""
        scheduling.on_finished = self._ahead
        try:
            with self._generator.abandoned_on_error(), prompt_switching():
                yield
        finally:
            scheduling.on_finished = None

    def _ahead(self, program: Program, nest: Node) -> None:
        delivered = len(self._generator)
        self._lowering.ahead(program, nest)
        if len(self._generator) > delivered:
            # The part's ops are garbage now, and the next part can have their memory.
            collecting.catch_up()

    def finish(
        self, program: Program, timed: bool, meanwhile: Callable[[], object]
    ) -> tuple[Translation, jit.MachineCode]:
        """`meanwhile` runs if there is only LLVM left to wait for."""

        def wait() -> None:
            meanwhile()
            collecting.catch_up()

        with self._generator.abandoned_on_error(), prompt_switching():
            translation = self._lowering.finish(program, timed)
            code = self._generator.finish(translation.text, wait)
        return replace(translation, text=""), code
