"""The threads of a block fill a shared cache, in pieces of up to 16 bytes.

A piece that is whole, contiguous and aligned in global memory is one `cp.async`. Where that cannot
be proved it is tested, and the other pieces go through registers, an element at a time. The cache
has zeros where its source has ended.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from plait.dialects.scalars import numpy_type
from plait.lowering.to_gpu.code import UNROLLED_TURNS
from plait.lowering.to_gpu.threads import ThreadNests
from plait.lowering.to_gpu.tiles import PlacedTile
from plait.lowering.to_scf.memory import Place, split_by_lane, write
from plait.lowering.to_scf.scope import LANE, Scope, at_lane, up_to
from plait.lowering.to_scf.statements import Evaluator, guarded
from plait.nest.affine import Affine
from plait.nest.copies import Copy
from plait.nest.expr import Expr, conjuncts, constant, postorder
from plait.nest.folding import zero_unless
from plait.nest.projection import Bounds
from plait.targets.gpu import VECTOR_BYTES

COMMIT = "cp.async.commit_group;"
PROXY_FENCE = "fence.proxy.async.shared::cta;"
"""Makes a thread's writes visible to wgmma, which a barrier alone does not."""

_FEWEST_BYTES = 4
"""The smallest piece that `cp.async` moves."""


def wait_for_copies(pending: int) -> str:
    return f"cp.async.wait_group {pending};"


def is_asynchronous(nests: ThreadNests) -> bool:
    return nests.card.has("sm_80")


def fill_at_once(nests: ThreadNests, copy: Copy, scope: Scope) -> None:
    """A tile that is not loaded ahead. The barrier before its readers does the rest."""
    Filling(nests, copy).emit(scope)
    if is_asynchronous(nests):
        nests.code.ptx(COMMIT)
        nests.code.ptx(wait_for_copies(0))
    if nests.launch.work.tiles[copy.alloc.buffer].has_descriptors:
        nests.code.ptx(PROXY_FENCE)


def _is_aligned(offset: Expr, lanes: int) -> bool:
    return lanes == 1 or bool(offset.affine and (offset.affine % lanes).value == 0)


def _padded_load(value: Expr) -> tuple[Expr, list[Affine]] | None:
    """The load that a value is, and the constraints outside of which it is zero instead."""
    if value.op != "if":
        return (value, []) if value.op == "load" else None
    condition, *sides = value.args
    for truth, joiner, (load, zero) in ((True, "andi", sides), (False, "ori", sides[::-1])):
        is_affine = all(e.op in ("holds", f"arith.{joiner}") for e in postorder([condition]))
        if is_affine and load.op == "load" and zero is constant(0, value.type):
            return load, conjuncts(condition, truth)
    return None


