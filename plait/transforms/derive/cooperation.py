"""What derivation has to know of a GPU's threads."""

from __future__ import annotations

from dataclasses import replace

from plait.nest.threads import holds_blocks, holds_bound_loops, thread_loops
from plait.nest.tree import Attached, Body, Loop, Node, Program, edited, walk


def is_shared(node: Node, program: Program) -> bool:
    """Whether it is the storage of a shared cache, or a stage that copies to or from one."""
    buffer = program.buffers.get(node.stage) if isinstance(node, Attached) else None
    return bool(buffer and buffer.shared)


def cooperating(body: Body, program: Program) -> Body:
    """Unless the schedule binds them itself, a shared cache's outer loops go to all the threads."""

    def spread(node: Node) -> Node:
        if not isinstance(node, Loop) or node.kind != "serial" or any(node.peeled):
            return node
        inner = tuple(map(spread, node.body)) if len(node.body) == 1 else node.body
        return replace(node, kind="threads", body=inner)

    def change(node: Node) -> list[Node] | None:
        if isinstance(node, Attached) and is_shared(node, program) and not holds_bound_loops(node):
            return [replace(node, body=tuple(map(spread, node.body)))]
        return None

    return edited(body, change) if any(b.shared for b in program.buffers.values()) else body


def blind_to(loop: Loop, around: tuple[Loop, ...], program: Program) -> list[Loop]:
    """The loops around one whose variables its bounds must not use. A grid has one size, and the
    threads of a block go through a loop together if they meet inside it."""
    first = next((n for n, outer in enumerate(around) if outer.is_bound), None)
    if first is None or loop.on_threads:
        return []
    if holds_blocks(loop):
        return list(around[first:])
    inside = (node for node, _ in walk(loop.body))
    meet = any(is_shared(n, program) or (isinstance(n, Loop) and n.on_threads) for n in inside)
    return thread_loops(around) if meet else []
