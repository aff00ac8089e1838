"""Converts `linalg.softmax` to four stages: maximum, exponential, sum and quotient."""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from plait.dialects.shapes import element_of, shape_of
from plait.dialects.structure import integer
from plait.transforms.patterns import Replacement
from plait.transforms.to_te.indices import Index
from plait.transforms.to_te.naming import name_store
from plait.transforms.to_te.stages import StageBuilder, Values, axis_names, tensor_like


def convert(op: Operation, build: StageBuilder) -> Replacement:
    (source, output), axis = op.operands, integer(op, "dimension")
    sizes, scalar = build.common_sizes([source, output]), element_of(source)
    name = build.name if op.results else name_store(op, output, build.names)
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
        stage, extents = build.names.claim(f"{name}_{suffix}"), [sizes[loop] for loop in kept]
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

    maxima = over_rows("max", source, "arith.maximumf", -math.inf)
    exponentials = with_rows(build.names.claim(f"{name}_exp"), source, maxima, shifted_exp)
    sums = over_rows("sum", exponentials, "arith.addf", 0)
    last = name if op.results else build.names.claim(f"{name}_value")
    result = with_rows(last, exponentials, sums, lambda *pair: build.value("arith.divf", *pair))
    if op.results:
        return [result]
    build.store(name, result, output)
    return []
