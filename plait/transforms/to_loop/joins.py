"""Gives one value to what reaches a point by several paths: the results of a branch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import unsupported
from plait.dialects.shapes import is_tensor
from plait.nest.expr import TRUE, Expr, holds, index, load
from plait.nest.folding import all_of, apply
from plait.nest.tree import Alloc, Store, walk
from plait.transforms.to_loop.arrays import (
    Array,
    Choice,
    Shape,
    Value,
    View,
    buffers_of,
    variables_of,
)
from plait.transforms.to_loop.builder import Scope
from plait.transforms.to_loop.conditions import compare, first_of, negated
from plait.transforms.to_loop.conversion import Conversion


class Arm(NamedTuple):
    """A scope that has been converted but not yet added to the tree, and the values it yields."""

    scope: Scope
    values: Sequence[Value]

    def hides(self, value: Value) -> bool:
        """Whether the value depends on something that exists only inside the scope."""
        local = {node.buffer for node, _ in walk(self.scope.nodes) if isinstance(node, Alloc)}
        return not (
            local.isdisjoint(buffers_of(value))
            and self.scope.defined.isdisjoint(variables_of(value))
        )


@dataclass(frozen=True)
class Numbered:
    """A memref that is known by its number among some candidates."""

    stem: str
    number: Expr
    candidates: tuple[View, ...]


def number_of(memref: Array, candidates: Sequence[View]) -> Expr:
    return first_of([(test, index(candidates.index(view))) for test, view in memref.options])


def resolved(state: Conversion, value: Value | Numbered) -> Value:
    """The value as it is at this point."""
    if not isinstance(value, Numbered):
        return value
    number = state.nest.affine(value.number, value.stem)
    return _chosen(state, [(compare("eq", number, n), v) for n, v in enumerate(value.candidates)])


def _chosen(state: Conversion, options: Sequence[tuple[Expr, View]]) -> Array:
    """The one of these memrefs whose affine condition holds."""
    if all(view is options[0][1] for _, view in options):
        return options[0][1]
    return Choice(_shape(state, options), tuple(options))


def _shape(state: Conversion, options: Sequence[tuple[Expr, Array]]) -> Shape:
    return tuple(
        state.nest.affine(first_of([(test, index(array.shape[n])) for test, array in options]))
        for n in range(len(options[0][1].shape))
    )


def select_array(state: Conversion, test: Expr, then: Array, otherwise: Array) -> Array:
    if test.number is not None or then is otherwise:
        return then if test is TRUE else otherwise
    if test.op != "holds":  # A symbol, unlike a load, cannot be changed by a later write.
        test = holds(state.nest.affine(apply("arith.index_castui", [test], "index"), "choice") - 1)
    sides = ((test, then), (negated(test), otherwise))
    return _chosen(state, [(all_of([t, own]), v) for t, side in sides for own, v in side.options])


def join(
    state: Conversion, op: Operation, names: Sequence[SSAValue], arms: Sequence[Arm]
) -> list[Value | Numbered]:
    """The values that the arms yield, as seen outside them. The caller adds the arms to the tree
    afterwards, and then resolves these."""
    joined: list[Value | Numbered] = []
    for number, name in enumerate(names):
        values = [arm.values[number] for arm in arms]
        if all(v is values[0] and not arm.hides(v) for arm, v in zip(arms, values)):
            joined.append(values[0])
            continue
        scalars = [value for value in values if isinstance(value, Expr)]
        arrays = [value for value in values if not isinstance(value, Expr)]
        if scalars:
            joined.append(_join_scalars(state, state.stem(name), arms, scalars))
        elif len({len(array.shape) for array in arrays}) > 1:
            raise unsupported(op, f"the rank of '{state.stem(name)}' is not known")
        elif is_tensor(name):
            joined.append(_join_tensors(state, op, state.stem(name), arms, arrays))
        else:
            joined.append(_join_memrefs(state, op, state.stem(name), arms, arrays))
    return joined


def _join_scalars(state: Conversion, stem: str, arms: Sequence[Arm], values: list[Expr]) -> Expr:
    buffer = state.nest.allocate(stem, values[0].type).name
    for arm, value in zip(arms, values):
        with state.nest.inside(arm.scope):
            state.nest.emit(f"{buffer}#set", [Store(buffer, (), value)], internal=True)
    return load(buffer, (), values[0].type)


def _require_outer_sizes(op: Operation, arm: Arm, shape: Shape) -> None:
    if any(arm.hides(index(size)) for size in shape):
        raise unsupported(op, "the size of a result is computed inside it")


def _join_tensors(
    state: Conversion, op: Operation, stem: str, arms: Sequence[Arm], arrays: list[Array]
) -> View:
    for arm, array in zip(arms, arrays):
        _require_outer_sizes(op, arm, array.shape)
    shape = _shape(state, [(arm.scope.condition, array) for arm, array in zip(arms, arrays)])
    buffer = state.scratch(stem, arrays[0].element, shape)
    for arm, array in zip(arms, arrays):
        with state.nest.inside(arm.scope):
            part = View(buffer, buffer.element, array.shape)
            state.copy(f"{buffer.name}#copy", array, part, internal=True)
    return View.of(buffer)


def _join_memrefs(
    state: Conversion, op: Operation, stem: str, arms: Sequence[Arm], arrays: list[Array]
) -> Numbered:
    for arm, array in zip(arms, arrays):
        for node in list(arm.scope.nodes):
            if isinstance(node, Alloc) and node.buffer in buffers_of(array):
                _allocate_before(state, op, arm, node)
        if any(arm.hides(view) for _, view in array.options):
            raise unsupported(op, "it yields a view whose place or size is computed inside it")
    candidates = tuple(dict.fromkeys(view for array in arrays for _, view in array.options))
    numbers = [number_of(array, candidates) for array in arrays]
    return Numbered(stem, _join_scalars(state, stem, arms, numbers), candidates)


def _allocate_before(state: Conversion, op: Operation, arm: Arm, alloc: Alloc) -> None:
    shape = state.nest.buffers[alloc.buffer].shape
    _require_outer_sizes(op, arm, shape)
    if arm.scope.kind == "while" or not all(map(state.facts.proves, shape)):
        raise unsupported(op, "it yields a memref that it allocates")
    arm.scope.nodes.remove(alloc)
    state.nest.scope.nodes.append(alloc)
