"""Converts tensor-level programs to the te dialect, one stage for each op.

%t = linalg.transpose ins(%x : …) outs(%e : …) permutation = [1, 0]

%t = te.compute "t" (%d0, %d1) { %0 = tensor.extract %x[%d1, %d0] … te.yield %0 … }
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from plait.dialects.arith import ELEMENTWISE_OPS
from plait.dialects.builder import Builder
from plait.dialects.linalg import STRUCTURED_OPS
from plait.dialects.tm_tensor import TM_TENSOR_OPS
from plait.transforms.inline_calls import references_in
from plait.transforms.patterns import OpPattern, Replacement, apply_patterns
from plait.transforms.to_te import pointwise, reshapes, slices, softmax, structured, tm_tensor
from plait.transforms.to_te.naming import name_stages
from plait.transforms.to_te.stages import StageBuilder
from plait.transforms.to_te.unused import drop_unused

Conversion = Callable[[Operation, StageBuilder], Replacement]

_CONVERSIONS: dict[str, Conversion] = {
    **dict.fromkeys(STRUCTURED_OPS, structured.convert),
    **dict.fromkeys(ELEMENTWISE_OPS, pointwise.elementwise),
    **dict.fromkeys(TM_TENSOR_OPS, tm_tensor.convert),
    "linalg.softmax": softmax.convert,
    "linalg.pack": reshapes.pack,
    "linalg.unpack": reshapes.unpack,
    "tensor.collapse_shape": reshapes.collapse_shape,
    "tensor.expand_shape": reshapes.expand_shape,
    "tensor.reshape": reshapes.reshape,
    "tensor.extract_slice": slices.extract_slice,
    "tensor.insert_slice": slices.insert_slice,
    "tensor.pad": slices.pad,
    "tensor.concat": slices.concat,
    "tensor.gather": slices.gather,
    "tensor.scatter": slices.scatter,
    "tensor.generate": pointwise.generate,
    "tensor.splat": pointwise.splat,
    "tensor.bitcast": pointwise.bitcast,
    "tensor.dim": reshapes.dim,
    "tensor.rank": reshapes.rank,
}


def convert(module: Operation) -> None:
    """Convert every function in the module."""
    called = references_in(module)
    for function in list(module.walk()):
        if function.name == "func.func" and function.regions[0].blocks:
            _convert_function(function, called)


def _convert_function(function: Operation, called: Collection[str]) -> None:
    stages = StageBuilder(function, name_stages(function, _CONVERSIONS), called)

    def rewrite(op: Operation, build: Builder) -> Replacement:
        stages.start(op, build)
        return _CONVERSIONS[op.name](op, stages)

    # Before, so that a result which only dead ops use counts as unused.
    drop_unused(function, _CONVERSIONS)
    apply_patterns(function, [OpPattern(_CONVERSIONS, rewrite)])
    drop_unused(function, {"te.compute"})


@dataclass(frozen=True)
class LinalgToTe(ModulePass):
    """Turn each linalg and tm_tensor op, and each tensor op that computes, into te stages."""

    name = "linalg-to-te"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert(op)
