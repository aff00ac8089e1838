"""Tells a difference between two series of times, taken in turns, from the noise in them."""

from __future__ import annotations

from collections.abc import Sequence
from math import exp, log, sqrt
from statistics import median
from typing import NamedTuple

_LEAST_GAIN = 0.01
"""Where code and data happen to lie in memory moves a time by this much, in every turn alike."""

_DRIFT = 0.03
"""A smaller gain is as likely to be a loss once other work on the machine has changed."""

_ERRORS = 2.5

_ERROR_OF_MEDIAN = 1.253 * 1.483
"""A median's standard error, in median absolute deviations over the root of the count."""


class Ratio(NamedTuple):
    """Of one contender's time to another's. Medians pass over the turns that were interrupted."""

    logarithm: float
    error: float

    @staticmethod
    def of(times: Sequence[float], others: Sequence[float]) -> Ratio:
        turns = [log(time / other) for time, other in zip(times, others, strict=True)]
        middle = median(turns)
        deviation = median(abs(turn - middle) for turn in turns)
        return Ratio(middle, _ERROR_OF_MEDIAN * deviation / sqrt(len(turns)))

    @property
    def value(self) -> float:
        return exp(self.logarithm)

    @property
    def is_faster(self) -> bool:
        """By more than the noise."""
        return self.logarithm < -max(_LEAST_GAIN + _ERRORS * self.error, _DRIFT)

    @property
    def is_promising(self) -> bool:
        """Likely enough to be faster to be worth timing again."""
        return self.logarithm + self.error < -_LEAST_GAIN

    @property
    def may_be_faster(self) -> bool:
        return self.logarithm - self.error / 2 < -2 * _LEAST_GAIN

    @property
    def is_slower(self) -> bool:
        return self.logarithm > self.error
