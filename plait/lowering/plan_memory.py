"""Takes allocation out of a program's steady state.

    %a = memref.alloc() : memref<16xf32>   ->   %a = memref.view %arena[%offset][]
    memref.dealloc %a

A function with static buffers gains a last argument, its arena, in which buffers that are never
live together share bytes. A callee's arena is one more buffer of its caller's, and so is the slab
from which the workers of a parallel loop take a slice each. Buffers of dynamic size stay on the
heap, but leave the loops that do not change their size. In a GPU program all this is done for the
device's memory, which `gpu.alloc` gives.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import prod
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from plait.dialects import gpu
from plait.dialects.base import clone, location_of, segment_sizes, set_name
from plait.dialects.builder import Builder
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name, is_memref, shape_of
from plait.dialects.structure import ancestors, body_of, data, inner_ops, nested_ops, symbol
from plait.lowering.markers import ARENA, workers_of
from plait.targets.translation import ALIGNMENT
from plait.transforms.patterns import OpPattern, Replacement, apply_patterns

_ALLOCATIONS, _RELEASES = {"memref.alloc", "gpu.alloc"}, {"memref.dealloc", "gpu.dealloc"}
_AT_LEAST = builtin.IntegerAttr(5, builtin.i64)

_WIDEST_GAP = 256 << 10
"""The most bytes that are left unused between two workers' slices."""


def plan_memory(module: Operation) -> None:
    """Run it after `distribute-parallel`: only a loop over workers can have a slice for each."""
    functions = {
        data(op, "sym_name"): op
        for op in inner_ops(module)
        if op.name == "func.func" and op.regions[0].blocks
    }
    calls: dict[str, list[Operation]] = defaultdict(list)
    callees: dict[str, list[str]] = defaultdict(list)
    for name, function in functions.items():
        for op in nested_ops(function):
            if op.name == "func.call":
                calls[symbol(op, "callee")].append(op)
                callees[name].append(symbol(op, "callee"))
            elif _is_allocation(op) and op.operands:
                _hoist(op)

    def plan(name: str) -> None:
        """Callees go first. The arena for a recursive call comes too late, and is on the heap."""
        if (function := functions.pop(name, None)) is None or ARENA in function.attributes:
            return
        for callee in callees[name]:
            plan(callee)
        layout = _lay_out(function)
        if layout.offsets:
            arena = _add_arena(function, layout.size)
            _carve(function, layout, arena, lambda build, offset: build.constant(offset))
            _pass_arena(function, calls[name])

    for op in inner_ops(module):
        if op.name == "func.func" and not op.regions[0].blocks and ARENA in op.attributes:
            _pass_arena(op, calls[data(op, "sym_name")])
    for name in list(functions):
        plan(name)


def _pass_arena(function: Operation, calls: Sequence[Operation]) -> None:
    """The function may have been planned in another module, ahead of these calls."""
    inputs = cast(Any, function.properties["function_type"]).inputs.data
    for call in calls:
        if len(call.operands) < len(inputs):
            call.operands = [*call.operands, _buffer_around(call, inputs[-1].element_count())]


def _is_allocation(op: Operation) -> bool:
    if op.name not in _ALLOCATIONS or len(op.results) > 1 or "hostShared" in op.properties:
        return False
    return (op.name == "gpu.alloc") == _is_for_gpu(op)


def _is_for_gpu(op: Operation) -> bool:
    return any(gpu.CONTAINER in outer.attributes for outer in ancestors(op))


def _release(alloc: Operation) -> Operation | None:
    """The `memref.dealloc` that ends the buffer's life whenever it began."""
    users = (use.operation for use in alloc.results[0].uses)
    releases = [user for user in users if user.name in _RELEASES and not user.results]
    return releases[0] if len(releases) == 1 and releases[0].parent is alloc.parent else None


def _builder_at(op: Operation) -> Builder:
    return Builder(InsertPoint.before(op), location_of(op))


