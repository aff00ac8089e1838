"""Converts `tm_tensor.sort` to a merge sort of each row, or to insertions as for `topk`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, segments
from plait.dialects.shapes import INDEX, element_of, shape_of
from plait.dialects.structure import body_of, integer
from plait.dialects.tm_tensor import ranked_floats
from plait.transforms.to_te.indices import ZERO, Index, known, replaced
from plait.transforms.to_te.stages import StageBuilder, Values, axis_names

_SHARE, _MOST_SELECTED = 16, 64
"""A list is kept for up to this part of a row, and this length. At worst, each of a row's elements
passes through all of it."""


def _select(build: StageBuilder, condition: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
    return build.value("arith.select", condition, a, b)


class _Sort:
    """Orders the positions of each row, so the outputs are gathers, and an unused one is free."""

    def __init__(self, op: Operation, build: StageBuilder, name: str) -> None:
        self.op, self.build, self.name = op, build, name
        self.axis, self.sizes = integer(op, "dimension"), build.common_sizes(op.operands)
        self.length, self.rows = self.sizes[self.axis], replaced(self.sizes, self.axis)

    def _outputs(self, order: SSAValue, cell: Callable[[Index], list[Index]]) -> Values:
        """`cell` gives the place in a row of `order` for each position of the result."""
        build = self.build

        def gathered(name: str, output: SSAValue) -> SSAValue:
            def element(position: list[Index]) -> Values:
                row = replaced(position, self.axis)
                place = build.read(order, [*row, *cell(position[self.axis])])
                return [self._element(output, row, place)]

            return build.like(name, output, element)

        others = (build.names.claim(self.name) for _ in self.op.operands[1:])
        return list(map(gathered, [self.name, *others], self.op.operands))

    def _places(self, shape: Sequence[int], sizes: Sequence[Index]) -> SSAValue:
        """For each row, a tensor of this shape that counts along its last dimension."""
        build, whole = (
            self.build,
            [*replaced(list(shape_of(self.op.operands[0])), self.axis), *shape],
        )
        return build.compute(
            build.names.claim(f"{self.name}_places"),
            axis_names(range(len(whole))),
            [builtin.TensorType(INDEX, whole)],
            [*self.rows, *sizes],
            lambda position: [build.materialize(position[-1])],
        )[0]

    def _element(self, output: SSAValue, row: list[Index], place: SSAValue) -> SSAValue:
        at = [*row[: self.axis], self.build.index(place), *row[self.axis :]]
        return self.build.read(output, at)

    def _precedes(self, row: list[Index], a: SSAValue, b: SSAValue) -> SSAValue:
        """Whether the body puts `a` first, and not also `b`: so ties keep their order."""
        build = self.build
        pairs = [[self._element(each, row, at) for at in (a, b)] for each in self.op.operands]
        if (key := ranked_floats(self.op)) is not None:
            nans = [build.value("math.isnan", x, type=builtin.i1) for x in pairs[key]]
            either = build.value("arith.ori", *nans)
            pairs[key] = [
                _select(build, either, build.value("arith.uitofp", nan, type=x.type), x)
                for nan, x in zip(nans, pairs[key])
            ]
        [forward] = build.apply_body(body_of(self.op), [x for pair in pairs for x in pair])
        [backward] = build.apply_body(body_of(self.op), [x for pair in pairs for x in pair[::-1]])
        return build.test("ugt", forward, backward)


class _MergeSort(_Sort):
    """Each pass merges pairs of runs from one plane of `order` into the other. Whatever the body
    answers, every position is taken once."""

    def _passes(self) -> Index:
        build = self.build
        if (length := known(self.length)) is not None:
            return build.index(max(length - 1, 0).bit_length())
        last = build.materialize(build.arith("maxsi", self.length - 1, ZERO))
        bits = build.value("arith.index_cast", last, type=builtin.i64)
        return build.index(64) - build.from_integer(build.value("math.ctlz", bits))

    def results(self) -> Values:
        build, passes = self.build, self._passes()
        shape = 2, shape_of(self.op.operands[0])[self.axis]
        start = self._places(shape, [build.index(2), self.length])
        names = [build.names.claim(f"{self.name}_order")]
        [order] = build.loops([*self.rows, passes], [start], self._merge, names)
        return self._outputs(order, lambda at: [passes % 2, at])

    def _merge(self, position: list[Index], carried: Values) -> Values:
        build, (*row, number) = self.build, position
        width = build.arith("shli", build.index(1), number)

        def step(inner: list[Index], carried: Values) -> Values:
            (order, next_left), (k,) = carried, inner
            start = build.arith("andi", k, width * -2)
            middle, end = (build.arith("minsi", start + width * n, self.length) for n in (1, 2))
            fresh = build.compare("eq", k, start)
            left = build.index(_select(build, fresh, build.materialize(k), next_left))
            right = middle + k - left
            # A run that is used up still shows an element, which is not taken.
            heads = [build.arith("minsi", head, self.length - 1) for head in (left, right)]
            first, second = (build.read(order, [*row, number % 2, head]) for head in heads)
            overtakes = build.all_of(
                [build.compare("slt", right, end), self._precedes(row, second, first)]
            )
            from_right = build.value("arith.ori", build.compare("sge", left, middle), overtakes)
            taken = _select(build, from_right, second, first)
            order = build.insert_element(taken, order, [*row, (number + 1) % 2, k])
            return [order, _select(build, from_right, *map(build.materialize, (left, left + 1)))]

        initial = [*carried, build.materialize(ZERO)]
        names = [carried[0].name_hint or self.name, build.names.claim(f"{self.name}_left")]
        return build.loops([self.length], initial, step, names, len(position))[:1]


class _Selection(_Sort):
    """Keeps a list of the first few. Most candidates lose to its last, and go no further."""

    def results(self, count: int) -> Values:
        """Only so many of each row are right."""
        build, last = self.build, self.build.index(count - 1)

        def offer(position: list[Index], carried: Values) -> Values:
            *row, at = position
            candidate, held = build.materialize(at), build.read(carried[0], [*row, last])
            is_early = build.compare("sle", at, last)
            enters = build.value("arith.ori", is_early, self._precedes(row, candidate, held))
            step = partial(self._shift, row, at, last)

            def inserted() -> SSAValue:
                return build.loops([last + 1], carried, step, names, len(position))[0]

            return [build.choose([enters], inserted, lambda: carried[0])]

        start, names = self._places([count], [last + 1]), [build.names.claim(f"{self.name}_order")]
        [order] = build.loops([*self.rows, self.length], [start], offer, names)
        return self._outputs(order, lambda at: [at % count])

    def _shift(
        self, row: list[Index], at: Index, last: Index, inner: list[Index], carried: Values
    ) -> Values:
        """From the list's end: a slot takes the one before it, or the candidate, or stays. One
        that is past the candidate's position is not in use yet, and holds its own."""
        build, slot, candidate = self.build, last - inner[0], self.build.materialize(at)
        before = build.arith("maxsi", slot - 1, ZERO)
        earlier, own = (build.read(carried[0], [*row, each]) for each in (before, slot))
        moves = [build.compare("sgt", slot, ZERO), self._precedes(row, candidate, earlier)]
        taken = _select(build, self._precedes(row, candidate, own), candidate, own)
        taken = _select(build, build.all_of(moves), earlier, taken)
        taken = _select(build, build.compare("sle", slot, at), taken, own)
        return [build.insert_element(taken, carried[0], [*row, slot])]


