"""A reduction whose terms a block's threads share: each folds its own, and the parts are joined.

Parts move by shuffles within a warp, and through shared memory between warps. A thread with no term
holds the identity, and a lane that the block does not have is never asked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from plait.dialects import gpu
from plait.dialects.shapes import INDEX
from plait.lowering.to_gpu.code import KernelCode
from plait.lowering.to_scf.lane_reductions import add_to_result
from plait.lowering.to_scf.memory import Place, allocate, read, write
from plait.lowering.to_scf.scope import Emit, Scope, Storage
from plait.lowering.to_scf.statements import Evaluator, guarded
from plait.nest.affine import Affine
from plait.nest.expr import index
from plait.nest.reductions import accumulating_in, combiners
from plait.nest.tree import Buffer, Loop, Stage, walk
from plait.targets.gpu import WARP, Triple


class Block(NamedTuple):
    ids: Sequence[Affine]
    sizes: Triple

    def number(self, axes: Iterable[int]) -> tuple[Affine, int]:
        """A thread's place among those that differ only along these axes, and their count."""
        number, count = Affine(0), 1
        for axis in sorted(axes):
            number, count = number + self.ids[axis] * count, count * self.sizes[axis]
        return number, count


def fold_across_threads(
    code: KernelCode,
    scope: Scope,
    loop: Loop,
    stage: Stage,
    block: Block,
    axes: Sequence[int],
    run: Callable[[Stage, Scope], None],
    first: Callable[[Scope, Emit], None],
) -> None:
    """`run` emits the loop around another stage, and `first` something for the joining thread."""
    joins, parts = combiners(stage) or [], _own_parts(code, scope, stage, run)
    group = _Group(code, block, axes)
    for part, join in zip(parts, joins):
        group.within_warps(part, join.op, scope)
    posted = [group.post(part, stage, scope) for part in parts] if group.spans_warps else []
    if posted:
        code.op("gpu.barrier")

    def finish(scope: Scope) -> None:
        for part, board, join in zip(parts, posted, joins):
            group.collect(part, board, join.op, scope)
        totals = [_load(code, part, (), scope) for part in parts]
        add_to_result(code, scope, stage, totals)

    first(scope, lambda leading: guarded(code, leading, _outer_guards(loop, stage, scope), finish))


def fold_across_lanes(
    code: KernelCode,
    scope: Scope,
    loop: Loop,
    stage: Stage,
    bits: Sequence[int],
    run: Callable[[Stage, Scope], None],
    tests: Sequence[Affine],
) -> None:
    """The lanes that differ only in these bits get the total. Those that meet `tests` use it."""
    totals = []
    for part, join in zip(_own_parts(code, scope, stage, run), combiners(stage) or ()):
        value, width = _load(code, part, (), scope), code.number(WARP, "i32")
        for bit in bits:
            other, _ = shuffled(code, "xor", value, bit, width)
            value = code.apply(join.op, (value, other), part.buffer.element)
        totals.append(value)
    tests = [*tests, *_outer_guards(loop, stage, scope)]
    guarded(code, scope, tests, lambda inside: add_to_result(code, inside, stage, totals))


def _own_parts(
    code: KernelCode, scope: Scope, stage: Stage, run: Callable[[Stage, Scope], None]
) -> list[Storage]:
    """Fold a thread's own terms, for each of the stage's results."""
    buffers = [Buffer(f"@part{n}", store.value.type, ()) for n, store in enumerate(stage.stores)]
    parts = [Storage(each, allocate(code, scope, each.element, (), True), ()) for each in buffers]
    for part, join in zip(parts, combiners(stage) or ()):
        _store(code, part, (), Evaluator(code, scope)(join.identity), scope)
    run(accumulating_in(stage, buffers, ()), reduce(Scope.holding, parts, scope))
    code.location = stage.location
    return parts


def _outer_guards(loop: Loop, stage: Stage, scope: Scope) -> list[Affine]:
    terms = {v for node, _ in walk([loop]) if isinstance(node, Loop) for v in node.variables}
    return [scope.resolve(guard) for guard in stage.guards if guard.variables.isdisjoint(terms)]


def shuffled(
    code: KernelCode, mode: str, value: SSAValue, distance: int, width: SSAValue
) -> tuple[SSAValue, SSAValue]:
    """Another lane's value, and whether there is such a lane."""
    sent = code.apply("arith.index_cast", [value], "i64") if value.type == INDEX else value
    operands, types = [sent, code.number(distance, "i32"), width], [sent.type, builtin.i1]
    properties = {"mode": gpu.enumerator("shuffle_mode", mode)}
    other, valid = code.op("gpu.shuffle", operands, types, properties).results
    return other if sent is value else code.apply("arith.index_cast", [other], "index"), valid


