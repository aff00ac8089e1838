"""Finds the arithmetic that relaxed numerics may round otherwise."""

from __future__ import annotations

from plait.nest.expr import Expr, postorder
from plait.nest.tree import Stage

_STEERED = {"load": None, "if": 1, "arith.fptosi": 1, "arith.fptoui": 1}
"""How many of an op's first operands choose a cell or an integer."""


def roundable(stage: Stage) -> set[Expr]:
    """What works on data and steers nothing. One bit could move an index to another cell, and the
    check of that index is made apart, with the source's arithmetic."""
    exprs = list(postorder(stage.expressions, lambda expr: expr.reads))
    steering = (arg for expr in exprs for arg in expr.args[: _STEERED.get(expr.op, 0)])
    return set(exprs).difference(postorder(steering))
