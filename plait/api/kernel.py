"""`compile`, and the kernel that it gives. The compiler is imported only if the cache misses."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

from plait.api.artifact import Artifact, Kernels
from plait.api.origin import LARGE_BYTES, KeptText, Origin
from plait.runtime import Executable, GpuExecutable, ptx
from plait.runtime.cuda import Card, present_target
from plait.runtime.simulator import Simulator
from plait.runtime.simulator.traffic import Traffic, counted
from plait.support import collecting, disk_cache, remarks, remembering
from plait.support.diagnostics import Diagnostic
from plait.support.errors import CallError, PlaitError, TargetError
from plait.targets import CpuTarget, Target, host, resolve

if TYPE_CHECKING:
    from plait.api.profile import Timing
    from plait.api.programs import Plan
    from plait.api.schedule import Schedule
    from plait.api.sources import Source
    from plait.records.database import Winners


def compile(
    source: Source | Schedule,
    entry: str = "main",
    target: str = "cpu",
    numerics: str | None = None,
    auto: bool = True,
    threads: int | None = None,
    records: str | PathLike[str] | None = None,
) -> Kernel:
    """Compile a function. With `auto`, whatever its schedule leaves open is scheduled too: as in
    the `records` of `plait.tune`, for the kernels that are there."""
    machine, origin = machine_of(target, threads), Origin(source, entry)
    machines = machine.identity if isinstance(machine, CpuTarget) else (machine, host().identity)
    winners = recorded(records, machine, auto)
    key = origin.key(machines, numerics, auto, winners) if disk_cache.folder() else None
    if artifact := key and disk_cache.load(key):
        for diagnostic in artifact.diagnostics:
            remarks.emit(diagnostic)
        return Kernel(artifact, origin.kept())
    with collecting.deferred():
        artifact, plan = _compiled(origin, machine, numerics, auto, winners)
        if key:
            disk_cache.store(key, artifact)
        if artifact.weight_bytes >= LARGE_BYTES:
            plan = origin.kept()
            remembering.forget()
        return Kernel(artifact, plan)


def machine_of(target: str, threads: int | None) -> Target:
    return present_target() if (target, threads) == ("cuda", None) else resolve(target, threads)


def recorded(records: str | PathLike[str] | None, machine: Target, auto: bool) -> Winners:
    if records is None:
        return {}
    if not auto:
        raise PlaitError("records complete a schedule, so they cannot be used without auto")
    from plait.records.database import winning_scripts

    return winning_scripts(records, machine)


def _compiled(
    origin: Origin, machine: Target, numerics: str | None, auto: bool, winners: Winners
) -> tuple[Artifact, Plan]:
    from plait.api.pipeline import built, planned

    heard: list[Diagnostic] = []
    try:
        with remarks.listening(heard.append):
            source, entry = origin.source, origin.entry
            plan = planned(source, entry, machine, numerics, auto, winners, eager=True)
            return replace(built(plan), diagnostics=tuple(heard)), plan
    finally:
        for diagnostic in heard:
            remarks.emit(diagnostic)


class Kernel:
    """A compiled function. Any number of threads may call it at once."""

    def __init__(self, artifact: Artifact, origin: Plan | KeptText) -> None:
        self._origin, self._target = origin, artifact.target
        self.parameters, self.results = artifact.parameters, artifact.results
        self.written = artifact.written
        """The positions of the memref arguments that a call may update."""
        self.is_stateful = artifact.is_stateful
        """Whether it has a global that calls may change."""
        self.schedule = artifact.schedule
        """Every directive, the automatic ones too, as text that `Schedule.apply` takes."""
        self.report = artifact.report
        self._executable = loaded(artifact)
        if isinstance(artifact.code, Kernels) and artifact.code.for_card:
            self._for_card = artifact.code.for_card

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
                return self._plan.text()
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

    @property
    def loops(self) -> str:
        """The loop nest that the whole schedule gives, as `print(Schedule)` shows one."""
        return self._plan.loops()

    def profile(self, *args: Any, repeat: int = 10) -> list[Timing]:
        """Each top-level nest's median time in so many calls of a timed copy of the code."""
        from plait.api.profile import profile

        return profile(self._plan, args, repeat)

    def traffic(self, *args: Any, blocks: int | None = None) -> list[Traffic]:
        """What the accesses of a simulated call would cost a card. With `blocks`, each launch runs
        only so many, and leaves the rest of its results unwritten."""
        if isinstance(self._target, CpuTarget) or not self._target.simulated:
            raise TargetError('only a kernel for the target "cuda-sim" counts its accesses')
        return counted(partial(self, *args), blocks)

    @property
    def _plan(self) -> Plan:
        origin = self._origin
        return origin.plan(self._target, self.schedule) if isinstance(origin, KeptText) else origin

    @cached_property
    def _for_card(self) -> ptx.Optimized:
        from plait.api.pipeline import card_code

        return card_code(self._plan)


def loaded(artifact: Artifact) -> Executable | GpuExecutable:
    target, code = artifact.target, cast(Any, artifact.code)
    signature = artifact.parameters, artifact.results, artifact.written
    if isinstance(target, CpuTarget):
        return Executable(artifact.translation, code, target, *signature)
    if target.simulated:
        device = partial(Simulator, code.code, target)
    else:
        device = partial(Card, code.for_card.ptx, code.code, target)
    return GpuExecutable(artifact.translation, code.code, target, device, *signature)
