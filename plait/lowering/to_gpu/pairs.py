"""Emits a spread loop around one stage with vectors, where each lane has columns in pairs.

A pair of 16-bit results is too short for a store to memory. So the four lanes of a row trade pairs,
until each has eight adjacent results:

lane 0:  0  1   8  9  16 17  24 25        lane 0:  0  1  2  3  4  5  6  7
lane 1:  2  3  10 11  18 19  26 27   ->   lane 1:  8  9 10 11 12 13 14 15
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from xdsl.ir import SSAValue

from plait.dialects.scalars import bit_width, is_float
from plait.lowering.to_gpu.folds import shuffled
from plait.lowering.to_gpu.intrinsics import PAIRS, lane_digit
from plait.lowering.to_gpu.threads import ThreadNests
from plait.lowering.to_scf.memory import Place, split_by_lane, write
from plait.lowering.to_scf.scope import LANE, Lanes, Scope, at_lane, up_to
from plait.lowering.to_scf.statements import Evaluator, emit_stage, evaluator_for, guarded
from plait.nest.affine import Affine
from plait.nest.folding import zero_unless
from plait.nest.tensor_cores.tiles import PIECE
from plait.nest.tree import Stage
from plait.targets.gpu import WARP

_QUAD = Affine.of(lane_digit(PAIRS))
"""A lane's place among the four of its row."""


@dataclass(frozen=True)
class PairedLoop:
    nests: ThreadNests
    stage: Stage
    variable: str
    start: Affine
    length: int
    tests: Sequence[Affine]
    """On the variable's values, and on the lanes that run the stage."""

    def emit(self, scope: Scope) -> bool:
        """Says whether it could: the two of a pair must be alike in all but their cells."""
        if self.stage.checks or not self._is_whole(scope, 2):
            return False
        is_traded = self._is_worth_trading(scope) and self._is_whole(scope, PIECE)
        emit, step = (self._traded, PAIRS.radix * PIECE) if is_traded else (self._pair, PIECE)
        self.nests.serial(self._counter, up_to(-(-self.length // step)), scope, emit, unroll=True)
        return True

    @cached_property
    def _counter(self) -> str:
        return f"{self.variable}/vector"

    def _at(self, scope: Scope, turn: Affine, width: int) -> Scope:
        """In each turn, each of a row's lanes has a vector of the next columns."""
        value = self.start + (turn * PAIRS.radix + _QUAD) * width + Affine.of(LANE)
        inside = scope.nested().counting(LANE, up_to(width)).defining(self.variable, value)
        return inside.but(lanes=Lanes(width))

    def _tests_at(self, scope: Scope, lane: int = 0) -> list[Affine]:
        return at_lane(map(scope.resolve, (*self.tests, *self.stage.guards)), lane)

    def _places(self, scope: Scope) -> list[Place]:
        stores = scope.specialised(self.stage).stores
        return [Place(scope.storage[each.buffer], each.indices, scope) for each in stores]

    def _is_whole(self, scope: Scope, width: int) -> bool:
        """Whether each vector of this width is in bounds or out, and stored in one aligned run."""
        turns = up_to(-(-self.length // (PAIRS.radix * width)))
        scope = self._at(scope.counting(self._counter, turns), Affine.of(self._counter), width)
        runs = (split_by_lane(place.offset(), scope) for place in self._places(scope))
        starts = [run[0].affine if run and run[1] == 1 else None for run in runs]
        return all(start and (start % width).value == 0 for start in starts) and all(
            self._tests_at(scope, lane) == self._tests_at(scope) for lane in range(1, width)
        )

    def _is_worth_trading(self, scope: Scope) -> bool:
        store, *others = self.stage.stores
        is_half = is_float(store.value.type) and bit_width(store.value.type) == 16
        is_global = scope.storage[store.buffer].memory in self.nests.code.foreign
        return is_half and is_global and not (others or self.stage.reads_its_stores)

    @property
    def _is_relaxed(self) -> bool:
        return self.nests.program.numerics == "relaxed"

    def _pair(self, scope: Scope) -> None:
        code, scope = self.nests.code, self._at(scope, Affine.of(self._counter), 2)
        emit = partial(
            emit_stage, code, stage=replace(self.stage, guards=()), relaxed=self._is_relaxed
        )
        guarded(code, scope, self._tests_at(scope), emit)

    def _traded(self, scope: Scope) -> None:
        code, turn = self.nests.code, Affine.of(self._counter)
        code.location = self.stage.location
        pairs = [self._value(self._at(scope, turn * PAIRS.radix + n, 2)) for n in range(4)]
        for bit in (1, 2):
            # A lane keeps the pairs whose number has this bit as its own number has.
            is_high = code.holds(_QUAD // bit % 2 - 1, scope)
            select = partial(self._select, is_high)
            for low in (n for n in range(4) if not n & bit):
                first, second = pairs[low], pairs[low | bit]
                got, _ = shuffled(code, "xor", select(first, second), bit, code.number(WARP, "i32"))
                pairs[low], pairs[low | bit] = select(got, first), select(second, got)
        front, back = (code.shuffle(pairs[n], pairs[n + 1], range(4)) for n in (0, 2))
        piece, scope = code.shuffle(front, back, range(PIECE)), self._at(scope, turn, PIECE)

        def store(scope: Scope) -> None:
            write(code, self._places(scope)[0], piece, Evaluator(code, scope))

        guarded(code, scope, self._tests_at(scope), store)

    def _select(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        return self.nests.code.value("arith.select", condition, then, otherwise, type=then.type)

    def _value(self, scope: Scope) -> SSAValue:
        """A pair of results. Every lane has to trade, so one that is out of bounds has zeros."""
        code, here = self.nests.code, scope.specialised(self.stage)
        value = zero_unless(scope.open(self._tests_at(scope)), here.stores[0].value)
        return code.spread(evaluator_for(code, scope, here, self._is_relaxed)(value), 2)
