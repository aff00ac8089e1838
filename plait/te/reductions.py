"""Reduction axes and reducers. A reduction folds its terms in the order of its axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from plait.dialects.scalars import is_fixed, is_float
from plait.support.fixed_point import Mode, integer_format
from plait.te import dtypes, widths
from plait.te.expr import (
    Constant,
    Expr,
    Fitted,
    as_condition,
    as_expr,
    as_index,
    cast,
    converted,
    maximum,
    minimum,
    unified,
)
from plait.te.graph import Node, checked_name, mistake
from plait.te.tensors import Axis, listed


class Accumulator(Expr):
    def __init__(self, dtype: str) -> None:
        super().__init__("accumulator", (), dtype)
        self.free = frozenset([self])


class Reduction(Node):
    """From `initial`, `accumulators = updated` at each point of the axes where `where` holds."""

    def __init__(
        self,
        name: str,
        axes: Sequence[Axis],
        where: Expr | None,
        terms: Sequence[Expr],
        initial: Sequence[Expr],
        accumulators: Sequence[Accumulator],
        updated: Sequence[Expr],
    ) -> None:
        self.before = [*(axis.start for axis in axes), *(axis.end for axis in axes), *initial]
        """The operands of `te.reduce`."""
        inside = [*terms, *updated, *([] if where is None else [where])]
        super().__init__([*self.before, *inside], may_fail=True)
        self.name, self.axes, self.where, self.terms = name, axes, where, terms
        self.accumulators, self.updated = accumulators, updated
        own = frozenset([*axes, *accumulators])
        self.free = (self.free - own).union(*(value.free for value in self.before))

    @property
    def eager(self) -> Sequence[Node]:
        return ()


class Reduced(Expr):
    """One of a reduction's results."""

    def __init__(self, reduction: Reduction, position: int) -> None:
        super().__init__("te.reduce", [reduction], reduction.accumulators[position].dtype)
        self.reduction, self.position = reduction, position

    @property
    def eager(self) -> Sequence[Node]:
        return ()


class WideSum(Reduced):
    """A fixed-point sum whose type was not stated. `again` builds it in one that is."""

    def __init__(self, reduction: Reduction, again: Callable[[str], Expr]) -> None:
        super().__init__(reduction, 0)
        self.again = again

    def fitted(self, dtype: str, mode: Mode) -> Expr:
        # Wrapping commutes with adding, so the accumulator can be that narrow from the start.
        own, target = integer_format(self.dtype), integer_format(dtype)
        if target.fraction == own.fraction and target.width <= own.width and not mode.saturates:
            return self.again(dtype)
        return super().fitted(dtype, mode)


def reduce_axis(dom: Any, name: str = "rv") -> Axis:
    """An axis to reduce over, for `lo <= axis < hi`. The bounds may depend on the stage's axes."""
    if not isinstance(dom, tuple | list) or len(dom) != 2:
        raise mistake(f"a reduction axis needs its bounds as (lo, hi), not {dom!r}")
    start, end = (as_index(bound, "a bound") for bound in dom)
    return Axis(checked_name(name) or "rv", start, end, reduces=True)


def comm_reducer(
    fcombine: Callable[[Any, Any], Any], fidentity: Callable[..., Any], name: str = "reduce"
) -> Callable[..., Any]:
    """A reducer like `te.sum`, from `fcombine(accumulator, term)` and `fidentity(*dtypes)`.

    Given a tuple of expressions, it passes tuples to `fcombine`, and returns one.
    """

    def reducer(expr: Any, axis: Any, where: Any = None, init: Any = None) -> Any:
        several = isinstance(expr, tuple | list)
        terms = [as_expr(term) for term in listed(expr)]
        if init is not None and len(listed(init)) == len(terms):
            terms = [unified(term, first)[0] for term, first in zip(terms, listed(init))]
        start = fidentity(*(term.dtype for term in terms)) if init is None else init
        initial = _like(terms, start, f"the initial value of '{name}'")
        accumulators = [Accumulator(term.dtype) for term in terms]
        pair = (tuple(accumulators), tuple(terms)) if several else (accumulators[0], terms[0])
        updated = _like(terms, fcombine(*pair), f"the combiner of '{name}'")
        test = None if where is None else as_condition(where)
        reduction = Reduction(name, _axes(axis), test, terms, initial, accumulators, updated)
        results = tuple(Reduced(reduction, position) for position in range(len(terms)))
        return results if several else results[0]

    checked_name(name)
    return reducer


