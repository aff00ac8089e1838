"""Allocates buffers, and turns accesses in logical coordinates into scalar or vector ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from plait.dialects.base import segment_sizes
from plait.dialects.scalars import is_float, numpy_type
from plait.dialects.shapes import DYNAMIC
from plait.lowering.markers import IRREGULAR, RELOAD
from plait.lowering.to_scf.code import Code, type_of, width_of
from plait.lowering.to_scf.masks import known_run, load_picks, load_some, store_some
from plait.lowering.to_scf.scope import LANE, Lanes, Scope, Storage
from plait.nest.affine import Affine, negation
from plait.nest.expr import Expr, index
from plait.nest.folding import apply, at_indices
from plait.nest.storage import coordinates, static_size

_WIDEST_STRIDE = 4
"""Up to this stride, loading all that lies between and dropping some of it beats a gather."""

Evaluate = Callable[[Expr], SSAValue]


def stored_element(element: str) -> str:
    """Memory holds whole bytes, as NumPy does."""
    return f"i{8 * numpy_type(element).itemsize}" if element[0] == "i" else element


@cache
def memory_type(element: str, size: int | None) -> Attribute:
    return builtin.MemRefType(type_of(stored_element(element)), [DYNAMIC if size is None else size])


def allocate(
    code: Code, scope: Scope, element: str, shape: Sequence[Affine], may_stack: bool
) -> SSAValue:
    size = static_size(shape)
    if size is not None:
        memref = memory_type(element, size)
        if may_stack and size * numpy_type(element).itemsize <= code.stack_bytes:
            return code.value("memref.alloca", type=memref, **segment_sizes((), ()))
        return code.heap(memref)
    extents = [code.extreme("maxsi", [extent, Affine(0)], scope) for extent in shape]
    rough = [code.apply("arith.index_cast", [extent], "i64") for extent in extents]
    rough = [code.apply("arith.sitofp", [extent], "f64") for extent in rough]
    total = reduce(lambda a, b: code.apply("arith.mulf", (a, b), "f64"), rough)
    fits = code.apply("arith.cmpf", (total, code.number(2.0**56, "f64")), "i1", "olt")
    code.op("cf.assert", [fits], properties={"msg": builtin.StringAttr("a buffer is too large")})
    count = reduce(lambda a, b: code.apply("arith.muli", (a, b), "index"), extents)
    return code.heap(memory_type(element, None), [count])


@dataclass(frozen=True)
class Place:
    """One access: a cell, or one for each lane."""

    storage: Storage
    indices: Sequence[Expr]
    scope: Scope

    @cached_property
    def positions(self) -> list[tuple[Expr, Affine]]:
        """Each storage coordinate, and the room that there is for it."""
        storage, scope, positions = self.storage, self.scope, list(self.indices)
        folds = dict(storage.folds)
        for axis, origin in enumerate(storage.origin or ()):
            if axis in folds:
                positions[axis] = index(scope.resolve(positions[axis].attribute % folds[axis]))
                continue
            operands = positions[axis], index(scope.resolve(origin))
            positions[axis] = apply("arith.subi", operands, "index", facts=scope.facts)
        if (layout := storage.buffer.layout) is not None:
            roots = [index(position) for position in layout]
            positions = at_indices(roots, coordinates(len(positions)), positions, scope.facts)
        room = [scope.resolve(extent) for extent in storage.shape]
        if storage.padding:
            room[-1] += storage.padding
        found = list(zip(positions, room))
        if storage.slot[1] > 1:
            found.insert(0, (index(storage.slot[0]), Affine(storage.slot[1])))
        return found if storage.lanes == 1 else [*found, (index(LANE), Affine(storage.lanes))]

    def offset(self, counts: Callable[[Expr], bool] = bool) -> Expr:
        """The positions that do not count are taken as 0."""
        total: Affine | Expr = Affine(0)
        for position, room in self.positions:
            position = position if counts(position) else index(0)
            at = position.affine
            if isinstance(total, Affine) and at and (not room.terms or total.value == 0):
                total = total * room.constant + at
            else:
                scaled = apply("arith.muli", (_expression(total), index(room)), "index")
                summed = apply("arith.addi", (scaled, position), "index")
                total = summed.affine or summed
        return _expression(total)

    def is_in_unrolled_window(self) -> bool:
        """Whether two unrolled loops move it along one axis, so that their trips overlap."""
        return any(len(i.variables & self.scope.unrolled) > 1 for i in self.indices)

    def is_inside(self) -> bool:
        """Whether every lane's cell exists and may be touched, on or off."""
        proves = self.scope.facts.proves
        return not self.storage.contended and all(
            position.affine and proves(position.affine) and proves(room - position.affine - 1)
            for position, room in self.positions
        )

    def spares_only_padding(self, lanes: Lanes) -> bool:
        """Whether the lanes that are off have cells of their own, which hold no element."""
        storage, scope = self.storage, self.scope
        if lanes.constraints is None or storage.buffer.role != "temporary" or not self.is_inside():
            return False
        past = [at.attribute - room + storage.padding for at, room in self.positions[-1:]]
        layout, axes = storage.buffer.layout, map(Affine.of, coordinates(len(self.indices)))
        if (layout is None or set(layout) == set(axes)) and not storage.folds:
            sizes = map(scope.resolve, storage.buffer.shape)
            past += [i.affine - size for i, size in zip(self.indices, sizes) if i.affine]
        cases = (scope.facts.assuming([negation(test)]) for test in lanes.constraints)
        return all(any(map(facts.proves, past)) for facts in cases)


