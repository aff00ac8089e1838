"""Makes the new stages of a directive that restates a contraction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from plait.nest.affine import Affine, between
from plait.nest.expr import Expr, index, load
from plait.nest.folding import rewrite
from plait.nest.tree import Alloc, Buffer, Node, Stage, Store, perfect_nest
from plait.transforms.directives.lookup import (
    Placed,
)


class Group(NamedTuple):
    """Axes that become one, the last of them the fastest."""

    label: str
    sizes: Mapping[str, Affine]

    @property
    def size(self) -> Affine:
        first, *others = self.sizes.values()
        return first * prod(size.constant for size in others)

    def joined(self) -> Affine:
        total = Affine(0)
        for axis, size in self.sizes.items():
            total = total * size.constant + Affine.of(axis)
        return total

    def parted(self, whole: Affine) -> dict[str, Affine]:
        first, *others = self.sizes
        values = {}
        for axis in reversed(others):
            size = self.sizes[axis].constant
            values[axis], whole = whole % size, whole // size
        return {first: whole, **values}


class Maker:
    """Makes a pure stage with an axis for each of some groups."""

    def __init__(
        self, like: Stage, name: str, spatial: Sequence[Group], terms: Sequence[Group], element: str
    ) -> None:
        self._name, self._groups = name, [*spatial, *terms]
        self.buffer = Buffer(name, element, tuple(group.size for group in spatial))
        self.running = load(name, self.indices(spatial), element)
        axes = tuple(map(self._axis, self._groups))
        bounds = [between(0, Affine.of(self._axis(g)), g.size) for g in self._groups]
        self._stage = Stage(
            name,
            like.serial,
            axes,
            domain=tuple(c for pair in bounds[: len(spatial)] for c in pair),
            binding=tuple(map(Affine.of, axes)),
            location=like.location,
            pure=True,
            reduction=axes[len(spatial) :],
            terms=tuple(c for pair in bounds[len(spatial) :] for c in pair),
        )

    def _axis(self, group: Group) -> str:
        return f"{self._name}.{group.label}"

    def indices(self, groups: Sequence[Group]) -> tuple[Expr, ...]:
        return tuple(index(self._axis(group)) for group in groups)

    def moved(self, value: Expr) -> Expr:
        """An expression of the contraction, in this stage's axes."""
        values = {a: v for g in self._groups for a, v in g.parted(Affine.of(self._axis(g))).items()}
        return rewrite([value], values=values, facts=self._stage.facts)[0]

    def nodes(self, value: Expr, serial: int, init: tuple[Expr, ...] | None = None) -> list[Node]:
        stores = (Store(self._name, self.running.args, value),)
        stage = replace(self._stage, serial=serial, stores=stores, init=init)
        return [Alloc(self._name), perfect_nest(stage, [group.label for group in self._groups])]


def view_of(placed: Placed, value: Expr) -> Node:
    """The nest of a reduction's stage, once it only takes its result from elsewhere."""
    stage, rank = placed.stage, len(placed.stage.spatial)
    view = replace(
        stage,
        axes=stage.spatial,
        binding=stage.binding[:rank],
        stores=(replace(stage.stores[0], value=value),),
        reduction=(),
        terms=(),
        init=None,
    )
    return perfect_nest(view, [loop.label for loop in placed.loops][:rank])
