"""Builds two's complement arithmetic of any precision from arith ops on at most 64 bits."""

from __future__ import annotations

from itertools import pairwise

from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from plait.dialects.arith import INTEGER_PREDICATES
from plait.dialects.builder import Builder
from plait.dialects.scalars import bit_width, scalar_type
from plait.dialects.shapes import element_name
from plait.support.fixed_point import MOST_BITS
from plait.transforms.integers import wrapped

Number = list[SSAValue]
"""Words, the least significant first."""


def resize(build: Builder, value: SSAValue, width: int, signed: bool = False) -> SSAValue:
    change = width - bit_width(element_name(value))
    name = "trunci" if change < 0 else "extsi" if signed else "extui"
    return build.value(f"arith.{name}", value, type=scalar_type(f"i{width}")) if change else value


class Words:
    """Arithmetic modulo at least `2 ** bits`: in one word of that width, or in several of 64."""

    def __init__(self, build: Builder, bits: int) -> None:
        self.build = build
        self.width, self.count = min(bits, MOST_BITS), -(-bits // MOST_BITS)

    def word(self, value: SSAValue | int) -> SSAValue:
        if not isinstance(value, int):
            return value
        return self.build.constant(wrapped(value, self.width), scalar_type(f"i{self.width}"))

    def op(self, name: str, *words: SSAValue | int) -> SSAValue:
        """An arith op on single words."""
        return self.build.value(f"arith.{name}", *map(self.word, words))

    def test(self, predicate: str, a: SSAValue, b: SSAValue | int) -> SSAValue:
        code = builtin.IntegerAttr(INTEGER_PREDICATES.index(predicate), builtin.i64)
        return self.build.value("arith.cmpi", a, self.word(b), type=builtin.i1, predicate=code)

    def constant(self, value: int) -> Number:
        return [self.word(value >> self.width * n) for n in range(self.count)]

    def of(self, value: SSAValue, signed: bool = False) -> Number:
        """From a signless integer of any width."""
        return self._extended([resize(self.build, value, self.width, signed)], signed)

    def _extended(self, x: Number, signed: bool) -> Number:
        if len(x) >= self.count:
            return x
        return x + [self._sign(x[-1]) if signed else self.word(0)] * (self.count - len(x))

    def _sign(self, word: SSAValue) -> SSAValue:
        return self.op("shrsi", word, self.width - 1)

    def add(self, x: Number, y: Number) -> Number:
        return self._carried("addi", "ult", x, y)

    def subtract(self, x: Number, y: Number) -> Number:
        return self._carried("subi", "ugt", x, y)

    def _carried(self, name: str, order: str, x: Number, y: Number) -> Number:
        """A word has carried if it compares by `order` with what it was before."""
        words, steps = [], []
        for a, b in zip(x, y):
            carries = [self.test(order, after, before) for before, after in pairwise(steps)]
            steps = [a, self.op(name, a, b)]
            if carries:
                carry = self.op("ori", *carries) if carries[1:] else carries[0]
                steps.append(self.op(name, steps[-1], resize(self.build, carry, self.width)))
            words.append(steps[-1])
        return words

    def product(self, a: SSAValue, a_signed: bool, b: SSAValue, b_signed: bool) -> Number:
        """Of two signless integers."""
        x = resize(self.build, a, self.width, a_signed)
        y = resize(self.build, b, self.width, b_signed)
        if self.count == 1 or sum(bit_width(element_name(v)) for v in (a, b)) <= self.width:
            return self._extended([self.op("muli", x, y)], a_signed or b_signed)
        name = "arith.mulsi_extended" if a_signed and b_signed else "arith.mului_extended"
        low, high = self.build.op(name, [x, y], [x.type] * 2).results
        if a_signed != b_signed:
            # Read as unsigned, a negative factor is too great by 2 ** 64.
            signed, other = (x, y) if a_signed else (y, x)
            high = self.op("subi", high, self.op("andi", self._sign(signed), other))
        return self._extended([low, high], a_signed or b_signed)

    def shift_left(self, x: Number, count: int) -> Number:
        whole, part = divmod(count, self.width)
        if whole:
            x = ([self.word(0)] * whole + x)[: self.count]
        if not part:
            return x
        return [self.op("shli", x[0], part), *self._straddling(x, self.width - part)]

    def shift_right(self, x: Number, count: int) -> Number:
        """The floor of `x / 2 ** count`, for a count that is less than the precision."""
        whole, part = divmod(count, self.width)
        x = x[whole:]
        if part:
            x = [*self._straddling(x, part), self.op("shrsi", x[-1], part)]
        return self._extended(x, signed=True)

    def _straddling(self, x: Number, start: int) -> Number:
        """The words that start at this bit of each word but the last."""
        return [
            self.op("ori", self.op("shrui", low, start), self.op("shli", high, self.width - start))
            for low, high in pairwise(x)
        ]

    def bit(self, x: Number, position: int) -> SSAValue:
        word, part = divmod(position, self.width)
        return resize(self.build, self.op("shrui", x[word], part), 1)

    def negative(self, x: Number) -> SSAValue:
        return self.test("slt", x[-1], 0)

    def compare(self, predicate: str, x: Number, y: Number) -> SSAValue:
        """By "eq", "ne", "lt", "le", "gt" or "ge". The highest words that differ decide."""
        signs = [""] * self.count if predicate in ("eq", "ne") else [*"u" * (self.count - 1), "s"]
        result, *above = [self.test(sign + predicate, a, b) for sign, a, b in zip(signs, x, y)]
        for a, b, outcome in zip(x[1:], y[1:], above):
            result = self.op("select", self.test("eq", a, b), result, outcome)
        return result

    def select(self, condition: SSAValue, x: Number, y: Number) -> Number:
        return [self.op("select", condition, a, b) for a, b in zip(x, y)]
