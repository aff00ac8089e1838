"""Erases the stages, and the constants and sizes for them, that nothing uses."""

from __future__ import annotations

from collections.abc import Container

from xdsl.ir import Operation

from plait.dialects.shapes import is_tensor
from plait.dialects.structure import inner_ops
from plait.dialects.te import fits_in_stage

_INERT = {"arith.constant", "affine.apply", "tensor.dim", "tensor.empty", "tensor.from_elements"}


def asserts(op: Operation) -> bool:
    return any(inner.name == "cf.assert" for inner in op.walk())


def is_scalar_body(op: Operation) -> bool:
    """Whether a te stage can hold the op's regions, once their indices and yields are replaced."""
    bridges = ("linalg.index", "linalg.yield", "tensor.yield", "tm_tensor.yield")
    return all(inner.name in bridges or fits_in_stage(inner) for inner in inner_ops(op))


def drop_unused(function: Operation, stages: Container[str]) -> None:
    """Erase unused ops, given the names of those that are stages. One that asserts must run."""
    for op in reversed(list(function.walk())):
        if not op.results or any(result.first_use for result in op.results):
            continue
        is_stage = op.name in stages and is_tensor(op.results[0])
        if op.name in _INERT or (is_stage and _only_computes(op)):
            op.detach()
            op.erase()


def _only_computes(stage: Operation) -> bool:
    return (stage.name == "te.compute" or is_scalar_body(stage)) and not asserts(stage)
