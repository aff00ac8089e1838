"""Where an allocation keeps each element: from logical coordinates to storage coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from plait.nest.affine import Affine, between
from plait.nest.facts import Facts
from plait.nest.projection import range_of
from plait.nest.tree import Alloc, Buffer


def coordinates(rank: int) -> list[str]:
    """The variables that a layout is written in."""
    return [f"d{axis}" for axis in range(rank)]


def box(extents: Sequence[Affine]) -> list[Affine]:
    """The constraints that keep `coordinates` inside these extents."""
    pairs = zip(coordinates(len(extents)), extents)
    return [c for name, extent in pairs for c in between(0, Affine.of(name), extent)]


def static_size(shape: Sequence[Affine]) -> int | None:
    dynamic = any(extent.terms for extent in shape)
    return None if dynamic else prod(max(extent.constant, 0) for extent in shape)


def held_extents(buffer: Buffer, alloc: Alloc | None) -> tuple[Affine, ...]:
    extents = buffer.shape if alloc is None or alloc.extents is None else alloc.extents
    folds = dict(alloc.folds if alloc else ())
    return tuple(Affine(folds[n]) if n in folds else extent for n, extent in enumerate(extents))


def storage_shape(buffer: Buffer, alloc: Alloc | None) -> tuple[Affine, ...]:
    extents = held_extents(buffer, alloc)
    if buffer.layout is None:
        return extents
    names, inside = coordinates(len(extents)), box(extents)
    ends = (range_of(position, inside, names).ends for position in buffer.layout)
    return tuple(
        min(Facts().tightest(options, False), key=lambda end: len(end.terms)) for options in ends
    )
