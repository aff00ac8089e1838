"""How large each buffer is, and where lowering and the memory planner keep it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from plait.dialects.scalars import numpy_type
from plait.lowering.load_time import phases
from plait.lowering.to_scf.code import Code
from plait.lowering.to_scf.loops import row_padding, strip_width
from plait.nest.affine import Affine
from plait.nest.facts import Facts
from plait.nest.listing import argument_sizes
from plait.nest.notation import Notation
from plait.nest.storage import static_size, storage_shape
from plait.nest.tree import Alloc, Body, Loop, Path, Program, Stage, walk
from plait.targets import CpuTarget
from plait.targets.cpu import WIDEST_VECTOR
from plait.transforms.launches import Plan


class Storage(NamedTuple):
    size: str
    place: str

    def __str__(self) -> str:
        return f"{self.size}, {self.place}"


def interface(program: Program) -> list[tuple[str, Storage]]:
    """The buffers that have no allocation, each as `name: type`."""
    show, found = Notation(argument_sizes(program)), []
    written = frozenset[str]().union(*(node.writes for node in program.body))
    used = written.union(*(node.reads for node in program.body))
    for role in ("argument", "result", "global", "constant"):
        for buffer in program.buffers.values():
            if buffer.role == role and (buffer.name in used or role in ("argument", "result")):
                own = (None if role == "argument" and n.terms else n for n in buffer.shape)
                shape = ", ".join("?" if n is None else show.affine(n) for n in own)
                updated = role == "argument" and buffer.name in written
                size = _size(buffer.shape, buffer.element)
                storage = Storage(size, role + ", updated in place" * updated)
                found.append((f"{buffer.name}: {buffer.element}{shape and f'[{shape}]'}", storage))
    return found


def _size(shape: Sequence[Affine], element: str) -> str:
    """With a `?` for each size that only a call decides."""
    fixed = prod(max(extent.constant, 0) for extent in shape if not extent.terms)
    open_ended = "".join(" * ?" for extent in shape if extent.terms)
    return f"{fixed * numpy_type(element).itemsize:,}{open_ended} B"


def placed_buffers(program: Program, target: CpuTarget) -> dict[Alloc, Storage]:
    once, _, kept = phases(program)
    early = {node for node, _ in walk(once)}
    found = {}
    for alloc, path in walk(program.body):
        if not isinstance(alloc, Alloc):
            continue
        buffer = program.buffers[alloc.buffer]
        body = next(b for b in (path[-1].bodies if path else [program.body]) if alloc in b)
        cells = _cells(storage_shape(buffer, alloc), path, body, target)
        count = static_size(cells)
        size = None if count is None else count * numpy_type(buffer.element).itemsize
        if alloc in kept:
            place = f"{'packed' if buffer.caches else 'computed'} once at load"
        elif path and size is not None and size <= Code.stack_bytes:
            fits = size <= target.vector_registers * target.vector_bytes
            place = "registers" if fits and _is_unrolled(alloc, path, body) else "stack"
        elif target.cores > 1 and any(loop.kind == "parallel" for loop, _ in _trips(path)):
            place = "per-thread scratch" if size is not None else "heap, for each thread"
        else:
            place = "workspace" if size is not None else "heap"
        place += ", only at load" * (alloc in early)
        found[alloc] = Storage(_size(cells, buffer.element), place)
    return found


def placed_on_gpu(plan: Plan) -> dict[Alloc, Storage]:
    program, found = plan.program, {}
    kept = phases(program).kept
    launches = {node: each for each in plan.launches.values() for node in each.work.paths}
    for alloc, path in walk(program.body):
        if not isinstance(alloc, Alloc):
            continue
        buffer, launch = program.buffers[alloc.buffer], launches.get(alloc)
        cells = storage_shape(buffer, alloc)
        if launch is None:
            place = "the host's memory" if alloc.buffer in plan.scalars else "device memory"
            place += ", filled once at load" * (alloc in kept)
        elif alloc in launch.shared:
            size, copies = launch.cells(alloc)
            cells = (*(cells if size is None else [Affine(size)]), Affine(copies))
            place = "shared memory" + ", swizzled" * (alloc.buffer in launch.work.tiles)
        elif launch.work.lanes and alloc.buffer in launch.work.lanes.fragments:
            cells, place = (Affine(launch.cells(alloc)[0] or 0),), "each lane's registers"
        else:
            body = next(body for body in path[-1].bodies if alloc in body)
            place = "registers" if _is_unrolled(alloc, path, body) else "a thread's local memory"
        found[alloc] = Storage(_size(cells, buffer.element), place)
    return found


def _trips(path: Path) -> Iterator[tuple[Loop, list[int | None]]]:
    """Each loop, with the most values that each of its variables takes, if that is a constant."""
    facts = Facts()
    for loop in (node for node in path if isinstance(node, Loop)):
        spans = [range.bounds.span(facts) for range in loop.ranges]
        yield loop, [span and span[1] for span in spans]
        facts = loop.inside(facts)


def _cells(shape: Sequence[Affine], path: Path, body: Body, target: CpuTarget) -> list[Affine]:
    """The shape as `Nests.allocation` widens it: a copy for each lane, or rows of whole vectors."""
    for loop, (*_, trips) in _trips(path):
        if loop.kind == "vector" and (trips is None or trips > 1):
            return [*shape, Affine(strip_width(trips, target.lanes("f32")))]
    padding = row_padding(shape, body, target) if path else 0
    return [*shape[:-1], *(extent + padding for extent in shape[-1:])]


def _is_unrolled(alloc: Alloc, path: Path, body: Body) -> bool:
    """Whether each access is at a constant offset after unrolling, as a register needs."""
    for stage, inner in walk(body):
        if not isinstance(stage, Stage) or alloc.buffer not in stage.reads | stage.writes:
            continue
        rolled = {
            variable
            for loop, trips in _trips((*path, *inner))
            for variable, count in zip(loop.variables, trips)
            if loop in inner and _is_rolled(loop, count)
        }
        for access in (a for a in stage.accesses if a.buffer == alloc.buffer):
            if any(
                i is None or i.substitute(stage.bound_axes).variables & rolled
                for i in access.indices
            ):
                return False
    return not alloc.folds


def _is_rolled(loop: Loop, trips: int | None) -> bool:
    most = {"unroll": trips, "vector": WIDEST_VECTOR}.get(loop.kind, 1)
    return trips is None or trips > (most or 0)
