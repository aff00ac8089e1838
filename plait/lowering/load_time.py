"""Parts the work that needs only constants, such as packing weights, from each call's."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from plait.nest.tree import Alloc, Body, Let, Loop, Node, Program, Stage, walk


class Phases(NamedTuple):
    once: Body
    each_call: Body
    kept: tuple[Alloc, ...]
    """The buffers that the first fills and the second reads."""


def phases(program: Program) -> Phases:
    allocations = {node.buffer: node for node in program.body if isinstance(node, Alloc)}
    fixed = {name for name, buffer in program.buffers.items() if buffer.role == "constant"}
    # A reduction whose outermost loop is a reduction loop is two top-level nests, and is left out.
    writers = Counter(name for node in program.body for name in node.writes)
    updated = {
        name for s in program.stages if s.role == "compute" and not s.pure for name in s.writes
    }
    eligible = {name for name in allocations if writers[name] == 1 and name not in updated}
    early: set[Node] = set()
    for node in program.body:
        if not isinstance(node, Loop | Stage) or not node.reads - node.writes <= fixed:
            continue
        writes = node.writes - {part.buffer for part, _ in walk([node]) if isinstance(part, Alloc)}
        if writes <= eligible and not _uses_symbols(node):
            early.add(node)
            fixed |= writes
    late = [n for n in program.body if n not in early and not isinstance(n, Alloc)]
    needed = set[str]().union(*(node.reads for node in late))
    kept = tuple(alloc for name, alloc in allocations.items() if name in fixed and name in needed)
    early |= {alloc for name, alloc in allocations.items() if name in fixed}
    return Phases(
        tuple(node for node in program.body if node in early and node not in kept),
        tuple(node for node in program.body if node not in early),
        kept,
    )


def _uses_symbols(root: Node) -> bool:
    if any(isinstance(node, Let) for node, _ in walk([root])):
        return True
    parts = (part for s in root.stages for part in (*s.domain, *s.terms, *s.expressions))
    return any(name.startswith("%") for part in parts for name in part.variables)
