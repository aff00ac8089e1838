"""Emits the tree's loops, branches and allocations as scf and memref ops.

Inside a vector loop all lanes run in step: inner loops are shared, and a condition that differs
between lanes switches some of them off.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, cast

from xdsl.ir import Block, SSAValue

from plait.dialects.base import segment_sizes
from plait.dialects.shapes import INDEX
from plait.dialects.structure import producer
from plait.lowering.to_scf.code import Code, width_of
from plait.lowering.to_scf.digits import in_digits
from plait.lowering.to_scf.lane_reductions import CHAINS, folds_across_lanes, reduce_across_lanes
from plait.lowering.to_scf.memory import Place, allocate, write
from plait.lowering.to_scf.partition import peeled_parts, steady_lanes, steady_state, tested_atoms
from plait.lowering.to_scf.prefetches import emit_prefetches
from plait.lowering.to_scf.reloads import hoist_reloads
from plait.lowering.to_scf.scope import LANE, Emit, Lanes, Scope, Storage, up_to
from plait.lowering.to_scf.statements import Evaluator, emit_stage, guarded, narrowed
from plait.lowering.to_scf.streams import advance
from plait.lowering.to_scf.transposes import with_transposed_loads
from plait.nest.affine import Affine, between, negation
from plait.nest.expr import load
from plait.nest.projection import Bounds, range_of
from plait.nest.storage import storage_shape
from plait.nest.tree import Alloc, Body, Case, If, Let, Loop, Node, Program, Stage, While, walk
from plait.targets import CpuTarget, Target
from plait.targets.cpu import WIDEST_VECTOR

_MOST_DETOURS = 2
"""Past this many choices of the general version, a body is not versioned again."""

_VERSIONED_STRIPS = 4
"""From this many vectors in a row, those clear of its padded ends get code with no masks."""


def _power_of_two(count: int) -> int:
    """The least that is not below the count."""
    return 1 << max(count - 1, 0).bit_length()


def strip_width(trips: int | None, usual: int) -> int:
    """The lanes of a vector loop of up to so many trips. A short one is a single vector."""
    if trips is not None and trips <= max(WIDEST_VECTOR, usual):
        return _power_of_two(trips)
    return usual


def row_padding(shape: Sequence[Affine], body: Body, target: Target) -> int:
    """The cells after each row of a buffer that let the body's vectors fit whole."""
    row = shape[-1].value if shape else None
    if row and any(isinstance(node, Loop) and node.kind == "vector" for node, _ in walk(body)):
        return -row % min(_power_of_two(row), target.lanes("f32"))
    return 0


class Numbering(NamedTuple):
    """The trips of several variables together, counted from 0."""

    total: SSAValue
    enter: Callable[[SSAValue], Scope]
    """Defines the variables for the trip of a number."""


