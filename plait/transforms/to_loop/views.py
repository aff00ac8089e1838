"""Converts the ops that view a memref in another way. A view is checked where it is made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, unsupported
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import (
    DYNAMIC,
    element_name,
    is_ranked,
    kept_dimensions,
    mixed,
    reassociation,
    shape_of,
    slice_of,
)
from plait.dialects.structure import data
from plait.nest.affine import Affine
from plait.nest.expr import Expr, index
from plait.nest.facts import Facts
from plait.nest.folding import all_of, any_of, apply
from plait.transforms.to_loop.arrays import Array, Choice, Placement, Shape, Value, View
from plait.transforms.to_loop.conditions import (
    arithmetic,
    compare,
    delinearize,
    linearize,
    product,
)
from plait.transforms.to_loop.conversion import Conversion, rule


def _each(array: Array, shape: Shape, change: Callable[[View], View]) -> Array:
    if isinstance(array, View):
        return change(array)
    return Choice(shape, tuple((test, change(view)) for test, view in array.options))


def viewed(array: Array, shape: Shape, placement: Placement, uses: Sequence[Affine] = ()) -> Array:
    uses = (*uses, *array.shape)
    return _each(array, shape, lambda view: view.through(shape, placement, uses))


def _require_unless_empty(state: Conversion, shape: Shape, condition: Expr, message: str) -> None:
    empty = (compare("sle", size, 0, state.facts) for size in shape)
    state.checks.require(any_of([condition, *empty]), message)


def sliced(
    state: Conversion, op: Operation, array: Array, whole: SSAValue, part: SSAValue
) -> Array:
    """The part of an array that the op's offsets, sizes and strides describe."""
    lists = slice_of(op)
    offsets, strides = ([state.affine(entry) for entry in lists[n]] for n in (0, 2))
    sizes = state.sizes(lists[1])
    for dimension, (offset, size, stride) in enumerate(zip(offsets, sizes, strides)):
        last = arithmetic("addi", arithmetic("muli", size - 1, stride), offset)
        ends = [(index(offset), last), (last, index(offset))]
        if stride.value is not None:
            ends = [ends[stride.value < 0]]
        inside = all_of(
            test
            for low, high in ends
            for test in (
                compare("sge", low, 0, state.facts),
                compare("slt", high, array.shape[dimension], state.facts),
            )
        )
        message = f"a slice is out of range in dimension {dimension} of '{state.stem(whole)}'"
        _require_unless_empty(state, sizes, inside, message)
    kept = kept_dimensions(ints(op, "static_sizes"), shape_of(part)) or []

    def placement(indices: Sequence[Expr], facts: Facts) -> list[Expr]:
        place = [index(offset) for offset in offsets]
        for dimension, position in zip(kept, indices):
            distance = arithmetic("muli", position, strides[dimension])
            place[dimension] = arithmetic("addi", distance, offsets[dimension], facts)
        return place

    return viewed(array, tuple(sizes[n] for n in kept), placement, [*offsets, *strides])


@rule("memref.subview")
def _subview(state: Conversion, op: Operation) -> Array:
    return sliced(state, op, state.array(op.operands[0]), op.operands[0], op.results[0])


@rule("memref.assume_alignment memref.distinct_objects memref.memory_space_cast")
def _unchanged(state: Conversion, op: Operation) -> list[Value]:
    return state.values(op.operands)


@rule("memref.transpose")
def _transpose(state: Conversion, op: Operation) -> Array:
    array = state.array(op.operands[0])
    order = [result.position for result in data(op, "permutation").results]
    shape = tuple(array.shape[dimension] for dimension in order)
    return viewed(array, shape, lambda at, _: [at[order.index(n)] for n in range(len(order))])


@rule("memref.collapse_shape")
def _collapse(state: Conversion, op: Operation) -> Array:
    array = state.array(op.operands[0])
    groups = [[array.shape[n] for n in group] for group in reassociation(op)]
    shape = tuple(state.nest.affine(product(sizes)) for sizes in groups)
    state.nest.learn(len(state.nest.scopes) - 1, all_of(compare("sge", n, 0) for n in shape))

    def placement(indices: Sequence[Expr], facts: Facts) -> list[Expr]:
        digits = [d for at, sizes in zip(indices, groups) for d in delinearize(at, sizes, facts)]
        return digits or [index(0)] * len(array.shape)

    return viewed(array, shape, placement)


@rule("memref.expand_shape")
def _expand(state: Conversion, op: Operation) -> Array:
    array, groups = state.array(op.operands[0]), reassociation(op)
    shape = state.sizes(mixed(ints(op, "static_output_shape"), op.operands[1:]))
    for dimension, (size, group) in enumerate(zip(array.shape, groups)):
        fits = compare("eq", product(shape[n] for n in group), size, state.facts)
        name = f"dimension {dimension} of '{state.stem(op.operands[0])}'"
        state.checks.require(fits, f"the sizes that {name} is expanded to must multiply to its own")

    def placement(indices: Sequence[Expr], facts: Facts) -> list[Expr]:
        return [linearize([indices[n] for n in g], [shape[n] for n in g]) for g in groups]

    return viewed(array, shape, placement)


