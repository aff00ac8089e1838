"""Recognises the reductions whose terms can be regrouped, which sums of partial results need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, nan
from typing import NamedTuple

from plait.dialects.scalars import bit_width, is_float
from plait.nest.affine import Affine
from plait.nest.expr import Expr, constant, load
from plait.nest.folding import rewrite
from plait.nest.tree import Buffer, Stage, Store


class Combiner(NamedTuple):
    op: str
    """Joins two partial results."""
    identity: Expr


# The op that takes in a term: the op that joins partial results, and where the running value may
# stand among its operands.
_UPDATES: dict[str, tuple[str, tuple[int, ...]]] = {
    "math.fma": ("addf", (2,)),
    "arith.subf": ("addf", (0,)),
    "arith.subi": ("addi", (0,)),
} | {
    f"arith.{name}": (name, (0, 1))
    for name in (
        *("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"),
        *("addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"),
    )
}


def identity(op: str, type: str) -> Expr:
    """For the name of an arith op, without its dialect."""
    top = 1 << (bit_width(type) - 1)
    floats = {"addf": -0.0, "maximumf": -inf, "minimumf": inf, "maxnumf": nan, "minnumf": nan}
    others = {"mulf": 1, "muli": 1, "andi": -1, "minui": -1, "maxsi": -top, "minsi": top - 1}
    return constant((floats | others).get(op, 0), type)


def _combiner(store: Store, stage: Stage) -> Combiner | None:
    value = store.value
    op, places = _UPDATES.get(value.op, ("", ()))
    running = load(store.buffer, store.indices, value.type)
    for place in places:
        others = value.args[:place] + value.args[place + 1 :]
        if value.args[place] is running and all(e.reads.isdisjoint(stage.writes) for e in others):
            return Combiner(f"arith.{op}", identity(op, value.type))
    return None


def combiners(stage: Stage) -> list[Combiner] | None:
    """One for each of a reduction's results, if all of them are associative and commutative
    (on floats, but for rounding)."""
    if not stage.reduction or stage.checks:
        return None
    found = [combiner for store in stage.stores if (combiner := _combiner(store, stage))]
    return found if len(found) == len(stage.stores) else None


def has_floats(stage: Stage) -> bool:
    return any(is_float(store.value.type) for store in stage.stores)


def accumulating_in(
    stage: Stage,
    buffers: Sequence[Buffer],
    indices: tuple[Expr, ...],
    values: Mapping[str, Affine] | None = None,
) -> Stage:
    """The reduction with its running values kept elsewhere, and `values` put for its axes."""
    loads = {
        store.buffer: lambda _, buffer=buffer: load(buffer.name, indices, buffer.element)
        for store, buffer in zip(stage.stores, buffers)
    }
    updates = rewrite([store.value for store in stage.stores], values=values, loads=loads)
    stores = (Store(buffer.name, indices, value) for buffer, value in zip(buffers, updates))
    return replace(stage, stores=tuple(stores))


def factors(stage: Stage) -> tuple[Expr, Expr] | None:
    """The two sides of the product that a reduction adds up, if it is of that form."""
    if not stage.reduction or len(stage.stores) != 1 or stage.checks:
        return None
    value = stage.stores[0].value
    if value.op != "math.fma":
        terms = [arg for arg in value.args if arg.reads.isdisjoint(stage.writes)]
        if len(value.args) != 2 or len(terms) != 1 or len(terms[0].args) != 2:
            return None
        value = terms[0]
    a, b = value.args[:2]
    return (a, b) if a.reads and b.reads and a is not b else None


def sums_float_products(stage: Stage) -> bool:
    """Whether each term is the product of `factors`, contracted or not."""
    if (sides := factors(stage)) is None or combiners(stage) is None:
        return False
    value = stage.stores[0].value
    is_plain = any((arg.op, arg.args) == ("arith.mulf", sides) for arg in value.args)
    return value.op == "math.fma" or (value.op == "arith.addf" and is_plain)
