"""Shares the iterations of each outermost `scf.parallel` among a fixed number of workers.

    scf.parallel (%i) { body }   ->   scf.parallel (%worker) {
                                        for each range, starting with the worker's own:
                                          while a chunk can be claimed from the range's counter:
                                            scf.for %i in the chunk { body }

A worker so meets the same data from call to call, and then helps whoever is behind.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from plait.dialects.base import segment_sizes, set_name, unsupported
from plait.dialects.builder import Builder
from plait.dialects.shapes import INDEX
from plait.dialects.structure import ancestors, body_of, constant_integer, terminator
from plait.lowering.markers import WORKERS, workers_of
from plait.support.errors import VerifyError
from plait.targets import host
from plait.transforms.patterns import OpPattern, Replacement, apply_patterns

# More chunks even out the finish; each costs an atomic addition.
_CHUNKS_PER_WORKER = 16
# In words. Counters 128 bytes apart share neither a cache line nor a prefetched pair of lines.
_COUNTER_SPACING = 16

_ATOMIC_ADD, _LESS = (builtin.IntegerAttr(case, builtin.i64) for case in (1, 2))


def distribute_parallel(module: Operation, threads: int) -> None:
    if threads < 1:
        raise VerifyError(f"the number of threads must be at least 1, not {threads}")
    apply_patterns(module, [OpPattern({"scf.parallel"}, partial(_distribute, threads))])


def _distribute(threads: int, loop: Operation, build: Builder) -> Replacement:
    if workers_of(loop):
        return None
    if len(loop.operands) != 3 or loop.results:
        raise unsupported(loop, "it must have one dimension and no reductions")
    lower, upper, step = loop.operands
    known = _static_trips(loop)
    workers = threads if known is None else min(threads, known)
    if workers <= 1 or any(outer.name == "scf.parallel" for outer in ancestors(loop)):
        _run_body(build, loop, lower, upper)
        return []

    def run(first: SSAValue, end: SSAValue) -> None:
        bounds = [
            _arith(build, "addi", lower, _arith(build, "muli", n, step)) for n in (first, end)
        ]
        _run_body(build, loop, *bounds)

    if known == workers:
        with _workers(build, build.constant(workers), workers) as worker:
            run(worker, _arith(build, "addi", worker, 1))
        return []

    if known is None:
        extent = _arith(build, "maxsi", _arith(build, "subi", upper, lower), 0)
        trips = _arith(build, "ceildivsi", extent, step)
        count = _arith(build, "minsi", trips, workers)
    else:
        trips, count = build.constant(known), build.constant(workers)
    chunk = _arith(build, "maxsi", _arith(build, "divui", trips, workers * _CHUNKS_PER_WORKER), 1)
    counters_type = builtin.MemRefType(builtin.i64, [workers * _COUNTER_SPACING])
    counters = build.value("memref.alloca", type=counters_type, **segment_sizes((), ()))
    set_name(counters, "counters")

    def start_of(owner: SSAValue) -> SSAValue:
        return _arith(build, "divui", _arith(build, "muli", owner, trips), count)

    with _count_to(build, count) as owner:
        slot = _arith(build, "muli", owner, _COUNTER_SPACING)
        build.op("memref.store", [_cast(build, start_of(owner), builtin.i64), counters, slot])
    with _workers(build, count, workers) as worker, _count_to(build, count) as turn:
        owner = _arith(build, "remui", _arith(build, "addi", worker, turn), count)
        end = start_of(_arith(build, "addi", owner, 1))
        slot = _arith(build, "muli", owner, _COUNTER_SPACING)
        with _claims(build, counters, slot, chunk, end) as first:
            run(first, _arith(build, "minsi", _arith(build, "addi", first, chunk), end))
    return []


def _static_trips(loop: Operation) -> int | None:
    lower, upper, step = map(constant_integer, loop.operands)
    if lower is None or upper is None or not step:
        return None
    return len(range(lower, upper, step))


def _arith(build: Builder, name: str, a: SSAValue, b: SSAValue | int) -> SSAValue:
    return build.value(f"arith.{name}", a, build.constant(b) if isinstance(b, int) else b)


def _cast(build: Builder, value: SSAValue, type_: Attribute) -> SSAValue:
    """Upstream has no atomics on indices, so the counters are i64."""
    return build.value("arith.index_cast", value, type=type_)


def _run_body(build: Builder, loop: Operation, lower: SSAValue, upper: SSAValue) -> None:
    """Move the parallel loop's body into a serial loop over these bounds."""
    body = loop.regions[0].detach_block(body_of(loop))
    body.erase_op(terminator(body))
    build.op("scf.for", [lower, upper, loop.operands[2]], blocks=[body])
    with build.at(body):
        build.op("scf.yield")


@contextmanager
def _inside(build: Builder, block: Block, end: str) -> Iterator[SSAValue]:
    with build.at(block):
        yield block.args[0]
        build.op(end)


@contextmanager
def _count_to(build: Builder, count: SSAValue) -> Iterator[SSAValue]:
    body = Block(arg_types=[INDEX])
    build.op("scf.for", [build.constant(0), count, build.constant(1)], blocks=[body])
    with _inside(build, body, "scf.yield") as index:
        yield index


@contextmanager
def _workers(build: Builder, count: SSAValue, most: int) -> Iterator[SSAValue]:
    body, bounds = Block(arg_types=[INDEX]), [build.constant(0), count, build.constant(1)]
    groups = segment_sizes(*([bound] for bound in bounds), ())
    loop = build.op("scf.parallel", bounds, properties=groups, blocks=[body])
    loop.attributes[WORKERS] = builtin.IntegerAttr(most, builtin.i64)
    with _inside(build, body, "scf.reduce") as worker:
        set_name(worker, "worker")
        yield worker


@contextmanager
def _claims(
    build: Builder, counters: SSAValue, slot: SSAValue, chunk: SSAValue, end: SSAValue
) -> Iterator[SSAValue]:
    """A loop over the chunks that this worker wins, which gives the start of each."""
    test, body = Block(), Block(arg_types=[INDEX])
    claims = build.op("scf.while", results=[INDEX], blocks=[test, body])
    with build.at(body_of(claims)):
        operands = _cast(build, chunk, builtin.i64), counters, slot
        before = build.value("memref.atomic_rmw", *operands, type=builtin.i64, kind=_ATOMIC_ADD)
        first = _cast(build, before, INDEX)
        won = build.value("arith.cmpi", first, end, type=builtin.i1, predicate=_LESS)
        build.op("scf.condition", [won, first])
    with _inside(build, body, "scf.yield") as claimed:
        yield claimed


@dataclass(frozen=True)
class DistributeParallel(ModulePass):
    """Turn each outermost scf.parallel into one over workers, and the others into scf.for."""

    name = "distribute-parallel"
    threads: int | None = None
    """By default, one for each of this host's cores."""

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        distribute_parallel(op, host().cores if self.threads is None else self.threads)
