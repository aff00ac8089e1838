"""Times candidates, and decides which of them wins.

One that seems to win is timed afresh against the automatic schedule. At the end the best few meet
in a heat, and the fastest has to win once more.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from statistics import median

from plait.records.database import Trial
from plait.tuning import jobs
from plait.tuning.clock import OVERTIME, Clock
from plait.tuning.ledger import Ledger
from plait.tuning.machines import Machine, Slot
from plait.tuning.noise import Ratio
from plait.tuning.sandbox import Failed, Lost
from plait.tuning.study import Best, Study

_HEATS, _LONGEST_HEAT = 0.07, 5
"""The share of the budget that is kept for heats, and the seconds for one."""


class Judge:
    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self._ledger, self._clock, self._call = ledger, clock, clock.call

    def seconds_to_finish(self) -> float:
        """For the heats, and for timing the winners a last time."""
        ledger, budget = self._ledger, self._clock.budget
        heats = sum(_LONGEST_HEAT for study in ledger.studies if len(study.finalists) > 1)
        with ledger.lock:
            needed = _confirming(ledger.unconfirmed) + min(heats, _HEATS * budget)
        return min(needed, 0.15 * budget)

    def open(
        self, slot: Slot, study: Study, built: jobs.Built, recorded: jobs.Built | None
    ) -> None:
        seconds = self._call(
            slot, study, OVERTIME * self._clock.budget, jobs.time_alone, built.code
        )
        with self._ledger.lock:
            study.automatic, study.seconds, study.is_busy = built.code, seconds, False
            study.meet(built.script, built.points)
            if study.best and recorded:
                study.meet(recorded.script, recorded.points)
                self._ledger.crown(study, replace(study.best, code=recorded.code))
            elif study.best:
                self._ledger.crown(study, None)
            for trial in study.trials:
                self._ledger.learn(study, trial)

    def try_out(self, slot: Slot, study: Study, built: jobs.Built) -> None:
        best = study.best
        codes = study.automatic, best.code if best else study.automatic, built.code
        ratio = self._call(slot, study, self._timing_limit(study), jobs.try_out, *codes)
        trial = Trial(
            built.recipe, built.script, "timed", ratio.value * (best.ratio if best else 1)
        )
        self._ledger.record(study, trial, built.points)
        if ratio.is_promising:
            self._challenge(slot, study, Best(trial, built.code))

    def _challenge(self, slot: Slot, study: Study, challenger: Best) -> None:
        """The times that singled it out flatter it, so only new ones count."""
        holder = study.best
        codes = [each.code for each in (holder, challenger) if each]
        limit = 2 * self._timing_limit(study)
        times = self._call(slot, study, limit, jobs.duel, study.automatic, codes)
        overall, lead = Ratio.of(times[-1], times[0]), Ratio.of(times[-1], times[-2])
        with self._ledger.lock:
            trial = challenger.trial._replace(ratio=overall.value)
            study.trials = [trial if each is challenger.trial else each for each in study.trials]
            self._ledger.learn(study, trial)
            if study.shortlist(Best(trial, challenger.code)):
                self._ledger.unconfirmed.add(study)
            if study.best is holder and overall.is_faster and lead.logarithm < -lead.error:
                self._ledger.crown(study, Best(trial, challenger.code))

    def confirm_winners(self, machine: Machine) -> None:
        """Of many challengers one wins by luck, so each winner has to win once more."""
        waiting = self._ledger.unconfirmed
        while True:
            with self._ledger.lock:
                if not waiting:
                    return
                study = max(waiting, key=lambda each: each.total)
                share = study.total / sum(each.total for each in waiting)
                spare = share * (self._clock.left() - _confirming(waiting))
                waiting.remove(study)
            try:
                slot = first_slot(machine)
                if best := self._heat(slot, study, min(spare, _LONGEST_HEAT)):
                    self._confirm(slot, study, best)
            except Lost:
                return
            except Failed:
                self._ledger.crown(study, None)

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
        with self._ledger.lock:
            study.seconds = median(automatic)
            confirmed = Best(best.trial._replace(ratio=ratio.value), best.code)
            self._ledger.crown(study, confirmed if ratio.is_faster else None)
            self._ledger.unconfirmed.discard(study)

    def _timing_limit(self, study: Study) -> float:
        return 3 + study.building + 50 * (study.seconds or 0)


def _confirming(studies: Iterable[Study]) -> float:
    """The seconds that it takes to time their winners once more."""
    return sum(max(0.4, 50 * (study.seconds or 0)) for study in studies)


def first_slot(machine: Machine) -> Slot:
    """Always the same one times, and so has the inputs and the rivals loaded."""
    for slot in machine.slots():
        return slot
    raise Lost
