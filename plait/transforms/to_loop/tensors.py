"""Converts the tensor ops that are left beside te stages, and what memrefs have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation

from plait.dialects.attributes import Elements
from plait.dialects.shapes import DYNAMIC, element_name, is_ranked, shape_of
from plait.nest.affine import Affine
from plait.nest.expr import FALSE, Expr, constant, index
from plait.nest.facts import Facts
from plait.nest.tree import Store
from plait.transforms.to_loop.arrays import Array, Formula, View
from plait.transforms.to_loop.conditions import compare, first_of, linearize
from plait.transforms.to_loop.conversion import Conversion, rule
from plait.transforms.to_loop.views import sliced

FEW = 8
"""A tensor of at most this many given elements is a choice among them, with no storage."""


def from_data(state: Conversion, op: Operation, elements: Elements) -> Array:
    array, element = elements.array, element_name(op.results[0])
    shape = tuple(map(Affine, array.shape))
    if array.size <= 1 or not any(array.strides):
        return Formula.splat(constant(array.flat[0] if array.size else 0, element), shape)
    if id(array) not in state.constants:
        name = state.nest.buffer_names.claim(state.stem(op.results[0]))
        buffer = state.nest.declare(name, element, shape, role="constant", data=array)
        state.constants[id(array)] = View.of(buffer)
    return state.constants[id(array)]


@rule("tensor.empty")
def _empty(state: Conversion, op: Operation) -> Array:
    zero = constant(0, element_name(op.results[0]))
    return Formula.splat(zero, state.result_shape(op, op.operands))


@rule("tensor.from_elements")
def _from_elements(state: Conversion, op: Operation) -> Array:
    [result] = op.results
    values, shape = state.scalars(op.operands), tuple(map(Affine, shape_of(result)))
    if not values:
        return Formula.splat(constant(0, element_name(result)), shape)
    if len(values) <= FEW and all(v.reads.isdisjoint(state.nest.mutable) for v in values):

        def read(indices: Sequence[Expr], facts: Facts) -> Expr:
            at = linearize(indices, shape)
            return first_of([(compare("sle", at, n, facts), v) for n, v in enumerate(values)])

        return Formula(element_name(result), shape, read, tuple(values))
    buffer = state.scratch(state.stem(result), element_name(result), shape)
    places = (tuple(map(index, place)) for place in np.ndindex(shape_of(result)))
    state.nest.emit(buffer.name, [Store(buffer.name, *pair) for pair in zip(places, values)])
    return View.of(buffer)


@rule("tensor.extract memref.load")
def _extract(state: Conversion, op: Operation) -> Expr:
    indices = state.scalars(op.operands[1:])
    state.require_inside(op.operands[0], indices)
    return state.array(op.operands[0]).read(indices, state.facts)


@rule("tensor.dim memref.dim")
def _dim(state: Conversion, op: Operation) -> Expr:
    shape, axis = state.array(op.operands[0]).shape, state.scalar(op.operands[1])
    message = f"'{state.stem(op.operands[0])}' has only {len(shape)} dimensions"
    state.checks.require_index(axis, Affine(len(shape)), message)
    sizes = [(compare("sle", axis, n, state.facts), index(size)) for n, size in enumerate(shape)]
    return first_of(sizes) if sizes else index(0)


@rule("tensor.rank memref.rank")
def _rank(state: Conversion, op: Operation) -> Expr:
    return index(len(state.array(op.operands[0]).shape))


@rule("tensor.cast memref.cast")
def _cast(state: Conversion, op: Operation) -> Array:
    array, [result] = state.array(op.operands[0]), op.results
    if not is_ranked(result):
        return array
    stem, static = state.stem(op.operands[0]), shape_of(result)
    if len(static) != len(array.shape):
        state.checks.require(FALSE, f"'{stem}' does not have the rank {len(static)}")
        return View.of(
            state.nest.allocate(stem, array.element, [Affine(max(n, 0)) for n in static])
        )
    shape = tuple(size if n == DYNAMIC else Affine(n) for size, n in zip(array.shape, static))
    state.checks.require_shape(array.shape, shape, f"'{stem}' and the type that it is cast to")
    return array if shape == array.shape else replace(array, shape=shape)


@rule("tensor.insert")
def _insert(state: Conversion, op: Operation) -> Array:
    scalar, tensor, *position = op.operands
    state.require_inside(tensor, state.scalars(position))
    stem = state.stem(op.results[0])
    target = state.updatable(tensor, op, stem)
    state.write(stem, target, state.scalars(position), state.scalar(scalar))
    return target


@rule("tensor.insert_slice")
def _insert_slice(state: Conversion, op: Operation) -> Array:
    stem = state.stem(op.results[0])
    target = state.updatable(op.operands[1], op, stem)
    write_slice(state, op, target, stem)
    return target


def write_slice(state: Conversion, op: Operation, target: View, stem: str) -> None:
    """Copy the op's first operand into the part of the target that the op describes."""
    source = op.operands[0]
    part = sliced(state, op, target, op.operands[1], source)
    what = f"'{state.stem(source)}' and the slice that it is inserted into"
    state.checks.require_shape(state.array(source).shape, part.shape, what)
    state.nest.forget([target.buffer.name])
    state.copy(stem, state.array(source), part)
