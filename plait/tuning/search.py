"""Spends a budget on a program's kernels, in rounds on each machine.

A round compiles a few candidates in all of a machine's processes, and then times them one by one
with the others idle.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from statistics import median
from time import monotonic

from plait.autoschedule.choices import Recipe
from plait.records.database import Trial
from plait.support.diagnostics import Diagnostic
from plait.tuning import jobs
from plait.tuning.clock import OVERTIME, Clock
from plait.tuning.findings import Status
from plait.tuning.judge import Judge, first_slot
from plait.tuning.ledger import Ledger
from plait.tuning.machines import MOST_SLOTS, Machine, Slot
from plait.tuning.sandbox import Failed, Lost
from plait.tuning.study import Study

_TICK_SECONDS = 0.25
_ABSENT_SECONDS = 10
"""How long a machine has to come back, once it has no workers."""

_ENDING = 0.1
"""In this last share of the search, rounds are short, so that none runs into the heats."""

_UNTIMED = 4
"""An estimate can be this many times too low, so a kernel that is not timed counts for more."""


@dataclass(eq=False)
class _Job:
    study: Study
    recipe: Recipe | None
    """None for the automatic schedule, and for the winner in the records."""
    built: jobs.Built | None = None
    recorded: jobs.Built | None = None


class Search:
    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self._ledger, self._clock, self._call = ledger, clock, clock.call
        self._judge = Judge(ledger, clock)

    def run(
        self, machines: Sequence[Machine], stop: threading.Event, tell: Callable[[Status], object]
    ) -> None:
        """Returns when the budget is spent, when nothing is left to try, or on `stop`."""
        self._clock.start = monotonic()
        with ThreadPool(len(machines)) as pool:
            work = pool.map_async(self._serve, machines, 1)
            try:
                while not (work.ready() or stop.is_set() or self._clock.left(OVERTIME) < 0):
                    tell(self._ledger.status())
                    work.wait(_TICK_SECONDS)
            finally:
                with self._ledger.lock:
                    self._clock.is_over.set()
            if work.ready():
                work.get()

    def _left_to_search(self) -> float:
        return self._clock.left() - self._judge.seconds_to_finish()

    def _serve(self, machine: Machine) -> None:
        seen = monotonic()
        try:
            with ThreadPool(MOST_SLOTS) as pool:
                while self._left_to_search() > 0 and not self._clock.is_over.is_set():
                    slots = machine.slots()
                    if not slots and monotonic() - seen > _ABSENT_SECONDS:
                        lost = Diagnostic(f"{machine.name} was lost", severity="warning")
                        return self._ledger.warnings.append(lost)
                    seen = monotonic() if slots else seen
                    if batch := self._build_round(pool, slots):
                        for job in batch:
                            self._measure(machine, job)
                    elif slots and not any(study.is_busy for study in self._ledger.studies):
                        break
                    else:
                        self._clock.is_over.wait(_TICK_SECONDS)
            self._judge.confirm_winners(machine)
        except BaseException:
            self._clock.is_over.set()
            raise

    def _build_round(self, pool: ThreadPool, slots: Sequence[Slot]) -> list[_Job]:
        """Compiles differ in length, so a process that is done takes another. A recipe that gives a
        known kernel takes no place in the round."""
        batch: list[_Job] = []
        each = 2 if self._left_to_search() > _ENDING * self._clock.budget else 1
        size = min(each * len(slots), MOST_SLOTS)

        def take() -> _Job | None:
            with self._ledger.lock:
                is_open = self._left_to_search() > 0 and not self._clock.is_over.is_set()
                job = self._next_job() if is_open and len(batch) < size else None
                batch.extend([job] if job else [])
                return job

        def serve(slot: Slot) -> None:
            while job := take():
                self._build(slot, job)
                if self._is_repeat(job):
                    with self._ledger.lock:
                        batch.remove(job)

        pool.map(serve, slots, 1)
        return batch

    def _is_repeat(self, job: _Job) -> bool:
        """If its code has had a trial, that is recorded for this recipe too."""
        if not (built := job.built):
            return False
        with self._ledger.lock:
            same = job.study.earlier(built.script, built.code)
            if job.recipe is None or not same:
                return False
            job.study.repeated(built.recipe, same)
        script = built.script if built.code else ""
        self._ledger.record(job.study, Trial(job.recipe, script, "same", same.ratio), {})
        return True

    def _next_job(self) -> _Job | None:
        """For the kernel that has had the least time for what it takes."""
        with self._ledger.lock:
            rates = [s.seconds / s.work for s in self._ledger.studies if s.seconds]
            rate = median(rates) if rates else 1

            def claim(study: Study) -> float:
                seconds = study.seconds or _UNTIMED * rate * study.work
                ratio = study.best.ratio if study.best else 1
                return study.count * seconds * ratio / (study.spent + 0.5)

            for study in sorted(self._ledger.studies, key=claim, reverse=True):
                if study.is_busy or study.obstacle or study in self._ledger.exhausted:
                    continue
                if study.seconds is None:
                    study.is_busy = True
                    return _Job(study, None)
                if study.building > self._left_to_search():
                    continue
                if (recipe := study.propose(self._ledger.model)) is not None:
                    return _Job(study, recipe)
                self._ledger.exhausted.add(study)
            return None

    def _build(self, slot: Slot, job: _Job) -> None:
        study, start = job.study, monotonic()
        try:
            if job.recipe is not None:
                arguments = job.recipe, set(study.known())
                limit = 3 + 4 * study.building
                job.built = self._call(slot, study, limit, jobs.build_recipe, *arguments)
                return
            limit = OVERTIME * self._clock.budget
            built = self._call(slot, study, limit, jobs.build_script, study.part.automatic, {})
            study.building = monotonic() - start
            if best := study.best:
                with suppress(Failed):
                    arguments = best.trial.script, best.trial.recipe
                    job.recorded = self._call(slot, study, limit, jobs.build_script, *arguments)
            job.built = built
        except (Failed, Lost) as failure:
            self._give_up(job, failure)

    def _measure(self, machine: Machine, job: _Job) -> None:
        if job.built is None or self._is_repeat(job):
            return
        try:
            slot = first_slot(machine)
            if job.recipe is None:
                self._judge.open(slot, job.study, job.built, job.recorded)
            else:
                self._judge.try_out(slot, job.study, job.built)
        except (Failed, Lost) as failure:
            self._give_up(job, failure)

    def _give_up(self, job: _Job, failure: Failed | Lost) -> None:
        with self._ledger.lock:
            if job.recipe is None:
                job.study.is_busy = False
                job.study.obstacle = str(failure) if isinstance(failure, Failed) else None
            elif isinstance(failure, Lost):
                job.study.release(job.recipe)
            else:
                script = job.built.script if job.built else ""
                self._ledger.record(job.study, Trial(job.recipe, script, failure.args[0]), {})
