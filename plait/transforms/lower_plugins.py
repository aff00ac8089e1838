"""Rewrites the ops of added dialects into built-in ones, with the lowerings that came with them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from plait.dialects.adoption import adopt
from plait.dialects.base import TableOp, unsupported
from plait.dialects.extensions import Extensions
from plait.dialects.verify import verify
from plait.transforms.greedy import MOST_SWEEPS, sweep


def lower_plugins(module: ModuleOp, extensions: Extensions) -> None:
    """A module that was built of xDSL's own arith, func and other ops gets plait's instead."""
    if not _foreign(module):
        return
    adopt(module)

    @cache
    def of_dialect(name: str) -> list[RewritePattern]:
        offer = extensions.offers("lowerings").get(name)
        offered = offer.load() if offer else []
        if offer and not (
            isinstance(offered, list | tuple)
            and all(isinstance(p, RewritePattern) for p in offered)
        ):
            raise offer.failure("it must be a list of rewrite patterns")
        return [*extensions.lowerings, *offered]

    def patterns(op: Operation) -> list[RewritePattern]:
        return [] if isinstance(op, TableOp) else of_dialect(op.dialect_name())

    for _ in range(MOST_SWEEPS):
        if not sweep(module, patterns):
            break
    if left := _foreign(module):
        raise unsupported(left, "no lowering rewrites it into built-in ops")
    verify(module)


def _foreign(module: ModuleOp) -> Operation | None:
    return next((op for op in module.walk() if not isinstance(op, TableOp | ModuleOp)), None)


@dataclass(frozen=True)
class LowerPlugins(ModulePass):
    """Rewrite the ops of added dialects into built-in ones."""

    name = "lower-plugins"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower_plugins(op, ctx if isinstance(ctx, Extensions) else Extensions())
