"""The value of an integer op in terms of its operands': exact if it is affine, or else bounded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from plait.lowering.gpu.ranges.knowledge import Knowledge
from plait.nest.affine import Affine


class Bounded(NamedTuple):
    """At least each of `lowers`, and at most each of `uppers`."""

    lowers: Sequence[Affine | int]
    uppers: Sequence[Affine | int]


def evaluate(
    known: Knowledge, name: str, operands: Sequence[Affine], bits: int
) -> Affine | Bounded | None:
    """`arith.<name>` with no wrapping, on operands of so many bits. None means nothing is known."""
    natural = all(map(known.facts.proves, operands))
    match name, operands:
        case "extsi" | "trunci" | "index_cast", [a]:
            return a
        case "extui" | "index_castui", [a]:
            return a if natural else Bounded([0], [2**bits - 1])
        case "addi", [a, b]:
            return a + b
        case "subi", [a, b]:
            return a - b
        case "muli", [a, b]:
            return _product(known, a, b)
        case "shli", [a, Affine(value=int(count))] if 0 <= count < bits:
            return a * 2**count
        case "shrsi" | "shrui", [a, Affine(value=int(count))] if 0 <= count < bits:
            return a // 2**count if natural or name == "shrsi" else None
        case "minsi" | "maxsi" | "minui" | "maxui", [a, b] if natural or name.endswith("si"):
            return _extreme(known, a, b, name.startswith("min"))
        case "andi" | "minui", [a, b]:
            limits = [each for each in (a, b) if known.facts.proves(each)]
            return Bounded([0], limits) if limits else None
        case "ori" | "xori", [a, b] if natural:
            most = max(known.interval(each)[1] for each in (a, b))
            return Bounded([0], [2 ** most.bit_length() - 1])
        case _, [a, b] if "div" in name or "rem" in name:
            return _division(known, name, a, b)
        case _:
            return None


def either(known: Knowledge, a: Affine, b: Affine) -> Bounded:
    ends = (*known.interval(a), *known.interval(b))
    return Bounded([min(ends)], [max(ends)])


def _product(known: Knowledge, a: Affine, b: Affine) -> Affine | Bounded:
    if a.value is not None or b.value is not None:
        return b * a.constant if a.value is not None else a * b.constant
    corners = [x * y for x in known.interval(a) for y in known.interval(b)]
    return Bounded([min(corners)], [max(corners)])


def _extreme(known: Knowledge, a: Affine, b: Affine, least: bool) -> Affine | Bounded:
    for low, high in ((a, b), (b, a)):
        if known.facts.proves(high - low):
            return low if least else high
    lowers, uppers = either(known, a, b)
    return Bounded(lowers, [a, b]) if least else Bounded([a, b], uppers)


def _division(known: Knowledge, name: str, a: Affine, b: Affine) -> Affine | Bounded | None:
    if not known.facts.proves(b - 1):
        return None
    natural = known.facts.proves(a)
    if b.value is not None and (natural or name in ("floordivsi", "ceildivsi")):
        if name.startswith("rem"):
            return a % b.value
        return a.ceildiv(b.value) if name.startswith("ceil") else a // b.value
    if name.startswith("rem"):
        return Bounded([0 if natural or name == "remui" else 1 - b], [b - 1])
    return Bounded([0], [a]) if natural else None
