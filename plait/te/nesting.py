"""Finds the axes of the stage that a reduction inside a larger expression becomes.

    mean[i] = sum(a[i, k]) / 9      mean_sum[i] = sum(a[i, k]);  mean[i] = mean_sum[i] / 9

The stage has an axis for each one around the reduction that it depends on. That of an enclosing
reduction may start anywhere and vary in length, while a stage's starts at 0 and has one extent.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

from plait.support.errors import VerifyError
from plait.te.dtypes import INDEX
from plait.te.expr import Affine, Constant, Expr, maximum, minimum
from plait.te.forms import Division, Form
from plait.te.tensors import Axis


@dataclass(frozen=True, eq=False)
class Span:
    """An enclosing axis as `start + offset`, where `offset` is an axis of the new stage."""

    axis: Axis
    offset: Axis

    @staticmethod
    def of(axis: Axis) -> Span:
        extent = _bound(axis.end - axis.start, True, axis)
        extent = maximum(extent, 0) if axis.reduces else extent
        return Span(axis, Axis(axis.name, Constant(0, INDEX), extent))

    @property
    def ragged(self) -> bool:
        """Whether some offsets lie past the end of the enclosing axis."""
        return bool((self.axis.end - self.axis.start).free)


def _bound(expr: Any, upper: bool, of: Axis) -> Expr:
    """A bound on an index expression that depends on no axis."""
    if not expr.free:
        return expr
    if isinstance(expr, Axis):
        return _bound(expr.end - 1 if upper else expr.start, upper, of)
    if not isinstance(expr, Affine):
        raise VerifyError(
            f"a reduction inside one over '{of.name}' needs affine bounds on '{of.name}': "
            "compute the inner reduction in a stage of its own",
            of.location,
        )
    variables = {node.serial: node for node in expr.operands}

    def of_atom(atom: int | Division, upper: bool) -> Any:
        if isinstance(atom, int):
            return _bound(variables[atom], upper, of)
        if atom.remainder:
            return atom.divisor - 1 if upper else 0
        return of_form(atom.dividend, upper) // atom.divisor

    def of_form(form: Form, upper: bool) -> Expr:
        terms = (of_atom(atom, upper == (c > 0)) * c for atom, c in form.terms)
        return sum(terms, Constant(form.constant, INDEX))

    choose = minimum if expr.op == "affine.min" else maximum
    return reduce(choose, (of_form(form, upper) for form in expr.forms))