class Nests:
    def __init__(self, code: Code, program: Program, target: Target) -> None:
        self.code, self.program, self.target = code, program, target
        code.location = code.location or program.location
        code.cpu = target if isinstance(target, CpuTarget) else None

    def body(self, body: Body, scope: Scope) -> None:
        """A body may be emitted again beside itself, with other values for its symbols."""
        self.sequence(body, scope.nested(), may_stack=True)

    def sequence(self, body: Body, scope: Scope, may_stack: bool = False) -> Scope:
        """Each buffer is allocated just before its first use, and freed just after its last."""
        pending: dict[str, Alloc] = {}
        last = {name: node for node in body for name in node.reads | node.writes}
        tested = self.tested_in(body)
        freed: dict[Node, list[SSAValue]] = {}
        for node in body:
            if isinstance(node, Alloc):
                pending[node.buffer] = node
                continue
            for name in sorted(pending.keys() & (node.reads | node.writes)):
                storage = self.allocation(pending.pop(name), scope, body, may_stack)
                scope = scope.holding(storage)
                if name in tested:
                    self.clear(storage, scope)
                on_heap = producer(storage.memory, "memref.alloc", "gpu.alloc")
                if on_heap and storage.buffer.role == "temporary":
                    freed.setdefault(last[name], []).append(storage.memory)
            self.node(node, scope)
            for memory in freed.pop(node, ()):
                self.code.release(memory)
        return scope

    @staticmethod
    def tested_in(body: Body) -> set[str]:
        deciding = (node for node in body if isinstance(node, Let | If | While))
        return {node.source if isinstance(node, Let) else node.flag for node in deciding}

    def clear(self, storage: Storage, scope: Scope) -> None:
        """In a trip that its stage skips, a branch or a size still needs some value."""
        zero = self.code.number(0, storage.buffer.element)
        write(self.code, Place(storage, (), scope), zero, Evaluator(self.code, scope))

    def allocation(
        self, alloc: Alloc, scope: Scope, body: Body = (), may_stack: bool = False
    ) -> Storage:
        buffer = self.program.buffers[alloc.buffer]
        shape = tuple(map(scope.resolve, storage_shape(buffer, alloc)))
        lanes = scope.lanes.width if scope.lanes else 1
        padding = row_padding(shape, body, self.target) if may_stack and not scope.lanes else 0
        cells = [*shape[:-1], *(extent + padding for extent in shape[-1:]), Affine(lanes)]
        memory = allocate(self.code, scope, buffer.element, cells, may_stack)
        mask = scope.lanes.mask if scope.lanes else None
        return Storage(buffer, memory, shape, alloc.origin, alloc.folds, padding, lanes, mask)

    def node(self, node: Node, scope: Scope) -> None:
        code = self.code
        code.location = next(
            (s.location for s in reversed(node.stages) if s.location), code.location
        )
        match node:
            case Stage():
                emit_stage(code, scope, node, self.program.numerics == "relaxed")
            case Let():
                value = self.scalar(node.source, scope)
                if value.type != INDEX:
                    value = code.apply("arith.index_cast", [value], "index")
                scope.values[Affine.of(node.symbol)] = value
            case If():
                self._branch(node, scope)
            case Case():
                self.either(node.conditions, node.then, node.otherwise, scope, self.versioned)
            case While():
                head, body, inside = Block(), Block(), scope.defining(node.variable, Affine(0))
                with code.at(head):
                    self.body(node.head, inside)
                    code.op("scf.condition", [self.proceeds(node, inside.nested())])
                with code.at(body):
                    self.body(node.body, inside)
                    code.op("scf.yield")
                code.op("scf.while", blocks=[head, body])
            case Loop() if any(node.peeled):
                for part in peeled_parts(node, scope):
                    self.node(part, scope)
            case Loop(kind="parallel"):
                self.parallel(node, scope)
            case Loop():
                self.ranges(node, 0, scope)

    def scalar(self, name: str, scope: Scope) -> SSAValue:
        return Evaluator(self.code, scope)(load(name, (), self.program.buffers[name].element))

    def proceeds(self, loop: While, scope: Scope) -> SSAValue:
        return self.scalar(loop.flag, scope)

    def _branch(self, node: If, scope: Scope) -> None:
        code, flag = self.code, self.scalar(node.flag, scope)

        if scope.lanes is None or not width_of(flag):
            otherwise = partial(self.body, node.otherwise, scope) if node.otherwise else None
            code.branch(flag, partial(self.body, node.then, scope), otherwise)
            return
        for body, mask in ((node.then, flag), (node.otherwise, code.negated(flag))):
            self.body(body, replace(scope, lanes=narrowed(code, scope.lanes, mask, None)))

    def versioned(self, body: Body, scope: Scope, variables: Iterable[str] | None = None) -> None:
        """Emit a body apart for its steady state, as far as that depends on these variables."""
        may_depend = variables is None or not tested_atoms(body).isdisjoint(variables)
        tests = steady_state(body, scope) if may_depend and scope.detours < _MOST_DETOURS else []
        tests = [test for test in tests if self.may_version_on(test)]
        tests = [t for t in tests if variables is None or not t.variables.isdisjoint(variables)]
        self.either(tests, body, body, scope, self.body)

    def may_version_on(self, test: Affine) -> bool:
        return LANE not in test.variables

    def either(
        self,
        tests: Sequence[Affine],
        then: Body,
        otherwise: Body,
        scope: Scope,
        emit: Callable[[Body, Scope], None],
    ) -> None:
        if not tests:
            emit(then, scope)
            return
        general = scope.nested().assuming([negation(tests[0])] if len(tests) == 1 else [])
        self.code.branch(
            self.code.both([self.code.holds(test, scope) for test in tests]),
            partial(emit, then, scope.nested().assuming(tests)),
            partial(emit, otherwise, replace(general, detours=scope.detours + 1)),
        )

    def trip(self, loop: Loop, scope: Scope) -> None:
        if loop.kind == "parallel" or loop.is_bound:
            scope = scope.but(concurrent=scope.concurrent.union(loop.variables))
        advance(self.code, scope, loop.variables[-1])
        scope = emit_prefetches(self.code, scope, loop, self.serial, self.target)
        if loop.kind == "unroll":
            self.body(loop.body, scope)
        else:
            self.versioned(loop.body, *in_digits(self.code, scope, loop))

    def ranges(self, loop: Loop, depth: int, scope: Scope) -> None:
        if depth == len(loop.ranges):
            self.trip(loop, scope)
            return
        variable, bounds = loop.ranges[depth].variable, scope.bounds(loop.ranges[depth])
        inner = partial(self.ranges, loop, depth + 1)
        span = bounds.span(scope.facts)
        if span and span[1] <= 1:
            guarded(
                self.code, scope.defining(variable, span[0]), bounds.constraints(span[0]), inner
            )
        elif loop.kind == "vector" and depth == len(loop.ranges) - 1:
            self._vector(loop, variable, bounds, scope)
        elif span and loop.kind == "unroll" and _is_unrolled_here(loop, span[1], scope):
            for value in (span[0] + trip for trip in range(span[1])):
                inside = scope.nested().defining(variable, value)
                guarded(self.code, inside, bounds.constraints(value), inner)
        elif span and loop.kind == "unroll":
            self._counted(loop, variable, bounds, span, scope, inner)
        elif any(LANE in bound.variables for side in bounds for bound in side):
            self._ragged(loop, variable, bounds, scope, inner)
        else:
            self.serial(variable, bounds, scope, inner)

    def serial(
        self, variable: str, bounds: Bounds, scope: Scope, inner: Emit, unroll: bool = False
    ) -> None:
        start = self.code.extreme("maxsi", bounds.starts, scope)
        with self.code.loop(
            start, self.code.extreme("minsi", bounds.ends, scope), unroll
        ) as counter:
            inside = scope.nested().counting(variable, bounds)
            inside.values[Affine.of(variable)] = counter
            inner(inside)

    def _counted(
        self,
        loop: Loop,
        variable: str,
        bounds: Bounds,
        span: tuple[Affine, int],
        scope: Scope,
        inner: Emit,
    ) -> None:
        """A loop of a constant number of trips from some start, which skips those out of bounds."""
        code, (start, count), counter = self.code, span, f"{variable}/trip"
        value = start + Affine.of(counter)
        inside = scope.nested().counting(counter, up_to(count))
        inside = inside.defining(variable, value)
        if unroll := loop.kind == "unroll":
            inside = inside.but(unrolled=inside.unrolled | {counter})
        if unroll and len(loop.ranges) == 1 and inside.open(bounds.constraints(value)) == []:
            inside = with_transposed_loads(code, scope, inside, loop, counter, count, self.target)
        with code.loop(code.number(0), code.number(count), unroll) as trip:
            inside.values[Affine.of(counter)] = trip
            guarded(code, inside, bounds.constraints(value), inner)
        if unroll:
            written = [scope.storage[name].memory for name in loop.writes if name in scope.storage]
            hoist_reloads(cast(Block, trip.owner), [*map(code.local, written)])

    def _ragged(self, loop: Loop, variable: str, bounds: Bounds, scope: Scope, inner: Emit) -> None:
        """A loop whose bounds differ between lanes."""
        assert scope.lanes is not None
        span, value = bounds.span(scope.facts), Affine.of(variable)
        if span and LANE in span[0].variables:
            self._counted(loop, variable, bounds, span, scope, inner)
            return
        tests = bounds.constraints(value)
        every_lane = between(0, Affine.of(LANE), scope.lanes.width)
        widest = range_of(value, [*tests, *every_lane], [variable, LANE])
        self.serial(
            variable, widest, scope, lambda inside: guarded(self.code, inside, tests, inner)
        )

    def parallel(self, loop: Loop, scope: Scope) -> None:
        code, counted, tests = self.code, [], []
        for range in loop.ranges:
            bounds = scope.bounds(range)
            span = bounds.span(scope.facts)
            if span and span[1] <= 1:
                scope = scope.defining(range.variable, span[0])
                tests += bounds.constraints(span[0])
            else:
                counted.append((range.variable, bounds))
        if counted:
            guarded(code, scope, tests, partial(self._distributed, loop, counted))
        else:
            guarded(code, scope, tests, partial(self.trip, loop))

    def _distributed(self, loop: Loop, ranges: Sequence[tuple[str, Bounds]], scope: Scope) -> None:
        code, numbering = self.code, self.numbering(ranges, scope)
        limits, block = [code.number(0), numbering.total, code.number(1)], Block(arg_types=[INDEX])
        code.op("scf.parallel", limits, properties=segment_sizes([0], [0], [0], []), blocks=[block])
        with code.at(block):
            self.trip(loop, numbering.enter(block.args[0]))
            code.op("scf.reduce")

    def numbering(self, ranges: Sequence[tuple[str, Bounds]], scope: Scope) -> Numbering:
        code = self.code

        def arith(name: str, a: SSAValue, b: SSAValue) -> SSAValue:
            return code.apply(f"arith.{name}", (a, b), "index")

        starts, counts = [], []
        for _, bounds in ranges:
            starts.append(code.extreme("maxsi", bounds.starts, scope))
            if len(bounds.starts) == 1:
                lengths = [end - bounds.starts[0] for end in bounds.ends]
                count = code.extreme("minsi", lengths, scope)
            else:
                count = arith("subi", code.extreme("minsi", bounds.ends, scope), starts[-1])
            counts.append(
                count if _is_positive(bounds, scope) else arith("maxsi", count, code.number(0))
            )

        def enter(rest: SSAValue) -> Scope:
            inside = scope.nested()
            for position in reversed(range(len(ranges))):
                own = arith("remui", rest, counts[position]) if position else rest
                rest = arith("divui", rest, counts[position]) if position else rest
                inside.values[Affine.of(ranges[position][0])] = arith("addi", starts[position], own)
            for variable, bounds in ranges:
                inside = inside.counting(variable, bounds)
            return inside

        return Numbering(reduce(partial(arith, "muli"), counts or [code.number(1)]), enter)

    def _vector(self, loop: Loop, variable: str, bounds: Bounds, scope: Scope) -> None:
        span = bounds.span(scope.facts)
        folded = folds_across_lanes(loop, variable, self.program)
        usual = self.target.lanes("f32")
        if folded:
            usual = CHAINS * self.target.lanes(folded.stores[0].value.type)
        width = strip_width(span and span[1], usual)
        if folded:
            strips = partial(self._strips, variable, bounds, width)
            reduce_across_lanes(self.code, scope, folded, variable, width, strips)
        else:
            self._strips(variable, bounds, width, loop.body, scope)

    def _strips(self, variable: str, bounds: Bounds, width: int, body: Body, scope: Scope) -> None:
        """Whole vectors in a loop, and then what is left with some lanes off."""

        def vector(first: Affine, scope: Scope) -> None:
            def lanes_on(scope: Scope) -> None:
                value = first + Affine.of(LANE)
                inside = scope.nested().counting(LANE, up_to(width))
                inside = inside.defining(variable, value).but(lanes=Lanes(width))
                guarded(
                    self.code,
                    inside,
                    bounds.constraints(value),
                    partial(self.body, body),
                    some=True,
                )

            advance(self.code, scope, variable, width)
            lows, highs = [*bounds.starts, first], [*bounds.ends, first + width]
            guarded(self.code, scope, [high - low - 1 for low in lows for high in highs], lanes_on)

        span = bounds.span(scope.facts)
        if span and span[1] <= width:
            vector(span[0], scope)
            return
        start, counter = span[0] if span else bounds.starts[0], f"{variable}/strip"
        whole = [scope.resolve((end - start) // width) for end in bounds.ends]
        strips = Bounds((Affine(0),), tuple(whole)).tightened(scope.facts)
        first, cpu = start + Affine.of(counter) * width, self.code.cpu
        is_long = span is None or span[1] >= _VERSIONED_STRIPS * width
        is_versioned = cpu and not cpu.has_masks and is_long and not scope.detours

        def strip(scope: Scope) -> None:
            tests = steady_lanes(body, scope, variable, first, width) if is_versioned else []
            tests = [test for test in tests if counter in test.variables]
            self.either(tests, body, body, scope, lambda _, scope: vector(first, scope))

        self.serial(counter, strips, scope, strip)
        if len(strips.ends) == 1:
            last = start + strips.ends[0] * width
            guarded(self.code, scope, strips.ends, partial(vector, last))
        else:
            scope = scope.nested().counting(counter, Bounds((), tuple(e + 1 for e in strips.ends)))
            scope.values[Affine.of(counter)] = self.code.extreme("minsi", strips.ends, scope)
            guarded(self.code, scope, [Affine.of(counter)], partial(vector, first))


def _is_unrolled_here(loop: Loop, trips: int, scope: Scope) -> bool:
    """A parallel loop may fail, and with that way out LLVM cannot count the trips around it."""
    inner = (node for node, _ in walk(loop.body) if isinstance(node, Loop))
    return any(each.kind == "parallel" for each in inner) or _shares_rings(loop, trips, scope)


def _shares_rings(loop: Loop, trips: int, scope: Scope) -> bool:
    """Whether a few trips read folded storage. Such a loop is unrolled here: LLVM would not see
    through the remainders, and would load and compute again what the trips share."""
    stored = (scope.storage.get(name) for name in loop.reads)
    is_short = trips <= 4 and all(isinstance(node, Stage) for node in loop.body)
    return is_short and bool(scope.lanes) and any(each and each.folds for each in stored)


def _is_positive(bounds: Bounds, scope: Scope) -> bool:
    return all(scope.facts.proves(end - start) for start in bounds.starts for end in bounds.ends)
