"""Lazy choices between values: the side that is not taken reads nothing."""

from __future__ import annotations

from collections.abc import Sequence

from plait.te.expr import Constant, Expr, Operand, as_condition, select, unified
from plait.te.graph import Node, common


class Choice(Expr):
    """`then if condition else otherwise`, with only the chosen side evaluated."""

    def __init__(self, condition: Expr, then: Expr, otherwise: Expr) -> None:
        super().__init__("scf.if", [condition, then, otherwise], then.dtype)
        # Built on each side, these would double with every choice in a chain.
        self.shared = common(then, otherwise)

    @property
    def eager(self) -> Sequence[Node]:
        return [self.operands[0], *self.shared]


def if_then_else(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    """One of two values. The other is not evaluated, so its indices may be out of range."""
    test, sides = as_condition(condition), unified(then, otherwise)
    if isinstance(test, Constant):
        return sides[not test.value]
    return Choice(test, *sides) if any(side.may_fail for side in sides) else select(test, *sides)
