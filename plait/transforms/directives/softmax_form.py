"""Recognises a product whose factor is a softmax along its terms, however that is cut into stages.

sum over j of  casts(exp(s[j] - top) / total) * v[j],   where   top = max over j of s[j]
                                                        total = sum over j of exp(s[j] - top)
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from plait.nest.affine import Affine
from plait.nest.expr import Expr, index, load, postorder
from plait.nest.folding import at_indices, rewrite
from plait.nest.reductions import Combiner, combiners, factors, sums_float_products
from plait.nest.tree import Program, Stage
from plait.support.errors import ScheduleError
from plait.transforms.directives.lookup import find_stage
from plait.transforms.directives.plain import extents_of, is_plain

CASTS = ("arith.extf", "arith.truncf")
_MOST_STAGES = 64


class Softmax(NamedTuple):
    """Its expressions are in the product's axes."""

    weight: Expr
    """The product's own factor."""
    casts: list[Expr]
    """Those that lead from the quotient to that factor, the first one first."""
    logit: Expr
    maximum: Combiner
    least: Expr
    """The maximum's initial value."""
    extra: Expr
    """The sum's."""
    scores: dict[Expr, Stage]
    """The logit's loads of reductions that differ from term to term."""
    absorbed: list[Stage]


def softmax_in(program: Program, product: Stage) -> Softmax:
    """Raises `ScheduleError` with what is missing."""
    sides = factors(product)
    if sides is None or not sums_float_products(product) or len(product.reduction) != 1:
        raise ScheduleError(f"{product.name} is not a sum of products along one loop")
    for weight in sides:
        reader = _Reader(program, product)
        casts, quotient = list[Expr](), reader.expanded(weight)
        while quotient.op in CASTS:
            casts, quotient = [quotient, *casts], quotient.args[0]
        if quotient.op == "arith.divf" and quotient.args[0].op == "math.exp":
            return reader.softmax(weight, casts, *quotient.args)
    raise ScheduleError(f"neither factor of {product.name} is an exponential over a sum")


class _Reader:
    def __init__(self, program: Program, product: Stage) -> None:
        self._program, self._product = program, product
        [self._term] = product.reduction
        self._writers = {name: stage for stage in program.stages for name in stage.writes}
        self._absorbed: dict[Stage, None] = {}
        sizes = extents_of(product)
        self._units = {axis: Affine(0) for axis in product.spatial if sizes[axis].value == 1}

    def _maker(self, buffer: str) -> Stage | None:
        stage = self._writers.get(buffer)
        is_whole = (
            stage and len(stage.stores) == 1 and is_plain(find_stage(self._program, stage.name))
        )
        return stage if is_whole else None

    def expanded(self, value: Expr) -> Expr:
        """With each elementwise stage that moves with the terms put in its load's place."""
        for _ in range(_MOST_STAGES):
            loads = (e for e in postorder([value]) if e.op == "load" and self._term in e.variables)
            makers = {e.attribute: self._maker(e.attribute) for e in loads}
            stages = {name: s for name, s in makers.items() if s and s.init is None}
            stages = {name: s for name, s in stages.items() if self._depends_on_reduction(s)}
            if not stages:
                break
            self._absorbed.update(dict.fromkeys(stages.values()))
            values = {name: partial(self._at, s, s.stores[0].value) for name, s in stages.items()}
            [value] = rewrite([value], loads=values, facts=self._product.facts)
        return rewrite([value], values=self._units)[0]

    def _depends_on_reduction(self, stage: Stage) -> bool:
        """Any other stage, such as a mask, is as well left where it is."""
        pending, seen = [stage], {stage}
        while pending:
            makers = {self._maker(name) for name in pending.pop().reads} - seen
            if any(maker and maker.init is not None for maker in makers):
                return True
            pending += filter(None, makers)
            seen.update(pending)
        return False

    def _at(self, stage: Stage, value: Expr, indices: Sequence[Expr]) -> Expr:
        return at_indices([value], stage.axes[: len(indices)], indices, self._product.facts)[0]

    def _fold(
        self, found: Expr, term: Expr, ops: Sequence[str], what: str
    ) -> tuple[Combiner, Expr]:
        """How a load folds this term over the product's terms, and from what value."""
        while (viewed := found.op == "load" and self._maker(found.attribute)) and not viewed.init:
            self._absorbed[viewed] = None
            found = self._at(viewed, viewed.stores[0].value, found.args)
        refusal = ScheduleError(
            f"the softmax in {self._product.name} lacks {what} over all its terms"
        )
        if not viewed or self._term in found.variables or len(viewed.reduction) != 1:
            raise refusal
        [store], joins = viewed.stores, combiners(viewed) or ()
        running = load(store.buffer, store.indices, store.value.type)
        length = extents_of(viewed)[viewed.reduction[0]]
        if store.value.op not in ops or not joins or not self._is_as_long(length):
            raise refusal
        own = next(arg for arg in store.value.args if arg is not running)
        if self.expanded(self._at(viewed, own, [*found.args, index(self._term)])) is not term:
            raise refusal
        self._absorbed[viewed] = None
        assert viewed.init
        return joins[0], self._at(viewed, viewed.init[0], found.args)

    def _is_as_long(self, length: Affine) -> bool:
        return length == extents_of(self._product)[self._term]

    def softmax(self, weight: Expr, casts: list[Expr], power: Expr, total: Expr) -> Softmax:
        [difference] = power.args
        if difference.op != "arith.subf":
            raise ScheduleError(f"the softmax in {self._product.name} subtracts no maximum")
        logit, top = difference.args
        _, extra = self._fold(total, power, ["arith.addf"], "a sum of its exponentials")
        maximum, least = self._fold(top, logit, ["arith.maximumf", "arith.maxnumf"], "a maximum")
        loads = (e for e in postorder([logit]) if e.op == "load" and self._term in e.variables)
        makers = {e: self._maker(e.attribute) for e in loads if all(i.affine for i in e.args)}
        scores = {e: stage for e, stage in makers.items() if stage and stage.reduction}
        absorbed = [*self._absorbed, *scores.values()]
        return Softmax(weight, casts, logit, maximum, least, extra, scores, absorbed)
