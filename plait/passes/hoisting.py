"""Loop-invariant code motion."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import Pure

from plait.dialects.affine import DIVISIONS
from plait.dialects.base import ints
from plait.dialects.shapes import DYNAMIC
from plait.dialects.structure import body_of, data
from plait.passes.effects import is_terminator, open_ops
from plait.transforms.op_pass import OpPass

_LOOPS = ("scf.for", "scf.parallel", "scf.forall", "affine.for", "affine.parallel")
_MAY_FAIL = ("math.ipowi", "tensor.dim", "memref.dim", "tensor.empty", "tensor.splat")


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
    return is_pure and not is_terminator(op) and not _may_fail(op)


def _may_fail(op: Operation) -> bool:
    """A loop of no trips would not have run it."""
    if op.name in ("affine.apply", "affine.min", "affine.max"):
        return any(
            isinstance(term, AffineBinaryOpExpr)
            and term.kind in DIVISIONS
            and not isinstance(term.rhs, AffineConstantExpr)
            for result in data(op, "map").results
            for term in result.dfs()
        )
    if op.name in ("vector.extract", "vector.insert"):
        return DYNAMIC in ints(op, "static_position")
    return op.name in _MAY_FAIL
