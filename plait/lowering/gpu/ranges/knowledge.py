"""What is known of the integers at one point of a function, as signed numbers that do not wrap."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterable, Sequence
from copy import copy

from plait.nest.affine import Affine
from plait.nest.facts import Facts

_HEAVIEST = 24
"""The most variables that a proof about one expression may meet, which bounds its time."""

Comparison = tuple[str, Affine, Affine]
"""A predicate of `arith.cmpi`, and its operands."""

_MIRRORED = {"sgt": "slt", "sge": "sle", "ugt": "ult", "uge": "ule"}
_NEGATED = {"eq": "ne", "slt": "sge", "sle": "sgt", "ult": "uge", "ule": "ugt"}
_NEGATED |= {opposite: predicate for predicate, opposite in _NEGATED.items()}


def negated(comparison: Comparison) -> Comparison:
    return _NEGATED[comparison[0]], *comparison[1:]


def _ordered(comparison: Comparison) -> Comparison:
    predicate, a, b = comparison
    return (_MIRRORED[predicate], b, a) if predicate in _MIRRORED else comparison


class Knowledge:
    def __init__(self) -> None:
        self.facts = Facts()
        self.named: ChainMap[Hashable, Affine] = ChainMap()
        """The variables that stand for what is not affine, by what they compute."""
        self._holding: ChainMap[Comparison, bool] = ChainMap()
        self._weights: dict[str, int] = {}

    def nested(self) -> Knowledge:
        """The knowledge inside a region, which is gone after it."""
        inner = copy(self)
        inner.named, inner._holding = self.named.new_child(), self._holding.new_child()
        return inner

    def interval(self, expression: Affine) -> tuple[int, int]:
        return int(self.facts.minimum(expression)), int(self.facts.maximum(expression))

    def is_light(self, expression: Affine) -> bool:
        return self._weight(expression) <= _HEAVIEST

    def _weight(self, expression: Affine) -> int:
        return sum(
            self._weights[atom] if isinstance(atom, str) else 1 + 2 * self._weight(atom.numerator)
            for atom, _ in expression.terms
        )

    def variable(self, lowers: Sequence[Affine | int], uppers: Sequence[Affine | int]) -> Affine:
        """A new variable with these inclusive bounds."""
        lows, highs = ([*map(Affine.of, side)] for side in (lowers, uppers))
        if sum(map(self._weight, (*lows, *highs))) >= _HEAVIEST:
            lows = [Affine(self.interval(bound)[0]) for bound in lows]
            highs = [Affine(self.interval(bound)[1]) for bound in highs]
        name = f"v{len(self._weights)}"
        self._weights[name] = 1 + sum(map(self._weight, (*lows, *highs)))
        self.facts = self.facts.within(name, lows, [bound + 1 for bound in highs])
        return Affine.of(name)

    def decides(self, comparison: Comparison) -> bool | None:
        if self._proves(comparison):
            return True
        return False if self._proves(negated(comparison)) else None

    def _proves(self, comparison: Comparison) -> bool:
        predicate, a, b = comparison = _ordered(comparison)
        if comparison in self._holding:
            return True
        if predicate == "ne":
            return self.facts.proves(a - b - 1) or self.facts.proves(b - a - 1)
        return all(map(self.facts.proves, _constraints(comparison)))

    def assume(self, comparisons: Iterable[Comparison], relate: bool) -> None:
        """Unless `relate`, no variable is bounded by another, so that no chain of them grows."""
        for comparison in map(_ordered, comparisons):
            predicate, _, b = comparison
            self._holding[comparison] = True
            # Below a number that may be negative, an unsigned comparison says nothing.
            if predicate != "ne" and (predicate[0] != "u" or self.facts.proves(b)):
                self.facts = self.facts.assuming(
                    constraint
                    for constraint in _constraints(comparison)
                    if relate or len(constraint.variables) == 1
                )


def _constraints(comparison: Comparison) -> list[Affine]:
    """Together, they imply an ordered comparison other than `ne`."""
    predicate, a, b = comparison
    if predicate == "eq":
        return [a - b, b - a]
    gap = b - a - predicate.endswith("lt")
    return [a, gap] if predicate[0] == "u" else [gap]
