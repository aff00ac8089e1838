"""The legality checker: proves that a derived tree computes what its source does.

It trusts nothing of how bounds and regions were derived. It does rely on the source's accesses
being inside their buffers, which the run-time checks made on import see to.
"""

from __future__ import annotations

from collections.abc import Collection

from plait.analysis.checker.context import Context, Illegal
from plait.analysis.checker.coverage import check_points
from plait.analysis.checker.dataflow import check_cache, check_scopes, check_tensor
from plait.analysis.checker.dependences import check_order, check_races
from plait.analysis.checker.limits import check_loops
from plait.analysis.isl import TooHard
from plait.nest.tree import Node, Program
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError

__all__ = ["Illegal", "Unproved", "check"]


class Unproved(ScheduleError):
    """The schedule may be legal, but the proof ran past its quota."""


def check(program: Program, changed: Collection[Node] | None = None) -> list[str]:
    """Raise `ScheduleError`, or return the stages whose float reductions are reordered.

    `changed` holds the top-level nodes that differ from a program that has passed already.
    """
    changed = set(program.body if changed is None else changed)
    context = Context(program, changed)
    try:
        check_loops([node for node in program.body if node in changed])
        for statement in context.users(context.buffers):
            check_scopes(context, statement)
        for statement in context.changed:
            check_points(context, statement)
        for buffer in context.buffers:
            if context.is_changed(*context.users([buffer])):
                _check_buffer(context, buffer)
        for buffer in dict.fromkeys(map(context.root, context.buffers)):
            check_order(context, buffer)
        check_races(context)
    except TooHard:
        advice = note("nested divisions are the usual cause: fuse loops last, or inline less")
        raise Unproved("could not prove the schedule legal", notes=[advice]) from None
    return list(dict.fromkeys(context.reordered))


def _check_buffer(context: Context, buffer: str) -> None:
    if buffer not in context.write_caches:
        check_tensor(context, buffer)
    if context.program.buffers[buffer].caches:
        check_cache(context, buffer)
