"""Tells whether the trips of a loop have anything in common to reuse."""

from __future__ import annotations

from itertools import product

from plait.analysis.checker.statements import common_depth, equal, statements_of
from plait.analysis.isl import find
from plait.nest.tree import Alloc, Body


def reads_again(nest: Body, buffer: str) -> bool:
    """Whether two trips of the loop just inside a buffer's allocation read one of its elements."""
    held = {node.buffer: (node, 0) for node in nest if isinstance(node, Alloc)}
    statements = (statement for node in nest for statement in statements_of(node, held))
    reads = [(s, access) for s in statements for access in s.accesses([buffer], is_write=False)]
    for (a, x), (b, y) in product(reads, reads):
        depth = a.scope(buffer)
        if common_depth(a, b) <= depth:
            continue
        view = b.other(depth)
        apart = view.variables[depth] - a.view.variables[depth] - 1
        same = equal(a.view.element(x), view.element(y))
        if find([*a.view.where(x), *view.where(y), *same, apart]) is not None:
            return True
    return False
