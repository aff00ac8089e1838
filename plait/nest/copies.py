"""Finds how a launch's shared caches are filled, and which of them a pipelined loop loads ahead."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from plait.nest.affine import Affine
from plait.nest.tree import Alloc, Let, Loop, Node, Path, Program, Stage, walk
from plait.support.diagnostics import note
from plait.support.errors import ScheduleError


class Copy(NamedTuple):
    """A nest that fills a box of shared memory, and whose loops no directive has touched. So the
    threads may divide it in any way."""

    alloc: Alloc
    root: Loop
    stage: Stage
    variables: tuple[str, ...]
    """The index along each dimension, from the allocation's origin."""
    edges: tuple[Affine, ...]
    """The constraints on the elements that it fills."""


class Pipeline(NamedTuple):
    loop: Loop
    fills: dict[Alloc, Node]
    rest: tuple[Node, ...]
    """The loop's body without those."""


def _fills(body: tuple[Node, ...], program: Program) -> Iterator[tuple[Alloc, Node]]:
    for alloc in (n for n in body if isinstance(n, Alloc) and program.buffers[n.buffer].shared):
        writers = [node for node in body if alloc.buffer in node.writes]
        is_plain = all(isinstance(node, Loop | Stage) for node, _ in walk(writers))
        if len(writers) == 1 and is_plain and len(writers[0].stages) == 1:
            [stage] = writers[0].stages
            if stage.pure and len(stage.stores) == 1 and not (stage.reduction or stage.checks):
                yield alloc, writers[0]


def copies_of(paths: Mapping[Node, Path], program: Program) -> dict[str, Copy]:
    found = {}
    for parent in (node for node in paths if isinstance(node, Loop)):
        for alloc, root in _fills(parent.body, program):
            if isinstance(root, Loop) and (copy := _copy(alloc, root)):
                found[alloc.buffer] = copy
    return found


def _copy(alloc: Alloc, root: Loop) -> Copy | None:
    loops, [stage] = [node for node, _ in walk([root]) if isinstance(node, Loop)], root.stages
    ranges = [range for loop in loops for range in loop.ranges]
    indices = (index and index.substitute(stage.bound_axes) for index in stage.accesses[0].indices)
    relative = [index and index - start for index, start in zip(indices, alloc.origin or ())]
    if (
        relative != [Affine.of(range.variable) for range in ranges]
        or any(loop.kind != "threads" or loop.prefetches for loop in loops)
        or alloc.folds
        or any(size.terms for size in alloc.extents or ())
    ):
        return None
    bounds = (constraint for range in ranges for constraint in range.constraints)
    return Copy(alloc, root, stage, tuple(r.variable for r in ranges), (*bounds, *stage.guards))


def pipeline_of(loop: Loop, program: Program) -> Pipeline:
    """Loading ahead changes nothing if the loop's trips leave alone all that the loads read."""
    marked = loop.kind != "serial" or any(loop.peeled) or loop.prefetches
    if marked or [len(each.starts) for each in loop.ranges] != [1]:
        raise ScheduleError(f"the pipelined loop {loop.name} must be a plain loop, with one start")
    fills = dict(_fills(loop.body, program))
    if not fills:
        raise ScheduleError(
            f"{loop.name} has no shared cache to load ahead",
            notes=[note(f'cache_read(buffer, "{loop.name}", "shared") makes one')],
        )
    if any(isinstance(node, Let) for node in loop.body):
        raise ScheduleError(f"each trip of {loop.name} works out a size from data")
    ahead = {alloc.buffer for alloc in fills}
    written = {program.root(name) for name in loop.writes - ahead if not _is_copy(name, loop)}
    for alloc, fill in fills.items():
        for name in sorted(fill.reads):
            if name in loop.writes or program.root(name) in written:
                raise ScheduleError(
                    f"{alloc.buffer} cannot be loaded ahead: {loop.name} writes {name}, from which "
                    "it is filled"
                )
    rest = tuple(node for node in loop.body if node not in fills and node not in fills.values())
    return Pipeline(loop, fills, rest)


def _is_copy(buffer: str, loop: Loop) -> bool:
    return all(stage.role == "copy_in" for stage in loop.stages if buffer in stage.writes)
