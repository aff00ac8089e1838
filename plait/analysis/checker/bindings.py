"""Where bound loops and shared caches may stand, so that barriers alone keep the threads in order.

That the trips of a bound loop are independent is for the rule on races.
"""

from __future__ import annotations

from plait.nest.threads import (
    Teamwork,
    allocated_in,
    holds_bound_loops,
    thread_loops,
    variables_in,
)
from plait.nest.tree import Alloc, If, Let, Loop, Node, Path, Program, While
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError


def check_bindings(root: Node, program: Program) -> None:
    if not holds_bound_loops(root):
        return
    work = Teamwork(root, program)
    for node, path in work.paths.items():
        if isinstance(node, Loop) and node.is_bound:
            _check_bound(node, path, work)
        if isinstance(node, Loop) and node.on_blocks:
            _check_grid(node, path, work)
        if isinstance(node, Alloc) and node.buffer in work.common:
            _check_common(node, path, work)
        if node in work.cooperative:
            _check_cooperative(node, path, work)
        elif team := work.team(node):
            _check_in_step(node, path, team[-1], work)


def _check_bound(loop: Loop, path: Path, work: Teamwork) -> None:
    if any(loop.peeled):
        raise ScheduleError(f"{loop.name} would be both peeled and bound to {loop.kind}")
    loops = [node for node in path if isinstance(node, Loop)]
    if vector := next((outer for outer in loops if outer.kind == "vector"), None):
        raise ScheduleError(f"the bound loop {loop.name} is inside the vector loop {vector.name}")
    for outer in work.team(loop) if loop.on_threads else loops:
        if outer.kind == loop.kind == "threads":
            between = path[path.index(outer) :]
            if all(isinstance(n, Loop) and n.kind == "threads" and not n.body[1:] for n in between):
                continue
        if outer.kind == loop.kind or "threads" in (outer.kind, loop.kind):
            raise ScheduleError(
                f"{loop.name} is bound to {loop.kind}, inside {outer.name}, which is bound to "
                f"{outer.kind}"
            )


def _check_grid(loop: Loop, path: Path, work: Teamwork) -> None:
    """A launch starts at the outermost bound loop, and all of it is inside every loop on blocks."""
    for outer in path:
        if isinstance(outer, Loop) and outer.prefetches:
            raise ScheduleError(f"{outer.name} prefetches, outside the blocks of {loop.name}")
        for alloc in (node for body in outer.bodies for node in body if isinstance(node, Alloc)):
            if work.program.buffers[alloc.buffer].shared:
                message = f"{alloc.buffer} is in shared memory, outside the blocks of {loop.name}"
                raise ScheduleError(message, notes=[note(f"cache it at {loop.name} or further in")])
    start = next(
        (n for n, node in enumerate(path) if isinstance(node, Loop) and node.is_bound), None
    )
    spine = () if start is None else path[start:]
    for outer, inner in zip(spine, (*spine[1:], loop)):
        if not isinstance(outer, Loop) or outer.body != (inner,) or any(outer.peeled):
            others = [s.name for s in outer.stages if s not in loop.stages and not s.internal]
            what = others[0] if others else "a value, a check, a branch or a peeled trip"
            raise ScheduleError(
                f"{what} is in the same launch as {loop.name}, but outside it, and blocks cannot "
                "wait for each other",
                notes=[note(f"compute it at {loop.name}, or bind that loop to threads")],
            )
        _require_steady(loop, outer, "the size of the grid")


def _require_steady(loop: Loop, outer: Loop, what: str) -> None:
    if not loop.limit_variables.isdisjoint(outer.variables):
        raise ScheduleError(f"{what} depends on {outer.name}, through the bounds of {loop.name}")


def _check_in_step(node: Node, path: Path, team: Loop, work: Teamwork) -> None:
    """All the threads of a block must come to each barrier."""
    branches = isinstance(node, If | While) and node in work.collective
    holders = (n for body in path[-1].bodies for n in body) if isinstance(node, Let) else ()
    if branches or any(sibling in work.collective for sibling in holders):
        raise ScheduleError(
            f"the threads of {team.name} would have to meet inside a branch or loop that depends "
            "on data"
        )
    meets = node in work.collective and node not in work.lane_roots
    if isinstance(node, Loop) and meets and not node.on_threads:
        if node.kind == "vector":
            raise ScheduleError(f"the threads would have to meet in the vector loop {node.name}")
        for outer in thread_loops(path):
            _require_steady(node, outer, "where the threads meet")


def _check_common(alloc: Alloc, path: Path, work: Teamwork) -> None:
    """The threads fill one cache at a time."""
    if outer := next((node for node in path if node in work.cooperative), None):
        name = min(outer.writes - allocated_in(outer))
        raise ScheduleError(
            f"{alloc.buffer} is in shared memory, inside the loops that fill {name}",
            notes=[note('cache it outside them, or in the space "local"')],
        )


def _check_cooperative(node: Node, path: Path, work: Teamwork) -> None:
    """Each thread would fill the cache with the same values, so one copy serves them all."""
    name, around = min(node.writes & work.common), thread_loops(path)
    storage = [n for n in work.paths if isinstance(n, Alloc) and n.buffer in node.writes]
    used = set[str]().union(*map(variables_in, (node, *storage)))
    for loop in around:
        if loop.kind == "threads" or not used.isdisjoint(loop.variables):
            raise ScheduleError(
                f"{name} is in shared memory, but each thread of {loop.name} has its own part",
                notes=[note(f'cache it outside {loop.name}, or in the space "local"')],
            )
    if own := sorted((node.reads & around[0].writes) - allocated_in(node) - work.common):
        raise ScheduleError(
            f"{name} is in shared memory, but the threads of {around[0].name} write {own[0]}, "
            "from which it is filled"
        )
