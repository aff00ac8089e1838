"""Decides with isl whether a condition holds at every point of a nest, or for which symbols.

Conditions are scalar expressions, so clamps, reflections and remainders count as well as affine
terms. A part that isl cannot express, such as a load, stands for any value of its type.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import islpy

from plait.dialects.scalars import bit_width, is_float
from plait.nest.affine import Affine, negation, normalized
from plait.nest.expr import AFFINE_TYPES, Expr, holds, postorder
from plait.nest.folding import all_of, any_of

QUOTA = 100_000
"""isl operations for one question."""

_PARAMETER, _QUOTIENT = islpy.dim_type.param, islpy.dim_type.div
_THREAD = threading.local()

_Rule = Callable[..., Any]
_LOGIC: dict[str, _Rule] = {
    "arith.andi": lambda a, b: a.intersect(b),
    "arith.ori": lambda a, b: a.union(b),
    "arith.xori": lambda a, b: a.subtract(b).union(b.subtract(a)),
}
_COMPARISONS = {"eq": "eq", "ne": "ne", "slt": "lt", "sle": "le", "sgt": "gt", "sge": "ge"}
_CHOICES: dict[str, _Rule] = {
    "arith.minsi": lambda a, b: a.min(b),
    "arith.maxsi": lambda a, b: a.max(b),
    "arith.select": lambda test, a, b: test.indicator_function().cond(a, b),
    "if": lambda test, a, b: test.indicator_function().cond(a, b),
}
"""The result is one of the operands, so these never wrap."""
_SUMS: dict[str, _Rule] = {
    "arith.addi": lambda a, b: a.add(b),
    "arith.subi": lambda a, b: a.sub(b),
    "math.absi": lambda a: a.max(a.neg()),
}
_DIVISIONS: dict[str, _Rule] = {
    "arith.divsi": lambda a, b: a.tdiv_q(b),
    "arith.remsi": lambda a, b: a.tdiv_r(b),
    "arith.floordivsi": lambda a, b: a.div(b).floor(),
    "arith.ceildivsi": lambda a, b: a.div(b).ceil(),
}
_CASTS = ("arith.extsi", "arith.index_cast")
_UNSIGNED_CASTS = ("arith.extui", "arith.index_castui")


def implies(premises: Iterable[Expr], goal: Expr) -> bool:
    """Whether the goal surely holds wherever the premises do."""
    try:
        translation = _Translation()
        return translation.counterexamples(premises, goal).is_empty()
    except islpy.Error:
        return False


def requirement(
    premises: Iterable[Expr], goal: Expr, variables: Collection[str], given: Iterable[Expr] = ()
) -> Expr | None:
    """The exact condition under which the premises imply the goal for all values of `variables`.

    It is simplified with what is `given`. The answer is None if it depends on data, or if isl
    runs out of its quota.
    """
    try:
        translation = _Translation()
        failing = translation.counterexamples(premises, goal)
        if translation.unknowns:
            return None
        for variable in variables:
            position = failing.find_dim_by_name(_PARAMETER, translation.name(variable))
            if position >= 0:
                failing = failing.project_out(_PARAMETER, position, 1)
        failing = failing.gist(translation.intersection(given)).coalesce().compute_divs()
        return all_of(
            any_of(holds(normalized(negation(c))) for c in translation.constraints(piece))
            for piece in failing.get_basic_sets()
        )
    except islpy.Error:
        return None


def _is_opaque(expr: Expr) -> bool:
    return expr.op == "load" or any(is_float(arg.type) for arg in expr.args)


def _is_modest(root: Expr) -> bool:
    """Whether arithmetic scales its variables too little to wrap, as that of a hash does."""
    scale = 1
    for expr in postorder([root]):
        if expr.op == "arith.muli":
            scale *= max(abs(int(arg.number or 1)) for arg in expr.args)
        elif expr.affine is not None and abs(expr.affine.constant) >= 2**48:
            return False
        elif expr.affine is not None:
            scale *= max((abs(factor) for _, factor in expr.affine.terms), default=1)
    return scale < 2**24


def _limits(expr: Expr) -> tuple[int, int]:
    """The least and the greatest value of an integer, whatever its operands that vary."""
    width = bit_width(expr.type)
    given = (arg.number if arg.type == expr.type else None for arg in expr.args)
    numbers = [int(n) if n is not None and n >= 0 else None for n in given]
    if expr.op in _UNSIGNED_CASTS and (narrow := bit_width(expr.args[0].type)) < width:
        return 0, (1 << narrow) - 1
    if expr.op == "arith.remui" and numbers[1]:
        return 0, numbers[1] - 1
    if expr.op in ("arith.andi", "arith.minui") and numbers != [None, None]:
        return 0, min(number for number in numbers if number is not None)
    return -(1 << width - 1), (1 << width - 1) - 1


class _Translation:
    """Makes an isl set of each i1, and a piecewise affine function of each other integer.
    All variables are isl parameters, which it matches by name."""

    def __init__(self) -> None:
        if not hasattr(_THREAD, "context"):
            _THREAD.context = islpy.Context()
            _THREAD.context.set_max_operations(QUOTA)
        self._context = _THREAD.context
        self._context.reset_operations()
        self._names: dict[str, str] = {}
        self._values: dict[Expr, Any] = {}
        self._ranges: list[Any] = []
        self.unknowns: set[Expr] = set()
        """The expressions that hold a part which could not be translated."""

    def name(self, variable: str) -> str:
        return self._names.setdefault(variable, f"x{len(self._names)}")

    def counterexamples(self, premises: Iterable[Expr], goal: Expr) -> Any:
        points = self.intersection(premises).subtract(self._value(goal))
        for bound in self._ranges:
            points = points.intersect(bound)
        return points

    def intersection(self, conditions: Iterable[Expr]) -> Any:
        points = islpy.Set("{ : }", self._context)
        for condition in conditions:
            points = points.intersect(self._value(condition))
        return points

    def _function(self, value: Affine | int) -> Any:
        value = Affine.of(value)
        space = ", ".join(map(self.name, sorted(value.variables)))
        text = value.render(self.name, "floor(({}) / {})")
        return islpy.PwAff(f"[{space}] -> {{ [({text})] }}", self._context)

    def _value(self, root: Expr) -> Any:
        def is_inner(expr: Expr) -> bool:
            return expr not in self._values and not _is_opaque(expr)

        for expr in postorder([root], is_inner):
            args = [self._translated(arg) for arg in expr.args]
            if not self.unknowns.isdisjoint(expr.args):
                self.unknowns.add(expr)
            value = self._rule(expr, args)
            self._values[expr] = self._unknown(expr) if value is None else value
        return self._translated(root)

    def _translated(self, expr: Expr) -> Any:
        if expr not in self._values:
            self._values[expr] = self._unknown(expr)
        return self._values[expr]

    def _unknown(self, expr: Expr) -> Any:
        self.unknowns.add(expr)
        value = self._function(Affine.of(f"?{len(self._values)}"))
        if expr.type == "i1":
            return value.nonneg_set()
        least, most = _limits(expr)
        self._ranges += [value.ge_set(self._function(least)), value.le_set(self._function(most))]
        return value

    def _rule(self, expr: Expr, args: Sequence[Any]) -> Any:
        op = expr.op
        if op in ("affine", "holds", "constant") and not is_float(expr.type):
            value = self._function(expr.attribute - (op == "constant" and expr.type == "i1"))
            return value.nonneg_set() if expr.type == "i1" else value
        operand = expr.args[-1].type if args else "i1"
        if expr.type == "i1":
            if op in ("if", "arith.select"):
                return args[1].intersect(args[0]).union(args[2].subtract(args[0]))
            if op == "arith.cmpi" and operand != "i1":
                return self._comparison(expr.attribute, *args)
            return _LOGIC[op](*args) if op in _LOGIC else None
        if operand == "i1":
            return args[0].indicator_function() if op in _UNSIGNED_CASTS else None
        if op in _CHOICES:
            return _CHOICES[op](*args)
        if op in _CASTS and bit_width(expr.type) >= bit_width(operand):
            return args[0]
        if op in _DIVISIONS and (expr.args[1].number or 0) > 0:
            return _DIVISIONS[op](*args)
        if expr.type not in AFFINE_TYPES or expr in self.unknowns:
            return None  # Arithmetic on data may wrap.
        if op == "arith.muli" and any(arg.number is not None for arg in expr.args):
            return args[0].mul(args[1]) if _is_modest(expr) else None
        return _SUMS[op](*args) if op in _SUMS and _is_modest(expr) else None

    def _comparison(self, predicate: str, a: Any, b: Any) -> Any:
        if predicate in _COMPARISONS:
            return getattr(a, f"{_COMPARISONS[predicate]}_set")(b)
        # Read as unsigned, two numbers of different signs change places.
        signed = self._comparison(f"s{predicate[1:]}", a, b)
        differ = _LOGIC["arith.xori"](a.nonneg_set(), b.nonneg_set())
        return _LOGIC["arith.xori"](signed, differ)

    def constraints(self, piece: Any) -> list[Affine]:
        found: list[Affine] = []
        for constraint in piece.get_constraints():
            value = self._affine(constraint.get_aff())
            found += [value, -value] if constraint.is_equality() else [value]
        return found

    def _affine(self, function: Any) -> Affine:
        """An isl affine function, rounded down."""
        variables = {name: variable for variable, name in self._names.items()}
        scale = function.get_denominator_val()
        total = Affine(function.get_constant_val().mul(scale).to_python())
        for kind in (_PARAMETER, _QUOTIENT):
            for position in range(function.dim(kind)):
                factor = function.get_coefficient_val(kind, position).mul(scale).to_python()
                if factor and kind == _PARAMETER:
                    total += Affine.of(variables[function.get_dim_name(kind, position)]) * factor
                elif factor:
                    total += self._affine(function.get_div(position)) * factor
        return total // scale.to_python()
