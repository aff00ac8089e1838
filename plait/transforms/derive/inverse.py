"""Takes an unscheduled program back from its derived tree to its declared one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest

from plait.nest.affine import Affine
from plait.nest.expr import Expr
from plait.nest.tree import (
    Alloc,
    Body,
    Case,
    Loop,
    Node,
    Parent,
    Path,
    Program,
    Range,
    Stage,
    While,
    walk,
    with_bodies,
)
from plait.support.diagnostics import Location, note
from plait.support.errors import ScheduleError
from plait.transforms.derive import derive


def declared(program: Program) -> Program:
    """The inverse of `derive`. It refuses a tree that has more to it than its stages imply, since
    that would be lost."""
    if not program.derived:
        return program
    if any(buffer.caches or buffer.layout or buffer.shared for buffer in program.buffers.values()):
        raise _refusal("a buffer is a cache, or has a layout")
    for node, path in walk(program.body):
        if isinstance(node, Stage) and not _is_in_place(node, path):
            raise _refusal(f"the loops around {node.name} are not just its axes", node.location)
    for first, second in pairwise(program.stages):
        if first.serial > second.serial:
            raise _refusal(f"{second.name} is out of its serial order", second.location)
    result = replace(program, body=tuple(_undone(program.body, {})), derived=False)
    for written, implied in zip_longest(_derivations(program), _derivations(derive(result))):
        if written != implied:
            raise _refusal(f"{(written or implied)[0]} is not as the stages' domains imply")
    return result


def _derivations(program: Program) -> Iterator[tuple[object, ...]]:
    """What `derive` and directives decide of each node, after words for that node."""
    for node, _ in walk(program.body):
        match node:
            case Loop():
                marks = node.kind, node.peeled, node.prefetches, node.intrinsic, node.depth
                yield f"the loop {node.name}", node.ranges, *marks
            case Alloc():
                yield f"the storage of {node.buffer}", node.origin, node.extents, node.folds
            case Stage():
                yield f"the stage {node.name}", node.role, node.guards


def _refusal(message: str, location: Location | None = None) -> ScheduleError:
    advice = note("a function with the attribute 'loop.scheduled' is compiled as it stands")
    return ScheduleError(message, location, [advice])


def _is_in_place(stage: Stage, path: Path) -> bool:
    loops = (node for node in path if isinstance(node, Loop | While))
    around = [loop.variables if isinstance(loop, Loop) else (loop.variable,) for loop in loops]
    return (
        around == [(axis,) for axis in stage.axes]
        and stage.binding == tuple(map(Affine.of, stage.axes))
        and not stage.is_copy
        and not any(isinstance(node, Case) for node in path)
    )


def _undone(body: Body, initial: dict[str, tuple[Expr, ...]]) -> Iterator[Node]:
    for node in body:
        if isinstance(node, Stage) and node.role == "init":
            initial[node.name] = tuple(store.value for store in node.stores)
        elif isinstance(node, Stage):
            yield replace(node, role="compute", init=initial.pop(node.name, None), guards=())
        elif isinstance(node, Alloc):
            yield Alloc(node.buffer)
        elif isinstance(node, Loop):
            ranges = tuple(map(Range, node.variables))
            yield Loop(node.label, ranges, tuple(_undone(node.body, initial)))
        elif isinstance(node, Parent):
            yield with_bodies(node, [tuple(_undone(inner, initial)) for inner in node.bodies])
        else:
            yield node
