"""Estimates that guide the automatic scheduler: extents, strides and costs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import inf, prod

from plait.dialects.scalars import numpy_type
from plait.nest.affine import Affine
from plait.nest.expr import Expr, postorder
from plait.nest.facts import Facts
from plait.nest.projection import bounds_of
from plait.nest.reductions import combiners, has_floats
from plait.nest.storage import coordinates
from plait.nest.tree import Access, Program, Stage

SHORT_LOOP = 16
"""A loop of so few trips may be unrolled whole, which makes constants of its indices and tests."""

ASSUMED_SIZE = 509
"""Stands for a dynamic size. It is prime, so that nothing seems to divide it."""

_FREE = ("constant", "affine", "holds", "load", "if", "arith.index_cast", "arith.bitcast")
_SLOW = {"arith.divf": 4, "math.sqrt": 4, "arith.remf": 20, "math.fma": 1, "math.absf": 1}


def cost(roots: Iterable[Expr]) -> int:
    """Roughly how many vector instructions the arithmetic takes, apart from that on indices."""
    varying = postorder(roots, lambda expr: expr.reads or expr.variables)
    working = (e.op for e in varying if e.op not in _FREE and (e.reads or e.type != "i1"))
    return sum(_SLOW.get(op, 16 if op.startswith("math.") else 1) for op in working)


def rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def estimate(size: Affine) -> int:
    return ASSUMED_SIZE if size.value is None else max(size.value, 0)


def elements(shape: Sequence[Affine]) -> int:
    return prod(map(estimate, shape))


def sole_dimension(access: Access, axis: str) -> int | None:
    """The one dimension that the axis indexes by itself."""
    moved = [
        n for n, index in enumerate(access.indices) if index is None or axis in index.variables
    ]
    index = access.indices[moved[0]] if len(moved) == 1 else None
    return moved[0] if index and index.terms == ((axis, 1),) else None


class Survey:
    """One stage, as it is before its loops are scheduled."""

    def __init__(
        self, stage: Stage, program: Program, limits: Mapping[str, int] | None = None
    ) -> None:
        """`limits` has the most trips of the axes that an outer loop cuts."""
        self.stage, self.program, self._limits = stage, program, limits or {}

    @cached_property
    def facts(self) -> Facts:
        return self.stage.facts

    @cached_property
    def static(self) -> dict[str, int | None]:
        """The most trips that each axis makes, where that is a constant."""
        stage, found = self.stage, {}
        for depth, axis in enumerate(stage.axes):
            inner = stage.axes[depth + 1 :]
            own = (c for c in stage.domain + stage.terms if c.variables.isdisjoint(inner))
            span = bounds_of(own, axis).span(self.facts)
            most = [n for n in (span and span[1], self._limits.get(axis)) if n is not None]
            found[axis] = min(most, default=None)
        return found

    @property
    def is_static(self) -> bool:
        return None not in self.static.values()

    @cached_property
    def extents(self) -> dict[str, int]:
        return {axis: ASSUMED_SIZE if n is None else n for axis, n in self.static.items()}

    @cached_property
    def spatial(self) -> tuple[str, ...]:
        """The spatial axes in the order that the stage's result is stored in, outermost first."""
        stage = self.stage
        if not (stage.stores and self.program.buffers[stage.stores[0].buffer].layout):
            return stage.spatial
        return tuple(sorted(stage.spatial, key=lambda a: -self.stride(stage.accesses[0], a)))

    def points(self, axes: Iterable[str] | None = None) -> int:
        return prod(self.extents[axis] for axis in (self.stage.axes if axes is None else axes))

    def long(self, axes: Iterable[str]) -> list[str]:
        """Those that make more than one trip."""
        return [axis for axis in axes if self.extents[axis] > 1]

    @cached_property
    def cost(self) -> int:
        return cost(self.stage.expressions)

    @property
    def work(self) -> int:
        return self.points() * (1 + self.cost)

    @cached_property
    def loads(self) -> list[Access]:
        """All but those of a reduction's running values."""
        own = self.stage.writes if self.stage.pure else ()
        return [a for a in self.stage.accesses if not a.is_write and a.buffer not in own]

    @property
    def stores(self) -> list[Access]:
        return [access for access in self.stage.accesses if access.is_write]

    @property
    def may_regroup(self) -> bool:
        is_allowed = self.program.numerics == "relaxed" or not has_floats(self.stage)
        return self.is_associative and is_allowed

    @property
    def is_associative(self) -> bool:
        return combiners(self.stage) is not None

    def stride(self, access: Access, axis: str) -> float:
        """How many cells the access moves with each step along an axis. Infinite if irregular."""
        offset = self.offset(access)
        if (None in access.indices and axis in self._steering) or not offset.is_linear_in(axis):
            return inf
        return abs(offset.coefficient(axis))

    def offset(self, access: Access) -> Affine:
        """The cell, with an estimate for each dynamic size and 0 for each index from data."""
        buffer = self.program.buffers[access.buffer]
        order = range(len(buffer.shape))
        if buffer.layout:
            # A dimension that is cut into blocks counts where its innermost part is.
            places = {v: n for n, position in enumerate(buffer.layout) for v in position.variables}
            names = coordinates(len(order))
            order = sorted(order, key=lambda dimension: places.get(names[dimension], -1))
        offset = Affine(0)
        for dimension in order:
            offset = offset * estimate(buffer.shape[dimension]) + (access.indices[dimension] or 0)
        return offset

    @cached_property
    def computed_indices(self) -> list[Expr]:
        """Those that are not affine."""
        loads = (e for e in postorder(self.stage.expressions) if e.op == "load")
        indices = [
            *(i for e in loads for i in e.args),
            *(i for s in self.stage.stores for i in s.indices),
        ]
        return [index for index in indices if index.affine is None]

    @cached_property
    def _steering(self) -> frozenset[str]:
        return frozenset[str]().union(*(index.variables for index in self.computed_indices))

    def is_whole(self, access: Access) -> bool:
        """Whether each index is a constant or an axis that spans its dimension, so that a tile of
        the buffer has the rows of the whole."""
        shape = self.program.buffers[access.buffer].shape
        spans = {Affine.of(axis): extent for axis, extent in self.static.items()}
        pairs = zip(access.indices, shape)
        return all(i and (not i.terms or spans.get(i, -1) == size.value) for i, size in pairs)

    def bytes_each(self, access: Access) -> int:
        return numpy_type(self.program.buffers[access.buffer].element).itemsize

    def buffer_bytes(self, access: Access) -> int:
        return elements(self.program.buffers[access.buffer].shape) * self.bytes_each(access)


Epilogue = tuple[Survey, Mapping[str, str]]
"""A contraction's only reader, with its axis for each of the contraction's long ones."""