def _expression(value: Affine | Expr) -> Expr:
    return index(value) if isinstance(value, Affine) else value


def split_by_lane(offset: Expr, scope: Scope) -> tuple[Expr, int] | None:
    """The first lane's offset, and the constant step from each lane to the next."""
    if not scope.varies(offset):
        return offset, 0
    if offset.affine and offset.affine.is_linear_in(LANE):
        return index(offset.affine.without(LANE)), offset.affine.coefficient(LANE)
    if offset.op in ("arith.addi", "arith.subi", "arith.muli"):
        a, b = (split_by_lane(arg, scope) for arg in offset.args)
        if a and b and (offset.op != "arith.muli" or offset.args[1].number is not None):
            steps = {"addi": a[1] + b[1], "subi": a[1] - b[1], "muli": a[1] * int(b[0].number or 0)}
            return apply(offset.op, (a[0], b[0]), "index"), steps[offset.op.removeprefix("arith.")]
    return None


def read(code: Code, place: Place, evaluate: Evaluate) -> SSAValue:
    element = place.storage.buffer.element
    stored = stored_element(element)
    value = _read_stored(code, place, evaluate, stored)
    if stored == element:
        return _without_leftovers(code, place, value)
    if element == "i1":
        return code.apply("arith.cmpi", (value, code.number(0, stored)), "i1", "ne")
    return code.apply(
        "arith.index_cast" if element == "index" else "arith.trunci", [value], element
    )


def _without_leftovers(code: Code, place: Place, value: SSAValue) -> SSAValue:
    """Zeroes the lanes that are off, where they may have loaded cells that nothing wrote. Such bits
    are often a subnormal number, which Intel's cores multiply many times more slowly.

    An accumulator is left alone: its own stage fills those cells, and a select would lengthen the
    chain from each term to the next."""
    buffer, lanes = place.storage.buffer, place.scope.lanes
    if not (lanes and lanes.mask and width_of(value) and is_float(buffer.element)):
        return value
    if buffer.role in ("argument", "constant") or buffer.name in place.scope.updated:
        return value
    if not place.is_inside():
        return value
    choice = lanes.mask, value, code.number(0, buffer.element)
    return code.apply("arith.select", choice, buffer.element)


def _read_stored(code: Code, place: Place, evaluate: Evaluate, stored: str) -> SSAValue:
    memory, lanes, offset = code.local(place.storage.memory), place.scope.lanes, place.offset()
    mask = lanes.mask if lanes and lanes.mask and not place.is_inside() else None
    first, step = split_by_lane(offset, place.scope) or (None, None)
    if first and step == 0:
        at = evaluate(first)

        def load() -> SSAValue:
            made = code.op("memref.load", [memory, at], [type_of(stored)])
            if lanes and place.is_in_unrolled_window():
                made.attributes[RELOAD] = builtin.UnitAttr()
            return made.results[0]

        if mask is None or (lanes and lanes.some):
            return load()
        return code.branch(code.across("or", mask), load, lambda: code.number(0, stored)).results[0]
    assert lanes is not None
    width, zero = lanes.width, code.number(0, stored)
    if first and step == 1 and mask is None:
        vector, aligned = type_of(stored, width), code.alignment(first, stored, width)
        return code.value("vector.load", memory, evaluate(first), type=vector, **aligned)
    if first and step == 1 and mask:
        return load_some(code, memory, evaluate(first), mask, code.spread(zero, width))
    pattern = _lane_pattern(offset, place.scope, width, known_run(lanes) if mask else None)
    if pattern and mask is None and code.cpu and not code.cpu.has_masks:
        return load_picks(code, memory, evaluate(pattern[0]), pattern[1], stored)
    # A cell that two lanes want has no one lane to take its mask from.
    if pattern and (mask is None or len(set(pattern[1])) == width):
        start, picks = pattern
        span = max(1 << max(picks).bit_length(), width)
        on, off = (code.spread(code.number(bit, "i1"), width) for bit in (1, 0))
        wanted = code.shuffle(
            mask or on, off, [picks.index(n) if n in picks else width for n in range(span)]
        )
        row = load_some(code, memory, evaluate(start), wanted, code.spread(zero, span))
        return code.shuffle(row, row, picks)
    mask = mask or code.spread(code.number(1, "i1"), width)
    base, offsets = _scattered(code, place, offset, evaluate)
    operands = memory, base, offsets, mask, code.spread(zero, width)
    gather = code.op("vector.gather", operands, [type_of(stored, width)])
    if code.cpu and first is None:
        gather.attributes[IRREGULAR] = builtin.UnitAttr()
    return gather.results[0]


