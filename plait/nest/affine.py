"""Quasi-affine integer expressions over named variables, in a canonical form.

A remainder is kept as `x - d * (x // d)`, so that splitting an index and joining it again
cancels by plain addition. A constraint is an expression that must be at least zero.

Equal expressions are one object, so comparing and hashing cost nothing, and results can be kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from math import gcd
from typing import NamedTuple
from weakref import WeakValueDictionary

from plait.support.forking import new_lock
from plait.support.remembering import remembered


class Quotient(NamedTuple):
    """`numerator // divisor`, rounded down. The divisor is at least 2."""

    numerator: Affine
    divisor: int


Atom = str | Quotient
Terms = tuple[tuple[Atom, int], ...]


def _order(term: tuple[Atom, int]) -> tuple[bool, str]:
    atom = term[0]
    return (False, atom) if isinstance(atom, str) else (True, _quotient_text(atom))


@remembered
def _quotient_text(atom: Quotient) -> str:
    return f"{atom.numerator}/{atom.divisor}"


_LIVE: WeakValueDictionary[tuple[int, Terms], Affine] = WeakValueDictionary()
_MAKING = new_lock()


@remembered
def _made(constant: int, terms: Terms) -> Affine:
    key = constant, terms
    with _MAKING:
        if (found := _LIVE.get(key)) is None:
            found = _LIVE[key] = object.__new__(Affine)
            found.constant, found.terms = int(constant), terms
            found._quotients, found.variables = _parts_of(terms)
        return found


@remembered
def _parts_of(terms: Terms) -> tuple[tuple[tuple[Quotient, int], ...], frozenset[str]]:
    quotients = tuple([(atom, factor) for atom, factor in terms if not isinstance(atom, str)])
    plain = frozenset([atom for atom, _ in terms if isinstance(atom, str)])
    return quotients, plain.union(*[atom.numerator.variables for atom, _ in quotients])


class Affine:
    """A sum of integer multiples of variables and quotients, plus a constant. Immutable."""

    __slots__ = ("__weakref__", "_quotients", "constant", "terms", "variables")
    constant: int
    terms: Terms
    variables: frozenset[str]
    _quotients: tuple[tuple[Quotient, int], ...]

    def __new__(cls, constant: int = 0, terms: Terms = ()) -> Affine:
        """`terms` must be in canonical order already; the operators see to that."""
        return _made(constant, terms)

    def __reduce__(self) -> tuple[type[Affine], tuple[int, Terms]]:
        return Affine, (self.constant, self.terms)

    @staticmethod
    @remembered
    def of(value: Affine | Atom | int) -> Affine:
        if isinstance(value, Affine):
            return value
        return Affine(value) if isinstance(value, int) else Affine(0, ((value, 1),))

    @staticmethod
    def combine(parts: Iterable[tuple[Affine | Atom, int]], constant: int = 0) -> Affine:
        """The sum of each part times its factor."""
        total: dict[Atom, int] = {}
        for part, factor in parts:
            if isinstance(part, Affine):
                constant += part.constant * factor
                for atom, coefficient in part.terms:
                    total[atom] = total.get(atom, 0) + coefficient * factor
            else:
                total[part] = total.get(part, 0) + factor
        terms = [term for term in total.items() if term[1]]
        if len(terms) > 1:
            terms.sort(key=_order)
        return _made(constant, tuple(terms))

    @property
    def value(self) -> int | None:
        """The constant, if that is all there is."""
        return None if self.terms else self.constant

    def coefficient(self, atom: Atom) -> int:
        for other, coefficient in self.terms:
            if other == atom:
                return coefficient
        return 0

    def quotients(self) -> tuple[tuple[Quotient, int], ...]:
        return self._quotients

    def is_linear_in(self, variable: str) -> bool:
        divided = self._quotients
        return not divided or all(variable not in atom.numerator.variables for atom, _ in divided)

    @remembered
    def without(self, atom: Atom) -> Affine:
        return Affine(self.constant, tuple(term for term in self.terms if term[0] != atom))

    def substitute(self, values: Mapping[str, Affine]) -> Affine:
        """Replace the variables, all at once."""
        if self.variables.isdisjoint(values):
            return self
        return self._substituted(*map(values.get, self.variables))

    @remembered
    def _substituted(self, *new: Affine | None) -> Affine:
        values = {name: value for name, value in zip(self.variables, new) if value is not None}
        parts = (
            (
                values.get(atom, atom)
                if isinstance(atom, str)
                else atom.numerator.substitute(values) // atom.divisor,
                factor,
            )
            for atom, factor in self.terms
        )
        return Affine.combine(parts, self.constant)

    @remembered
    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        return Affine.combine(((self, 1), (other, 1)))

    __radd__ = __add__

    @remembered
    def __sub__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return self + -other
        return Affine.combine(((self, 1), (other, -1)))

    def __rsub__(self, other: int) -> Affine:
        return -self + other

    @remembered
    def __neg__(self) -> Affine:
        return self * -1

    @remembered
    def __mul__(self, factor: int) -> Affine:
        terms = tuple((atom, coefficient * factor) for atom, coefficient in self.terms)
        return Affine(self.constant * factor, terms if factor else ())

    __rmul__ = __mul__

    @remembered
    def __floordiv__(self, divisor: int) -> Affine:
        """The divisor must be positive."""
        if divisor == 1:
            return self
        whole = tuple((a, c // divisor) for a, c in self.terms if c % divisor == 0)
        rest = tuple((a, c) for a, c in self.terms if c % divisor)
        outside, constant = Affine(self.constant // divisor, whole), self.constant % divisor
        if not rest:
            return outside
        common = gcd(divisor, *(c for _, c in rest))
        inside = Affine(constant // common, tuple((a, c // common) for a, c in rest))
        divisor //= common
        for inner, factor in inside.quotients():
            if factor == 1:
                merged = inner.numerator + inside.without(inner) * inner.divisor
                return outside + merged // (inner.divisor * divisor)
        return outside + Affine.of(Quotient(inside, divisor))

    def __mod__(self, divisor: int) -> Affine:
        return self - self // divisor * divisor

    def ceildiv(self, divisor: int) -> Affine:
        return (self + (divisor - 1)) // divisor

    def render(self, name: Callable[[str], str] = str, quotient: str = "({}) // {}") -> str:
        parts: list[tuple[bool, str]] = []
        for atom, factor in self.terms:
            if isinstance(atom, str):
                text = name(atom)
            else:
                text = quotient.format(atom.numerator.render(name, quotient), atom.divisor)
                text = text if factor == 1 else f"({text})"
            parts.append((factor < 0, text if abs(factor) == 1 else f"{abs(factor)} * {text}"))
        if self.constant or not parts:
            parts.append((self.constant < 0, str(abs(self.constant))))
        parts.sort(key=lambda part: part[0])
        text = " ".join(f"{'-' if negative else '+'} {text}" for negative, text in parts)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"

    def __repr__(self) -> str:
        return self.render()


@remembered
def negation(constraint: Affine) -> Affine:
    """The constraint that holds exactly where this one does not."""
    return -constraint - 1


@remembered
def between(lower: Affine | int, value: Affine, upper: Affine | int) -> tuple[Affine, Affine]:
    """The constraints for `lower <= value < upper`."""
    return value - lower, -value + upper - 1


@remembered
def normalized(constraint: Affine) -> Affine:
    """The same constraint with no common factor, and no quotient that can be multiplied out."""
    while True:
        common = gcd(*(factor for _, factor in constraint.terms))
        if common > 1:
            constraint //= common
        for atom, factor in constraint.quotients():
            if abs(factor) == 1:
                rest = constraint.without(atom) * atom.divisor
                slack = 0 if factor > 0 else atom.divisor - 1
                constraint = rest + atom.numerator * factor + slack
                break
        else:
            return constraint


def relaxed(expression: Affine, atom: Quotient) -> Affine:
    """An expression without this quotient that is at least `atom.divisor * expression`."""
    factor = expression.coefficient(atom)
    numerator = atom.numerator if factor > 0 else atom.numerator - (atom.divisor - 1)
    return expression.without(atom) * atom.divisor + numerator * factor


@remembered
def solved_for(constraint: Affine, variable: str) -> tuple[bool, Affine]:
    """Whether a constraint that is linear in the variable is a lower bound, and that bound.
    Both kinds of bound are inclusive."""
    factor, rest = constraint.coefficient(variable), constraint.without(variable)
    return (True, (-rest).ceildiv(factor)) if factor > 0 else (False, rest // -factor)
