"""A pass of one rewrite pattern."""

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from plait.rewrite import OpPass, remark, rewrite_greedily
from plait_signal.dialect import GainOp


@dataclass(frozen=True)
class _GainOfGain(RewritePattern):
    verbose: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: GainOp, rewriter: PatternRewriter) -> None:
        if isinstance(first := op.input.owner, GainOp) and op.input.has_one_use():
            if self.verbose:
                remark(op, "merged with the gain before it")
            rewriter.replace(
                op, GainOp(first.input, first.factor.value.data * op.factor.value.data)
            )
            rewriter.erase(first)


@dataclass(frozen=True)
class MergeGains(OpPass):
    """Make one gain of two in a row, which rounds once where they rounded twice."""

    name = "signal-merge-gains"
    verbose: bool = False
    """Remark on each merge."""

    def run(self, op: Operation) -> None:
        rewrite_greedily(op, [_GainOfGain(self.verbose)])
