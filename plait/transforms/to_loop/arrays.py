"""What a tensor or memref value stands for: a window on a buffer, a formula, or a choice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from plait.dialects.scalars import bit_width, is_float, numpy_type
from plait.nest.affine import Affine
from plait.nest.expr import TRUE, Expr, constant, load
from plait.nest.facts import Facts
from plait.nest.folding import apply
from plait.nest.tree import Buffer, Store
from plait.transforms.to_loop.conditions import arithmetic, first_of

Shape = tuple[Affine, ...]
Placement = Callable[[Sequence[Expr], Facts], Sequence[Expr]]
"""From the indices of a view to those of what it views."""


@dataclass(frozen=True, eq=False)
class View:
    """Elements of a buffer. If the types differ, the buffer holds each element's bytes."""

    buffer: Buffer
    element: str
    shape: Shape
    placements: tuple[Placement, ...] = ()
    symbols: frozenset[str] = frozenset()
    """The variables that the placements use."""

    @staticmethod
    def of(buffer: Buffer) -> View:
        return View(buffer, buffer.element, buffer.shape)

    @property
    def options(self) -> tuple[tuple[Expr, View], ...]:
        return ((TRUE, self),)

    @property
    def variables(self) -> frozenset[str]:
        return self.symbols.union(*(size.variables for size in self.shape))

    def through(self, shape: Shape, placement: Placement, uses: Sequence[Affine] = ()) -> View:
        """A view of this view. `uses` are the values that the placement depends on."""
        symbols = self.variables.union(*(value.variables for value in uses))
        return View(self.buffer, self.element, shape, (placement, *self.placements), symbols)

    def locate(self, indices: Sequence[Expr], facts: Facts) -> tuple[Expr, ...]:
        for placement in self.placements:
            indices = placement(indices, facts)
        return tuple(indices)

    def read(self, indices: Sequence[Expr], facts: Facts) -> Expr:
        place, buffer = self.locate(indices, facts), self.buffer
        if self.element != buffer.element:
            return _from_bytes(
                [load(buffer.name, at, "i8") for at in self._bytes(place)], self.element
            )
        if buffer.role == "constant" and buffer.data is not None:
            numbers = [position.number for position in place]
            if all(n is not None and 0 <= n < size for n, size in zip(numbers, buffer.data.shape)):
                return constant(buffer.data[tuple(int(n or 0) for n in numbers)], self.element)
        return load(buffer.name, place, self.element)

    def write(self, indices: Sequence[Expr], value: Expr, facts: Facts) -> list[Store]:
        place = self.locate(indices, facts)
        if self.element == self.buffer.element:
            return [Store(self.buffer.name, place, value)]
        pairs = zip(self._bytes(place), _to_bytes(value))
        return [Store(self.buffer.name, at, byte) for at, byte in pairs]

    def _bytes(self, first: Sequence[Expr]) -> list[tuple[Expr, ...]]:
        count = numpy_type(self.element).itemsize
        return [(*first[:-1], arithmetic("addi", first[-1], n)) for n in range(count)]


@dataclass(frozen=True, eq=False)
class Formula:
    """A tensor with no storage. Its elements read nothing that changes."""

    element: str
    shape: Shape
    read: Callable[[Sequence[Expr], Facts], Expr]
    parts: tuple[Expr, ...] = ()
    """The expressions that `read` picks from."""

    options = ()

    @staticmethod
    def splat(value: Expr, shape: Shape) -> Formula:
        return Formula(value.type, shape, lambda indices, facts: value, (value,))


@dataclass(frozen=True, eq=False)
class Choice:
    """A memref that is chosen at run time. Exactly one option's affine condition holds."""

    shape: Shape
    options: tuple[tuple[Expr, View], ...]

    @property
    def element(self) -> str:
        return self.options[0][1].element

    def read(self, indices: Sequence[Expr], facts: Facts) -> Expr:
        return first_of([(test, view.read(indices, facts)) for test, view in self.options])


Array = View | Formula | Choice
Value = Expr | Array


def buffers_of(value: Value) -> frozenset[str]:
    if isinstance(value, Expr):
        return value.reads
    if isinstance(value, Formula):
        return frozenset[str]().union(*(part.reads for part in value.parts))
    return frozenset(view.buffer.name for _, view in value.options)


def variables_of(value: Value) -> frozenset[str]:
    if isinstance(value, Expr | View):
        return value.variables
    parts = value.parts if isinstance(value, Formula) else [p for o in value.options for p in o]
    return frozenset[str]().union(*(part.variables for part in (*parts, *value.shape)))


def resized(value: Expr, type: str, widen: str = "arith.extui") -> Expr:
    """An integer in another width."""
    change = bit_width(type) - bit_width(value.type)
    return apply(widen if change > 0 else "arith.trunci", [value], type) if change else value


def _from_bytes(parts: Sequence[Expr], element: str) -> Expr:
    whole = f"i{8 * len(parts)}"
    shifted = (
        arithmetic("shli", resized(part, whole), constant(8 * n, whole))
        for n, part in enumerate(parts)
    )
    bits = reduce(lambda a, b: arithmetic("ori", a, b), shifted)
    if element == "index":
        return apply("arith.index_cast", [bits], element)
    return apply("arith.bitcast", [bits], element) if is_float(element) else resized(bits, element)


def _to_bytes(value: Expr) -> list[Expr]:
    count = numpy_type(value.type).itemsize
    whole = f"i{8 * count}"
    if value.type == "index" or is_float(value.type):
        bits = apply(
            "arith.bitcast" if is_float(value.type) else "arith.index_cast", [value], whole
        )
    else:
        bits = resized(value, whole, "arith.extui" if value.type == "i1" else "arith.extsi")
    return [resized(arithmetic("shrui", bits, constant(8 * n, whole)), "i8") for n in range(count)]