class Filling:
    def __init__(self, nests: ThreadNests, copy: Copy) -> None:
        self._nests, self._code, self._copy = nests, nests.code, copy
        self._name = name = copy.alloc.buffer
        self._tile, self._element = (
            nests.launch.work.tiles.get(name),
            nests.program.buffers[name].element,
        )
        self._bytes = numpy_type(self._element).itemsize
        self._lanes = VECTOR_BYTES // self._bytes

    def emit(self, scope: Scope) -> None:
        """The copies are left uncommitted."""
        code, nests = self._code, self._nests
        code.location = self._copy.stage.location
        while self._lanes > 1 and not (self._tile or self._has_whole_pieces(scope)):
            self._lanes //= 2
        (own, size), count = nests.threads.number(range(3)), prod(n for _, n, _ in self._digits())
        turn, turns = f"{self._name}/turn", -(-count // size)

        def take(turn: Affine, scope: Scope) -> None:
            number = turn * size + own
            guarded(code, scope, [count - 1 - number], partial(self._piece, number))

        if turns > UNROLLED_TURNS:
            nests.serial(turn, up_to(turns), scope, partial(take, Affine.of(turn)))
            return
        # Unrolled here, the turns' addresses are plainly one register and a constant.
        for each in range(turns):
            take(Affine(each), scope)

    def _digits(self) -> list[tuple[int, int, int]]:
        """For each digit of a piece's number, the fastest last: its dimension, count and step."""
        if tile := self._tile:
            *outer, columns = tile.order
            rows = [(dimension, tile.extents[dimension], 1) for dimension in outer]
            pieces = columns, tile.width // self._lanes, self._lanes
            return [(columns, tile.panels, tile.width), *rows, pieces]
        *outer, last = (size.constant for size in self._copy.alloc.extents or ())
        rows = [(dimension, size, 1) for dimension, size in enumerate(outer)]
        return [*rows, (len(outer), last // self._lanes, self._lanes)]

    def _entered(self, scope: Scope, number: Affine | None = None) -> Scope:
        """With the copy's variables at the element `LANE` of the piece of this number, or of any.
        Each digit is a variable and a constant, so that whatever it is, the alignment shows."""
        indices, digits = [Affine(0)] * len(self._copy.variables), self._digits()
        scope = scope.nested()
        for position, (dimension, count, step) in reversed([*enumerate(digits)]):
            name, shift, ends = f"{self._name}/{position}", 0, (0, count)
            if number is not None:
                digit, number = scope.resolve(number % count), scope.resolve(number // count)
                shift, digit = digit.constant, digit - digit.constant
                scope.values[Affine.of(name)] = self._code.affine(digit, scope)
                least, most = scope.facts.minimum(digit), scope.facts.maximum(digit)
                ends = int(max(least, -shift)), int(min(most + 1, count - shift))
            if ends[1] - ends[0] > 1:
                scope = scope.counting(name, Bounds((Affine(ends[0]),), (Affine(ends[1]),)))
                indices[dimension] += (Affine.of(name) + shift) * step
            else:
                indices[dimension] += (ends[0] + shift) * step
        if self._lanes > 1:
            scope = scope.counting(LANE, up_to(self._lanes))
            indices[digits[-1][0]] += Affine.of(LANE)
        for variable, index in zip(self._copy.variables, indices):
            scope = scope.defining(variable, index)
        return scope

    def _has_whole_pieces(self, scope: Scope) -> bool:
        """Whether pieces of this size are aligned runs of the cache. Where `cp.async` could move
        single elements, they must also be such runs of the source, to need no test."""
        assert self._copy.alloc.extents
        if self._copy.alloc.extents[-1].constant % self._lanes:
            return False
        split, source = self._run(inside := self._entered(scope)), self._source(inside)
        if source and self._bytes >= _FEWEST_BYTES and not self._is_direct(*source[1:]):
            return False
        return bool(split and split[1] == 1 and _is_aligned(split[0], self._lanes))

    def _is_direct(self, first: Expr, tests: Sequence[Affine]) -> bool:
        """Whether each piece is aligned, and wholly inside the source or outside it."""
        is_whole = at_lane(tests, 0) == at_lane(tests, self._lanes - 1)
        return is_whole and _is_aligned(first, self._lanes)

    def _run(self, scope: Scope) -> tuple[Expr, int] | None:
        """Where a piece starts in a cache that is not a tile, and the step between its elements."""
        [store] = scope.specialised(self._copy.stage).stores
        return split_by_lane(Place(scope.storage[self._name], store.indices, scope).offset(), scope)

    def _piece(self, number: Affine, scope: Scope) -> None:
        code, inside = self._code, self._entered(scope, number)
        if (source := self._source(inside)) is None:
            self._through_registers(inside)
            return
        memory, first, tests = source
        if self._is_direct(first, tests):
            self._directly(memory, first, at_lane(tests, 0), inside)
            return
        ends = dict.fromkeys([*at_lane(tests, 0), *at_lane(tests, self._lanes - 1)])
        checks = [code.holds(test, inside) for test in ends]
        low = Evaluator(code, inside)(first), code.number(self._lanes - 1)
        low = code.apply("arith.andi", low, "index"), code.number(0)
        code.branch(
            code.both([*checks, code.apply("arith.cmpi", low, "i1", "eq")]),
            partial(self._directly, memory, first, [], inside.nested()),
            partial(self._through_registers, inside.nested()),
        )

    def _source(self, scope: Scope) -> tuple[SSAValue, Expr, list[Affine]] | None:
        """The global memory in which a piece is contiguous, its first cell, and the constraints on
        the elements that come from there."""
        if not is_asynchronous(self._nests) or self._lanes * self._bytes < _FEWEST_BYTES:
            return None
        if (found := _padded_load(scope.specialised(self._copy.stage).stores[0].value)) is None:
            return None
        load, storage = found[0], scope.storage[found[0].attribute]
        tests = scope.open([*found[1], *map(scope.resolve, self._copy.edges)])
        if tests is None or storage.memory not in self._code.foreign:
            return None
        if any(i.affine is None for i in load.args) or not all(t.is_linear_in(LANE) for t in tests):
            return None
        split = split_by_lane(Place(storage, load.args, scope).offset(), scope)
        is_contiguous = split and (split[1] == 1 or self._lanes == 1)
        return (storage.memory, split[0], tests) if split and is_contiguous else None

    def _cell(self, scope: Scope) -> SSAValue:
        if self._tile is None:
            run = self._run(scope)
            assert run
            return Evaluator(self._code, scope)(run[0])
        indices = [scope.known[name].without(LANE) for name in self._copy.variables]
        return PlacedTile(self._code, self._tile, scope.storage[self._name]).cell(indices, scope)

    def _directly(
        self, memory: SSAValue, first: Expr, tests: Sequence[Affine], scope: Scope
    ) -> None:
        """A piece that fails a test is not read, and becomes zeros."""
        code, size = self._code, self._lanes * self._bytes
        wanted = code.number(size, "i32")
        if tests:
            inside = code.both([code.holds(test, scope) for test in tests])
            wanted = code.apply("arith.select", (inside, wanted, code.number(0, "i32")), "i32")
        destination = code.address(scope.storage[self._name].memory, self._cell(scope))
        source = code.address(memory, Evaluator(code, scope)(first))
        level = "cg" if size == VECTOR_BYTES else "ca"
        text = f"cp.async.{level}.shared.global [{{$r0}}], [{{$r1}}], {size}, {{$r2}};"
        code.ptx(text, [destination, source, wanted])

    def _through_registers(self, scope: Scope) -> None:
        code, copy = self._code, self._copy
        elements = [scope.nested().assuming(_at(lane)) for lane in range(self._lanes)]

        def value_in(each: Scope) -> SSAValue:
            tests = each.open(map(each.resolve, copy.edges))
            value = each.specialised(copy.stage).stores[0].value
            return Evaluator(code, each)(zero_unless(tests, value))

        if self._tile is None:
            for each in elements:
                [store] = each.specialised(copy.stage).stores
                place = Place(each.storage[self._name], store.indices, each)
                write(code, place, value_in(each), Evaluator(code, each))
            return
        piece = code.vector([*map(value_in, elements)])
        operands = [piece, scope.storage[self._name].memory, self._cell(scope)]
        code.op("vector.store", operands, (), {"alignment": builtin.IntegerAttr(VECTOR_BYTES, 64)})


def _at(lane: int) -> list[Affine]:
    return [Affine.of(LANE) - lane, lane - Affine.of(LANE)]
