"""Converts `linalg.softmax` to four stages: maximum, exponential, sum and quotient."""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.scalars import float_limits, numpy_type
from plait.dialects.shapes import element_name, element_of, shape_of
from plait.dialects.structure import integer
from plait.transforms.patterns import Replacement
from plait.transforms.to_te.indices import Index
from plait.transforms.to_te.naming import name_store
from plait.transforms.to_te.stages import StageBuilder, Values, axis_names, tensor_like


def convert(op: Operation, build: StageBuilder) -> Replacement:
    (source, output), axis = op.operands, integer(op, "dimension")
    name = build.name if op.results else name_store(op, output, build.names)
    last = name if op.results else build.names.claim(f"{name}_value")
    result = softmax(build, source, output, axis, name, last)
    if op.results:
        return [result]
    build.store(name, result, output)
    return []


def softmax(
    build: StageBuilder,
    source: SSAValue,
    output: SSAValue,
    axis: int,
    stem: str,
    name: str,
    masked: bool = False,
) -> SSAValue:
    """The result has the output's shape. If `masked`, a row that is all -inf gives zeros."""
    sizes, scalar = build.common_sizes([source, output]), element_of(source)
    loops = range(len(sizes))
    kept = [loop for loop in loops if loop != axis]

    def over_rows(suffix: str, values: SSAValue, combiner: str, identity: float) -> SSAValue:
        def element(row: list[Index]) -> Values:
            def step(column: list[Index], running: Values) -> Values:
                value = build.read(values, row[:axis] + column + row[axis:])
                return [build.value(combiner, *running, value)]

            initial = [build.constant(identity, scalar)]
            return build.reduce(axis_names([axis]), [sizes[axis]], initial, step)

        rows = builtin.TensorType(scalar, [shape_of(output)[loop] for loop in kept])
        stage, extents = build.names.claim(f"{stem}_{suffix}"), [sizes[loop] for loop in kept]
        return build.compute(stage, axis_names(kept), [rows], extents, element)[0]

    def with_rows(
        stage: str, values: SSAValue, rows: SSAValue, function: Callable[..., SSAValue]
    ) -> SSAValue:
        def element(position: list[Index]) -> Values:
            row = [position[loop] for loop in kept]
            return [function(build.read(values, position), build.read(rows, row))]

        return build.compute(stage, axis_names(loops), [tensor_like(output)], sizes, element)[0]

    def shifted_exp(value: SSAValue, maximum: SSAValue) -> SSAValue:
        return build.value("math.exp", build.value("arith.subf", value, maximum))

    def share(value: SSAValue, total: SSAValue) -> SSAValue:
        if masked:  # Any other row's maximum adds exp(0) to its sum.
            total = build.value("arith.maximumf", total, build.constant(1, scalar))
        return build.value("arith.divf", value, total)

    least = float(float_limits(numpy_type(element_name(source))).min) if masked else -math.inf
    maxima = over_rows("max", source, "arith.maximumf", least)
    exponentials = with_rows(build.names.claim(f"{stem}_exp"), source, maxima, shifted_exp)
    return with_rows(name, exponentials, over_rows("sum", exponentials, "arith.addf", 0), share)
