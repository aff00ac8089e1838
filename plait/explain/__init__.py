"""Tells what a schedule does to a program, and why it does no more.

What was done is read from the scheduled tree. Why something was not done is never worked out here:
it is what the automatic scheduler remarked when it decided.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike

from plait.api.kernel import machine_of, recorded
from plait.api.pipeline import planned
from plait.api.programs import HandWritten
from plait.api.schedule import Schedule
from plait.api.sources import Source
from plait.explain.launches import launch_notes
from plait.explain.places import Storage, interface, placed_buffers, placed_on_gpu
from plait.explain.stories import Story, stories
from plait.explain.traffic import traffic_lines
from plait.lowering.load_time import phases
from plait.lowering.to_gpu import plan_of
from plait.nest.listing import Line, lines
from plait.nest.tree import Alloc, Program
from plait.support import remarks
from plait.support.diagnostics import Diagnostic
from plait.support.errors import PlaitError
from plait.targets import GpuTarget, Target
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling


@dataclass(frozen=True)
class Explanation:
    scheduling: Scheduling
    target: Target
    auto: bool
    interface: list[tuple[str, Storage]]
    """Each buffer that the nest does not allocate, with its type."""
    nest: list[Line]
    """The listing, with each allocation's size and place as its comment."""
    stories: Mapping[str, Story]
    """By stage, in the source's order."""

    @cached_property
    def traffic(self) -> list[str]:
        """For a GPU, the lines that count its bank conflicts and uncoalesced accesses."""
        target = self.target
        return traffic_lines(self.scheduling, target) if isinstance(target, GpuTarget) else []

    @property
    def title(self) -> str:
        program = self.scheduling.program
        return f"@{program.name}" + (f" in {program.location.file}" if program.location else "")

    @property
    def summary(self) -> str:
        told = self.stories.values()
        kernels = {story.kernel for story in told if story.kernel.number}
        if isinstance(self.target, GpuTarget):
            machine = self.target.architecture
        else:
            machine = f"{self.target.cpu}, {_count(self.target.cores, 'thread')}"
        return (
            f"{_count(len(told), 'stage')}, {sum(story.inlined for story in told)} inlined, in "
            f"{_count(len(kernels), 'kernel')}; {machine}, "
            f"{self.scheduling.program.numerics} numerics"
        ) + "; only the source's own schedule" * (not self.auto)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def explain(
    source: Source | Schedule,
    entry: str = "main",
    target: str = "cpu",
    numerics: str | None = None,
    auto: bool = True,
    threads: int | None = None,
    records: str | PathLike[str] | None = None,
) -> Explanation:
    """The arguments are those of `plait.compile`."""
    heard: list[Diagnostic] = []
    machine = machine_of(target, threads)
    with remarks.listening(heard.append):
        plan = planned(source, entry, machine, numerics, auto, recorded(records, machine, auto))
    if isinstance(plan, HandWritten):
        raise PlaitError(f"@{entry} is written in the gpu dialect, and has no schedule to explain")
    scheduling = plan.scheduling
    for diagnostic in heard:
        remarks.emit(diagnostic)
    program = derive(scheduling.program)
    nest = list(_annotated(program, machine))
    reasons = [each for each in heard if isinstance(each, remarks.StageRemark)]
    told = stories(scheduling, reasons)
    return Explanation(scheduling, machine, auto, interface(program), nest, told)


def _annotated(program: Program, target: Target) -> Iterator[Line]:
    if isinstance(target, GpuTarget):
        plan = plan_of(program)
        places, notes = placed_on_gpu(plan), launch_notes(plan)
    else:
        places, notes = placed_buffers(program, target), {}
    early = set(phases(program).once)
    for line in lines(program):
        if isinstance(line.node, Alloc):
            yield line._replace(comment=str(places[line.node]))
            continue
        added = [
            *notes.pop(line.node, []),
            *["at load, and not in each call"] * (line.node in early),
        ]
        comment = f"{line.comment} ({'; '.join(added)})".lstrip() if added else line.comment
        yield line._replace(comment=comment)
