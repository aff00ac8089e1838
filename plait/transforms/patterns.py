"""Rewrite patterns that are selected by op name and carry locations, and their driver.

@pattern("arith.negf")
def negate(op: Operation, build: Builder) -> Replacement:
    return [build.value("arith.subf", build.constant(-0.0, op.result_types[0]), *op.operands)]

apply_patterns(module, [negate])
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from plait.dialects.base import location_of, set_name
from plait.dialects.builder import Builder
from plait.dialects.structure import inner_ops

Replacement = Sequence[SSAValue | None] | None
"""A value for each of an op's results (an unused one needs none), or None to leave the op."""
Rewrite = Callable[[Operation, Builder], Replacement]


@dataclass(frozen=True)
class OpPattern(RewritePattern):
    """Replaces ops of these names. `rewrite` builds in front of the op, with the op's location."""

    op_names: Collection[str]
    rewrite: Rewrite

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.name not in self.op_names:
            return
        values = self.rewrite(op, Builder(InsertPoint.before(op), location_of(op)))
        if values is None:
            return
        for old, new in zip(op.results, values, strict=True):
            if new is not None:
                name = new.name_hint or old.name_hint
                rewriter.replace_all_uses_with(old, new)
                set_name(new, name)
        rewriter.erase(op)


def pattern(op_names: str) -> Callable[[Rewrite], OpPattern]:
    """Make a function the pattern for some ops, whose names are separated by spaces."""
    return lambda rewrite: OpPattern(frozenset(op_names.split()), rewrite)


def apply_patterns(root: Operation, patterns: Iterable[OpPattern]) -> None:
    """Rewrite the ops inside `root` in program order, each before the ops that it holds.

    The ops that a pattern builds in front of the one it replaces are rewritten in turn. xDSL's
    walker would offer every op to every pattern, and print the whole module into any error.
    """
    by_name: dict[str, list[OpPattern]] = defaultdict(list)
    for candidate in patterns:
        for name in candidate.op_names:
            by_name[name].append(candidate)

    pending = list(inner_ops(root))[::-1]
    while pending:
        op = pending.pop()
        if (block := op.parent) is None:
            continue
        before, after = op.prev_op, op.next_op
        for candidate in by_name.get(op.name, ()):
            candidate.match_and_rewrite(op, PatternRewriter(op))
            if op.parent is None:
                break
        if op.parent is not None:
            if op.regions:
                pending.extend(list(inner_ops(op))[::-1])
            continue
        built = block.last_op if after is None else after.prev_op
        while built is not None and built is not before:
            pending.append(built)
            built = built.prev_op
