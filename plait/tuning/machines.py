"""The machines that compile and measure: this one, or those of one kind in a cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple, Protocol

from plait.support import remarks
from plait.support.diagnostics import Diagnostic, note
from plait.support.errors import TargetError
from plait.targets import Target, host
from plait.tuning import jobs
from plait.tuning.sandbox import Failed, Lost, Sandbox

MOST_SLOTS = 8
"""Candidates that a machine compiles at once. More would be chosen with too little to go on."""

_STARTING_SECONDS = 60


class Slot(Protocol):
    def call(self, limit: float, function: Callable[..., Any], *arguments: object) -> Any: ...


class Machine(Protocol):
    name: str

    def slots(self) -> Sequence[Slot]:
        """The processes that it has now. It has none if it is lost."""
        ...


class LocalMachine:
    name = "this machine"

    def __init__(self) -> None:
        self._sandboxes = [Sandbox() for _ in range(min(host().cores, MOST_SLOTS))]

    def slots(self) -> Sequence[Slot]:
        return self._sandboxes

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.close()


class Fleet(NamedTuple):
    machines: list[Machine]
    target: Target
    kind: str


def of_one_kind(machines: Sequence[Machine], target: str, threads: int | None) -> Fleet:
    """Those that are like this one if any is, and else the most that are alike."""

    def describe(slot: Slot) -> jobs.Description | Exception:
        try:
            return slot.call(_STARTING_SECONDS, jobs.describe, target, threads)
        except (Failed, Lost) as failure:
            return failure

    # Asking every slot has them all load the compiler before anything is timed.
    slots = [(machine, slot) for machine in machines for slot in machine.slots()]
    with ThreadPool(len(slots) or 1) as pool:
        answers = pool.map(describe, [slot for _, slot in slots])
    kinds: dict[tuple[Target, str], list[Machine]] = {}
    reasons: dict[str, str] = {}
    for machine in machines:
        own = [answer for (owner, _), answer in zip(slots, answers) if owner is machine]
        found = [answer for answer in own if isinstance(answer, jobs.Description)]
        if not found:
            reasons[machine.name] = next(
                (e.args[-1] for e in own if isinstance(e, Failed)), "it was lost"
            )
        elif any(each.release != jobs.release() for each in found):
            reasons[machine.name] = "it has another version of plait, or of a package that it needs"
        else:
            kinds.setdefault((found[0].target, found[0].kind), []).append(machine)
    if not kinds:
        notes = [note(f"{name}: {reason}") for name, reason in reasons.items()]
        raise TargetError(f"no machine can time code for the target '{target}'", notes=notes)
    best = max(kinds, key=lambda pair: (pair[1].startswith(jobs.processor()), len(kinds[pair])))
    for others in (group for pair, group in kinds.items() if pair != best):
        reason = f"it is of another kind than {kinds[best][0].name}"
        reasons |= {machine.name: reason for machine in others}
    for name, reason in reasons.items():
        remarks.emit(Diagnostic(f"{name} is not used: {reason}", severity="warning"))
    return Fleet(kinds[best], *best)
