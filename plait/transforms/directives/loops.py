"""Directives that reshape loops. They rename or reorder variables, and bounds follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf

from plait.dialects.loop import BINDINGS
from plait.nest.affine import Affine, between
from plait.nest.facts import Facts
from plait.nest.projection import Bounds
from plait.nest.tree import (
    Attached,
    Binding,
    Body,
    Loop,
    LoopKind,
    Node,
    Program,
    Range,
    Stage,
    edited,
    walk,
)
from plait.support.diagnostics import nearest, note
from plait.support.errors import ScheduleError
from plait.transforms.derive import derive_node
from plait.transforms.directives.lookup import (
    NamedLoop,
    find_buffer,
    find_loop,
    find_stage,
    fresh_label,
    replaced,
    with_loop,
)

DEEPEST = 64
_MARKED = {"parallel": "parallel", "vector": "vectorized", "unroll": "unrolled"} | {
    axis: f"bound to {axis}" for axis in BINDINGS
}


def rebound(body: Body, values: Mapping[str, Affine], guards: Sequence[Affine] = ()) -> Body:
    """Substitute loop variables in the stages that use them, which also gain the guards."""

    def change(node: Node) -> list[Node] | None:
        if not isinstance(node, Stage) or node.loop_variables.isdisjoint(values):
            return None
        binding = tuple(axis.substitute(values) for axis in node.binding)
        kept = (guard.substitute(values) for guard in node.guards)
        return [replace(node, binding=binding, guards=(*kept, *guards))]

    return edited(body, change)


def derived_bounds(program: Program, place: NamedLoop) -> tuple[list[Bounds], Facts]:
    """The bounds of each of a loop's variables as things stand, and the facts around the loop."""
    for node, path in walk(derive_node(place.owner.root, program)):
        if not (isinstance(node, Loop) and node.variables == place.loop.variables):
            continue
        if any(stage.name == place.owner.stage.name for stage in node.stages):
            facts = Facts()
            for loop in (outer for outer in path if isinstance(outer, Loop)):
                facts = loop.inside(facts)
            return [range.bounds for range in node.ranges], facts
    raise AssertionError("derivation keeps every loop")


def _flattened(program: Program, place: NamedLoop) -> Loop:
    """The loop with one variable. A fused loop's others become quotients and remainders of it."""
    loop = place.loop
    if len(loop.ranges) == 1:
        return loop
    bounds, facts = derived_bounds(program, place)
    variable = f"{loop.variables[0]}/fused"
    rest, values = Affine.of(variable), {}
    for name, own in zip(reversed(loop.variables[1:]), reversed(bounds)):
        least = max(map(facts.minimum, own.starts))
        span = Bounds((Affine(int(least)),), own.ends).span(facts) if least > -inf else None
        if span is None:
            raise ScheduleError(
                f"{place.name} joins loops whose inner extents are not constants",
                notes=[note("split or vectorize the inner loop first, and fuse afterwards")],
            )
        start, extent = span[0], max(span[1], 1)
        values[name], rest = start + rest % extent, rest // extent
    values[loop.variables[0]] = rest
    return replace(loop, ranges=(Range(variable),), body=rebound(loop.body, values))