def _wanted(op: Operation) -> int | None:
    """How many of each row's first elements are used, if only slices of a few read the results.
    That is how PyTorch's `topk` is exported."""
    axis, ends = integer(op, "dimension"), list[int]()
    for user in (use.operation for result in op.results for use in result.uses):
        if user.name != "tensor.extract_slice":
            return None
        offset, size, stride = (
            ints(user, f"static_{n}s")[axis] for n in ("offset", "size", "stride")
        )
        if offset != 0 or size < 1 or stride != 1:
            return None
        ends.append(size)
    length = shape_of(op.operands[0])[axis]
    return max(ends) if ends and max(ends) <= min(length // _SHARE, _MOST_SELECTED) else None


def sort(op: Operation, build: StageBuilder, name: str) -> Values:
    """Two ways of sorting agree only if the body is an order, which a float comparison is."""
    if ranked_floats(op) is not None and (count := _wanted(op)):
        return _Selection(op, build, name).results(count)
    return _MergeSort(op, build, name).results()


def topk(op: Operation, build: StageBuilder, name: str) -> Values:
    """Each candidate runs down the list, and carries on with whatever it displaces."""
    (inputs, outputs), axis = segments(op), integer(op, "dimension")
    sizes, count = build.common_sizes(inputs), build.common_sizes(outputs)[axis]
    for dimension in replaced(list(range(len(sizes))), axis):
        build.common_size([(inputs[0], dimension), (outputs[0], dimension)])
    names = [name, *(build.names.claim(f"{name}_{n}") for n in ("indices", "moved", "origin"))]

    def offer(position: list[Index], lists: Values) -> Values:
        def step(inner: list[Index], carried: Values) -> Values:
            slot, (value, place) = replaced(position, axis, *inner), carried[2:]
            held, held_place = (build.read(each, slot) for each in carried[:2])
            [wins] = build.apply_body(body_of(op), [value, held])
            [loses] = build.apply_body(body_of(op), [held, value])
            tie = build.all_of(
                [build.test("eq", wins, loses), build.test("slt", place, held_place)]
            )
            leads = build.value("arith.ori", wins, tie)
            kept = _select(build, wins, value, held), _select(build, leads, place, held_place)
            moved = _select(build, wins, held, value), _select(build, leads, held_place, place)
            return [*(build.insert_element(*pair, slot) for pair in zip(kept, carried)), *moved]

        candidate = [build.read(each, position) for each in inputs]
        if len(candidate) == 1:
            place, integers = build.materialize(position[axis]), element_of(outputs[1])
            cast = integers != INDEX
            candidate += [build.value("arith.index_cast", place, type=integers) if cast else place]
        return build.loops([count], [*lists, *candidate], step, names, len(position))[:2]

    lists = [build.as_tensor(output, f"{name}_before") for output in outputs]
    return build.loops(sizes, lists, offer, names[:2])
