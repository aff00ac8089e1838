"""Converts the ops that compute each element from its position, or from the same one of others."""

from __future__ import annotations

from xdsl.ir import Operation

from plait.dialects.base import unsupported
from plait.dialects.shapes import element_of, is_tensor, mixed, shape_of
from plait.dialects.structure import body_of
from plait.transforms.patterns import Replacement
from plait.transforms.to_te.indices import Index
from plait.transforms.to_te.stages import StageBuilder, Values


def elementwise(op: Operation, build: StageBuilder) -> Replacement:
    """An arith or math op on tensors."""
    if not is_tensor(op.results[0]):
        return None

    def element(position: list[Index]) -> Values:
        scalars = [build.read(v, position) if is_tensor(v) else v for v in op.operands]
        types = [element_of(result) for result in op.results]
        return build.op(op.name, scalars, types, dict(op.properties)).results

    return build.stage(build.common_sizes([v for v in op.operands if is_tensor(v)]), element)


def bitcast(op: Operation, build: StageBuilder) -> Replacement:
    (source,), (result,) = op.operands, op.results
    if not (is_tensor(source) and is_tensor(result)):
        raise unsupported(op, "the rank is not known")

    def element(position: list[Index]) -> Values:
        return [build.value("arith.bitcast", build.read(source, position), type=element_of(result))]

    return build.stage(build.sizes(source), element)


def splat(op: Operation, build: StageBuilder) -> Replacement:
    scalar, *dynamic = op.operands
    return build.stage(build.indices(mixed(shape_of(op.results[0]), dynamic)), lambda _: [scalar])


def generate(op: Operation, build: StageBuilder) -> Replacement:
    sizes = build.indices(mixed(shape_of(op.results[0]), op.operands))
    return build.tabulate(sizes, lambda position: build.copy_body(body_of(op), position))
