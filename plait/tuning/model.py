"""The cost model of a search: it starts from the planner's estimates, and learns from the times.

A candidate's log time is a Gaussian process. Its mean is the sum of the estimates for the recipe's
decisions. Recipes are correlated by the decisions that they share, and less so by the directions
in which they move a size, in this kernel and in others.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from math import copysign, log, log2

import numpy as np

from plait.autoschedule.choices import Point, Recipe

Features = dict[Hashable, float]

_OWN, _TREND, _FAMILY, _ESTIMATE = 0.05, 0.04, 0.02, 0.5
"""The spread expected of: a decision's own effect; that of doubling a size, or of changing a point
at all; that of the same decision in any kernel, or of any decision in this one; and the error in
the planner's estimates."""

_NOISE = 0.04
"""That of a measurement, with the interactions that the model leaves out."""

_WORST = log(1.35)
"""How much worse than this a candidate is tells nothing of where the good ones are."""

_MOST_OBSERVED = 400


class Model:
    def __init__(self) -> None:
        self._observed: list[tuple[Features, float]] = []
        """With what the estimate left unexplained."""

    def learn(
        self, kernel: str, points: Mapping[str, Point], recipe: Recipe, ratio: float | None
    ) -> None:
        """`ratio` is to the automatic schedule's time. A candidate that failed has none."""
        features, estimate = _described(kernel, points, recipe)
        seen = _WORST if ratio is None else min(log(ratio), _WORST)
        self._observed = [*self._observed[1 - _MOST_OBSERVED :], (features, seen - estimate)]

    def predict(
        self, kernel: str, points: Mapping[str, Point], recipes: Sequence[Recipe], base: Recipe
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each one's log time, less that of `base`."""
        asked = [_described(kernel, points, recipe) for recipe in (base, *recipes)]
        rows = [features for features, _ in (*self._observed, *asked)]
        columns = {name: n for n, name in enumerate({name: None for r in rows for name in r})}
        matrix = np.zeros((len(rows), len(columns)))
        for row, features in zip(matrix, rows):
            row[[columns[name] for name in features]] = list(features.values())
        count = len(self._observed)
        seen, steps = matrix[:count], matrix[count + 1 :] - matrix[count]
        estimates = np.array([estimate for _, estimate in asked])
        shared = seen @ steps.T
        weights = np.linalg.solve(seen @ seen.T + _NOISE**2 * np.eye(count), shared)
        mean = estimates[1:] - estimates[0] + [left for _, left in self._observed] @ weights
        variance = np.square(steps).sum(axis=1) - (shared * weights).sum(axis=0)
        return mean, np.sqrt(np.maximum(variance, 0))


def _described(kernel: str, points: Mapping[str, Point], recipe: Recipe) -> tuple[Features, float]:
    features: Features = {}
    estimate = 0.0
    for name, value in recipe.items():
        usual, others, reach = points.get(name, Point(value, {}, 1))
        estimate += reach * others.get(value, 0)
        features[kernel, name, value] = _OWN * reach
        if isinstance(value, int) and isinstance(usual, int) and min(value, usual) > 0:
            doublings = log2(value / usual)
            direction: Hashable = copysign(1, doublings)
            features[kernel, name, "trend", direction] = _TREND * reach * abs(doublings) ** 0.5
        else:
            direction = value
            features[kernel, name] = _TREND * reach
        features[name.partition(": ")[2], "anywhere", direction] = _FAMILY * reach
        features[kernel, "any"] = features.get((kernel, "any"), 0) + _FAMILY * reach
    features[kernel, "estimate"] = _ESTIMATE * estimate
    return features, estimate
