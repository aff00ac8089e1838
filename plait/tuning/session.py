"""`tune`: from a program to its kernels, through the search, and back to a program."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from time import monotonic
from typing import Any

from plait.api.programs import Scheduled, schedule_text
from plait.api.schedule import Schedule
from plait.api.sources import Source, read
from plait.dialects.scalars import is_float
from plait.nest.tree import Loop, Program, walk
from plait.records.database import Records
from plait.records.division import Division, Part
from plait.support import remarks
from plait.support.arguments import accept
from plait.support.diagnostics import Diagnostic, note
from plait.support.errors import PlaitError, ScheduleError, TargetError
from plait.targets import GpuTarget, resolve
from plait.transforms.directives import Scheduling
from plait.tuning.budget import seconds_of
from plait.tuning.clock import Clock
from plait.tuning.findings import Status, Tuned
from plait.tuning.ledger import Ledger
from plait.tuning.machines import Fleet, LocalMachine, Machine, of_one_kind
from plait.tuning.output import seal, with_schedule
from plait.tuning.search import Search
from plait.tuning.study import Study
from plait.tuning.subject import Subject, sizes_needed

_STARTING = 0.2
"""The most of the budget that waiting for the workers can use up, so that some is left."""


def tune(
    source: Source | Schedule,
    entry: str = "main",
    target: str = "cpu",
    numerics: str | None = None,
    threads: int | None = None,
    *,
    budget: float | str = 60,
    records: str | os.PathLike[str] | None = None,
    cluster: str | None = None,
    inputs: Sequence[Any] | None = None,
    size: int = 32,
    progress: Callable[[Status], object] | None = None,
    stop: threading.Event | None = None,
) -> Tuned:
    """Search for a faster schedule, and give the program's text with it.

    `inputs` are a typical call's arguments, whose sizes and integers the kernels are timed with.
    Without them every dynamic size is `size`. Ctrl-C, or `stop`, ends with the best so far.
    """
    seconds, stop = seconds_of(budget), stop or threading.Event()
    if type(size) is not int or size < 1:
        raise PlaitError(f"size is a positive integer, and not {size!r}")
    _require_timed(target, threads)
    with ExitStack() as stack:
        kept = stack.enter_context(closing(Records(records)))
        machines = _machines(cluster, stack)
        schedule = Schedule(source, entry, numerics)
        start = schedule._scheduling
        if start.program.derived:
            raise ScheduleError(f"cannot tune @{start.program.name}, which is scheduled already")
        began = monotonic()
        fleet = of_one_kind(machines, target, threads)
        seconds -= min(monotonic() - began, _STARTING * seconds)
        division = Division(start, fleet.target)
        clock = Clock(seconds)
        ledger = Ledger([*_studies(division, start, fleet, inputs, size)], kept, clock)
        try:
            Search(ledger, clock).run(fleet.machines, stop, progress or (lambda _: None))
        except KeyboardInterrupt:
            stop.set()
    status = ledger.status()
    for warning in (*ledger.warnings, *_wrong_candidates(status)):
        remarks.emit(warning)
    scheduling = division.scheduled(ledger.scripts())
    seal(scheduling, fleet.target)
    tuned = Tuned(with_schedule(read(schedule._module), start.program.name, scheduling))
    tuned.schedule = schedule_text(scheduling)
    tuned.status, tuned.history, tuned.interrupted = status, ledger.history(), stop.is_set()
    return tuned


def _require_timed(name: str, threads: int | None) -> None:
    if (name, threads) == ("cuda", None):
        return
    target = resolve(name, threads)
    if isinstance(target, GpuTarget) and target.simulated:
        advice = note('tune for "cuda", on a machine with a card or on a cluster of them')
        message = f"cannot tune for '{name}': a simulator's time says nothing of a card's"
        raise TargetError(message, notes=[advice])


def _machines(address: str | None, stack: ExitStack) -> Sequence[Machine]:
    if address is None:
        return [stack.enter_context(closing(LocalMachine()))]
    try:
        from plait.tuning.cluster import Cluster
    except ModuleNotFoundError as error:
        raise PlaitError(f"a cluster needs {error.name}: pip install 'plait[cluster]'") from None
    return stack.enter_context(closing(Cluster(address))).machines


def _studies(
    division: Division, start: Scheduling, fleet: Fleet, inputs: Sequence[Any] | None, size: int
) -> Iterator[Study]:
    program = start.program
    parameters = Scheduled(start, fleet.target).parameters
    arrays = [] if inputs is None else accept(parameters, inputs)
    given = {parameter.name: array for parameter, array in zip(parameters, arrays)}
    sizes = {
        symbol: given[port.buffer].shape[axis] if given else size
        for port in program.arguments
        for axis, extent in enumerate(program.buffers[port.buffer].shape)
        for symbol in extent.variables
    }
    equal: dict[str, list[Part]] = {}
    for part in reversed(division.parts):
        if not part.at_load and _computes_in_loops(part.piece.program, part.piece.stages):
            equal.setdefault(part.piece.key, []).append(part)
    for parts in equal.values():
        piece = parts[0].piece
        needed, buffers = sizes_needed(piece), piece.program.buffers
        own = {symbol: value for symbol, value in sizes.items() if symbol in needed}
        integers = {
            n: a for n, a in given.items() if n in buffers and not is_float(buffers[n].element)
        }
        yield Study(parts, Subject(piece, fleet.target, own, integers, size), fleet.kind)


def _computes_in_loops(program: Program, stages: Sequence[str]) -> bool:
    nodes = walk({program.nests[name] for name in stages})
    return any(isinstance(node, Loop) and node.writes for node, _ in nodes)


def _wrong_candidates(status: Status) -> Iterator[Diagnostic]:
    for kernel in status.kernels:
        if count := kernel.failures.get("wrong"):
            message = f"{count} of the candidates for {kernel.stages[-1]} gave another output"
            advice = note("none is used; the records have their schedules, for a report of the bug")
            yield Diagnostic(message, None, "warning", (advice,))
