"""Directives that decide where data is kept: caches of a buffer, and its layout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.ir.affine import AffineMap

from plait.analysis.checker.statements import equal, precedes
from plait.analysis.isl import find
from plait.analysis.reuse import reads_again
from plait.nest.affine import Affine, between, negation
from plait.nest.affine_maps import from_map
from plait.nest.directory import directory
from plait.nest.expr import index, load
from plait.nest.storage import box, coordinates
from plait.nest.threads import uses_hardware
from plait.nest.tree import (
    Alloc,
    Attached,
    Body,
    Buffer,
    Node,
    Program,
    Stage,
    Store,
    edited,
    perfect_nest,
)
from plait.support.diagnostics import nearest, note
from plait.support.errors import ScheduleError
from plait.transforms.derive import derive_node
from plait.transforms.directives.lookup import (
    NamedLoop,
    find_buffer,
    find_loop,
    find_stage,
    fresh_name,
    replaced,
    with_buffers,
    with_loop,
)
from plait.transforms.directives.placement import allocations_of, attach

_SPACES = ("local", "shared")


def _cache_of(buffer: Buffer, name: str, space: str) -> Buffer:
    if space not in _SPACES:
        message = f'the spaces are "local" and "shared", and not {space!r}'
        raise ScheduleError(message, notes=nearest(space, _SPACES))
    return Buffer(name, buffer.element, buffer.shape, caches=buffer.name, shared=space == "shared")


def _copy(name: str, pairs: Sequence[tuple[Buffer, Buffer]], like: Stage, inward: bool) -> Node:
    """A nest that copies each (source, destination) pair, which all have one shape."""
    shape = pairs[0][0].shape
    labels = coordinates(len(shape))
    axes = tuple(f"{name}.{label}" for label in labels)
    indices = tuple(map(index, axes))
    stage = Stage(
        name,
        like.serial,
        axes,
        domain=tuple(c for a, size in zip(axes, shape) for c in between(0, Affine.of(a), size)),
        binding=tuple(map(Affine.of, axes)),
        stores=tuple(
            Store(to.name, indices, load(of.name, indices, of.element)) for of, to in pairs
        ),
        location=like.location,
        pure=inward,
        role="copy_in" if inward else "copy_out",
    )
    return perfect_nest(stage, labels)


def _redirected(body: Body, caches: Mapping[str, Buffer], writes: bool) -> Body:
    def change(node: Node) -> list[Node] | None:
        if not isinstance(node, Stage) or (node.reads | node.writes).isdisjoint(caches):
            return None
        if node.pure and not writes and not node.writes.isdisjoint(caches):
            return None  # A reduction's running values are not a read of its result.
        if node.role == "copy_out" and not node.reads.isdisjoint(caches):
            raise ScheduleError(f"{node.name} is a write cache inside that loop")
        if writes and node.nontemporal:
            advice = note("make the cache first, and then stream the stage that writes it back")
            raise ScheduleError(f"{node.name} streams its stores past any cache", notes=[advice])
        if writes and node.role != "compute":
            raise ScheduleError(
                f"{node.name} caches it inside that loop already",
                notes=[note("make the outer cache first, and then the inner one")],
            )
        return [node.redirected(caches, caches if writes else {})]

    return edited(body, change)


def _with_cache(program: Program, cache: Buffer) -> Program:
    """The program with a new read cache, from which the caches further in are now filled."""
    fills = (s for s in program.stages if s.role == "copy_in" and cache.name in s.reads)
    inner = (replace(program.buffers[name], caches=cache.name) for s in fills for name in s.writes)
    return with_buffers(program, [cache, *inner])


def cache_read(
    program: Program, name: str, where: str, space: str = "local"
) -> tuple[Program, str]:
    """`where` is a loop, or else a stage, before whose whole nest the cache is filled."""
    buffer = find_buffer(program, name)
    cache = _cache_of(buffer, fresh_name(program, f"{name}_{space}"), space)
    if where not in program.nests:
        return _cached_in(program, buffer, cache, find_loop(program, where), False), cache.name
    if cache.shared:
        raise ScheduleError(f"shared memory lasts for one launch, so name a loop of {where}")
    root = program.nests[where]
    new = (*_filling(buffer, cache, root, where), *_redirected((root,), {name: cache}, False))
    return _with_cache(replaced(program, root, {root: new}), cache), cache.name


def reuse_at(program: Program, name: str, loop_name: str) -> tuple[Program, str]:
    buffer, place = find_buffer(program, name), find_loop(program, loop_name)
    stem = program.root(name)
    cache = _cache_of(buffer, fresh_name(program, f"{stem}_reuse"), "local")
    program = _cached_in(program, buffer, cache, place, reuses=True)
    if not reads_again(derive_node(program.nests[cache.name], program), cache.name):
        raise ScheduleError(f"no two of its trips read the same element of {name}")
    return program, cache.name


def _filling(buffer: Buffer, cache: Buffer, scope: Node, where: str) -> Body:
    users = [s for s in scope.stages if buffer.name in (s.reads - s.writes if s.pure else s.reads)]
    if not users:
        raise ScheduleError(f"nothing in {where} reads {buffer.name}")
    return Alloc(cache.name), _copy(cache.name, [(buffer, cache)], users[0], inward=True)


def _cached_in(
    program: Program, buffer: Buffer, cache: Buffer, place: NamedLoop, reuses: bool
) -> Program:
    attached = Attached(cache.name, _filling(buffer, cache, place.loop, place.name), reuses)
    loop = replace(place.loop, body=_redirected(place.loop.body, {buffer.name: cache}, False))
    new = attach(loop, attached, [cache.name])
    return _with_cache(with_loop(program, place, new), cache)


def cache_write(
    program: Program, name: str, loop_name: str, space: str = "local"
) -> tuple[Program, str]:
    placed, place = find_stage(program, name), find_loop(program, loop_name)
    stage, new_name = placed.stage, fresh_name(program, f"{name}_{space}")
    if place.loop not in (placed.own_loops if stage.pure else placed.loops):
        raise ScheduleError(f"{loop_name} is not a loop of {name}")
    buffers = [program.buffers[buffer] for buffer in sorted(stage.writes)]
    if stage.role != "compute" or not buffers:
        raise ScheduleError(f"{name} computes nothing of its own")
    if len({buffer.shape for buffer in buffers}) > 1:
        raise ScheduleError(f"{name} writes buffers of different shapes")
    caches = {
        buffer.name: _cache_of(buffer, f"{new_name}#{n}" if n else new_name, space)
        for n, buffer in enumerate(buffers)
    }
    storage = Attached(new_name, tuple(Alloc(cache.name) for cache in caches.values()))
    back = _copy(new_name, list(zip(caches.values(), buffers)), stage, inward=False)
    body = (storage, *_redirected(place.loop.body, caches, True), Attached(new_name, (back,)))
    program = replaced(program, placed.root, {place.loop: [replace(place.loop, body=body)]})
    return with_buffers(program, caches.values()), new_name


def stream_stores(program: Program, name: str) -> tuple[Program, None]:
    placed = find_stage(program, name)
    stage = placed.stage
    if stage.reads_its_stores:
        advice = note("cache_write gives a stage that only writes back, which can stream")
        raise ScheduleError("it reads what it stores, which would miss the cache", notes=[advice])
    return replaced(program, placed.root, {stage: [replace(stage, nontemporal=True)]}), None


def transform_layout(program: Program, name: str, index_map: AffineMap) -> tuple[Program, None]:
    buffer = find_buffer(program, name)
    if buffer.role != "temporary":
        advice = note(f"cache_read({name!r}, …) makes a copy, whose layout is free")
        raise ScheduleError(f"the layout of the {buffer.role} {name} is fixed", notes=[advice])
    if buffer.layout is not None:
        raise ScheduleError(f"{name} has a layout already")
    folds = (alloc.folds for alloc in allocations_of(program, [name]))
    if any((buffer.shape[axis].value or 0) < size for own in folds for axis, size in own):
        raise ScheduleError(f"{name} is folded to more than its size")
    names = coordinates(len(buffer.shape))
    if (index_map.num_dims, index_map.num_symbols) != (len(names), 0):
        raise ScheduleError(f"the map needs the {len(names)} indices of {name}, and no symbols")
    layout = from_map(index_map, [Affine.of(axis) for axis in names])
    if layout is None:
        raise ScheduleError("the map must be affine, with positive constant divisors")
    _require_one_cell_each(buffer, layout)
    # What an intrinsic makes of a buffer depends on its layout, so such a nest counts as changed.
    listed = directory(program)
    changes = {node: [replace(node)] for node in listed.users([name]) if uses_hardware(node)}
    body = listed.spliced(changes) if changes else program.body
    return with_buffers(replace(program, body=body), [replace(buffer, layout=layout)]), None


def _require_one_cell_each(buffer: Buffer, layout: Sequence[Affine]) -> None:
    """The map applies from each allocation's origin, so it is checked on every index that any
    part of the buffer could have."""
    names = coordinates(len(buffer.shape))
    inside = box(buffer.shape)
    other = {name: Affine.of(f"'{name}") for name in names}
    for position in layout:
        if (point := find([*inside, negation(position)])) is not None:
            element = [point.get(name, 0) for name in names]
            raise ScheduleError(f"the element {element} would have a negative position")
    both = [*inside, *(constraint.substitute(other) for constraint in inside)]
    together = equal(layout, (position.substitute(other) for position in layout))
    for different in precedes([Affine.of(name) for name in names], list(other.values())):
        if (point := find([*both, *together, *different])) is not None:
            first, second = ([point.get(mark + n, 0) for n in names] for mark in ("", "'"))
            raise ScheduleError(f"the elements {first} and {second} would share one cell")
