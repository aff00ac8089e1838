"""What is known of the variables at one point of a nest, and quick one-sided proofs from it.

An answer of "unknown" only costs speed, such as a guard that stays. Legality is isl's job.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from math import gcd, inf
from typing import NamedTuple

from plait.nest.affine import Affine, Quotient, negation, normalized, relaxed, solved_for


class _Known(NamedTuple):
    depth: int
    lowers: tuple[Affine, ...]
    uppers: tuple[Affine, ...]


_SYMBOL = _Known(-1, (), ())


class Facts:
    """Inclusive bounds on each variable, in terms of the variables outside it. Immutable."""

    def __init__(self, known: Mapping[str, _Known] | None = None) -> None:
        self._known = known or {}
        self._maxima: dict[Affine, float] = {}

    @staticmethod
    def of(variables: Iterable[str], constraints: Iterable[Affine]) -> Facts:
        """`variables` go from the outermost to the innermost. Any others are outside them all."""
        known = {name: _Known(depth, (), ()) for depth, name in enumerate(variables)}
        return Facts(known).assuming(constraints)

    @property
    def key(self) -> Hashable:
        """Equal for facts that were made in the same way."""
        return tuple(self._known.items())

    def within(self, name: str, lowers: Iterable[Affine], ends: Iterable[Affine]) -> Facts:
        """The facts inside a new loop, whose variable stays below each of `ends`."""
        known = _Known(len(self._known), tuple(lowers), tuple(end - 1 for end in ends))
        return Facts({**self._known, name: known})

    def assuming(self, constraints: Iterable[Affine]) -> Facts:
        known = dict(self._known)
        for constraint in map(normalized, constraints):
            if not constraint.variables:
                continue
            name = self.innermost(constraint)
            if constraint.is_linear_in(name):
                depth, lowers, uppers = known.get(name, _SYMBOL)
                is_lower, bound = solved_for(constraint, name)
                if is_lower:
                    known[name] = _Known(depth, weeded([*lowers, bound], lower=True), uppers)
                else:
                    known[name] = _Known(depth, lowers, weeded([*uppers, bound], lower=False))
        return Facts(known)

    def innermost(self, expression: Affine) -> str:
        if len(expression.variables) == 1:
            return min(expression.variables)
        return max(expression.variables, key=lambda v: (self._known.get(v, _SYMBOL).depth, v))

    def maximum(self, expression: Affine) -> float:
        """An integer that the expression never exceeds, or infinity."""
        if (found := self._maxima.get(expression)) is None:
            constant = expression.constant
            if not expression.terms:
                return constant
            found = self.maximum(expression - constant) if constant else self._maximum(expression)
            found = self._maxima[expression] = found + constant
        return found

    def minimum(self, expression: Affine) -> float:
        return -self.maximum(-expression)

    def _maximum(self, expression: Affine) -> float:
        name = self.innermost(expression)
        for atom, factor in expression.quotients():
            if name in atom.numerator.variables:
                together = _floor(self.maximum(relaxed(expression, atom)), atom.divisor)
                extreme = (self.maximum if factor > 0 else self.minimum)(atom.numerator)
                apart = factor * _floor(extreme, atom.divisor)
                return min(together, apart + self.maximum(expression.without(atom)))
        known, factor = self._known.get(name, _SYMBOL), expression.coefficient(name)
        rest = expression.without(name)
        bounds = known.uppers if factor > 0 else known.lowers
        return min([self.maximum(rest + bound * factor) for bound in bounds], default=inf)

    def proves(self, constraint: Affine) -> bool:
        return self.minimum(constraint) >= 0

    def decides(self, constraint: Affine) -> bool | None:
        if self.proves(constraint):
            return True
        return False if self.proves(negation(constraint)) else None

    def simplify(self, expression: Affine) -> Affine:
        """Remove or shrink the quotients whose numerators have a narrow enough range."""
        if not expression.quotients():
            return expression
        parts = (
            (atom if isinstance(atom, str) else self._quotient(atom), factor)
            for atom, factor in expression.terms
        )
        return Affine.combine(parts, expression.constant)

    def _quotient(self, atom: Quotient) -> Affine:
        numerator, divisor = self.simplify(atom.numerator), atom.divisor
        steps = {gcd(divisor, factor) for _, factor in numerator.terms} | {divisor}
        for step in sorted(steps - {1}, reverse=True):
            # (step * a + b) // (step * n) is (a + q) // n when b // step is always q.
            fine = Affine(numerator.constant, tuple(t for t in numerator.terms if t[1] % step))
            least = _floor(self.minimum(fine), step)
            if least == _floor(self.maximum(fine), step):
                return ((numerator - fine) // step + int(least)) // (divisor // step)
        return numerator // divisor

    def tightest(self, bounds: Iterable[Affine], lower: bool) -> tuple[Affine, ...]:
        """Drop each lower (or upper) bound that another one implies."""
        kept = list(weeded(map(self.simplify, bounds), lower))
        if len(kept) < 2:
            return tuple(kept)
        sign = 1 if lower else -1
        for bound in sorted(kept, key=lambda bound: -len(bound.terms)):
            if any(self.proves((other - bound) * sign) for other in kept if other is not bound):
                kept.remove(bound)
        return tuple(kept)


def weeded(bounds: Iterable[Affine], lower: bool) -> tuple[Affine, ...]:
    """Of bounds that differ only by a constant, keep the greatest lower or the least upper one."""
    best: dict[object, Affine] = {}
    sign = 1 if lower else -1
    for bound in bounds:
        other = best.get(bound.terms)
        if other is None or (bound.constant - other.constant) * sign > 0:
            best[bound.terms] = bound
    return tuple(best.values())


def _floor(value: float, divisor: int) -> float:
    return value if value in (inf, -inf) else value // divisor
