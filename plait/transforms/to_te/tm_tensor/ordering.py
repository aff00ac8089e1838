"""Converts `tm_tensor.sort` to a merge sort of each row, and `tm_tensor.topk` to insertions."""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.base import segments
from plait.dialects.shapes import INDEX, element_of, shape_of
from plait.dialects.structure import body_of, integer
from plait.dialects.tm_tensor import ranked_floats
from plait.transforms.to_te.indices import ZERO, Index, known, replaced
from plait.transforms.to_te.stages import StageBuilder, Values, axis_names


def _select(build: StageBuilder, condition: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
    return build.value("arith.select", condition, a, b)


class _MergeSort:
    """Sorts the positions of each row, so the outputs are gathers, and an unused one is free.

    Each pass merges pairs of runs from one plane of `order` into the other. Whatever the body
    answers, every position is taken once.
    """

    def __init__(self, op: Operation, build: StageBuilder, name: str) -> None:
        self.op, self.build, self.name = op, build, name
        self.axis, self.sizes = integer(op, "dimension"), build.common_sizes(op.operands)
        self.length = self.sizes[self.axis]
        self.passes = self._passes()

    def _passes(self) -> Index:
        build = self.build
        if (length := known(self.length)) is not None:
            return build.index(max(length - 1, 0).bit_length())
        last = build.materialize(build.arith("maxsi", self.length - 1, ZERO))
        bits = build.value("arith.index_cast", last, type=builtin.i64)
        return build.index(64) - build.from_integer(build.value("math.ctlz", bits))

    def results(self) -> Values:
        build, rows = self.build, replaced(self.sizes, self.axis)
        shape = list(shape_of(self.op.operands[0]))
        planes = builtin.TensorType(INDEX, [*replaced(shape, self.axis), 2, shape[self.axis]])
        start = build.compute(
            build.names.claim(f"{self.name}_places"),
            axis_names(range(len(shape) + 1)),
            [planes],
            [*rows, build.index(2), self.length],
            lambda position: [build.materialize(position[-1])],
        )
        names = [build.names.claim(f"{self.name}_order")]
        [order] = build.loops([*rows, self.passes], start, self._merge, names)

        def gathered(name: str, output: SSAValue) -> SSAValue:
            def element(position: list[Index]) -> Values:
                row = replaced(position, self.axis)
                place = build.read(order, [*row, self.passes % 2, position[self.axis]])
                return [self._element(output, row, place)]

            return build.like(name, output, element)

        others = (build.names.claim(self.name) for _ in self.op.operands[1:])
        return list(map(gathered, [self.name, *others], self.op.operands))

    def _element(self, output: SSAValue, row: list[Index], place: SSAValue) -> SSAValue:
        at = [*row[: self.axis], self.build.index(place), *row[self.axis :]]
        return self.build.read(output, at)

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


def sort(op: Operation, build: StageBuilder, name: str) -> Values:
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