def _like(terms: Sequence[Expr], values: Any, role: str) -> list[Expr]:
    """The values in the terms' types. Only a fixed-point one, having grown, may be narrowed."""
    if not terms or len(listed(values)) != len(terms):
        raise mistake(f"{role} has {len(listed(values))} values, for {len(terms)} terms")
    exprs = [as_expr(value, term.dtype) for term, value in zip(terms, listed(values))]
    for term, value in zip(terms, exprs):
        grown = is_fixed(term.dtype) and not is_float(value.dtype)
        if not grown and dtypes.narrows(value.dtype, term.dtype):
            raise mistake(f"{role} has the type {value.dtype}, but the term has {term.dtype}")
    return [cast(value, term.dtype) for term, value in zip(terms, exprs)]


def _axes(given: Any) -> tuple[Axis, ...]:
    axes = listed(given)
    if not axes:
        raise mistake("a reduction needs an axis")
    for axis in axes:
        if not (isinstance(axis, Axis) and axis.reduces):
            raise mistake(f"a reduction runs over axes from te.reduce_axis, not {axis!r}")
    if len(own := frozenset(axes)) < len(axes):
        raise mistake("a reduction lists an axis twice")
    for axis in axes:
        for other in (axis.start.free | axis.end.free) & own:
            raise mistake(
                f"the bounds of '{axis.name}' depend on '{other.name}', of the same reduction: "
                f"reduce over '{axis.name}' inside a reduction over '{other.name}'"
            )
    return axes


def _end(dtype: str, side: int) -> Expr:
    ends = (-math.inf, math.inf) if is_float(dtype) else dtypes.limits(dtype)
    return Constant(ends[side], dtype)


def sum(
    expr: Any,
    axis: Any,
    where: Any = None,
    init: Any = None,
    dtype: Any = None,
    rounding: str | None = None,
    overflow: str | None = None,
) -> Expr:
    """The sum over the axes, of the terms where `where` holds. Truth values are counted.

    With `dtype`, each term is converted as by `astype`, and each addition overflows in that way.
    Without, a fixed-point sum has room for all its terms, and any other has its terms' type.
    """
    if dtype is not None:
        first = None if init is None else converted(init, dtype, rounding, overflow)
        return _sum(converted(expr, dtype, rounding, overflow), axis, where, first, overflow)
    if rounding is not None or overflow is not None:
        raise mistake("te.sum needs a dtype for its rounding or overflow mode to apply to")
    term, *start = unified(expr, *([] if init is None else [init]), lift=dtypes.arithmetic)
    if not is_fixed(term.dtype):
        return _sum(term, axis, where, init)

    def summed(accumulator: str) -> Reduced:
        first = cast(start[0], accumulator) if start else None
        return _sum(term.astype(accumulator), axis, where, first)

    count = math.prod(map(_most_trips, _axes(axis))) + len(start)
    wide = widths.repeated(widths.Range.of_type(term.dtype), count).dtype
    return WideSum(summed(wide).reduction, summed)


def _sum(term: Expr, axis: Any, where: Any, init: Any, overflow: str | None = None) -> Reduced:
    def add(total: Expr, term: Expr) -> Expr:
        if not is_fixed(term.dtype) and overflow is None:
            return total + term
        return Fitted("add", [total, term], term.dtype, dtypes.mode(None, overflow))

    return comm_reducer(add, lambda dtype: 0, "sum")(term, axis, where, init)


def _most_trips(axis: Axis) -> int:
    return int(trips.value) if isinstance(trips := axis.end - axis.start, Constant) else 2**64


def _extremum(reducer: Callable[..., Expr], of_two: Callable[..., Expr]) -> Callable[..., Expr]:
    def extremum(
        expr: Any, second: Any = None, *, axis: Any = (), where: Any = None, init: Any = None
    ) -> Expr:
        """Over the axes, like `te.sum`. As in TVM, it also takes two values instead."""
        if second is None:
            return reducer(as_expr(expr), axis, where, init)
        reduces = isinstance(second, tuple | list) or (isinstance(second, Axis) and second.reduces)
        if reduces or where is not None or init is not None:
            return reducer(as_expr(expr), second, where, init)
        return of_two(expr, second)

    return extremum


max = _extremum(comm_reducer(maximum, lambda dtype: _end(dtype, 0), "max"), maximum)
min = _extremum(comm_reducer(minimum, lambda dtype: _end(dtype, 1), "min"), minimum)
