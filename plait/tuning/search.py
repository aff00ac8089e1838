"""Spends a budget on a program's kernels, in rounds on each machine.

A round compiles a few candidates in all of a machine's processes, and then times them one by one
with the others idle. One that seems to win is timed afresh against the automatic schedule. At the
end the best few meet in a heat.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from statistics import median
from time import monotonic
from typing import Any

from plait.autoschedule.choices import Recipe
from plait.records.database import Records, Trial
from plait.support.diagnostics import Diagnostic
from plait.support.errors import PlaitError
from plait.tuning import jobs
from plait.tuning.findings import Finding, Status
from plait.tuning.machines import MOST_SLOTS, Machine, Slot
from plait.tuning.model import Model
from plait.tuning.noise import Ratio
from plait.tuning.sandbox import Failed, Lost
from plait.tuning.study import Best, Study

_OVERTIME = 1.1
"""The share of the budget at which whatever is still running is abandoned."""

_TICK_SECONDS = 0.25
_ABSENT_SECONDS = 10
"""How long a machine has to come back, once it has no workers."""

_HEATS, _LONGEST_HEAT = 0.07, 5
"""The share of the budget that is kept for heats, and the seconds for one."""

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
    def __init__(self, studies: Sequence[Study], records: Records, budget: float) -> None:
        self._studies, self._records, self._budget = studies, records, budget
        self._model, self._lock = Model(), threading.RLock()
        self._is_over = threading.Event()
        self._start = monotonic()
        self._exhausted: set[Study] = set()
        self._unconfirmed: list[Study] = []
        """Those whose winners and finalists have not had their last timing."""
        self._ratios: list[dict[Study, float]] = []
        """Of the winners, before the first trial and after each."""
        self.warnings: list[Diagnostic] = []
        for study in studies:
            for trial in records.trials(study.key):
                study.remember(trial, {})
            study.resumed = len(study.trials)
            if winner := records.winner(study.key):
                study.best = Best(winner, None)
        self._note_progress()

    def run(
        self, machines: Sequence[Machine], stop: threading.Event, tell: Callable[[Status], object]
    ) -> None:
        """Returns when the budget is spent, when nothing is left to try, or on `stop`."""
        self._start = monotonic()
        with ThreadPool(len(machines)) as pool:
            work = pool.map_async(self._serve, machines, 1)
            try:
                while not (work.ready() or stop.is_set() or self._left(_OVERTIME) < 0):
                    tell(self.status())
                    work.wait(_TICK_SECONDS)
            finally:
                with self._lock:
                    self._is_over.set()
            if work.ready():
                work.get()

    def scripts(self) -> dict[str, str]:
        with self._lock:
            return {s.key.kernel: s.best.trial.script for s in self._studies if s.best}

    def status(self) -> Status:
        with self._lock:
            ranked = sorted(self._studies, key=_total, reverse=True)
            return Status(tuple(map(_finding, ranked)), max(self._left(), 0))

    def history(self) -> list[float]:
        timed = {study: _total(study) for study in self._studies}
        return [sum(time * each.get(s, 1) for s, time in timed.items()) for each in self._ratios]

    def _left(self, share: float = 1) -> float:
        return self._start + share * self._budget - monotonic()

    def _left_to_search(self) -> float:
        """The rest is for the heats, and for timing the winners a last time."""
        heats = sum(_LONGEST_HEAT for study in self._studies if len(study.finalists) > 1)
        needed = _confirming(self._unconfirmed) + min(heats, _HEATS * self._budget)
        return self._left() - min(needed, 0.15 * self._budget)

    def _serve(self, machine: Machine) -> None:
        seen = monotonic()
        try:
            with ThreadPool(MOST_SLOTS) as pool:
                while self._left_to_search() > 0 and not self._is_over.is_set():
                    slots = machine.slots()
                    if not slots and monotonic() - seen > _ABSENT_SECONDS:
                        lost = Diagnostic(f"{machine.name} was lost", severity="warning")
                        return self.warnings.append(lost)
                    seen = monotonic() if slots else seen
                    if batch := self._build_round(pool, slots):
                        for job in batch:
                            self._measure(machine, job)
                    elif slots and not any(study.is_busy for study in self._studies):
                        break
                    else:
                        self._is_over.wait(_TICK_SECONDS)
            self._confirm_winners(machine)
        except BaseException:
            self._is_over.set()
            raise

    def _build_round(self, pool: ThreadPool, slots: Sequence[Slot]) -> list[_Job]:
        """Compiles differ in length, so a process that is done takes another. A recipe that gives a
        known kernel takes no place in the round."""
        batch: list[_Job] = []
        each = 2 if self._left_to_search() > _ENDING * self._budget else 1
        size = min(each * len(slots), MOST_SLOTS)

        def take() -> _Job | None:
            with self._lock:
                is_open = self._left_to_search() > 0 and not self._is_over.is_set()
                job = self._next_job() if is_open and len(batch) < size else None
                batch.extend([job] if job else [])
                return job

        def serve(slot: Slot) -> None:
            while job := take():
                self._build(slot, job)
                if self._is_repeat(job):
                    with self._lock:
                        batch.remove(job)

        pool.map(serve, slots, 1)
        return batch

    def _is_repeat(self, job: _Job) -> bool:
        """If its code has had a trial, that is recorded for this recipe too."""
        if not (built := job.built):
            return False
        with self._lock:
            same = job.study.earlier(built.script, built.code)
        if job.recipe is None or not same:
            return False
        script = built.script if built.code else ""
        self._record(job.study, Trial(job.recipe, script, "same", same.ratio), {})
        return True

    def _next_job(self) -> _Job | None:
        """For the kernel that has had the least time for what it takes."""
        with self._lock:
            rates = [s.seconds / s.work for s in self._studies if s.seconds]
            rate = median(rates) if rates else 1

            def claim(study: Study) -> float:
                seconds = study.seconds or _UNTIMED * rate * study.work
                ratio = study.best.ratio if study.best else 1
                return study.count * seconds * ratio / (study.spent + 0.5)

            for study in sorted(self._studies, key=claim, reverse=True):
                if study.is_busy or study.obstacle or study in self._exhausted:
                    continue
                if study.seconds is None:
                    study.is_busy = True
                    return _Job(study, None)
                if study.building > self._left_to_search():
                    continue
                if (recipe := study.propose(self._model)) is not None:
                    return _Job(study, recipe)
                self._exhausted.add(study)
            return None

    def _call(
        self, slot: Slot, study: Study, limit: float, function: Callable[..., Any], *rest: object
    ) -> Any:
        """A call that the end of the budget cuts short is lost, and has not failed."""
        start, left = monotonic(), self._left(_OVERTIME)
        if self._is_over.is_set() or left <= 0:
            raise Lost
        try:
            return slot.call(min(limit, left), function, study.data, *rest)
        except Failed:
            if self._left(_OVERTIME) <= 0:
                raise Lost from None
            raise
        finally:
            study.spent += monotonic() - start

    def _build(self, slot: Slot, job: _Job) -> None:
        study, start = job.study, monotonic()
        try:
            if job.recipe is not None:
                arguments = job.recipe, set(study.known())
                limit = 3 + 4 * study.building
                job.built = self._call(slot, study, limit, jobs.build_recipe, *arguments)
                return
            limit = _OVERTIME * self._budget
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
            slot = _first_slot(machine)
            if job.recipe is None:
                self._open(slot, job.study, job.built, job.recorded)
            else:
                self._try(slot, job.study, job.built)
        except (Failed, Lost) as failure:
            self._give_up(job, failure)

    def _give_up(self, job: _Job, failure: Failed | Lost) -> None:
        with self._lock:
            if job.recipe is None:
                job.study.is_busy = False
                job.study.obstacle = str(failure) if isinstance(failure, Failed) else None
            elif isinstance(failure, Lost):
                job.study.release(job.recipe)
            else:
                script = job.built.script if job.built else ""
                self._record(job.study, Trial(job.recipe, script, failure.args[0]), {})

    def _open(
        self, slot: Slot, study: Study, built: jobs.Built, recorded: jobs.Built | None
    ) -> None:
        seconds = self._call(slot, study, _OVERTIME * self._budget, jobs.time_alone, built.code)
        with self._lock:
            study.automatic, study.seconds, study.is_busy = built.code, seconds, False
            study.meet(built.script, built.points)
            if study.best and recorded:
                study.meet(recorded.script, recorded.points)
                self._crown(study, replace(study.best, code=recorded.code))
            elif study.best:
                self._crown(study, None)
            for trial in study.trials:
                self._model.learn(study.key.kernel, study.points, trial.recipe, trial.ratio)

    def _try(self, slot: Slot, study: Study, built: jobs.Built) -> None:
        best = study.best
        codes = study.automatic, best.code if best else study.automatic, built.code
        ratio = self._call(slot, study, self._timing_limit(study), jobs.try_out, *codes)
        trial = Trial(
            built.recipe, built.script, "timed", ratio.value * (best.ratio if best else 1)
        )
        self._record(study, trial, built.points)
        if ratio.is_promising:
            self._challenge(slot, study, Best(trial, built.code))

    def _challenge(self, slot: Slot, study: Study, challenger: Best) -> None:
        """The times that singled it out flatter it, so only new ones count."""
        holder = study.best
        codes = [each.code for each in (holder, challenger) if each]
        limit = 2 * self._timing_limit(study)
        times = self._call(slot, study, limit, jobs.duel, study.automatic, codes)
        overall, lead = Ratio.of(times[-1], times[0]), Ratio.of(times[-1], times[-2])
        with self._lock:
            trial = challenger.trial._replace(ratio=overall.value)
            study.trials = [trial if each is challenger.trial else each for each in study.trials]
            self._model.learn(study.key.kernel, study.points, trial.recipe, trial.ratio)
            if study.shortlist(Best(trial, challenger.code)) and study not in self._unconfirmed:
                self._unconfirmed.append(study)
            if study.best is holder and overall.is_faster and lead.logarithm < -lead.error:
                self._crown(study, Best(trial, challenger.code))

    def _confirm_winners(self, machine: Machine) -> None:
        """Of many challengers one wins by luck, so each winner has to win once more."""
        while True:
            with self._lock:
                if not self._unconfirmed:
                    return
                study = max(self._unconfirmed, key=_total)
                share = _total(study) / sum(map(_total, self._unconfirmed))
                spare = share * (self._left() - _confirming(self._unconfirmed))
                self._unconfirmed.remove(study)
            try:
                slot = _first_slot(machine)
                if best := self._heat(slot, study, min(spare, _LONGEST_HEAT)):
                    self._confirm(slot, study, best)
            except Lost:
                return
            except Failed:
                self._crown(study, None)

    def _heat(self, slot: Slot, study: Study, seconds: float) -> Best | None:
        """The fastest of the finalists. They were timed at different moments, and a machine's
        speed drifts, so that the winner so far is often not the best of them."""
        rivals = list({each.code: each for each in (*study.finalists, study.best) if each}.values())
        if len(rivals) < 2 or seconds < len(rivals) * _confirming([study]) / 2:
            return study.best
        arguments = jobs.heat, study.automatic, [each.code for each in rivals], seconds
        automatic, *times = self._call(slot, study, seconds + self._timing_limit(study), *arguments)
        return min(zip(rivals, times), key=lambda pair: Ratio.of(pair[1], automatic))[0]

    def _confirm(self, slot: Slot, study: Study, best: Best) -> None:
        arguments = 2 * self._timing_limit(study), jobs.duel, study.automatic, [best.code]
        automatic, times = self._call(slot, study, *arguments)
        ratio = Ratio.of(times, automatic)
        with self._lock:
            study.seconds = median(automatic)
            confirmed = Best(best.trial._replace(ratio=ratio.value), best.code)
            self._crown(study, confirmed if ratio.is_faster else None)
            self._unconfirmed = [each for each in self._unconfirmed if each is not study]

    def _timing_limit(self, study: Study) -> float:
        return 3 + study.building + 50 * (study.seconds or 0)

    def _record(self, study: Study, trial: Trial, points: dict[str, Any]) -> None:
        with self._lock:
            if self._is_over.is_set():
                return
            self._keep(self._records.add, study.key, trial)
            study.remember(trial, points)
            self._exhausted.discard(study)
            self._model.learn(study.key.kernel, study.points, trial.recipe, trial.ratio)
            if trial.outcome != "same":
                self._note_progress()

    def _crown(self, study: Study, best: Best | None) -> None:
        with self._lock:
            if self._is_over.is_set():
                return
            self._keep(self._records.set_winner, study.key, best and best.trial)
            study.best = best
            self._ratios.pop()
            self._note_progress()
            if best and study not in self._unconfirmed:
                self._unconfirmed.append(study)

    def _keep(self, write: Callable[..., None], *arguments: object) -> None:
        """A full disk is no reason to lose the schedule too."""
        try:
            write(*arguments)
        except PlaitError as error:
            warning = replace(error.diagnostic, severity="warning")
            self.warnings += [warning] * (warning not in self.warnings)

    def _note_progress(self) -> None:
        self._ratios.append({study: study.best.ratio for study in self._studies if study.best})


def _total(study: Study) -> float:
    return study.count * (study.seconds or 0)


def _confirming(studies: Sequence[Study]) -> float:
    """The seconds that it takes to time their winners once more."""
    return sum(max(0.4, 50 * (study.seconds or 0)) for study in studies)


def _first_slot(machine: Machine) -> Slot:
    """Always the same one times, and so has the inputs and the rivals loaded."""
    for slot in machine.slots():
        return slot
    raise Lost


def _finding(study: Study) -> Finding:
    outcomes = Counter(trial.outcome for trial in study.trials if trial.outcome != "same")
    resumed = sum(trial.outcome != "same" for trial in study.trials[: study.resumed])
    failures = {outcome: count for outcome, count in outcomes.items() if outcome != "timed"}
    piece, speedup = study.part.piece, 1 / study.best.ratio if study.best else 1.0
    shown = [s.name for s in piece.program.stages if s.name in piece.stages and not s.internal]
    names = tuple(shown or piece.stages)
    counts = outcomes.total(), resumed, failures
    return Finding(names, study.count, study.seconds, speedup, *counts, study.obstacle)
