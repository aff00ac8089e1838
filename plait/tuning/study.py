"""All that a search knows of one kernel, and the candidates that it would try next."""

from __future__ import annotations

import hashlib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from plait.autoschedule.choices import Point, Recipe, Value
from plait.autoschedule.survey import ASSUMED_SIZE, Survey
from plait.records.database import Key, Trial, target_key
from plait.records.division import Part
from plait.support.digests import digest_of
from plait.tuning.model import Model
from plait.tuning.space import digest
from plait.tuning.subject import Subject

_PARENTS = 4
_FINALISTS = 5
_COMPOUND = 200
"""Candidates that differ in several decisions, ranked beside all those that differ in one."""

_MOST_IDLE = 2
"""A decision that has left the code as it was so often is dropped. Once may be for want of another,
as with more rows together than a tile has."""

_PARSIMONY = 0.01
"""What each decision of a recipe has to gain, or those that do nothing would pile up."""

_WORTH_FINDING = 0.03
"""The next candidate is the likeliest to gain this much. With less, a search would keep to the
changes that it knows to be harmless, since most others are not."""


@dataclass(frozen=True)
class Best:
    trial: Trial
    code: bytes | None
    """None for a winner from the records, until it is compiled."""

    @property
    def ratio(self) -> float:
        return self.trial.ratio or 1


