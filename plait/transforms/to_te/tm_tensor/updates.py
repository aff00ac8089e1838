"""Converts `tm_tensor.scan` and `tm_tensor.scatter` to loops that update a tensor in order."""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.base import ints
from plait.dialects.shapes import rank_of
from plait.dialects.structure import body_of, integer
from plait.transforms.to_te.indices import ONE, ZERO, Index, replaced
from plait.transforms.to_te.stages import StageBuilder, Values


def scan(op: Operation, build: StageBuilder, name: str) -> Values:
    """Lay out the first value and then the terms, and combine each with the one before it."""
    (source, output, accumulator), axis = op.operands, integer(op, "dimension")
    sizes = build.common_sizes([source, output])
    length, rest = sizes[axis], [d for d in range(len(sizes)) if d != axis]
    for own, dimension in enumerate(rest):
        build.common_size([(source, dimension), (accumulator, own)])

    def laid_out(position: list[Index]) -> Values:
        if integer(op, "inclusive"):
            return [build.read(source, position)]
        return [
            build.choose(
                [build.compare("sgt", position[axis], ZERO)],
                lambda: build.read(source, replaced(position, axis, position[axis] - 1)),
                lambda: build.read(accumulator, replaced(position, axis)),
            )
        ]

    def step(before: list[Index], carried: Values) -> Values:
        position = replaced(before, axis, before[axis] + 1)
        pair = [build.read(carried[0], at) for at in (before, position)]
        return [build.insert_element(build.apply_body(body_of(op), pair)[0], carried[0], position)]

    terms = build.like(build.names.claim(f"{name}_terms"), output, laid_out)
    [running] = build.loops(replaced(sizes, axis, length - 1), [terms], step, [name])

    def total(row: list[Index]) -> Values:
        """As in torch-mlir, only a step writes it, and a single term takes none."""
        last = [*row[:axis], length - 1, *row[axis:]]
        return [
            build.choose(
                [build.compare("sgt", length, ONE)],
                lambda: build.read(running, last),
                lambda: build.read(accumulator, row),
            )
        ]

    return [running, build.like(build.names.claim(f"{name}_total"), accumulator, total)]


def scatter(op: Operation, build: StageBuilder, name: str) -> Values:
    """A slice lies along the last dimensions, and its coordinates move it along some."""
    updates, coordinates, original = op.operands
    sizes = [build.common_size([(updates, 0), (coordinates, 0)]), *build.sizes(updates)[1:]]

    def step(position: list[Index], carried: Values) -> Values:
        target = [ZERO] * (rank_of(original) + 1 - len(position)) + position[1:]
        for column, dimension in enumerate(ints(op, "dimension_map")):
            coordinate = build.read(coordinates, [position[0], build.index(column)])
            target[dimension] = target[dimension] + build.from_integer(coordinate)
        pair = [build.read(updates, position), build.read(carried[0], target)]
        return [build.insert_element(build.apply_body(body_of(op), pair)[0], carried[0], target)]

    return build.loops(sizes, [build.as_tensor(original, f"{name}_before")], step, [name])
