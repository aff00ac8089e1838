"""Converts the ops that allocate, write and copy memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation, SSAValue

from plait.dialects.arith import ATOMIC_KINDS
from plait.dialects.attributes import ElementsAttr
from plait.dialects.base import unsupported
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name, shape_of
from plait.dialects.structure import body_of, data, integer, symbol
from plait.nest.affine import Affine
from plait.nest.expr import FALSE, Expr
from plait.transforms.to_loop.arrays import Array, View, buffers_of
from plait.transforms.to_loop.conditions import arithmetic, negated
from plait.transforms.to_loop.conversion import Conversion, rule
from plait.transforms.to_loop.scalars import apply_map


def atomic_op(code: int) -> str:
    """The arith op that an atomic kind applies, such as "maxsi", or else "assign"."""
    kind = ATOMIC_KINDS[code]
    return f"{kind}i" if kind.endswith(("s", "u")) else kind


def combined(kind: str, old: Expr, new: Expr) -> Expr:
    return new if kind == "assign" else arithmetic(kind, old, new)


@rule("memref.dealloc memref.prefetch affine.prefetch")
def _nothing(state: Conversion, op: Operation) -> None:
    """Storage lasts to the end of its body, and prefetching is the schedule's to ask for."""


@rule("memref.alloc memref.alloca")
def _alloc(state: Conversion, op: Operation) -> View:
    [result] = op.results
    shape = state.result_shape(op, op.operands)
    return View.of(state.nest.allocate(state.stem(result), element_name(result), shape))


@rule("memref.realloc")
def _realloc(state: Conversion, op: Operation) -> View:
    source, stem = state.array(op.operands[0]), state.stem(op.results[0])
    shape = state.result_shape(op, op.operands[1:])
    target = View.of(state.nest.allocate(stem, source.element, shape))
    kept = state.nest.affine(arithmetic("minsi", shape[0], source.shape[0], state.facts))
    state.copy(stem, source, replace(target, shape=(kept,)))
    return target


@rule("memref.get_global")
def _global(state: Conversion, op: Operation) -> View:
    name, [result] = symbol(op, "name"), op.results
    if name not in state.globals:
        definition = state.definitions.get(name)
        if definition is None or "initial_value" not in definition.properties:
            raise unsupported(op, f"'@{name}' is declared, but not defined")
        element, initial = element_name(result), definition.properties["initial_value"]
        if isinstance(initial, ElementsAttr):
            contents = initial.data.array
        else:
            contents = np.broadcast_to(np.zeros((), numpy_type(element)), shape_of(result))
        role = "constant" if "constant" in definition.properties else "global"
        shape, own = map(Affine, shape_of(result)), state.nest.buffer_names.claim(name)
        state.globals[name] = View.of(
            state.nest.declare(own, element, shape, role=role, data=contents)
        )
        if role == "global":
            state.nest.mutable.add(own)
    return state.globals[name]


def _writable(state: Conversion, op: Operation, memref: SSAValue) -> Array:
    """The memref that the op is about to write, less any constant that it may turn out to be."""
    array = state.array(memref)
    options = [(test, view) for test, view in array.options if view.buffer.role != "constant"]
    if not options:
        raise unsupported(op, f"it writes the constant '{min(buffers_of(array))}'")
    for test, view in array.options:
        if view.buffer.role == "constant":
            state.checks.require(negated(test), f"the constant '{view.buffer.name}' is written")
    return array if isinstance(array, View) else replace(array, options=tuple(options))


def _store(
    state: Conversion, op: Operation, memref: SSAValue, indices: Sequence[Expr], value: Expr
) -> None:
    target = _writable(state, op, memref)
    saved = state.prepare_write(buffers_of(target), op)
    indices = [saved.get(position, position) for position in indices]
    state.write(state.stem(memref), target, indices, saved.get(value, value))


def _indices(state: Conversion, op: Operation, memref: int) -> list[Expr]:
    """The checked indices that follow the operand with this number."""
    indices = state.scalars(op.operands[memref + 1 :])
    if op.name.startswith("affine."):
        indices = apply_map(state, data(op, "map"), indices)
    state.require_inside(op.operands[memref], indices)
    return indices


@rule("affine.load")
def _load(state: Conversion, op: Operation) -> Expr:
    return state.array(op.operands[0]).read(_indices(state, op, 0), state.facts)


@rule("memref.store affine.store")
def _plain_store(state: Conversion, op: Operation) -> None:
    _store(state, op, op.operands[1], _indices(state, op, 1), state.scalar(op.operands[0]))


@rule("memref.atomic_rmw memref.generic_atomic_rmw")
def _atomic(state: Conversion, op: Operation) -> Expr:
    memref = op.operands[not op.regions]
    indices = _indices(state, op, int(not op.regions))
    old = state.array(memref).read(indices, state.facts)
    if op.results[0].first_use:
        old = state.nest.hold(state.stem(op.results[0]), old)
    if op.regions:
        new = state.scalar(state.run(body_of(op), [old]).operands[0])
    else:
        new = combined(atomic_op(integer(op, "kind")), old, state.scalar(op.operands[0]))
    _store(state, op, memref, indices, new)
    return old


@rule("memref.copy te.store")
def _copy(state: Conversion, op: Operation) -> None:
    source, memref = op.operands
    target = _writable(state, op, memref)
    what = f"'{state.stem(source)}' and '{state.stem(memref)}'"
    if len(state.array(source).shape) != len(target.shape):
        state.checks.require(FALSE, f"{what} must have the same rank")
        return
    state.checks.require_shape(state.array(source).shape, target.shape, what)
    state.prepare_write(buffers_of(target), op)
    stem = data(op, "name") if "name" in op.properties else state.stem(memref)
    state.copy(stem, state.array(source), target)
