"""Converts `tm_tensor.attention` to the stages of a product, a softmax and another product.

Narrow floats are summed in f32, and the softmax's weights are rounded to the values' type.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from plait.dialects.base import segments
from plait.dialects.scalars import bit_width
from plait.dialects.shapes import element_name, element_of, rank_of, shape_of
from plait.transforms.to_te.indices import Index, known
from plait.transforms.to_te.softmax import softmax
from plait.transforms.to_te.stages import StageBuilder, Values, axis_names


def attention(op: Operation, build: StageBuilder, name: str) -> Values:
    (query, key, value, *masks), (output,) = segments(op)
    row = rank_of(query) - 2
    batch = [build.common_size([(each, d) for each in op.operands]) for d in range(row)]
    rows = build.common_size([(each, row) for each in (query, output, *masks)])
    columns = build.common_size([(key, row), (value, row), *((mask, row + 1) for mask in masks)])
    features = build.common_size([(query, row + 1), (key, row + 1)])
    width = build.common_size([(value, row + 1), (output, row + 1)])
    narrow = element_of(query)
    wide = builtin.f64 if narrow == builtin.f64 else builtin.f32
    square = [*shape_of(query)[:-1], shape_of(key)[row]], [*batch, rows, columns]
    oblong = list(shape_of(output)), [*batch, rows, width]

    def stage(
        suffix: str,
        scalar: Attribute,
        shape: tuple[list[int], list[Index]],
        element: Callable[[list[Index]], SSAValue],
    ) -> SSAValue:
        own = build.names.claim(f"{name}_{suffix}") if suffix else name
        axes, types = axis_names(range(row + 2)), [builtin.TensorType(scalar, shape[0])]
        return build.compute(own, axes, types, shape[1], lambda at: [element(at)])[0]

    def read(tensor: SSAValue, position: list[Index], scalar: Attribute = wide) -> SSAValue:
        return _converted(build, build.read(tensor, position), scalar)

    def dot(extent: Index, factors: Callable[[Index], Values]) -> SSAValue:
        def step(k: list[Index], total: Values) -> Values:
            return [build.value("arith.addf", *total, build.value("arith.mulf", *factors(k[0])))]

        return build.reduce(axis_names([row + 2]), [extent], [build.constant(0, wide)], step)[0]

    def similarity(at: list[Index]) -> SSAValue:
        *outer, i, j = at
        return dot(features, lambda k: [read(query, [*outer, i, k]), read(key, [*outer, j, k])])

    def score(at: list[Index]) -> SSAValue:
        scaled = build.value("arith.mulf", read(products, at), _scale(build, features, wide))
        if not masks:
            return scaled
        if element_name(masks[0]) != "i1":
            return build.value("arith.addf", scaled, read(masks[0], at))
        biases = (build.constant(bias, wide) for bias in (0, -math.inf))
        bias = build.value("arith.select", build.read(masks[0], at), *biases)
        return build.value("arith.addf", scaled, bias)

    def mixture(at: list[Index]) -> SSAValue:
        *outer, i, j = at
        return dot(columns, lambda k: [read(weights, [*outer, i, k]), read(value, [*outer, k, j])])

    products = stage("products", wide, square, similarity)
    scores = stage("scores", wide, square, score)
    last = build.names.claim(f"{name}_weights")
    weights = exact = softmax(build, scores, scores, row + 1, name, last, masked=bool(masks))
    if narrow == wide:
        return [stage("", wide, oblong, mixture)]
    weights = stage("rounded", narrow, square, lambda at: read(exact, at, narrow))
    sums = stage("mixture", wide, oblong, mixture)
    return [stage("", narrow, oblong, lambda at: read(sums, at, narrow))]


def _converted(build: StageBuilder, value: SSAValue, scalar: Attribute) -> SSAValue:
    change = bit_width(element_name(scalar)) - bit_width(element_name(value))
    name = "arith.extf" if change > 0 else "arith.truncf"
    return build.value(name, value, type=scalar) if change else value


def _scale(build: StageBuilder, features: Index, scalar: Attribute) -> SSAValue:
    if count := known(features):
        return build.constant(1 / math.sqrt(count), scalar)
    number = build.value("arith.index_cast", build.materialize(features), type=builtin.i64)
    return build.value("math.rsqrt", build.value("arith.sitofp", number, type=scalar))
