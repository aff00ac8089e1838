"""Leaves only `scf.for` over index, `scf.if` and `scf.while`. Parallel loops run in order."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation

from plait.dialects.base import ints, segments, unsupported
from plait.dialects.scf import FORALL_BOUNDS
from plait.dialects.shapes import INDEX, Mixed, mixed
from plait.dialects.structure import body_of, terminator
from plait.transforms.integers import Integers, Values, lowers
from plait.transforms.patterns import apply_patterns


@lowers("scf.execute_region memref.alloca_scope")
def _region(op: Operation, build: Integers) -> Values:
    return build.inline(body_of(op))


@lowers("scf.for")
def _narrow_loop(op: Operation, build: Integers) -> Values | None:
    """A narrow counter could wrap at its last step, and never reach the bound."""
    if (counter := op.operands[0].type) == INDEX:
        return None
    bounds: Any = [
        build.cast(b, INDEX, "unsignedCmp" not in op.properties) for b in op.operands[:3]
    ]

    def trip(counters: Values, held: Values) -> Values:
        return build.inline(body_of(op), [build.cast(counters[0], counter), *held])

    return build.loops([bounds], op.operands[3:], trip)


@lowers("scf.parallel")
def _parallel(op: Operation, build: Integers) -> Values:
    lower, upper, steps, initial = segments(op)
    combiners = [region.block for region in terminator(body_of(op)).regions]

    def trip(counters: Values, totals: Values) -> Values:
        pairs = zip(totals, build.inline(body_of(op), counters))
        return [build.inline(combiner, pair)[0] for combiner, pair in zip(combiners, pairs)]

    return build.loops(list(zip(lower, upper, steps)), initial, trip)


@lowers("scf.forall")
def _forall(op: Operation, build: Integers) -> Values:
    if op.results:
        raise unsupported(op, "a gpu program works on memrefs, and not on tensors")
    lower, upper, steps = (mixed(ints(op, k), v) for k, v in zip(FORALL_BOUNDS, segments(op)))
    bounds = list(zip(lower, upper, steps))
    return build.loops(bounds, (), lambda counters, _: build.inline(body_of(op), counters))


@lowers("scf.index_switch")
def _switch(op: Operation, build: Integers) -> Values:
    """Bisects the regions, so that many cases do not nest deeply. The default region is first."""
    chosen: Mixed = 0
    for region, case in enumerate(ints(op, "cases"), 1):
        chosen = build.select(build.compare("eq", op.operands[0], case), region, chosen)

    def among(start: int, end: int) -> Values:
        if (middle := (start + end) // 2) == start:
            return build.inline(body_of(op, start))
        is_early = build.compare("slt", chosen, middle)
        return build.branch(is_early, lambda: among(start, middle), lambda: among(middle, end))

    return among(0, len(op.regions))


def make_scf_plain(module: Operation) -> None:
    apply_patterns(module, [_region, _narrow_loop, _parallel, _forall, _switch])