def _bytes(size: int) -> builtin.MemRefType[Any]:
    return builtin.MemRefType(builtin.i8, [size])


def _buffer_around(op: Operation, size: int) -> SSAValue:
    build = _builder_at(op)
    dialect, groups = ("gpu", [()] * 3) if _is_for_gpu(op) else ("memref", [()] * 2)
    buffer = build.value(f"{dialect}.alloc", type=_bytes(size), **segment_sizes(*groups))
    with build.at(InsertPoint.after(op)):
        build.op(f"{dialect}.dealloc", [buffer])
    return buffer


def _add_arena(function: Operation, size: int) -> SSAValue:
    body, properties = body_of(function), cast(Any, function.properties)
    arena = body.insert_arg(_bytes(size), len(body.args))
    set_name(arena, "arena")
    results = properties["function_type"].outputs.data
    properties["function_type"] = builtin.FunctionType.from_lists(body.arg_types, results)
    if "arg_attrs" in properties:
        attributes = [*properties["arg_attrs"], builtin.DictionaryAttr({})]
        properties["arg_attrs"] = builtin.ArrayAttr(attributes)
    function.attributes[ARENA] = builtin.UnitAttr()
    return arena


@dataclass(frozen=True)
class _Buffer:
    alloc: Operation
    size: int
    live: range
    """In the positions of `_spans`."""


@dataclass(frozen=True)
class _Layout:
    offsets: dict[Operation, int]
    size: int


def _lay_out(scope: Operation) -> _Layout:
    """Place the static buffers that one thread makes as it runs the scope's body."""
    for op in list(_serial_ops(scope)):
        if workers := workers_of(op):
            _slice_for_workers(op, workers)
    spans = _spans(scope)
    buffers = [buffer for op in spans if (buffer := _static_buffer(op, spans))]

    # Largest first, each in the lowest gap that it fits.
    placed: list[tuple[int, _Buffer]] = []
    for buffer in sorted(buffers, key=lambda each: -each.size):
        offset = 0
        for start, other in sorted(placed, key=lambda entry: entry[0]):
            together = buffer.live.start < other.live.stop and other.live.start < buffer.live.stop
            if together and start < offset + buffer.size:
                offset = max(offset, start + other.size)
        placed.append((offset, buffer))
    size = max((offset + buffer.size for offset, buffer in placed), default=0)
    return _Layout({buffer.alloc: offset for offset, buffer in placed}, size)


def _slice_for_workers(loop: Operation, workers: int) -> None:
    """A core's prefetcher runs a stride past the end of its slice. With no gap there, it would take
    lines from the core that is writing the next slice."""
    layout = _lay_out(loop)
    if not layout.offsets:
        return
    apart = layout.size + min(layout.size, _WIDEST_GAP)
    slab = _buffer_around(loop, (workers - 1) * apart + layout.size)
    build = Builder(InsertPoint.at_start(body_of(loop)), location_of(loop))
    base = build.value("arith.muli", body_of(loop).args[0], build.constant(apart))
    _carve(loop, layout, slab, lambda at, offset: at.value("arith.addi", base, at.constant(offset)))


def _carve(
    scope: Operation, layout: _Layout, source: SSAValue, shift: Callable[[Builder, int], SSAValue]
) -> None:
    """Replace the layout's buffers with views of the source."""
    releases = {_release(alloc) for alloc in layout.offsets}

    def view(alloc: Operation, build: Builder) -> Replacement:
        if alloc not in layout.offsets:
            return None
        start = shift(build, layout.offsets[alloc])
        return [build.value("memref.view", source, start, type=alloc.results[0].type)]

    erase = OpPattern(_RELEASES, lambda op, _: [] if op in releases else None)
    apply_patterns(scope, [OpPattern(_ALLOCATIONS, view), erase])


def _serial_ops(scope: Operation) -> Iterator[Operation]:
    for op in inner_ops(scope):
        yield op
        if op.regions and op.name != "scf.parallel":
            yield from _serial_ops(op)


