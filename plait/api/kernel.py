"""`compile` and `interpret`. The whole path from a source to machine code reads in this file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from plait import interpreter
from plait.api.schedule import Schedule
from plait.api.sources import Source, read, scheduling_of
from plait.autoschedule import complete_schedule
from plait.dialects.module import Module, print_module
from plait.dialects.scalars import numpy_type
from plait.dialects.syntax.printer import print_inline
from plait.lowering.distribute import distribute_parallel
from plait.lowering.llvm import translate
from plait.lowering.load_time import phases
from plait.lowering.plan_memory import plan_memory
from plait.lowering.to_scf import lower
from plait.nest.listing import listing
from plait.nest.storage import storage_shape
from plait.nest.tree import Alloc, Parent, Port, Program, walk
from plait.runtime import Executable
from plait.support.arguments import Parameter
from plait.support.errors import PlaitError, TargetError
from plait.targets import CpuTarget, resolve
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling


def compile(
    source: Source | Schedule,
    entry: str = "main",
    target: str = "cpu",
    numerics: str | None = None,
    auto: bool = True,
    threads: int | None = None,
) -> Kernel:
    """Compile a function. With `auto`, whatever its schedule leaves open is scheduled too."""
    return Kernel(*scheduled(source, entry, target, numerics, auto, threads))


def scheduled(
    source: Source | Schedule,
    entry: str,
    target: str,
    numerics: str | None,
    auto: bool,
    threads: int | None,
) -> tuple[Scheduling, CpuTarget]:
    """The first half of `compile`, which makes every choice and no code."""
    machine = resolve(target, threads)
    if isinstance(source, Schedule):
        scheduling = Schedule(source, numerics=numerics)._scheduling
    else:
        scheduling = scheduling_of(read(source, private=True), entry, numerics)
    if auto:
        complete_schedule(scheduling, machine)
    return scheduling, machine


def interpret(source: Source | Schedule, entry: str = "main") -> Callable[..., Any]:
    """The function as the NumPy reference runs it, which no schedule affects."""
    if isinstance(source, Schedule):
        return interpreter.interpret(source._module, source._scheduling.program.name)
    return interpreter.interpret(read(source, private=True), entry)


@dataclass(frozen=True)
class Report:
    launches: int
    """The top-level loop nests that each call runs."""
    grids: list[tuple[tuple[int, int, int], tuple[int, int, int]]]
    """Each GPU launch's grid and block. A CPU kernel has none."""
    buffers: Mapping[str, tuple[int | None, ...]]
    """The allocated shape of each intermediate that is not inlined. None is a dynamic size."""
    reordered: list[str]
    """The stages whose float reductions were reordered."""


def lowered(program: Program, target: CpuTarget) -> Module:
    """A derived program at the last MLIR level."""
    module = lower(program, target)
    distribute_parallel(module, target.cores)
    plan_memory(module)
    return module


def schedule_text(scheduling: Scheduling) -> str:
    return "".join(f"{print_inline(each.to_op())}\n" for each in scheduling.written())


class Kernel:
    """A compiled function. Any number of threads may call it at once."""

    def __init__(self, scheduling: Scheduling, target: CpuTarget) -> None:
        self._scheduling, self._target = scheduling, target
        self._program = program = derive(scheduling.program)
        self.parameters = _parameters(program, program.arguments)
        self.results = _parameters(program, program.results)
        writes = frozenset[str]().union(*(node.writes for node in program.body))
        written = [n for n, port in enumerate(program.arguments) if port.buffer in writes]
        self.written = tuple(written)
        """The positions of the memref arguments that a call may update."""
        translation = translate(lowered(program, target), program.name, target)
        self._executable = Executable(translation, target, self.parameters, self.results, written)

    def __call__(self, *args: Any, out: Any = None) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in."""
        return self._executable(*args, out=out)

    def source(self, level: str = "mlir") -> str:
        """The code as "mlir" (the last level, in upstream's dialects), "llvm" or "asm"."""
        if level == "mlir":
            return print_module(lowered(self._program, self._target))
        if level == "llvm":
            return self._executable.llvm()
        if level == "asm":
            return self._executable.assembly()
        if level == "ptx":
            raise TargetError("a kernel for a CPU has no PTX")
        raise PlaitError(f'a kernel\'s source is "mlir", "llvm" or "asm", and not {level!r}')

    @property
    def schedule(self) -> str:
        """Every directive, the automatic ones too, as text that `Schedule.apply` takes."""
        return schedule_text(self._scheduling)

    @property
    def loops(self) -> str:
        """The loop nest that the whole schedule gives, as `print(Schedule)` shows one."""
        return listing(self._program)

    @cached_property
    def report(self) -> Report:
        program = self._program
        hidden = {name for stage in program.stages if stage.internal for name in stage.writes}
        buffers = {
            node.buffer: tuple(
                size.value for size in storage_shape(program.buffers[node.buffer], node)
            )
            for node, _ in walk(program.body)
            if isinstance(node, Alloc) and node.buffer not in hidden
        }
        nests = [node for node in phases(program).each_call if isinstance(node, Parent)]
        launches = sum(any(not s.internal and s.role != "init" for s in n.stages) for n in nests)
        return Report(launches, [], buffers, list(program.reordered))


def _parameters(program: Program, ports: Sequence[Port]) -> list[Parameter]:
    buffers = [program.buffers[port.buffer] for port in ports]
    elements = [port.fixed or buffer.element for port, buffer in zip(ports, buffers)]
    return [
        Parameter(b.name, port.kind, element, numpy_type(element), tuple(s.value for s in b.shape))
        for port, b, element in zip(ports, buffers, elements)
    ]
