"""Words the fault that stopped a launch, with its threads and its source lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import cast

from plait.runtime.simulator.launch import Launch
from plait.runtime.simulator.native import (
    AT_BARRIER,
    AT_INSTRUCTION,
    AT_SHUFFLE,
    ENDED,
    IN_FLIGHT,
    STATE_WORD,
    Fault,
    Stamp,
    State,
)
from plait.support.diagnostics import Diagnostic, note
from plait.support.errors import CallError
from plait.targets.gpu import WARP, Triple
from plait.targets.simulated_code import AccessSite, CheckSite, InstructionSite, Site

_VERBS = {
    "read": "reads",
    "write": "writes",
    "update": "atomically updates",
    "exchange": "atomically writes",
}
_STOPS = {AT_BARRIER: "barrier", AT_SHUFFLE: "shuffle", AT_INSTRUCTION: "instruction"}
_MOST_RUNS = 3


def report(launch: Launch) -> BaseException | None:
    fault = Fault(launch.context.fault)
    return _REPORTS[fault](launch) if fault in _REPORTS else launch.error


def _id(number: int, sizes: Triple) -> str:
    """Only x if the other axes have one place, and else x and y, or all three."""
    x, y, z = number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])
    return f"({x}, {y}, {z})" if sizes[2] > 1 else f"({x}, {y})" if sizes[1] > 1 else str(x)


def _block(launch: Launch, stamp: int) -> str:
    return f"block {_id(launch.block_of(stamp), launch.grid)}"


def thread_text(launch: Launch, stamp: int) -> str:
    return f"thread {_id(Stamp.of(stamp).thread, launch.block)} of {_block(launch, stamp)}"


def _access(launch: Launch) -> tuple[AccessSite, str]:
    """The access at fault, and the start of a sentence about it."""
    site = cast(AccessSite, launch.kernel.sites[launch.context.site])
    return site, f"{thread_text(launch, launch.context.now)} {_VERBS[site.access]}"


def _elements(site: AccessSite, first: int, count: int = 1) -> str:
    where = f"{site.buffer}[{first}{f':{first + count}' if count > 1 else ''}]"
    return f"{where} in {site.space} memory" if site.space else where


def _race(launch: Launch) -> CallError:
    context, (site, does) = launch.context, _access(launch)
    what = f"{does} {_elements(site, context.element)}"
    return race(launch, site, what, context.detail, site.buffer)


def opcode(site: InstructionSite) -> str:
    """The first word with a dot inside it, which passes over declarations and labels."""
    return next((word for word in site.text.split() if "." in word[1:]), site.text).rstrip(";")


def race(launch: Launch, site: Site, access: str, stamp: int, buffer: str) -> CallError:
    """Of an access, told as the start of a sentence, with the one that left a stamp."""
    other, who = launch.kernel.sites[Stamp.of(stamp).site], thread_text(launch, stamp % IN_FLIGHT)
    if isinstance(other, AccessSite):
        also, through = _VERBS[other.access], f", through {other.buffer}" * (other.buffer != buffer)
    else:
        name = opcode(cast(InstructionSite, other))
        also, through = "writes" if name.startswith("cp.") else "reads", f", with {name}"
    notes = [note(f"{who} {also} it here{through}", other.location)]
    if stamp >= IN_FLIGHT:
        message = f"{access}, which {who} {also} asynchronously, and nothing has waited for that"
        return CallError(f"missing wait in @{launch.name}: {message}", site.location, notes)
    if stamp < launch.context.began:
        reason = "and nothing orders the blocks of a launch"
    else:
        reason = "with no barrier between them"
    message = f"{access}, which {who} {also}, {reason}"
    return CallError(f"race in @{launch.name}: {message}", site.location, notes)


def _unwritten(launch: Launch) -> CallError:
    site, does = _access(launch)
    what = f"{_elements(site, launch.context.element)}, which no thread of the block has written"
    return CallError(f"read of unwritten memory in @{launch.name}: {does} {what}", site.location)


def _out_of_bounds(launch: Launch) -> CallError:
    (site, does), size = _access(launch), launch.context.detail
    what = _elements(site, launch.context.element, site.lanes)
    message = f"{does} {what}, which has {size:,} element{'s' * (size != 1)}"
    return CallError(f"access out of bounds in @{launch.name}: {message}", site.location)


def _misaligned(launch: Launch) -> CallError:
    site, does = _access(launch)
    what = _elements(site, launch.context.element, site.lanes)
    where = f"{launch.context.detail % site.alignment} past a multiple of {site.alignment}"
    message = f"{does} {what}, at an address that is {where}"
    return CallError(f"misaligned access in @{launch.name}: {message}", site.location)


def _failed_check(launch: Launch) -> CallError:
    site = cast(CheckSite, launch.kernel.sites[launch.context.site])
    who = note(f"in @{launch.name}, {thread_text(launch, launch.context.now)} failed this check")
    return CallError(site.message, site.location, [who])


def _no_memory(launch: Launch) -> CallError:
    need = f"{launch.context.detail:,} bytes for the threads of a block of @{launch.name}"
    return CallError(f"the simulator cannot allocate {need}", launch.kernel.location)


def _divergence(launch: Launch) -> CallError:
    """A shuffle that cannot complete is the cause of whatever else its block waits for."""
    states = [State.of(word) for word in launch.threads[:, STATE_WORD].tolist()]
    stuck = next((n for n, state in enumerate(states) if state.kind == AT_SHUFFLE), None)
    if stuck is None:
        here, involved = max(states, key=lambda state: state.kind), range(len(states))
    else:
        here, first = states[stuck], stuck - stuck % WARP
        involved = range(first, min(first + here.width, len(states)))
    groups: defaultdict[State, list[int]] = defaultdict(list)
    for number in involved:
        groups[states[number]].append(number)
    waiting = _threads(launch, groups.pop(here), "waits", "wait")
    others = _threads(launch, sorted(n for group in groups.values() for n in group), "does", "do")
    what = _STOPS[here.kind]
    among = "" if stuck is None else f" of width {here.width}"
    message = f"in {_block(launch, launch.context.now)}, {waiting} at this {what}{among}"
    return CallError(
        f"divergent {what} in @{launch.name}: {message}, and {others} not reach it",
        launch.kernel.sites[here.site].location,
        [_whereabouts(launch, state, numbers) for state, numbers in groups.items()],
    )


def _whereabouts(launch: Launch, state: State, numbers: Sequence[int]) -> Diagnostic:
    if state.kind == ENDED:
        return note(f"{_threads(launch, numbers, 'has', 'have')} left the kernel")
    what = _STOPS[state.kind] + f" of width {state.width}" * (state.kind == AT_SHUFFLE)
    location = launch.kernel.sites[state.site].location
    return note(f"{_threads(launch, numbers, 'waits', 'wait')} at this {what}", location)


def _threads(launch: Launch, numbers: Sequence[int], singular: str, plural: str) -> str:
    """Such as `threads 0 to 3, 8 wait`."""
    pairs = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in pairs]
    parts = [
        " to ".join(_id(end, launch.block) for end in sorted({run[0], run[-1]}))
        for run in runs[:_MOST_RUNS]
    ]
    rest = sum(map(len, runs[_MOST_RUNS:]))
    listed = ", ".join(parts) + (f" and {rest} more" if rest else "")
    return f"thread {listed} {singular}" if len(numbers) == 1 else f"threads {listed} {plural}"


_REPORTS: dict[Fault, Callable[[Launch], CallError]] = {
    Fault.RACE: _race,
    Fault.UNWRITTEN: _unwritten,
    Fault.OUT_OF_BOUNDS: _out_of_bounds,
    Fault.MISALIGNED: _misaligned,
    Fault.FAILED_CHECK: _failed_check,
    Fault.DIVERGENCE: _divergence,
    Fault.NO_MEMORY: _no_memory,
}