class Study:
    def __init__(self, parts: Sequence[Part], subject: Subject, kind: str) -> None:
        """`parts` are the equal kernels of a program."""
        self.part, self.count, self.data = parts[0], len(parts), subject.packed()
        piece = subject.piece
        self.key = Key(
            piece.key,
            target_key(subject.target),
            piece.program.numerics,
            _conditions(subject, kind),
        )
        self.work = _work(subject)
        self.automatic: bytes | None = None
        """The code of the automatic schedule."""
        self.seconds: float | None = None
        """Its time."""
        self.best: Best | None = None
        """The winner so far, which has been faster than that by more than the noise."""
        self.finalists: list[Best] = []
        """The best few that have been timed afresh, the fastest first."""
        self.trials: list[Trial] = []
        self.resumed = 0
        """How many of those came from the records."""
        self.points: dict[str, Point] = {}
        """Every choice point that any candidate has met."""
        self.spent = self.building = 0.0
        """Seconds so far, and those that compiling the automatic schedule took."""
        self.is_busy = False
        """Whether it has no candidates to offer until a job has ended."""
        self.obstacle: str | None = None
        """Why it cannot be timed."""
        self._neighbourhoods: dict[str, dict[str, Point]] = {}
        self._first_scripts: dict[bytes, str] = {}
        """By the digests of their code."""
        self._owed: list[Recipe] = []
        """Those to try next, whatever the model expects of them."""
        self._idle: Counter[tuple[str, Value | None]] = Counter()
        """How often each decision has been taken without changing the machine code."""
        self._asked: set[frozenset[object]] = set()
        self._random = random.Random(piece.key)

    @property
    def total(self) -> float:
        """Its seconds in one call of the program, under the automatic schedule."""
        return self.count * (self.seconds or 0)

    def remember(self, trial: Trial, points: dict[str, Point]) -> None:
        self.trials.append(trial)
        self._asked.add(frozenset(trial.recipe.items()))
        self.meet(trial.script, points)
        if len(trial.recipe) == 1:
            held = self._knock_ons(trial.recipe, points).items()
            self._owed += ({**trial.recipe, name: value} for name, value in held)

    def _knock_ons(self, recipe: Recipe, points: dict[str, Point]) -> Recipe:
        """The automatic schedule's decisions that the planner took otherwise because of a recipe.
        The model would blame the recipe for what those cost, and never try it without them."""
        usual = self._neighbourhoods.get(self.part.automatic, {})
        shared = (name for name in points if name in usual and name not in recipe)
        return {n: usual[n].usual for n in shared if usual[n].usual in points[n].others}

    def shortlist(self, challenger: Best) -> bool:
        """Whether it has become a finalist."""
        ranked = sorted([*self.finalists, challenger], key=lambda each: each.ratio)
        self.finalists = [each for each in ranked[:_FINALISTS] if each.ratio < 1]
        return challenger in self.finalists

    def meet(self, script: str, points: dict[str, Point]) -> None:
        if points:
            self._neighbourhoods[script] = points
            self.points = points | self.points

    def release(self, recipe: Recipe) -> None:
        """Its job was lost, so it may be offered again."""
        self._asked.discard(frozenset(recipe.items()))

    def known(self) -> dict[str, Trial]:
        """By the digests of their scripts."""
        trials = [*self.trials, Trial({}, self.part.automatic, "timed", 1.0)]
        return {digest(trial.script): trial for trial in reversed(trials) if trial.script}

    def earlier(self, script: str, code: bytes | None) -> Trial | None:
        """The trial of this schedule, or of the first to come here with the same machine code."""
        known = self.known()
        first = self._first_scripts.setdefault(digest_of(code), script) if code else script
        return known.get(digest(script)) or known.get(digest(first))

    def repeated(self, taken: Recipe, earlier: Trial) -> None:
        """These decisions gave the code of an earlier trial."""
        self._idle.update(taken.items() - earlier.recipe.items())

    def propose(self, model: Model) -> Recipe | None:
        """The most promising that has not been asked for. None if there is none."""
        owed = [recipe for recipe in self._owed if frozenset(recipe.items()) not in self._asked]
        fresh = {frozenset(recipe.items()): recipe for recipe in owed or self._candidates()}
        recipes = [recipe for name, recipe in fresh.items() if name not in self._asked]
        if not recipes:
            return None
        base = self.best.trial.recipe if self.best else {}
        mean, deviation = model.predict(self.key.kernel, self.points, recipes, base)
        added = np.array([len(recipe) - len(base) for recipe in recipes]).clip(0)
        shortfall = (mean + _PARSIMONY * added + _WORTH_FINDING) / np.maximum(deviation, 1e-9)
        # Without chance, the candidates of one batch would all probe the same doubt.
        chance = np.array([self._random.gauss(0, 0.15) for _ in recipes])
        chosen = recipes[int(np.argmin(shortfall + chance))]
        self._asked.add(frozenset(chosen.items()))
        return chosen

    def _candidates(self) -> Iterator[Recipe]:
        """Those one step from the best two, and some a few steps from the runners-up."""
        first = self.best.trial if self.best else Trial({}, self.part.automatic, "timed")
        timed = [trial for trial in self.trials if trial.outcome == "timed"]
        timed.sort(key=lambda trial: (trial.ratio or 1) + _PARSIMONY * len(trial.recipe))
        parents = [first, *timed[:_PARENTS]]
        moves = [self._moves(parent) for parent in parents]
        yield {}
        for parent, own in zip(parents[:2], moves):
            yield from (self._moved(parent, [move]) for move in own)
        yield from ({**first.recipe, **other.recipe} for other in timed[: 3 * _PARENTS])
        for _ in range(_COMPOUND):
            at = self._random.choice([0, *range(len(parents))])
            count = min(self._random.choice((1, 2)), len(moves[at]))
            yield self._moved(parents[at], self._random.sample(moves[at], count))

    def _moves(self, parent: Trial) -> list[tuple[str, Value | None]]:
        """None takes a decision back."""
        points = self._neighbourhoods.get(parent.script, self.points)
        changes = [(name, value) for name, point in points.items() for value in point.others]
        changes = [change for change in changes if self._idle[change] < _MOST_IDLE]
        return [*changes, *((name, None) for name in parent.recipe)]

    @staticmethod
    def _moved(parent: Trial, moves: Sequence[tuple[str, Value | None]]) -> Recipe:
        recipe = {**parent.recipe, **dict(moves)}
        return {name: value for name, value in recipe.items() if value is not None}


def _conditions(subject: Subject, kind: str) -> str:
    words = [kind, *(f"size {size}" for size in subject.sizes.values())]
    buffers = subject.piece.program.buffers.values()
    if any(b.role == "argument" and not b.shape and b.element[0] == "i" for b in buffers):
        words.append(f"scalars {subject.size}")
    if subject.given:
        contents = b"".join(array.tobytes() for array in subject.given.values())
        words.append(f"inputs {hashlib.sha256(contents).hexdigest()[:16]}")
    return "; ".join(words)


def _work(subject: Subject) -> float:
    """An estimate of the operations in a call, with an element of memory counted as several."""
    program, total = subject.piece.program, 0.0
    scale = max(subject.sizes.values(), default=subject.size) / ASSUMED_SIZE
    for stage in program.stages:
        survey = Survey(stage, program)
        dynamic = sum(extent is None for extent in survey.static.values())
        total += (survey.work + 16 * survey.points(stage.spatial)) * scale**dynamic
    return max(total, 1)
