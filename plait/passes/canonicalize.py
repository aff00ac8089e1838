"""Folds constants and identities, resolves constant control flow, and drops what nothing uses.

Constants then stand once each, at the start of their function.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import HasCanonicalizationPatternsTrait, IsolatedFromAbove

from plait.dialects.base import TableOp, segments
from plait.dialects.builder import Builder
from plait.dialects.structure import body_of, data, integer, terminator
from plait.passes.cse import erase_unused, merge_into, signature
from plait.passes.effects import open_blocks, open_ops, scheduled_values
from plait.passes.folds import FOLDS, uniform
from plait.transforms.greedy import sweep
from plait.transforms.op_pass import OpPass
from plait.transforms.patterns import Replacement, pattern


def _spliced(op: Operation, block: Block, arguments: Iterable[SSAValue] = ()) -> Replacement:
    """Move a block's ops in front of the op, and give what the block yields."""
    end = terminator(block)
    Rewriter.inline_block(block, InsertPoint.before(op), list(arguments))
    yielded = list(end.operands)
    Rewriter.erase_op(end)
    return yielded


@pattern("scf.if")
def _constant_branch(op: Operation, _: Builder) -> Replacement:
    if (truth := uniform(op.operands[0])) is None:
        return None
    blocks = op.regions[0 if truth else 1].blocks
    return _spliced(op, blocks[0]) if blocks else []


@pattern("scf.for")
def _short_loop(op: Operation, _: Builder) -> Replacement:
    start, end, step = map(uniform, op.operands[:3])
    if None in (start, end, step) or step <= 0 or "unsignedCmp" in op.properties:
        return None
    if start >= end:
        return op.operands[3:]
    return (
        _spliced(op, body_of(op), [op.operands[0], *op.operands[3:]])
        if start + step >= end
        else None
    )


@pattern("affine.for")
def _empty_loop(op: Operation, _: Builder) -> Replacement:
    lower, upper, initial = segments(op)
    if lower or upper or integer(op, "step") <= 0:
        return None
    starts, ends = (data(op, f"{side}BoundMap").eval((), ()) for side in ("lower", "upper"))
    return initial if max(starts) >= min(ends) else None


@pattern("memref.alloc")
def _only_freed(op: Operation, _: Builder) -> Replacement:
    users = [use.operation for use in op.results[0].uses]
    if any(user.name != "memref.dealloc" for user in users):
        return None
    for user in users:
        Rewriter.erase_op(user)
    return [None]


_PATTERNS: dict[str, list[RewritePattern]] = defaultdict(list)
for _pattern in (*FOLDS, _constant_branch, _short_loop, _empty_loop, _only_freed):
    for _name in _pattern.op_names:
        _PATTERNS[_name].append(_pattern)


@dataclass(frozen=True)
class Canonicalize(OpPass):
    """Fold constants, identities and constant branches, and drop what nothing uses."""

    name = "canonicalize"
    max_iterations: int = 10
    """The most sweeps over the ops. -1 sets no limit."""
    top_down: bool = True
    """Accepted for upstream's sake: sweeps always go from the top."""
    region_simplify: str = "normal"
    """Accepted for upstream's sake: a region has one block."""

    def run(self, op: Operation) -> None:
        kept, sweeps = scheduled_values(op), 0
        while sweeps != self.max_iterations:
            sweeps, offered = sweeps + 1, set(open_ops(op)) - kept
            changed = sweep(
                op, lambda each, offered=offered: _patterns(each) if each in offered else ()
            )
            if not (erase_unused(op, kept) or changed):
                break
        _gather_constants(op, None, {}, kept)


def _patterns(op: Operation) -> Iterable[RewritePattern]:
    if isinstance(op, TableOp):
        return _PATTERNS.get(op.name, ())
    traits = op.get_traits_of_type(HasCanonicalizationPatternsTrait)
    return [each for trait in traits for each in trait.get_canonicalization_patterns()]


def _gather_constants(
    op: Operation, home: Block | None, known: dict[Hashable, Operation], kept: Collection[Operation]
) -> None:
    """`known` has the constants at the start of `home`, in their order."""
    is_barrier = op.has_trait(IsolatedFromAbove, value_if_unregistered=True)
    for block in open_blocks(op):
        if home is None or is_barrier or op.name == "gpu.launch":
            home, known = block, {}
        for inner in list(block.ops):
            if inner.name != "arith.constant" or inner in kept:
                _gather_constants(inner, home, known, kept)
            elif first := known.get(key := signature(inner)):
                merge_into(first, inner)
            else:
                inner.detach()
                last = next(reversed(known.values()), None)
                Rewriter.insert_op(
                    inner, InsertPoint.after(last) if last else InsertPoint.at_start(home)
                )
                known[key] = inner
