"""The whole path from a source to machine code reads in this file, from top to bottom."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait import interpreter
from plait.api.artifact import Artifact, Kernels
from plait.api.generation import Generation
from plait.api.programs import HandWritten, Plan, Scheduled
from plait.api.schedule import Schedule
from plait.api.sources import Source, read, scheduling_of
from plait.autoschedule import complete_schedule
from plait.dialects.sched import Directive
from plait.lowering.gpu import is_gpu_program
from plait.lowering.llvm import nvptx, simulated, translate
from plait.parser import parse
from plait.records.database import Winners
from plait.records.division import Division
from plait.runtime import ptx
from plait.targets import CpuTarget, GpuTarget, Target, host
from plait.transforms.directives import Scheduling
from plait.transforms.launches.consent import require_consent
from plait.transforms.programs import program_of


def planned(
    source: Source | Schedule,
    entry: str,
    target: Target,
    numerics: str | None,
    auto: bool,
    winners: Winners | None = None,
    eager: bool = False,
) -> Plan:
    """The first half, which makes every choice. If `eager`, it starts on the code as it goes."""
    if isinstance(source, Schedule):
        scheduling = Schedule(source, numerics=numerics)._scheduling
    else:
        module = read(source)
        if is_gpu_program(module, entry):
            return HandWritten(module, entry, target)
        scheduling = scheduling_of(module, entry, numerics)
    scripts = (winners or {}).get(scheduling.program.numerics)
    if scripts and not scheduling.program.derived:
        scheduling = Division(scheduling, target).scheduled(scripts)
    elif auto and eager and isinstance(target, CpuTarget):
        begun = Generation(target)
        with begun.following(scheduling):
            complete_schedule(scheduling, target)
        return Scheduled(scheduling, target, begun)
    elif auto:
        complete_schedule(scheduling, target)
    elif isinstance(target, GpuTarget):
        require_consent(scheduling)
    return Scheduled(scheduling, target)


def built(plan: Plan, timed: bool = False) -> Artifact:
    """The second half. Timed code notes how long each of its nests takes."""
    target = plan.target
    if isinstance(target, CpuTarget):
        assert isinstance(plan, Scheduled)
        translation, code = plan.machine_code(timed)
    else:
        module = plan.lowered()
        if target.simulated:
            code = Kernels(simulated.translate_kernels(module, target), None)
        else:
            kernels = nvptx.translate_kernels(module, target)
            code = Kernels(kernels, ptx.optimize(kernels.text, target))
        translation = translate(module, plan.name, host())
    signature = plan.parameters, plan.results, tuple(plan.written), plan.is_stateful
    return Artifact(target, *signature, plan.schedule(), plan.report(), translation, code)


def card_code(plan: Plan) -> ptx.Optimized:
    """For a plan that was built for the simulator."""
    assert isinstance(plan.target, GpuTarget)
    return ptx.optimize(nvptx.translate_kernels(plan.lowered(), plan.target).text, plan.target)


def replayed(source: Source, entry: str, target: Target, schedule: str) -> Plan:
    """The plan that gave this whole schedule, which takes the place of the source's own."""
    module = read(source)
    if is_gpu_program(module, entry):
        return HandWritten(module, entry, target)
    scheduling = Scheduling(program_of(module, entry)[0])
    scheduling.apply_all([Directive.from_op(op) for op in parse(schedule).ops])
    return Scheduled(scheduling, target)


def interpret(source: Source | Schedule, entry: str = "main") -> Callable[..., Any]:
    """The function as the NumPy reference runs it, which no schedule affects."""
    if isinstance(source, Schedule):
        return interpreter.interpret(source._module, source._scheduling.program.name)
    return interpreter.interpret(read(source), entry)
