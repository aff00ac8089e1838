"""`compile` and `interpret`. The whole path from a source to machine code reads in this file."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from plait import interpreter
from plait.api.programs import HandWritten, Report, Scheduled
from plait.api.schedule import Schedule
from plait.api.sources import Source, read, scheduling_of
from plait.autoschedule import complete_schedule
from plait.dialects.module import print_module
from plait.lowering.gpu import is_gpu_program
from plait.lowering.llvm import nvptx, simulated, translate
from plait.runtime import Executable, ptx
from plait.runtime.cuda import Card, present_target
from plait.runtime.gpu_executable import GpuExecutable
from plait.runtime.simulator import Simulator
from plait.support.errors import CallError, PlaitError, TargetError
from plait.targets import CpuTarget, GpuTarget, host, resolve
from plait.transforms.launches.consent import require_consent


def compile(
    source: Source | Schedule,
    entry: str = "main",
    target: str = "cpu",
    numerics: str | None = None,
    auto: bool = True,
    threads: int | None = None,
) -> Kernel:
    """Compile a function. With `auto`, whatever its schedule leaves open is scheduled too."""
    return Kernel(planned(source, entry, target, numerics, auto, threads))


def planned(
    source: Source | Schedule,
    entry: str,
    target: str,
    numerics: str | None,
    auto: bool,
    threads: int | None,
) -> Scheduled | HandWritten:
    """The first half of `compile`, which makes every choice and no code."""
    machine = present_target() if (target, threads) == ("cuda", None) else resolve(target, threads)
    if isinstance(source, Schedule):
        scheduling = Schedule(source, numerics=numerics)._scheduling
    else:
        module = read(source, private=True)
        if is_gpu_program(module, entry):
            return HandWritten(module, entry, machine)
        scheduling = scheduling_of(module, entry, numerics)
    if auto:
        complete_schedule(scheduling, machine)
    elif isinstance(machine, GpuTarget):
        require_consent(scheduling)
    return Scheduled(scheduling, machine)


def interpret(source: Source | Schedule, entry: str = "main") -> Callable[..., Any]:
    """The function as the NumPy reference runs it, which no schedule affects."""
    if isinstance(source, Schedule):
        return interpreter.interpret(source._module, source._scheduling.program.name)
    return interpreter.interpret(read(source, private=True), entry)


class Kernel:
    """A compiled function. Any number of threads may call it at once."""

    def __init__(self, plan: Scheduled | HandWritten) -> None:
        self._plan = plan
        self.parameters, self.results = plan.parameters, plan.results
        self.written = tuple(plan.written)
        """The positions of the memref arguments that a call may update."""
        module, target = plan.lowered(), plan.target
        signature = self.parameters, self.results, self.written
        if isinstance(target, CpuTarget):
            self._executable = Executable(translate(module, plan.name, target), target, *signature)
            return
        if target.simulated:
            code = simulated.translate_kernels(module, target)
            device = partial(Simulator, code, target)
        else:
            code = nvptx.translate_kernels(module, target)
            self._for_card = ptx.optimize(code.text, target)
            device = partial(Card, self._for_card.ptx, code, target)
        calls = translate(module, plan.name, host())
        self._executable = GpuExecutable(calls, code, target, device, *signature)

    def __call__(self, *args: Any, out: Any = None, stream: Any = None) -> Any:
        """One array, a tuple of them, or None. `out` has an array for each result to go in, and
        `stream` is the CUDA stream to run on."""
        if isinstance(self._executable, GpuExecutable):
            return self._executable(*args, out=out, stream=stream)
        if stream is not None:
            raise CallError("a kernel for a CPU takes no stream")
        return self._executable.call(args, out)

    def source(self, level: str = "mlir") -> str:
        """The code as "mlir" (the last level, in upstream's dialects), "llvm", and "asm" for a CPU
        or "ptx" for a GPU."""
        executable = self._executable
        match level, executable:
            case "mlir", _:
                return print_module(self._plan.lowered())
            case "llvm", Executable():
                return executable.llvm()
            case "asm", Executable():
                return executable.assembly()
            case "ptx", Executable():
                raise TargetError("a kernel for a CPU has no PTX")
            case "llvm", _:
                return self._for_card.llvm
            case "ptx" | "asm", _:
                return self._for_card.ptx
        levels = '"mlir", "llvm", "asm" or "ptx"'
        raise PlaitError(f"a kernel's source is {levels}, and not {level!r}")

    @cached_property
    def _for_card(self) -> ptx.Optimized:
        """A simulated kernel has no use for this until it is asked."""
        target = self._plan.target
        assert isinstance(target, GpuTarget)
        return ptx.optimize(nvptx.translate_kernels(self._plan.lowered(), target).text, target)

    @property
    def schedule(self) -> str:
        """Every directive, the automatic ones too, as text that `Schedule.apply` takes."""
        return self._plan.schedule()

    @property
    def loops(self) -> str:
        """The loop nest that the whole schedule gives, as `print(Schedule)` shows one."""
        return self._plan.loops()

    @cached_property
    def report(self) -> Report:
        return self._plan.report()
