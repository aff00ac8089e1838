"""Converts the ops that measure a tensor, or give its elements another shape."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from plait.dialects.base import ints, unsupported
from plait.dialects.linalg_pack import Tiling
from plait.dialects.shapes import is_tensor, mixed, rank_of, reassociation
from plait.dialects.structure import constant_integer, data, producer
from plait.transforms.patterns import Replacement
from plait.transforms.to_te.indices import Index
from plait.transforms.to_te.stages import StageBuilder, Values


def _ranked(op: Operation) -> SSAValue:
    """The op's first operand, from before it was cast to an unranked type."""
    tensor = op.operands[0]
    while not is_tensor(tensor):
        if (cast := producer(tensor, "tensor.cast")) is None:
            raise unsupported(op, "the rank is not known")
        tensor = cast.operands[0]
    return tensor


def rank(op: Operation, build: StageBuilder) -> Replacement:
    return [build.constant(rank_of(_ranked(op)))]


def dim(op: Operation, build: StageBuilder) -> Replacement:
    """Use the size that the stages use, so that they need no check to agree with this one."""
    tensor, dimension = _ranked(op), constant_integer(op.operands[1])
    if dimension is None or not 0 <= dimension < rank_of(tensor):
        return None
    size = build.materialize(build.size(tensor, dimension))
    return None if size is op.results[0] else [size]


def collapse_shape(op: Operation, build: StageBuilder) -> Replacement:
    source = op.operands[0]
    sizes = build.sizes(source)
    groups = [[sizes[dimension] for dimension in group] for group in reassociation(op)]

    def element(position: list[Index]) -> Values:
        parts = [build.delinearize(index, group) for index, group in zip(position, groups)]
        expanded = [index for part in parts for index in part]
        return [build.read(source, expanded or build.indices([0] * len(sizes)))]

    return build.stage([build.product(group) for group in groups], element)


def expand_shape(op: Operation, build: StageBuilder) -> Replacement:
    (source, *dynamic), groups = op.operands, reassociation(op)
    sizes = build.indices(mixed(ints(op, "static_output_shape"), dynamic))
    for dimension, group in enumerate(groups):
        requirement = f"{build.describe(source, dimension)} must equal the product of its parts"
        product = build.product(sizes[part] for part in group)
        build.check_equal(build.size(source, dimension), product, requirement)

    def element(position: list[Index]) -> Values:
        collapsed = (
            build.linearize([position[part] for part in group], [sizes[part] for part in group])
            for group in groups
        )
        return [build.read(source, collapsed)]

    return build.stage(sizes, element)


def _entries(shape: SSAValue, count: int, build: StageBuilder) -> list[Index]:
    if constant := producer(shape, "arith.constant"):
        return build.indices(data(constant, "value").array.tolist())
    if listed := producer(shape, "tensor.from_elements"):
        return [build.from_integer(entry) for entry in listed.operands]
    return [build.from_integer(build.read(shape, [build.index(k)])) for k in range(count)]


def reshape(op: Operation, build: StageBuilder) -> Replacement:
    source, result = _ranked(op), op.results[0]
    if not is_tensor(result):
        raise unsupported(op, "the rank of the result is not known")
    before, after = build.sizes(source), _entries(op.operands[1], rank_of(result), build)
    requirement = f"the new shape must have as many elements as {build.describe(op.operands[0])}"
    build.check_equal(build.product(before), build.product(after), requirement)
    after = build.declared_sizes(result.type, after)

    def element(position: list[Index]) -> Values:
        return [build.read(source, build.delinearize(build.linearize(position, after), before))]

    return build.stage(after, element)


def _tiles(
    tiling: Tiling, plain: SSAValue, packed: SSAValue, exact: bool, build: StageBuilder
) -> dict[int, Index]:
    """The tile size of each tiled dimension, after checking that the shapes correspond."""
    tiles = dict(zip(tiling.tiled, build.indices(tiling.tiles)))
    for dimension, tile in enumerate(tiles.values(), len(tiling.outer)):
        requirement = f"{build.describe(packed, dimension)} must equal its tile size"
        build.check_equal(build.size(packed, dimension), tile, requirement)
    for outer, dimension in enumerate(tiling.outer):
        count, size = build.size(packed, outer), build.size(plain, dimension)
        if (tile := tiles.get(dimension)) is not None and exact:
            count = build.multiply(count, tile)
        elif tile is not None:
            size = build.divide(size + tile - 1, tile)
        tiled = build.describe(plain, dimension)
        build.check_equal(count, size, f"{build.describe(packed, outer)} must tile {tiled}")
    return tiles


def pack(op: Operation, build: StageBuilder) -> Replacement:
    (source, destination), tiling = op.operands[:2], Tiling.of(op)
    sizes = build.sizes(source)
    tiles = _tiles(tiling, source, destination, tiling.padding is None, build)

    def element(position: list[Index]) -> Values:
        plain = [position[tiling.outer.index(dimension)] for dimension in range(len(sizes))]
        for (dimension, tile), inner in zip(tiles.items(), position[len(sizes) :]):
            plain[dimension] = build.multiply(plain[dimension], tile) + inner
        if (padding := tiling.padding) is None:
            return [build.read(source, plain)]
        tests = [build.compare("slt", plain[dimension], sizes[dimension]) for dimension in tiles]
        return [build.choose(tests, lambda: build.read(source, plain), lambda: padding)]

    return build.stage(build.sizes(destination), element)


def unpack(op: Operation, build: StageBuilder) -> Replacement:
    (source, destination), tiling = op.operands[:2], Tiling.of(op)
    tiles = _tiles(tiling, destination, source, False, build)

    def element(position: list[Index]) -> Values:
        outer = [build.divide(position[d], tiles.get(d, build.index(1))) for d in tiling.outer]
        inner = [build.remainder(position[d], tile) for d, tile in tiles.items()]
        return [build.read(source, outer + inner)]

    return build.stage(build.sizes(destination), element)
