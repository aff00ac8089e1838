"""Loop-invariant code motion."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import Pure

from plait.dialects.structure import body_of
from plait.passes.effects import is_terminator, open_ops
from plait.transforms.op_pass import OpPass

_LOOPS = ("scf.for", "scf.parallel", "scf.forall", "affine.for", "affine.parallel")
_MAY_FAIL = ("math.ipowi", "tensor.dim", "memref.dim", "tensor.empty", "tensor.splat", "fixed.div")
"""A loop of no trips would not have run them."""


@dataclass(frozen=True)
class LoopInvariantCodeMotion(OpPass):
    """Move ops that cannot fail and have no effect out of the loops that they do not depend on."""

    name = "loop-invariant-code-motion"

    def run(self, op: Operation) -> None:
        for loop in reversed([each for each in open_ops(op) if each.name in _LOOPS]):
            for inner in list(body_of(loop).ops):
                if _is_safe(inner) and not any(loop.is_ancestor(v.owner) for v in inner.operands):
                    inner.detach()
                    Rewriter.insert_op(inner, InsertPoint.before(loop))


def _is_safe(op: Operation) -> bool:
    is_pure = op.has_trait(Pure, value_if_unregistered=False) and not op.regions
    return is_pure and not is_terminator(op) and op.name not in _MAY_FAIL
