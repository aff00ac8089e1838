"""Affine index arithmetic in a normal form, over variables that are known by their serials."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any


@dataclass(frozen=True)
class Division:
    """The floor quotient or the remainder of a form by a positive constant."""

    dividend: Form
    divisor: int
    remainder: bool


@dataclass(frozen=True)
class Form:
    """The sum of `atom * coefficient` over the terms, plus a constant."""

    terms: tuple[tuple[int | Division, int], ...] = ()
    constant: int = 0

    def __add__(self, other: Form) -> Form:
        terms = dict(self.terms)
        for atom, coefficient in other.terms:
            terms[atom] = terms.get(atom, 0) + coefficient
        return _form(terms, self.constant + other.constant)

    def __mul__(self, factor: int) -> Form:
        return _form({atom: c * factor for atom, c in self.terms}, self.constant * factor)

    def divided(self, divisor: int, remainder: bool) -> Form:
        if divisor < 0:
            return (self * -1).divided(-divisor, remainder) * (-1 if remainder else 1)
        if any(coefficient % divisor for _, coefficient in self.terms):
            return Form(((Division(self, divisor, remainder), 1),))
        if remainder:
            return Form((), self.constant % divisor)
        return _form({atom: c // divisor for atom, c in self.terms}, self.constant // divisor)

    def atoms(self) -> Iterator[int | Division]:
        for atom, _ in self.terms:
            yield atom
            if isinstance(atom, Division):
                yield from atom.dividend.atoms()

    def evaluate(self, variable: Callable[[int], Any], zero: Any) -> Any:
        """The form in any arithmetic that has `+`, `*`, `//` and `%` with Python integers."""

        def value(atom: int | Division) -> Any:
            if isinstance(atom, int):
                return variable(atom)
            dividend = atom.dividend.evaluate(variable, zero)
            return dividend % atom.divisor if atom.remainder else dividend // atom.divisor

        terms = [value(atom) * c if c != 1 else value(atom) for atom, c in self.terms]
        total = reduce(add, terms) if terms else zero
        return total + self.constant if self.constant else total


def _form(terms: dict[int | Division, int], constant: int) -> Form:
    wrapped = ((atom, _wrap(coefficient)) for atom, coefficient in terms.items())
    return Form(tuple(term for term in wrapped if term[1]), _wrap(constant))


def _wrap(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
