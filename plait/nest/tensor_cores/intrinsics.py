"""An intrinsic as data: what it computes, which threads run it, where its operands lie, and how it
completes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from string import Formatter
from typing import Literal, NamedTuple

from plait.dialects.scalars import bit_width
from plait.nest.affine import Affine
from plait.nest.expr import Expr, postorder
from plait.support.diagnostics import nearest
from plait.support.errors import ScheduleError

SCOPES = {"warp": 32, "warpgroup": 128}
COMPLETIONS = ("immediate", "wgmma")

Layout = Callable[[int, int], Sequence[int]]
"""From a lane, and a value's position among that lane's, to the element's indices."""


class Digit(NamedTuple):
    """A digit of an index, `index // step % radix`, that is also one of the lane's number."""

    step: int
    radix: int
    lane_step: int


Spread = tuple[Digit, ...]
"""How one dimension is dealt out among the lanes, the lowest digit first."""


def period(spread: Spread) -> int:
    """Elements that are this far apart belong to the same lanes."""
    return spread[-1].step * spread[-1].radix if spread else 1


def own_index(index: Affine, spread: Spread) -> Affine:
    """An element's place among those of its lane."""
    for step, count, _ in reversed(spread):
        index = index // (step * count) * step + index % step
    return index


@dataclass(frozen=True)
class Operand:
    name: str
    element: str
    axes: tuple[int, ...]
    """For each of its dimensions, the intrinsic's axis that indexes it."""
    spreads: tuple[Spread, ...] | None = None
    """For each dimension. None if the instruction reads it from shared memory, by a descriptor."""
    values: tuple[tuple[int, ...], ...] = ()
    """The elements of the first lane, in the order of the instruction's registers."""


@dataclass(frozen=True)
class Intrinsic:
    name: str
    extents: tuple[int, ...]
    update: Expr
    """An element's new value, from loads of the operands at the variables `0`, `1`, …."""
    operands: tuple[Operand, ...]
    """The accumulator comes first."""
    lanes: int
    architecture: str
    ptx: str
    completion: str


def axis_variable(axis: int) -> str:
    return str(axis)


def declare(
    name: str,
    extents: Sequence[int],
    update: Expr,
    accumulator: str,
    *,
    layouts: Mapping[str, Layout | Literal["shared"]],
    scope: str,
    architecture: str,
    ptx: str,
    completion: str = "immediate",
) -> Intrinsic:
    for what, word, known in (("scope", scope, SCOPES), ("completion", completion, COMPLETIONS)):
        if word not in known:
            message = f"the {what} is {' or '.join(map(repr, known))}, and not {word!r}"
            raise ScheduleError(message, notes=nearest(str(word), known))
    loads = sorted(
        (expr for expr in postorder([update]) if expr.op == "load"),
        key=lambda load: (load.attribute != accumulator, load.attribute),
    )
    names = [load.attribute for load in loads]
    if names[:1] != [accumulator] or len(names) != 3 or len(set(names)) != 3:
        raise ScheduleError("it must update one tensor from one element each of two others")
    if set(layouts) != set(names):
        raise ScheduleError(f"it needs a layout for each of {', '.join(names)}, and for no other")
    operands = tuple(_operand(e, extents, layouts[e.attribute], SCOPES[scope]) for e in loads)
    if operands[0].spreads is None or bit_width(operands[0].element) != 32:
        raise ScheduleError(f"the accumulator {accumulator} must be in registers, and of 32 bits")
    _check_text(ptx, operands)
    return Intrinsic(
        name, tuple(extents), update, operands, SCOPES[scope], architecture, ptx, completion
    )


def _check_text(ptx: str, operands: Sequence[Operand]) -> None:
    needed = {operand.name for operand in operands}
    allowed = needed | {f"{each.name}_transposed" for each in operands if each.spreads is None}
    try:
        parts = [part for part in Formatter().parse(ptx) if part[1] is not None]
    except ValueError as error:
        raise ScheduleError(f"its PTX is no format string: {error}") from None
    fields = {field for _, field, _, _ in parts}
    if not needed <= fields <= allowed or any(spec or cast for _, _, spec, cast in parts):
        listed = ", ".join(f"{{{name}}}" for name in sorted(needed))
        raise ScheduleError(f"its PTX must have the fields {listed}, and no unknown one")


def _operand(
    load: Expr, extents: Sequence[int], layout: Layout | Literal["shared"], lanes: int
) -> Operand:
    name, variables = load.attribute, [Affine.of(axis_variable(n)) for n in range(len(extents))]
    indices = [index.affine for index in load.args]
    if len(indices) != 2 or len(set(indices)) != 2 or not set(indices) <= set(variables):
        raise ScheduleError(f"{name} must be a matrix, indexed by two of the axes")
    axes = tuple(variables.index(index) for index in indices if index)
    if layout == "shared" and bit_width(load.type) == 16:
        return Operand(name, load.type, axes)
    if not callable(layout):
        raise ScheduleError(f'the layout of {name} must be a function, or "shared" for 16 bits')
    shape = [extents[axis] for axis in axes]
    count = prod(shape) // lanes
    try:
        table = {at: tuple(map(int, layout(*at))) for at in product(range(lanes), range(count))}
    except Exception as error:
        message = f"the layout of {name} must take a lane and a position to two indices: {error}"
        raise ScheduleError(message) from error
    if sorted(table.values()) != list(product(*map(range, shape))):
        raise ScheduleError(f"the layout of {name} must hold each element once")
    if count * bit_width(load.type) % 32 or bit_width(load.type) not in (8, 16, 32):
        raise ScheduleError(f"a lane's part of {name} must fill whole registers of 32 bits")
    spreads = _spreads(name, table, lanes)
    return Operand(name, load.type, axes, spreads, tuple(table[0, n] for n in range(count)))


def _spreads(
    name: str, table: Mapping[tuple[int, int], tuple[int, ...]], lanes: int
) -> tuple[Spread, ...]:
    found: list[list[Digit]] = [[], []]
    for lane in (1 << bit for bit in range(lanes.bit_length() - 1)):
        step = max(table[lane, 0])
        digits = found[table[lane, 0].index(step)]
        last = digits[-1] if digits else None
        if last and (last.step * last.radix, last.lane_step * last.radix) == (step, lane):
            digits[-1] = last._replace(radix=2 * last.radix)
        else:
            digits.append(Digit(max(step, 1), 2, lane))
    for (lane, position), element in table.items():
        for index, first, digits in zip(element, table[0, position], found):
            own = [lane // d.lane_step % d.radix for d in digits]
            moved = sum(value * d.step for value, d in zip(own, digits))
            if index != first + moved or own != [index // d.step % d.radix for d in digits]:
                raise ScheduleError(f"in the layout of {name}, a lane's bits must be an index's")
    return tuple(tuple(sorted(digits)) for digits in found)
