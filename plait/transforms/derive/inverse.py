"""Takes an unscheduled program back from its derived tree to its declared one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from plait.nest.expr import Expr
from plait.nest.tree import Alloc, Body, Loop, Node, Parent, Program, Range, Stage, with_bodies


def declared(program: Program) -> Program:
    """The inverse of `derive`, for a program that no directive has touched."""
    if not program.derived:
        return program
    initial: dict[str, tuple[Expr, ...]] = {}

    def undone(body: Body) -> Iterator[Node]:
        for node in body:
            if isinstance(node, Stage) and node.role == "init":
                initial[node.name] = tuple(store.value for store in node.stores)
            elif isinstance(node, Stage) and node.role == "update" and node.name in initial:
                yield replace(node, role="compute", init=initial[node.name], guards=())
            elif isinstance(node, Stage):
                yield replace(node, guards=())
            elif isinstance(node, Alloc):
                yield Alloc(node.buffer)
            elif isinstance(node, Loop):
                ranges = tuple(map(Range, node.variables))
                yield replace(node, ranges=ranges, body=tuple(undone(node.body)))
            elif isinstance(node, Parent):
                yield with_bodies(node, [tuple(undone(inner)) for inner in node.bodies])
            else:
                yield node

    return replace(program, body=tuple(undone(program.body)), derived=False)
