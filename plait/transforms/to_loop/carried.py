"""Holds the values that a loop carries from one trip to the next.

A scalar lives in a temporary of rank 0, and a tensor in a buffer that is updated in place. A memref
is one of those known before the loop, and what is carried is its number.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import unsupported
from plait.dialects.shapes import is_tensor
from plait.dialects.structure import used_from_above
from plait.nest.expr import Expr, load
from plait.nest.tree import Store
from plait.transforms.to_loop.arrays import Array, Value, View, buffers_of
from plait.transforms.to_loop.conversion import Conversion
from plait.transforms.to_loop.joins import Numbered, number_of, resolved
from plait.transforms.to_loop.liveness import is_handed_on


@dataclass(frozen=True)
class _Cell:
    """A carried scalar, or the number of a carried memref among its candidates."""

    stem: str
    value: Expr
    candidates: tuple[View, ...] = ()


@dataclass(frozen=True)
class _Tensor:
    stem: str
    view: View


class Carried:
    def __init__(
        self,
        state: Conversion,
        op: Operation,
        initial: Sequence[SSAValue | Expr],
        names: Sequence[SSAValue],
        yielded: Sequence[SSAValue] = (),
    ) -> None:
        """Set the values up before the loop. One that is `yielded` as it came needs no place."""
        self.state, self.op = state, op
        fixed = {name for name, value in zip(names, yielded) if name is value}
        self._slots: list[_Cell | _Tensor | Array] = []
        for first, name in zip(initial, names):
            value, stem = first if isinstance(first, Expr) else state.value(first), state.stem(name)
            if isinstance(value, Expr):
                self._slots.append(self._cell(stem, value))
            elif name in fixed:
                self._slots.append(value)
            elif is_tensor(name):
                assert isinstance(first, SSAValue)
                self._slots.append(_Tensor(stem, state.updatable(first, op, stem)))
            else:
                candidates = self._candidates(value)
                self._slots.append(self._cell(stem, self._number(value, candidates), candidates))

    def _cell(self, stem: str, value: Expr, candidates: tuple[View, ...] = ()) -> _Cell:
        buffer = self.state.nest.allocate(stem, value.type).name
        self.state.nest.emit(f"{buffer}#init", [Store(buffer, (), value)], internal=True)
        return _Cell(stem, load(buffer, (), value.type), candidates)

    def _candidates(self, first: Array) -> tuple[View, ...]:
        outer = [*self.op.operands, *filter(is_handed_on, used_from_above(self.op))]
        arrays = (self.state.value(name) for name in outer if not is_tensor(name))
        views = (v for array in arrays if not isinstance(array, Expr) for _, v in array.options)
        kind = first.element, len(first.shape)
        return tuple(dict.fromkeys(v for v in views if (v.element, len(v.shape)) == kind))

    def _number(self, memref: Array, candidates: Sequence[View]) -> Expr:
        if any(view not in candidates for _, view in memref.options):
            raise unsupported(self.op, "it carries a memref that is made inside it")
        return number_of(memref, candidates)

    def current(self) -> list[Value]:
        """The values at the start of a trip, or after the loop."""
        return [self._current(slot) for slot in self._slots]

    def _current(self, slot: _Cell | _Tensor | Array) -> Value:
        if isinstance(slot, _Cell) and slot.candidates:
            return resolved(self.state, Numbered(slot.stem, slot.value, slot.candidates))
        if isinstance(slot, _Cell):
            return slot.value
        return slot.view if isinstance(slot, _Tensor) else slot

    def update(self, values: Sequence[Value]) -> None:
        """Replace all the values at once, at the end of a trip."""
        stores: dict[Store, str] = {}
        copies: list[tuple[_Tensor, Array]] = []
        for slot, value in zip(self._slots, values):
            if isinstance(slot, _Cell):
                new = value if isinstance(value, Expr) else self._number(value, slot.candidates)
                if new is not slot.value:
                    stores[Store(slot.value.attribute, (), new)] = slot.stem
            elif isinstance(slot, _Tensor) and slot.view.buffer.name not in buffers_of(value):
                assert not isinstance(value, Expr)
                copies.append((slot, value))
        self._update_scalars(stores)
        self._update_tensors(copies)

    def _update_scalars(self, stores: dict[Store, str]) -> None:
        """Each store waits for those that read what it writes. A cycle is one stage."""
        while stores:
            group = min((_with_readers(store, stores) for store in stores), key=len)
            self.state.nest.emit(stores[group[0]], group)
            for store in group:
                del stores[store]

    def _update_tensors(self, copies: Sequence[tuple[_Tensor, Array]]) -> None:
        state = self.state
        targets = {slot.view.buffer.name for slot, _ in copies}
        sources: list[Array] = []
        for slot, source in copies:
            self._require_same_shape(slot, source)
            overwritten = not targets.isdisjoint(buffers_of(source))
            sources.append(state.duplicate(f"{slot.stem}.next", source) if overwritten else source)
        for (slot, _), source in zip(copies, sources):
            state.copy(slot.stem, source, slot.view)

    def _require_same_shape(self, slot: _Tensor, source: Array) -> None:
        changes = [new - old for new, old in zip(source.shape, slot.view.shape)]
        if len(source.shape) != len(slot.view.shape) or any(change.value for change in changes):
            raise unsupported(self.op, f"the shape of '{slot.stem}' changes from trip to trip")
        what = f"every value that a loop carries as '{slot.stem}'"
        self.state.checks.require_shape(source.shape, slot.view.shape, what)


def _with_readers(first: Store, stores: Collection[Store]) -> list[Store]:
    """The store, and all the others that need an old value which these overwrite."""
    group = [first]
    for member in group:
        group += [s for s in stores if member.buffer in s.value.reads and s not in group]
    return group