def _spans(scope: Operation) -> dict[Operation, range]:
    """Positions in program order: each op's own, up to that of the last op inside it."""
    ops = list(_serial_ops(scope))
    spans: dict[Operation, range] = {}
    for position, op in reversed(list(enumerate(ops))):
        ends = (spans[inner].stop for inner in inner_ops(op) if inner in spans)
        spans[op] = range(position, max(ends, default=position + 1))
    return dict(reversed(spans.items()))


def _static_buffer(op: Operation, spans: dict[Operation, range]) -> _Buffer | None:
    if not _is_allocation(op) or op.operands or (release := _release(op)) is None:
        return None
    buffer = op.results[0]
    if not element_name(buffer) or not isinstance(cast(Any, buffer.type).layout, builtin.NoneAttr):
        return None
    size = prod(shape_of(buffer)) * numpy_type(element_name(buffer)).itemsize
    users = [use.operation for use in buffer.uses if use.operation is not release]
    if not users or any(map(_may_pass_on, users)):
        users = [op, release]
    # A use inside a loop keeps the buffer alive for the whole loop.
    beside = [next(o for o in (user, *ancestors(user)) if o.parent is op.parent) for user in users]
    live = range(min(spans[o].start for o in beside), max(spans[o].stop for o in beside))
    return _Buffer(op, -(-size // ALIGNMENT) * ALIGNMENT, live)


def _may_pass_on(user: Operation) -> bool:
    """Whether the op may give its memref operand another name, whose uses are not seen here."""
    arguments = (arg for region in user.regions for block in region.blocks for arg in block.args)
    return user.has_trait(IsTerminator) or any(map(is_memref, (*user.results, *arguments)))


def _hoist(alloc: Operation) -> None:
    """Move a dynamic buffer's life around the outermost serial loop that keeps its size."""
    around = takewhile(lambda op: op.name in ("scf.for", "scf.while", "scf.if"), ancestors(alloc))
    loops = [op for op in around if op.name != "scf.if" and _is_invariant(alloc.operands, op)]
    if not loops or (release := _release(alloc)) is None:
        return
    here, outside = _builder_at(alloc), Builder(InsertPoint.before(loops[-1]), location_of(alloc))
    copies: dict[SSAValue, SSAValue] = {}

    def recompute(value: SSAValue) -> SSAValue:
        owner = value.owner
        if value not in copies and isinstance(owner, Operation) and loops[-1].is_ancestor(owner):
            for operand in owner.operands:
                recompute(operand)
            outside.insert(clone(owner, copies))
        return copies.get(value, value)

    # The buffer's place might never be reached, so only there is a negative size an error.
    for size in alloc.operands:
        valid = here.value(
            "arith.cmpi", size, here.constant(0), type=builtin.i1, predicate=_AT_LEAST
        )
        here.op("cf.assert", [valid], properties={"msg": builtin.StringAttr("a size is negative")})
    alloc.operands = [
        outside.value("arith.maxsi", recompute(size), outside.constant(0))
        for size in alloc.operands
    ]
    alloc.detach()
    release.detach()
    outside.insert(alloc)
    with outside.at(InsertPoint.after(loops[-1])):
        outside.insert(release)


def _is_invariant(values: Sequence[SSAValue], loop: Operation) -> bool:
    """Whether the values come from outside the loop, through nothing but arithmetic."""
    pending, seen = list(values), set(values)
    while pending:
        owner = pending.pop().owner
        if not loop.is_ancestor(owner):
            continue
        if not (isinstance(owner, Operation) and owner.name.startswith("arith.")):
            return False
        pending += (operand for operand in owner.operands if operand not in seen)
        seen.update(owner.operands)
    return True


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Put static buffers in an arena, and hoist dynamic ones out of loops."""

    name = "plan-memory"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        plan_memory(op)
