"""The fixed dialect, on Python integers: each op makes an exact ratio, and fits it to its type."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from plait.dialects.fixed import PREDICATES, format_of, mode_of
from plait.dialects.scalars import is_float, numpy_type
from plait.dialects.shapes import element_name
from plait.interpreter.machine import Frame, Step, integer, planner
from plait.interpreter.numbers import rounded

_RATIOS: dict[str, Callable[..., tuple[int, int]]] = {
    # The operands are numerators over the one denominator `unit`.
    "fixed.cast": lambda unit, a: (a, unit),
    "fixed.neg": lambda unit, a: (-a, unit),
    "fixed.add": lambda unit, a, b: (a + b, unit),
    "fixed.sub": lambda unit, a, b: (a - b, unit),
    "fixed.mul": lambda unit, a, b: (a * b, unit * unit),
    "fixed.div": lambda unit, a, b: (a, b or 1),  # Only a lane that is not active has a 0.
    "fixed.max": lambda unit, a, b: (max(a, b), unit),
    "fixed.min": lambda unit, a, b: (min(a, b), unit),
}


def _each(function: Callable[..., Any], result: str, *operands: Any) -> Any:
    """A function of Python numbers, applied to each lane."""
    objects = [np.asarray(operand).astype(object) for operand in operands]
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*objects), numpy_type(result))[()]


def _on_numerators(op: Operation, function: Callable[..., Any]) -> Step:
    fractions = [format_of(operand).fraction for operand in op.operands]
    unit, shifts = 1 << max(fractions), [max(fractions) - fraction for fraction in fractions]
    result = element_name(op.results[0])

    def lane(*raws: int) -> Any:
        return function(unit, *map(operator.lshift, raws, shifts))

    def step(frame: Frame, *operands: Any) -> Any:
        if op.name == "fixed.div":
            frame.forbid(operands[1] == 0, "integer division by zero")
        return _each(lane, result, *operands)

    return step


@planner("fixed.constant", lanewise=True)
def _constant(op: Operation) -> Step:
    value = format_of(op.results[0]).storage.type(integer(op, "raw"))
    return lambda frame: value


@planner("fixed.cmp", lanewise=True)
def _compare(op: Operation) -> Step:
    compare = getattr(operator, PREDICATES[integer(op, "predicate")])
    return _on_numerators(op, lambda unit, a, b: compare(a, b))


@planner(" ".join(_RATIOS), lanewise=True)
def _fitted(op: Operation) -> Step:
    result, mode, ratio = element_name(op.results[0]), mode_of(op), _RATIOS[op.name]
    if is_float(result):
        return _to_float(format_of(op.operands[0]).fraction, result)
    target = format_of(op.results[0])
    if is_float(element_name(op.operands[0])):
        return lambda frame, x: _each(lambda v: target.quantize(v, mode), result, np.float64(x))
    return _on_numerators(op, lambda *numbers: target.fit(*ratio(*numbers), mode))


def _to_float(fraction: int, result: str) -> Step:
    def lane(raw: int) -> float:
        # For a narrower float, the bits that f64 lacks become one odd bit: it rounds only once.
        spare = 0 if result == "f64" else max(0, raw.bit_length() - 52)
        return math.ldexp(raw >> spare | bool(raw % (1 << spare)), spare - fraction)

    return lambda frame, x: rounded(_each(lane, "f64", x), result)
