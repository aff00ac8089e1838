"""Applies any of xDSL's rewrite patterns until none matches, and carries locations along."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from plait.dialects.adoption import adopt
from plait.dialects.base import invalid

MOST_SWEEPS = 100
"""Patterns that still match after so many sweeps are taken to undo each other."""


def rewrite_greedily(root: Operation, patterns: Iterable[RewritePattern]) -> None:
    """An op that a pattern makes with no location gets that of the op that it matched."""
    listed = list(patterns)
    for _ in range(MOST_SWEEPS):
        if not sweep(root, lambda _: listed):
            return
    raise invalid(root, f"is still being rewritten after {MOST_SWEEPS} sweeps of the patterns")


def sweep(root: Operation, patterns: Callable[[Operation], Iterable[RewritePattern]]) -> bool:
    """Offer each op inside the root to its patterns once, and tell whether any acted."""
    changed = False
    for op in list(root.walk())[1:]:
        for pattern in patterns(op):
            if (block := op.parent) is None or not root.is_ancestor(op):
                break
            before, after, rewriter = op.prev_op, op.next_op, PatternRewriter(op)
            pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                changed = True
                for new in _between(block, before, after):
                    if isinstance(new.location, UnknownLoc):
                        new.location = op.location
                break
    if changed:
        adopt(root)
    return changed


def _between(
    block: Block, before: Operation | None, after: Operation | None
) -> Iterator[Operation]:
    op = before.next_op if before and before.parent is block else block.first_op
    while op is not None and op is not after:
        yield from op.walk()
        op = op.next_op