def split(program: Program, name: str, size: int) -> tuple[Program, tuple[str, str]]:
    if size < 1:
        raise ScheduleError(f"the size must be positive, and is {size}")
    place = find_loop(program, name)
    require_whole(place)
    if max(len(path) for _, path in walk([place.owner.root])) >= DEEPEST:
        raise ScheduleError(f"loops would nest more than {DEEPEST} deep")
    loop = _flattened(program, place)
    [variable] = loop.variables
    outer, inner = f"{variable}/outer", f"{variable}/inner"
    value = Affine.of(outer) * size + Affine.of(inner)
    body = rebound(loop.body, {variable: value}, between(0, Affine.of(inner), size))
    # Cores and blocks belong outside, lanes and a block's threads inside, and unrolling in both.
    outer_kind = "serial" if loop.kind == "vector" or loop.on_threads else loop.kind
    inner_kind = "serial" if loop.kind == "parallel" or loop.on_blocks else loop.kind
    front, back = (-(-trips // size) for trips in loop.peeled)

    def part(suffix: str, variable: str, body: Body, kind: LoopKind) -> Loop:
        aliases = tuple((stage, f"{label}.{suffix}") for stage, label in loop.aliases)
        label = fresh_label(place, f"{loop.label}.{suffix}")
        return Loop(label, (Range(variable),), body, kind, aliases=aliases)

    within = replace(part("inner", inner, body, inner_kind), prefetches=loop.prefetches)
    around = replace(part("outer", outer, (within,), outer_kind), peeled=(front, back))
    names = place.owner.name_of(around), place.owner.name_of(within)
    return with_loop(program, place, around), names


def tile(
    program: Program, names: Sequence[str], sizes: Sequence[int]
) -> tuple[Program, tuple[list[str], list[str]]]:
    if not names or len(names) != len(sizes):
        raise ScheduleError(f"each loop needs one size, and {len(names)} have {len(sizes)}")
    _chain(program, names)
    outers, inners = [], []
    for name, size in zip(names, sizes):
        program, (outer, inner) = split(program, name, size)
        outers.append(outer)
        inners.append(inner)
    return reorder(program, *outers, *inners)[0], (outers, inners)


def _chain(program: Program, names: Sequence[str]) -> tuple[list[NamedLoop], list[Loop]]:
    """The named loops, and all those from the outermost to the innermost of them."""
    places = [find_loop(program, name) for name in names]
    if len({place.loop for place in places}) < len(places):
        raise ScheduleError("one loop is named twice")
    deepest = max(places, key=lambda place: len(place.path))
    for place in places:
        if place.loop not in deepest.owner.loops or place.loop not in (*deepest.path, deepest.loop):
            raise ScheduleError(f"{place.name} and {deepest.name} are not loops of one stage")
    top = min(len(place.path) for place in places)
    chain = [*deepest.path[top:], deepest.loop]
    loops = [node for node in chain if isinstance(node, Loop)]
    for outer, inner in zip(loops, chain[1:]):
        if _parts(outer)[1] != (inner,) or not isinstance(inner, Loop):
            others = [s.name for s in outer.stages if s not in inner.stages and not s.internal]
            extra = ", ".join(others) or "a value, a check or a branch on data"
            raise ScheduleError(
                f"{deepest.owner.name_of(outer)} holds {extra} beside the next loop",
                notes=[note("fission gives the statements loops of their own")] if others else [],
            )
    return places, loops


def _parts(loop: Loop) -> tuple[Body, Body, Body]:
    """What is attached at a loop's start, its own body, and what is attached at its end."""
    last = max(n for n, node in enumerate(loop.body) if not isinstance(node, Attached))
    before = tuple(node for node in loop.body[:last] if isinstance(node, Attached))
    own = tuple(node for node in loop.body if not isinstance(node, Attached))
    return before, own, loop.body[last + 1 :]


def reorder(program: Program, *names: str) -> tuple[Program, None]:
    places, chain = _chain(program, names)
    named = [place.loop for place in places]
    wanted = iter(named)
    order = [next(wanted) if loop in named else loop for loop in chain]
    body = (order.pop(),) if order[-1] is chain[-1] else _parts(chain[-1])[1]
    for loop in reversed(order):
        before, _, after = _parts(loop)
        body = (replace(loop, body=(*before, *body, *after)),)
    return replaced(program, places[0].owner.root, {chain[0]: body}), None


def fuse(program: Program, *names: str) -> tuple[Program, str]:
    places, chain = _chain(program, names)
    if [place.loop for place in places] != chain:
        raise ScheduleError("they must be adjacent, and named from the outermost in")
    for place in places[:-1]:
        if attached := [node.stage for node in place.loop.body if isinstance(node, Attached)]:
            raise ScheduleError(f"{attached[0]} is placed in {place.name}, which would be gone")
    require_alike(places)
    if any(chain[0].peeled) or chain[0].prefetches:
        raise ScheduleError("they are peeled or prefetch, which a fused loop cannot")
    label = fresh_label(places[0], ".".join([*(loop.label for loop in chain), "fused"]))
    ranges = tuple(range for loop in chain for range in loop.ranges)
    fused = Loop(label, ranges, chain[-1].body, chain[0].kind)
    return with_loop(program, places[0], fused), places[-1].owner.name_of(fused)


def require_whole(place: NamedLoop) -> None:
    """What `tensorize` and `pipeline` say of a loop would not hold of a part of it, or of more."""
    if place.loop.intrinsic or place.loop.depth:
        done = "tensorized" if place.loop.intrinsic else "pipelined"
        raise ScheduleError(f"{place.name} is {done} already")


def require_alike(places: Sequence[NamedLoop]) -> None:
    """Loops that become one must run in the same way, or a directive would be lost."""
    first = places[0]
    for place in places:
        require_whole(place)
        if place.loop.kind != first.loop.kind:
            marked = place if place.loop.kind != "serial" else first
            raise ScheduleError(
                f"{marked.name} is {_MARKED[marked.loop.kind]}, and they must be alike"
            )
        if (place.loop.peeled, place.loop.prefetches) != (first.loop.peeled, first.loop.prefetches):
            raise ScheduleError(f"{first.name} and {place.name} peel or prefetch differently")


def skew(program: Program, outer_name: str, inner_name: str, factor: int) -> tuple[Program, None]:
    outer, inner = find_loop(program, outer_name), find_loop(program, inner_name)
    if outer.loop not in inner.path or outer.loop not in inner.owner.loops:
        raise ScheduleError(f"{outer_name} must be outside {inner_name}, in the same stage")
    if len(outer.loop.ranges) > 1 or len(inner.loop.ranges) > 1:
        raise ScheduleError("a fused loop cannot be skewed")
    if factor == 0:
        raise ScheduleError("the factor must not be zero")
    [around], [variable] = outer.loop.variables, inner.loop.variables
    body = rebound(inner.loop.body, {variable: Affine.of(variable) - Affine.of(around) * factor})
    return with_loop(program, inner, replace(inner.loop, body=body)), None


def peel(program: Program, name: str, front: int, back: int) -> tuple[Program, None]:
    if min(front, back) < 0 or not (front or back):
        raise ScheduleError("front or back must be positive, and neither negative")
    place = find_loop(program, name)
    loop = _flattened(program, place)
    peeled = loop.peeled[0] + front, loop.peeled[1] + back
    return with_loop(program, place, replace(loop, peeled=peeled)), None


def prefetch(program: Program, buffer: str, name: str, distance: int) -> tuple[Program, None]:
    if distance < 1:
        raise ScheduleError(f"the distance must be positive, and is {distance}")
    find_buffer(program, buffer)
    place = find_loop(program, name)
    loop = _flattened(program, place)
    prefetches = (*loop.prefetches, (buffer, distance))
    return with_loop(program, place, replace(loop, prefetches=prefetches)), None


def _marked(program: Program, name: str, kind: LoopKind) -> tuple[Program, None]:
    place = find_loop(program, name)
    if place.loop.kind not in ("serial", kind):
        raise ScheduleError(f"it is {_MARKED[place.loop.kind]} already")
    loop = _flattened(program, place) if kind == "vector" else place.loop
    return with_loop(program, place, replace(loop, kind=kind)), None


def vectorize(program: Program, name: str) -> tuple[Program, None]:
    return _marked(program, name, "vector")


def unroll(program: Program, name: str) -> tuple[Program, None]:
    return _marked(program, name, "unroll")


def parallel(program: Program, name: str) -> tuple[Program, None]:
    return _marked(program, name, "parallel")


def bind(program: Program, name: str, axis: Binding) -> tuple[Program, None]:
    if axis not in BINDINGS:
        known = note(f"a loop can be bound to {', '.join(BINDINGS)}")
        raise ScheduleError(f"there is no axis {axis!r}", notes=[*nearest(axis, BINDINGS), known])
    place = find_loop(program, name)
    if place.loop.kind == "parallel":
        return with_loop(program, place, replace(place.loop, kind=axis)), None
    return _marked(program, name, axis)


def sequential(program: Program, name: str) -> tuple[Program, None]:
    """Changes no loop: it is the schedule's consent to what a GPU then does with the stage."""
    find_stage(program, name)
    return program, None