@rule("memref.reshape")
def _reshape(state: Conversion, op: Operation) -> Array:
    (array, extents), [result] = map(state.array, op.operands), op.results
    if not is_ranked(result):
        raise unsupported(op, "the rank is not known")
    given = [extents.read([index(n)], state.facts) for n in range(len(shape_of(result)))]
    sizes = [state.nest.affine(_as_index(size)) for size in given]
    shape = tuple(size if n == DYNAMIC else Affine(n) for size, n in zip(sizes, shape_of(result)))
    stem = state.stem(op.operands[0])
    state.checks.require_sizes(sizes)
    state.checks.require_shape(sizes, shape, f"the new shape of '{stem}' and its type")
    fits = compare("eq", product(shape), product(array.shape), state.facts)
    state.checks.require(fits, f"reshaping '{stem}' must keep its number of elements")
    return viewed(array, shape, lambda at, f: delinearize(linearize(at, shape), array.shape, f))


def _as_index(value: Expr) -> Expr:
    return value if value.type == "index" else apply("arith.index_cast", [value], "index")


def _storage(state: Conversion, op: Operation) -> View:
    """The operand of an op that sees through a view to the memory behind it."""
    view = state.array(op.operands[0])
    if not isinstance(view, View):
        raise unsupported(op, "the memref is chosen at run time")
    if view.element != view.buffer.element:
        raise unsupported(op, "the memref is a view of bytes")
    return view


@rule("memref.reinterpret_cast")
def _reinterpret(state: Conversion, op: Operation) -> Array:
    buffer, lists = _storage(state, op).buffer, slice_of(op)
    [offset], strides = ([state.affine(entry) for entry in lists[n]] for n in (0, 2))
    shape, facts = state.sizes(lists[1]), state.facts
    spans = [arithmetic("muli", size - 1, stride) for size, stride in zip(shape, strides)]
    first, last = (
        _sum(offset, [arithmetic(pick, span, 0, facts) for span in spans])
        for pick in ("minsi", "maxsi")
    )
    tests = compare("sge", first, 0, facts), compare("slt", last, product(buffer.shape), facts)
    message = f"a view reaches outside '{buffer.name}'"
    _require_unless_empty(state, shape, all_of(tests), message)

    def placement(indices: Sequence[Expr], facts: Facts) -> list[Expr]:
        distances = [arithmetic("muli", *pair) for pair in zip(indices, strides)]
        return delinearize(_sum(offset, distances), buffer.shape, facts)

    return View.of(buffer).through(shape, placement, [offset, *strides])


def _sum(first: Affine, terms: Sequence[Expr]) -> Expr:
    return reduce(lambda a, b: arithmetic("addi", a, b), terms, index(first))


@rule("memref.extract_strided_metadata")
def _metadata(state: Conversion, op: Operation) -> list[Value]:
    view = _storage(state, op)
    buffer, rank = view.buffer, len(view.shape)

    def position(axis: int | None) -> Expr:
        # The facts hold only of elements that exist, which these need not be.
        place = view.locate([index(int(n == axis)) for n in range(rank)], Facts())
        return linearize(place, buffer.shape)

    base = View.of(buffer).through((), lambda at, _: [index(0)] * len(buffer.shape))
    if any(use.operation.name != "memref.reinterpret_cast" for use in op.results[0].uses):
        nonempty = compare("sgt", product(buffer.shape), 0, state.facts)
        state.checks.require(nonempty, f"'{buffer.name}' has no first element")
    strides = [arithmetic("subi", position(axis), position(None)) for axis in range(rank)]
    return [base, position(None), *map(index, view.shape), *strides]


@rule("memref.view")
def _view(state: Conversion, op: Operation) -> Array:
    array, element = state.array(op.operands[0]), element_name(op.results[0])
    shift, shape = state.affine(op.operands[1]), state.result_shape(op, op.operands[2:])
    width = numpy_type(element).itemsize
    end = arithmetic("addi", product([*shape, width]), shift)
    tests = compare("sge", shift, 0, state.facts), compare("sle", end, array.shape[0], state.facts)
    state.checks.require(all_of(tests), f"a view reaches outside '{state.stem(op.operands[0])}'")
    if any(len(view.buffer.shape) != 1 or view.buffer.element != "i8" for _, view in array.options):
        raise unsupported(op, "the bytes must be a part of a memref of rank 1")

    def placement(indices: Sequence[Expr], facts: Facts) -> list[Expr]:
        return [arithmetic("addi", arithmetic("muli", linearize(indices, shape), width), shift)]

    window = viewed(array, shape, placement, [shift])
    return _each(window, shape, lambda view: replace(view, element=element))
