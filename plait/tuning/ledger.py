"""What a search has found so far, kept in step with its records and its cost model."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from plait.records.database import Records, Trial
from plait.support.diagnostics import Diagnostic
from plait.support.errors import PlaitError
from plait.tuning.clock import Clock
from plait.tuning.findings import Finding, Status
from plait.tuning.model import Model
from plait.tuning.study import Best, Study


class Ledger:
    def __init__(self, studies: Sequence[Study], records: Records, clock: Clock) -> None:
        self.studies, self._records, self._clock = studies, records, clock
        self.model, self.lock = Model(), threading.RLock()
        self.exhausted: set[Study] = set()
        """Those with no candidate to offer until another trial has ended."""
        self.unconfirmed: set[Study] = set()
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

    def scripts(self) -> dict[str, str]:
        with self.lock:
            return {s.key.kernel: s.best.trial.script for s in self.studies if s.best}

    def status(self) -> Status:
        with self.lock:
            ranked = sorted(self.studies, key=lambda study: study.total, reverse=True)
            return Status(tuple(map(_finding, ranked)), max(self._clock.left(), 0))

    def history(self) -> list[float]:
        timed = {study: study.total for study in self.studies}
        return [sum(time * each.get(s, 1) for s, time in timed.items()) for each in self._ratios]

    def record(self, study: Study, trial: Trial, points: dict[str, Any]) -> None:
        with self.lock:
            if self._clock.is_over.is_set():
                return
            self._keep(self._records.add, study.key, trial)
            study.remember(trial, points)
            self.exhausted.discard(study)
            self.learn(study, trial)
            if trial.outcome != "same":
                self._note_progress()

    def learn(self, study: Study, trial: Trial) -> None:
        self.model.learn(study.key.kernel, study.points, trial.recipe, trial.ratio)

    def crown(self, study: Study, best: Best | None) -> None:
        with self.lock:
            if self._clock.is_over.is_set():
                return
            self._keep(self._records.set_winner, study.key, best and best.trial)
            study.best = best
            self._ratios.pop()
            self._note_progress()
            if best:
                self.unconfirmed.add(study)

    def _keep(self, write: Callable[..., None], *arguments: object) -> None:
        """A full disk is no reason to lose the schedule too."""
        try:
            write(*arguments)
        except PlaitError as error:
            warning = replace(error.diagnostic, severity="warning")
            self.warnings += [warning] * (warning not in self.warnings)

    def _note_progress(self) -> None:
        self._ratios.append({study: study.best.ratio for study in self.studies if study.best})


def _finding(study: Study) -> Finding:
    outcomes = Counter(trial.outcome for trial in study.trials if trial.outcome != "same")
    resumed = sum(trial.outcome != "same" for trial in study.trials[: study.resumed])
    failures = {outcome: count for outcome, count in outcomes.items() if outcome != "timed"}
    piece, speedup = study.part.piece, 1 / study.best.ratio if study.best else 1.0
    shown = [s.name for s in piece.program.stages if s.name in piece.stages and not s.internal]
    names = tuple(shown or piece.stages)
    counts = outcomes.total(), resumed, failures
    return Finding(names, study.count, study.seconds, speedup, *counts, study.obstacle)
