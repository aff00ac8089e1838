"""Converts the ops that take tensors apart or put them together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, segments, unsupported
from plait.dialects.scf import LOOPS
from plait.dialects.shapes import kept_dimensions, mixed, rank_of, shape_of, slice_of
from plait.dialects.structure import ancestors, body_of, integer
from plait.transforms.patterns import Replacement
from plait.transforms.to_te.indices import ONE, ZERO, Index, known, replaced
from plait.transforms.to_te.stages import StageBuilder, Values


def _kept(op: Operation, part: SSAValue) -> list[int]:
    return kept_dimensions(ints(op, "static_sizes"), shape_of(part)) or []


def extract_slice(op: Operation, build: StageBuilder) -> Replacement:
    offsets, sizes, strides = map(build.indices, slice_of(op))
    kept = _kept(op, op.results[0])

    def element(position: list[Index]) -> Values:
        source = list(offsets)
        for dimension, index in zip(kept, position):
            source[dimension] = build.multiply(index, strides[dimension]) + offsets[dimension]
        return [build.read(op.operands[0], source)]

    return build.stage([sizes[dimension] for dimension in kept], element)


def _within(
    build: StageBuilder, index: Index, start: Index, end: Index, extent: Index
) -> list[SSAValue]:
    """The tests that an index, known to be in `[0, extent)`, is in `[start, end)`."""
    bounds = [("sge", start, ZERO), ("slt", end, extent)]
    return [build.compare(test, index, bound) for test, bound, edge in bounds if bound != edge]


def insert_slice(op: Operation, build: StageBuilder) -> Replacement:
    if any(parent.name in LOOPS for parent in ancestors(op)):
        return None  # A stage would copy the whole destination on every trip.
    source, destination = op.operands[:2]
    offsets, sizes, strides = map(build.indices, slice_of(op))
    strides = [ONE if size == ONE else stride for size, stride in zip(sizes, strides)]
    if ZERO in strides:
        raise unsupported(op, "a stride of 0 writes one element several times")
    kept, extents = _kept(op, source), build.sizes(destination)
    for own, dimension in enumerate(kept):
        requirement = f"{build.describe(source, own)} must equal the size of the slice"
        build.check_equal(build.size(source, own), sizes[dimension], requirement)
    for dimension, (offset, size, stride) in enumerate(zip(offsets, sizes, strides)):
        last = offset + build.multiply(size - 1, stride)
        _check_slice(build, size, (offset, last), destination, dimension)

    def element(position: list[Index]) -> Values:
        tests: list[SSAValue] = []
        inner: list[Index] = []
        for index, offset, size, stride, extent in zip(position, offsets, sizes, strides, extents):
            distance = index - offset
            if (step := known(stride)) is not None and step < 0:
                distance, stride = offset - index, -stride
            inner.append(build.divide(distance, stride))
            if step == 1:
                tests += _within(build, index, offset, offset + size, extent)
            else:
                tests.append(build.compare("eq", build.remainder(distance, stride), ZERO))
                tests += [
                    build.compare("sge", inner[-1], ZERO),
                    build.compare("slt", inner[-1], size),
                ]
        return [
            build.choose(
                tests,
                lambda: build.read(source, [inner[dimension] for dimension in kept]),
                lambda: build.read(destination, position),
            )
        ]

    return build.stage(extents, element)


def _check_slice(
    build: StageBuilder, size: Index, ends: Sequence[Index], whole: SSAValue, dimension: int
) -> None:
    """Check that a slice is empty or has both ends in bounds, since a stage would clip it."""
    extent = build.size(whole, dimension)
    limit, constants = known(extent), [known(end) for end in ends]
    if limit is not None and all(end is not None and 0 <= end < limit for end in constants):
        return
    if size == ZERO or (ends[0] == ZERO and ends[1] == extent - 1):
        return
    bounds = (("sge", ZERO), ("slt", extent))
    inside = build.all_of([build.compare(test, end, at) for end in ends for test, at in bounds])
    condition = build.value("arith.ori", inside, build.compare("eq", size, ZERO))
    build.check(condition, f"the slice must lie within {build.describe(whole, dimension)}")


def pad(op: Operation, build: StageBuilder) -> Replacement:
    (source,), *dynamic = segments(op)
    lows, highs = (
        build.indices(mixed(ints(op, key), values))
        for key, values in zip(("static_low", "static_high"), dynamic)
    )
    ends = [size + low for size, low in zip(build.sizes(source), lows)]
    sizes = [end + high for end, high in zip(ends, highs)]

    def element(position: list[Index]) -> Values:
        bounds = zip(position, lows, ends, sizes)
        return [
            build.choose(
                [test for bound in bounds for test in _within(build, *bound)],
                lambda: build.read(source, [index - low for index, low in zip(position, lows)]),
                lambda: build.copy_body(body_of(op), position)[0],
            )
        ]

    return build.tabulate(sizes, element)


def concat(op: Operation, build: StageBuilder) -> Replacement:
    parts, axis = tuple(op.operands), integer(op, "dim")
    starts = list(accumulate((build.size(part, axis) for part in parts), initial=ZERO))
    sizes = [
        starts[-1] if dimension == axis else build.common_size([(p, dimension) for p in parts])
        for dimension in range(rank_of(parts[0]))
    ]

    def search(position: list[Index], first: int, end: int) -> SSAValue:
        if end - first == 1:
            inner = replaced(position, axis, position[axis] - starts[first])
            return build.read(parts[first], inner)
        middle = (first + end) // 2
        return build.choose(
            [build.compare("slt", position[axis], starts[middle])],
            lambda: search(position, first, middle),
            lambda: search(position, middle, end),
        )

    return build.stage(sizes, lambda position: [search(position, 0, len(parts))])


class _Indirection:
    """Relates the slices of a gather or scatter to the whole tensor that they are parts of."""

    def __init__(
        self, chosen: Sequence[int], whole: SSAValue, coordinates: SSAValue, slices: SSAValue
    ) -> None:
        self.chosen, self.whole, self.coordinates = chosen, whole, coordinates
        self.batch = rank_of(coordinates) - 1
        reduced = rank_of(slices) < self.batch + rank_of(whole)
        self.kept = [d for d in range(rank_of(whole)) if not (reduced and d in chosen)]

    def sizes(self, build: StageBuilder) -> list[Index]:
        """The sizes of the tensor of slices."""
        inner = [ONE if d in self.chosen else build.size(self.whole, d) for d in self.kept]
        return build.sizes(self.coordinates)[: self.batch] + inner

    def target(self, build: StageBuilder, position: list[Index]) -> list[Index]:
        """The position in the whole tensor, for one in the tensor of slices."""
        target = dict(zip(self.kept, position[self.batch :]))
        for column, dimension in enumerate(self.chosen):
            coordinate = build.read(
                self.coordinates, [*position[: self.batch], build.index(column)]
            )
            target[dimension] = build.from_integer(coordinate)
        return [target[dimension] for dimension in sorted(target)]


def gather(op: Operation, build: StageBuilder) -> Replacement:
    source, coordinates = op.operands
    indirection = _Indirection(ints(op, "gather_dims"), source, coordinates, op.results[0])
    return build.stage(
        indirection.sizes(build),
        lambda position: [build.read(source, indirection.target(build, position))],
    )


def scatter(op: Operation, build: StageBuilder) -> Replacement:
    """Loops over the source: a stage would search all the coordinates for each element."""
    source, destination, coordinates = op.operands
    indirection = _Indirection(ints(op, "scatter_dims"), destination, coordinates, source)
    sizes = indirection.sizes(build)
    for dimension, size in enumerate(sizes):
        other = coordinates if dimension < indirection.batch else destination
        requirement = f"{build.describe(source, dimension)} must match {build.describe(other)}"
        build.check_equal(build.size(source, dimension), size, requirement)

    def step(position: list[Index], carried: Values) -> Values:
        target = indirection.target(build, position)
        return [build.insert_element(build.read(source, position), carried[0], target)]

    return build.loops(sizes, [destination], step)
