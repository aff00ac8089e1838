"""The legality checker: proves that a derived tree computes what its source does.

It trusts nothing of how bounds and regions were derived. It does rely on the source's accesses
being inside their buffers, which the run-time checks made on import see to.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from plait.analysis.checker.bindings import check_bindings
from plait.analysis.checker.caches import check_cache
from plait.analysis.checker.context import Context, Illegal
from plait.analysis.checker.coverage import check_points
from plait.analysis.checker.dataflow import check_folds, check_lifetime, check_scopes, check_tensor
from plait.analysis.checker.dependences import check_guarding, check_order, check_races
from plait.analysis.checker.effects import check_branches, check_versions
from plait.analysis.checker.intrinsics import check_intrinsics
from plait.analysis.checker.limits import check_loops
from plait.analysis.isl import Unproved
from plait.nest.tree import Body, Case, Node, Program

__all__ = ["Illegal", "Unproved", "check", "check_branches"]


def check(program: Program, changed: Collection[Node] | None = None) -> list[str]:
    """Raise `ScheduleError`, or return the stages whose float reductions are reordered.

    `changed` holds the top-level nodes that differ from a program that has passed already.
    """
    changed = set(program.body if changed is None else changed)
    nests = [node for node in program.body if node in changed]
    check_loops(nests)
    for nest in nests:
        check_bindings(nest, program)
    reordered = _check_variants(program, changed)
    reordered += [name for nest in nests for name in check_intrinsics(nest, program)]
    return list(dict.fromkeys(reordered))


def _check_variants(program: Program, changed: set[Node]) -> list[str]:
    """Either side of a `Case` must be right by itself, and none affects another `Case`."""
    if not any(isinstance(node, Case) for node in program.body):
        return _check_plain(Context(program, changed))
    cases = [node for node in program.body if node in changed and isinstance(node, Case)]
    for case in cases:
        check_versions(case)
    changed = changed | {node for case in cases for side in case.bodies for node in side}

    def taking(side: int) -> Body:
        sides = (node.bodies[side] if isinstance(node, Case) else (node,) for node in program.body)
        return tuple(node for body in sides for node in body)

    variants = (replace(program, body=taking(side)) for side in (0, 1))
    return [name for v in variants for name in _check_variants(v, changed & set(v.body))]


def _check_plain(context: Context) -> list[str]:
    for statement in context.users(context.buffers):
        check_scopes(context, statement)
    for statement in context.changed:
        check_points(context, statement)
        check_lifetime(context, statement)
    for buffer in context.buffers:
        _check_buffer(context, buffer)
    for buffer in dict.fromkeys(map(context.root, context.buffers)):
        check_order(context, buffer)
    check_races(context)
    check_guarding(context)
    return context.reordered


def _check_buffer(context: Context, buffer: str) -> None:
    if context.program.buffers[buffer].caches:
        check_cache(context, buffer)
    if context.is_changed(*context.users([buffer])):
        if buffer not in context.write_caches:
            check_tensor(context, buffer)
        check_folds(context, buffer)
