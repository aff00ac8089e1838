"""What vectorized and unrolled loops may hold, so that every accepted schedule can be lowered."""

from __future__ import annotations

from collections.abc import Iterable

from plait.nest.facts import Facts
from plait.nest.threads import allocated_in
from plait.nest.tree import Case, Let, Loop, Node, Parent, While
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError

MOST_COPIES = 1024
"""How many copies of a statement the unrolled loops around it may make."""


def check_loops(
    body: Iterable[Node], facts: Facts | None = None, vector: str | None = None, copies: int = 1
) -> None:
    facts = facts or Facts()
    for node in body:
        if vector and isinstance(node, Let | While):
            raise ScheduleError(
                f"the vector loop {vector} holds a loop whose bounds depend on data"
            )
        if isinstance(node, Loop) and node.stages:
            _check_loop(node, facts, vector, copies)
        elif isinstance(node, Case):
            check_loops(node.then, facts.assuming(node.conditions))
            check_loops(node.otherwise, facts)
        elif isinstance(node, Parent):
            for inner in node.bodies:
                check_loops(inner, facts, vector, copies)


def _check_loop(loop: Loop, facts: Facts, vector: str | None, copies: int) -> None:
    name = loop.name
    if vector and loop.kind in ("vector", "parallel"):
        raise ScheduleError(f"the {loop.kind} loop {name} is inside the vector loop {vector}")
    if vector and loop.depth:
        raise ScheduleError(f"the pipelined loop {name} is inside the vector loop {vector}")
    for buffer, _ in loop.prefetches:
        if buffer not in (loop.reads | loop.writes) - allocated_in(loop):
            raise ScheduleError(
                f"{name} prefetches {buffer}, which does not outlive a trip that uses it"
            )
        if vector or loop.kind == "vector":
            raise ScheduleError(f"{name} prefetches, and cannot do so in the lanes of a vector")
    for range in loop.ranges:
        if loop.kind == "unroll":
            span = range.bounds.span(facts)
            advice = [note("split it, and unroll the inner part")]
            if span is None:
                raise ScheduleError(
                    f"the unrolled loop {name} has no constant extent", None, advice
                )
            copies *= max(span[1], 1)
            if copies > MOST_COPIES:
                message = f"unrolling {name} makes {copies} copies, and the limit is {MOST_COPIES}"
                raise ScheduleError(message, None, advice)
        facts = facts.within(range.variable, range.starts, range.ends)
    check_loops(loop.body, facts, name if loop.kind == "vector" else vector, copies)
