"""Reductions that need no Python step for each term.

They are those whose every accumulator is updated as `acc = combine(acc, term)`, with a term that
reads no accumulator. Terms are then computed many at a time, along extra leading axes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation, OpResult, Region, SSAValue

from plait.dialects.shapes import element_name
from plait.interpreter.arith import binary
from plait.interpreter.lanes import Box, tiles, whole
from plait.interpreter.machine import Frame, Plan, parts

Binder = Callable[[Box], tuple[Frame, list[Any]]]
"""Gives the frame and the body's other arguments, for a box of the reduction's axes."""

BATCH = 1 << 22
"""Elements in a batch of terms."""
MANY_LANES = 2048
"""With this many, a Python step for each term costs little beside the arithmetic."""

_IN_ORDER = {"arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply}
_ASSOCIATIVE = """addi muli andi ori xori maxsi minsi maxui minui
    maximumf minimumf maxnumf minnumf"""
_IN_ANY_ORDER = {f"arith.{name}" for name in _ASSOCIATIVE.split()}


@dataclass(frozen=True)
class Update:
    """`acc = combiner(acc, term)`. The term is one value, or the two factors of a contraction."""

    combiner: Operation
    factors: tuple[SSAValue, ...]
    product: Operation | None = None

    @staticmethod
    def find(accumulator: SSAValue, updated: SSAValue) -> Update | None:
        if not isinstance(updated, OpResult) or not _has_one_use(accumulator, updated):
            return None
        op = updated.op
        if op.name not in _IN_ORDER and op.name not in _IN_ANY_ORDER:
            return None
        first, second = op.operands
        if first is not accumulator and (second is not accumulator or op.name == "arith.subf"):
            return None
        term = second if first is accumulator else first
        if op.name == "arith.addf" and element_name(term) in ("f32", "f64") and _has_one_use(term):
            source = term.owner
            local = isinstance(source, Operation) and source.parent is op.parent
            if isinstance(source, Operation) and local and source.name == "arith.mulf":
                return Update(op, tuple(source.operands), source)
        return Update(op, (term,))

    def fold(self, total: Any, factors: list[np.ndarray], batch: tuple[int, ...]) -> Any:
        """The accumulator after a batch of terms. A contraction's stays in f64."""
        factors = [np.broadcast_to(f, batch + f.shape[len(batch) :]) for f in factors]
        if self.product:
            return _accumulate(total, factors, batch)
        terms = factors[0].reshape(-1, *factors[0].shape[len(batch) :])
        if function := _IN_ORDER.get(self.combiner.name):
            lanes = np.broadcast_shapes(np.shape(total), terms.shape[1:])
            sequence = np.empty((1 + len(terms), *lanes), terms.dtype)
            sequence[0], sequence[1:] = total, terms
            return function.accumulate(sequence, axis=0)[-1]
        combine = binary(self.combiner.name, element_name(self.factors[0]))
        while len(terms):
            half, odd = divmod(len(terms), 2)
            total = combine(total, terms[-1]) if odd else total
            terms = combine(terms[:half], terms[half : 2 * half])
        return total


def _has_one_use(*values: SSAValue) -> bool:
    return all(value.has_one_use() for value in values)


def _accumulate(total: Any, factors: list[np.ndarray], batch: tuple[int, ...]) -> Any:
    """`einsum` starts from +0, but a sum of nothing but -0 is -0."""
    result, negative = total + _contract(factors, len(batch)), np.signbit(total)
    if not np.any(negative & (total == 0)):
        return result
    signs = _contract([np.copysign(1, factor) for factor in factors], len(batch))
    return np.where(negative & (result == 0) & (signs == -math.prod(batch)), -0.0, result)


def _contract(factors: list[np.ndarray], summed: int) -> np.ndarray:
    """The sum of the factors' product over the leading axes."""
    shape = np.broadcast_shapes(*(factor.shape for factor in factors))
    operands: list[Any] = []
    for factor in factors:
        axes = [axis for axis, size in enumerate(factor.shape) if size > 1]
        operands += [factor.squeeze().astype(np.float64), axes]
    kept = [axis for axis in range(summed, len(shape)) if shape[axis] > 1]
    return np.einsum(*operands, kept, optimize=True).reshape(shape[summed:])


@dataclass(frozen=True)
class BatchedFold:
    updates: list[Update]
    terms: Plan

    @staticmethod
    def find(region: Region, count: int) -> BatchedFold | None:
        """For a body whose last `count` arguments are its accumulators, if it has that form."""
        block, ops, terminator = parts(region)
        others, accumulators = block.args[: -count or None], block.args[-count:]
        updates = list(filter(None, map(Update.find, accumulators, terminator.operands)))
        if not 0 < count == len(updates):
            return None
        replaced = {op for update in updates for op in (update.combiner, update.product)}
        factors = [factor for update in updates for factor in update.factors]
        terms = Plan(others, [op for op in ops if op not in replaced], factors)
        return BatchedFold(updates, terms) if terms.lanewise else None

    def pays(self, extents: Sequence[int], lanes: Sequence[int]) -> bool:
        contracts = any(update.product for update in self.updates)
        return math.prod(extents) > 1 and (contracts or math.prod(lanes) < MANY_LANES)

    def __call__(
        self, extents: Sequence[int], lanes: Sequence[int], bind: Binder, initial: Sequence[Any]
    ) -> list[Any]:
        rank = len(extents) + len(lanes)
        # A factor varies along only some lanes, and the first term shows along how many.
        width = max(map(np.size, self.terms(*bind(whole([1] * len(extents))))))
        if not all(update.product for update in self.updates):
            width = math.prod(lanes)
        totals = list(initial)
        for box in tiles(extents, BATCH // width):
            batch = tuple(run.stop - run.start for run in box)
            values = (np.array(v, ndmin=rank, copy=None) for v in self.terms(*bind(box)))
            for n, update in enumerate(self.updates):
                totals[n] = update.fold(totals[n], [next(values) for _ in update.factors], batch)
        return [first.dtype.type(total) for first, total in zip(initial, totals)]