def _load(code: KernelCode, storage: Storage, at: Sequence[Affine], scope: Scope) -> SSAValue:
    return read(code, Place(storage, [index(i) for i in at], scope), Evaluator(code, scope))


def _store(
    code: KernelCode, storage: Storage, at: Sequence[Affine], value: SSAValue, scope: Scope
) -> None:
    write(code, Place(storage, [index(i) for i in at], scope), value, Evaluator(code, scope))


class _Group:
    """The threads that share one element's terms. A *run* of them is consecutive in the block."""

    def __init__(self, code: KernelCode, block: Block, axes: Sequence[int]) -> None:
        self.code, self.block = code, block
        gap = next((a for a in range(3) if a not in axes and block.sizes[a] > 1), 3)
        self.place, self.length = block.number(range(gap))
        """A thread's place in its run, and the run's length."""
        self.run, self.runs = block.number(range(gap, 3))
        self.apart = [(axis, prod(block.sizes[gap:axis])) for axis in axes if axis > gap]
        """The axes along which a group has further runs, and the distance between those."""
        self.thread, self.threads = block.number(range(3))
        straddles = self.threads > WARP and WARP % self.length != 0
        whole = self.length % WARP == 0
        self.pieces = 1 if not straddles else self.length // WARP + (0 if whole else 2)
        """How many warps may have a piece of one run."""
        self.spans_warps = straddles or any(block.sizes[axis] > 1 for axis, _ in self.apart)

    def within_warps(self, part: Storage, op: str, scope: Scope) -> None:
        """Leaves the total of each piece of a run with the piece's first thread."""
        code, element = self.code, part.buffer.element
        present = [Affine(WARP), self.threads - scope.resolve(self.thread // WARP) * WARP]
        width = code.extreme("minsi", scope.facts.tightest(present, False), scope)
        width = code.apply("arith.index_cast", [width], "i32")
        is_aligned = self.length % WARP == 0 or WARP % self.length == 0
        value, distance = _load(code, part, (), scope), 1
        while distance < min(self.length, WARP):
            other, valid = shuffled(code, "down", value, distance, width)
            joined = code.apply(op, (value, other), element)
            if not is_aligned:
                in_run = code.holds(self.length - 1 - distance - self.place, scope)
                choice = code.both([valid, in_run]), joined, value
                joined = code.apply("arith.select", choice, element)
            value, distance = joined, 2 * distance
        _store(code, part, (), value, scope)

    def post(self, part: Storage, stage: Stage, scope: Scope) -> Storage:
        """Put each piece's total in shared memory, in a row for each run."""
        code, element = self.code, part.buffer.element
        shape = (Affine(self.runs), Affine(self.pieces))
        key, size = (stage, part.buffer.name), self.runs * self.pieces
        memory = code.shared(key, f"{stage.name}_parts", element, size)
        board = Storage(Buffer(f"{part.buffer.name}/all", element, shape), memory, shape)
        piece = scope.resolve(self.thread // WARP - self.run * self.length // WARP)

        def put(scope: Scope) -> None:
            _store(code, board, (self.run, piece), _load(code, part, (), scope), scope)

        guarded(code, scope, [-self.place], put)
        if self.pieces > 1:
            guarded(code, scope, [self.place - 1, scope.resolve(-(self.thread % WARP))], put)
        return board

    def collect(self, part: Storage, board: Storage, op: str, scope: Scope) -> None:
        """The group's first thread adds the other pieces to its own."""
        code, runs = self.code, [self.run]
        for axis, distance in self.apart:
            runs = [run + n * distance for n in range(self.block.sizes[axis]) for run in runs]

        def add(at: Sequence[Affine], scope: Scope) -> None:
            operands = _load(code, part, (), scope), _load(code, board, at, scope)
            _store(code, part, (), code.apply(op, operands, part.buffer.element), scope)

        for position, run in enumerate(runs):
            start = run * self.length
            last = scope.resolve((start + (self.length - 1)) // WARP - start // WARP)
            for piece in range(0 if position else 1, self.pieces):
                at = (run, Affine(piece))
                guarded(code, scope, [last - piece], lambda inside, at=at: add(at, inside))
