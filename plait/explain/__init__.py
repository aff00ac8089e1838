"""Tells what a schedule does to a program, and why it does no more. No machine code is made.

What was done is read from the scheduled tree. Why something was not done is never worked out here:
it is what the automatic scheduler remarked when it decided.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from plait.api.kernel import scheduled
from plait.api.schedule import Schedule
from plait.api.sources import Source
from plait.explain.places import Storage, interface, placed_buffers
from plait.explain.stories import Story, stories
from plait.lowering.load_time import phases
from plait.nest.listing import Line, lines
from plait.nest.tree import Alloc, Program
from plait.support import remarks
from plait.support.diagnostics import Diagnostic
from plait.targets import CpuTarget
from plait.transforms.derive import derive
from plait.transforms.directives import Scheduling


@dataclass(frozen=True)
class Explanation:
    scheduling: Scheduling
    target: CpuTarget
    auto: bool
    interface: list[tuple[str, Storage]]
    """Each buffer that the nest does not allocate, with its type."""
    nest: list[Line]
    """The listing, with each allocation's size and place as its comment."""
    stories: Mapping[str, Story]
    """By stage, in the source's order."""

    @property
    def title(self) -> str:
        program = self.scheduling.program
        return f"@{program.name}" + (f" in {program.location.file}" if program.location else "")

    @property
    def summary(self) -> str:
        told = self.stories.values()
        kernels = {story.kernel for story in told if story.kernel.number}
        return (
            f"{_count(len(told), 'stage')}, {sum(story.inlined for story in told)} inlined, in "
            f"{_count(len(kernels), 'kernel')}; {self.target.cpu}, "
            f"{_count(self.target.cores, 'thread')}, {self.scheduling.program.numerics} numerics"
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
) -> Explanation:
    """The arguments are those of `plait.compile`."""
    heard: list[Diagnostic] = []
    with remarks.listening(heard.append):
        scheduling, machine = scheduled(source, entry, target, numerics, auto, threads)
    for diagnostic in heard:
        remarks.emit(diagnostic)
    program = derive(scheduling.program)
    nest = list(_annotated(program, machine))
    reasons = [each for each in heard if isinstance(each, remarks.StageRemark)]
    told = stories(scheduling, reasons)
    return Explanation(scheduling, machine, auto, interface(program), nest, told)


def _annotated(program: Program, target: CpuTarget) -> Iterator[Line]:
    places, early = placed_buffers(program, target), set(phases(program).once)
    for line in lines(program):
        if isinstance(line.node, Alloc):
            yield line._replace(comment=str(places[line.node]))
        elif line.node in early:
            yield line._replace(comment=f"{line.comment} (at load, and not in each call)".lstrip())
        else:
            yield line
