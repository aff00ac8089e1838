"""Directives that hand a loop to a GPU's tensor cores, or its loads to the copy engines."""

from __future__ import annotations

from dataclasses import replace

from plait.dialects.loop import DEEPEST_PIPELINE
from plait.nest.tensor_cores.table import intrinsic_named
from plait.nest.tree import Program
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_loop, with_loop
from plait.transforms.directives.loops import require_whole


def tensorize(program: Program, name: str, intrinsic: str) -> tuple[Program, None]:
    place = find_loop(program, name)
    require_whole(place)
    loop = replace(place.loop, intrinsic=intrinsic_named(intrinsic).name)
    return with_loop(program, place, loop), None


def pipeline(program: Program, name: str, depth: int) -> tuple[Program, None]:
    if not 1 <= depth <= DEEPEST_PIPELINE:
        raise ScheduleError(f"the depth must be from 1 to {DEEPEST_PIPELINE}, and is {depth}")
    place = find_loop(program, name)
    require_whole(place)
    loop = replace(place.loop, depth=depth)
    return with_loop(program, place, loop), None