def _lane_pattern(
    offset: Expr, scope: Scope, width: int, on: range | None
) -> tuple[Expr, list[int]] | None:
    """A cell, and each lane's distance from it, if those are constants that are close together.
    Lanes past those that are `on` take the next cells, so that they widen the load the least."""
    if (split := split_by_lane(offset, scope)) is not None:
        first, steps = split[0], [lane * split[1] for lane in range(width)]
    elif offset.affine:
        varying = Affine(
            0, tuple(t for t in offset.affine.terms if LANE in Affine.of(t[0]).variables)
        )
        if varying.variables != {LANE}:
            return None
        first = index(offset.affine - varying)
        steps = [varying.substitute({LANE: Affine(lane)}).constant for lane in range(width)]
    else:
        return None
    if on:
        last = max(steps[: on.stop])
        steps[on.stop :] = range(last + 1, last + 1 + width - on.stop)
    if max(steps) - min(steps) >= _WIDEST_STRIDE * width:
        return None
    return apply("arith.addi", (first, index(min(steps))), "index"), [s - min(steps) for s in steps]


def _scattered(
    code: Code, place: Place, offset: Expr, evaluate: Evaluate
) -> tuple[SSAValue, SSAValue]:
    """A base and a vector of offsets from it, in 32 bits where the buffer is small enough."""
    lanes, storage = place.scope.lanes, place.storage
    assert lanes is not None
    if (split := split_by_lane(offset, place.scope)) is not None:
        base, offset = split[0], index(Affine.of(LANE) * split[1])
    else:
        varies = place.scope.varies
        base, offset = place.offset(lambda at: not varies(at)), place.offset(varies)
    offsets = code.spread(evaluate(offset), lanes.width)
    size = static_size([room for _, room in place.positions])
    if size is not None and size * storage.lanes < 2**30:
        offsets = code.apply("arith.index_cast", [offsets], "i32")
    return evaluate(base), offsets


def write(
    code: Code, place: Place, value: SSAValue, evaluate: Evaluate, nontemporal: bool = False
) -> None:
    element, lanes, offset = place.storage.buffer.element, place.scope.lanes, place.offset()
    memory, stored = code.local(place.storage.memory), stored_element(element)
    if stored != element:
        op = {"i1": "arith.extui", "index": "arith.index_cast"}.get(element, "arith.extsi")
        value = code.apply(op, [value], stored)
    if lanes is None:
        code.op("memref.store", [value, memory, evaluate(offset)])
        return
    value, mask = code.spread(value, lanes.width), lanes.mask
    first, step = split_by_lane(offset, place.scope) or (None, None)
    if first is None or step != 1:
        base, offsets = _scattered(code, place, offset, evaluate)
        mask = mask or code.spread(code.number(1, "i1"), lanes.width)
        code.op("vector.scatter", [memory, base, offsets, mask, value])
        return
    at = evaluate(first)
    if mask and place.storage.lanes > 1 and place.is_inside():
        # No other lane or thread has these cells, and a plain store lets them stay in registers.
        if mask is not place.storage.mask:
            old = code.value("vector.load", memory, at, type=value.type)
            value = code.apply("arith.select", (mask, value, old), stored)
    elif mask and (place.storage.lanes > 1 or not place.spares_only_padding(lanes)):
        store_some(code, memory, at, lanes, value)
        return
    hints = code.alignment(first, stored, lanes.width)
    if nontemporal and code.cpu:
        hints["nontemporal"] = builtin.BoolAttr.from_bool(True)
    code.op("vector.store", [value, memory, at], (), hints)
