"""The two things that a kernel is made from: a scheduled program, or a hand-written GPU program."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from plait.api.artifact import Report, Sizes
from plait.api.generation import Generation
from plait.dialects.scalars import numpy_type
from plait.dialects.syntax.printer import print_inline, print_module
from plait.lowering import to_gpu, to_scf
from plait.lowering.distribute import distribute_parallel
from plait.lowering.gpu import lower_written
from plait.lowering.load_time import phases
from plait.lowering.plan_memory import plan_memory
from plait.nest.listing import listing
from plait.nest.storage import storage_shape
from plait.nest.tree import Alloc, Parent, Port, Program, walk
from plait.runtime import jit
from plait.support.arguments import Parameter
from plait.support.diagnostics import note
from plait.support.errors import PlaitError, TargetError
from plait.targets import CpuTarget, GpuTarget, Target
from plait.targets.translation import Translation
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling


class Scheduled:
    def __init__(
        self, scheduling: Scheduling, target: Target, begun: Generation | None = None
    ) -> None:
        self.scheduling, self.target, self._begun = scheduling, target, begun
        self.program = program = derive(scheduling.program)
        self.name = program.name
        self._schedule: str | None = None
        self.parameters = _parameters(program, program.arguments)
        self.results = _parameters(program, program.results)
        writes = frozenset[str]().union(*(node.writes for node in program.body))
        self.written = [n for n, port in enumerate(program.arguments) if port.buffer in writes]
        self.is_stateful = any(buffer.role == "global" for buffer in program.buffers.values())

    def lowered(self) -> ModuleOp:
        """The last MLIR level."""
        if isinstance(self.target, GpuTarget):
            module = to_gpu.lower(self.program, self.target)
        else:
            module = to_scf.lower(self.program, self.target)
            distribute_parallel(module, self.target.cores)
        plan_memory(module)
        return module

    def machine_code(self, timed: bool = False) -> tuple[Translation, jit.MachineCode]:
        """For a CPU."""
        assert isinstance(self.target, CpuTarget)
        generation, self._begun = self._begun or Generation(self.target), None
        return generation.finish(self.program, timed, meanwhile=self.schedule)

    def text(self) -> str:
        return print_module(self.lowered())

    def schedule(self) -> str:
        if self._schedule is None:
            self._schedule = schedule_text(self.scheduling)
        return self._schedule

    def loops(self) -> str:
        return listing(self.program)

    def report(self) -> Report:
        program, each_call = self.program, phases(self.program).each_call
        hidden = {name for stage in program.stages if stage.internal for name in stage.writes}
        buffers = {
            node.buffer: tuple(
                size.value for size in storage_shape(program.buffers[node.buffer], node)
            )
            for node, _ in walk(program.body)
            if isinstance(node, Alloc) and node.buffer not in hidden
        }
        if isinstance(self.target, GpuTarget):
            launches = to_gpu.plan_of(program).launches.values()
            made = (each for each in launches if each.nest in each_call and 0 not in each.grid)
            grids: list[tuple[Sizes, Sizes]] = [(each.grid, each.block) for each in made]
            return Report(len(grids), grids, buffers, list(program.reordered))
        nests = [node for node in each_call if isinstance(node, Parent)]
        count = sum(any(not s.internal and s.role != "init" for s in n.stages) for n in nests)
        return Report(count, [], buffers, list(program.reordered))


def schedule_text(scheduling: Scheduling) -> str:
    return "".join(f"{print_inline(each.to_op())}\n" for each in scheduling.written())


def _parameters(program: Program, ports: Sequence[Port]) -> list[Parameter]:
    buffers = [program.buffers[port.buffer] for port in ports]
    elements = [port.fixed or buffer.element for port, buffer in zip(ports, buffers)]
    return [
        Parameter(b.name, port.kind, element, numpy_type(element), tuple(s.value for s in b.shape))
        for port, b, element in zip(ports, buffers, elements)
    ]


class HandWritten:
    def __init__(self, module: ModuleOp, entry: str, target: Target) -> None:
        """The module is used up."""
        if not isinstance(target, GpuTarget):
            message = f"@{entry} is written in the gpu dialect, and cannot be compiled for a CPU"
            raise TargetError(message, notes=[note('use the target "cuda" or "cuda-sim"')])
        self._module, self.name, self.target = module, entry, target
        variables = (op for op in module.ops if op.name == "memref.global")
        self.is_stateful = any("constant" not in op.properties for op in variables)
        found = lower_written(module, entry)
        self.parameters, self.results, self.written = found.parameters, found.results, found.written
        self._grids = list(found.grids)

    def lowered(self) -> ModuleOp:
        return self._module

    def text(self) -> str:
        return print_module(self.lowered())

    def schedule(self) -> str:
        return ""

    def loops(self) -> str:
        raise PlaitError(f"@{self.name} is written in the gpu dialect, and has no scheduled loops")

    def report(self) -> Report:
        return Report(len(self._grids), self._grids, {}, [])


Plan = Scheduled | HandWritten
