"""Directives that decide how long a temporary lives and how much of it is kept."""

from __future__ import annotations

from dataclasses import replace

from plait.nest.tree import Attached, Program, swapped
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import (
    find_buffer,
    find_loop,
    find_stage,
    replaced,
    with_loop,
)
from plait.transforms.directives.placement import (
    allocations_of,
    compute_at,
    find_pure,
    outputs,
    readers,
    without,
)


def store_at(program: Program, name: str, where: str) -> tuple[Program, None]:
    """`where` is a loop, or else a stage, outside whose whole nest the storage goes."""
    program, placed = find_pure(program, name)
    if placed.attachment and placed.attachment.reuses:
        raise ScheduleError(f"{name} is a reuse buffer, whose storage is just outside its loop")
    place = None if where in program.nests else find_loop(program, where)
    near = program.nests[where].stages if place is None else ()
    if place is None and {placed.stage, *readers(program, placed)}.isdisjoint(near):
        raise ScheduleError(f"the nest of {where} neither computes nor reads {name}")
    if place and place.loop not in placed.path:
        if placed.attachment:
            raise ScheduleError(f"{name} is computed outside that loop")
        program = compute_at(program, name, where)[0]
        placed = find_stage(program, name)
    old = allocations_of(program, outputs(placed))
    new = tuple(replace(alloc, pinned=True) for alloc in old)
    program = without(program, placed.root, old)
    if place is None:
        root = find_stage(program, name).root
        return replaced(program, root, {root: (*new, root)}), None
    place = find_loop(program, where)
    loop = replace(place.loop, body=(Attached(name, new), *place.loop.body))
    return with_loop(program, place, loop), None


def fold(program: Program, name: str, axis: int, size: int) -> tuple[Program, None]:
    buffer = find_buffer(program, name)
    if buffer.role != "temporary":
        raise ScheduleError(f"the {buffer.role} {name} has to be kept whole")
    if not 0 <= axis < len(buffer.shape) or size < 1:
        raise ScheduleError(f"the axis must be below {len(buffer.shape)}, and the size positive")
    if buffer.layout is not None and (buffer.shape[axis].value or 0) < size:
        raise ScheduleError(f"the layout of {name} does not reach that far")
    [alloc] = allocations_of(program, [name])
    folded = replace(alloc, folds=(*(dict(alloc.folds) | {axis: size}).items(),))
    return replace(program, body=swapped(program.body, {alloc: [folded]})), None
