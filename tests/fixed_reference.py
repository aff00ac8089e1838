"""Fixed-point arithmetic in Fractions, and the three ways of running a program against it."""

import math
import re
from fractions import Fraction
from typing import NamedTuple

import numpy as np

import plait

HALF = Fraction(1, 2)
ROUND = {
    "floor": math.floor,
    "ceil": math.ceil,
    "toward_zero": math.trunc,
    "nearest_even": round,
    "nearest_up": lambda x: math.floor(x + HALF),
    "nearest_away": lambda x: math.floor(x + HALF) if x > 0 else math.ceil(x - HALF),
}
MODES = [(rounding, overflow) for rounding in ROUND for overflow in ("wrap", "saturate")]


class Type(NamedTuple):
    signed: bool
    width: int
    fraction: int

    @staticmethod
    def of(name):
        width, *fraction = map(int, re.findall(r"\d+", name))
        return Type(name[0] != "u", width, sum(fraction))

    @property
    def name(self):
        return f"{'' if self.signed else 'u'}fixed{self.width}_{self.fraction}"

    @property
    def text(self):
        return f"!fixed.{'' if self.signed else 'un'}signed<{self.width}, {self.fraction}>"

    @property
    def raws(self):
        return (
            range(-(2 ** (self.width - 1)), 2 ** (self.width - 1))
            if self.signed
            else range(2**self.width)
        )

    def array(self, raws):
        size = next(size for size in (1, 2, 4, 8) if 8 * size >= self.width)
        return np.array(raws, f"{'i' if self.signed else 'u'}{size}")

    def values(self, array):
        return [Fraction(raw, 2**self.fraction) for raw in array.tolist()]

    def fit(self, value, rounding="floor", overflow="wrap"):
        raw, raws = ROUND[rounding](Fraction(value) * 2**self.fraction), self.raws
        if overflow == "saturate":
            return min(max(raw, raws[0]), raws[-1])
        return raws[0] + (raw - raws[0]) % 2**self.width

    def samples(self, random, count):
        """The ends of the range, powers of two and their neighbours, and numbers of every size."""

        def sample():
            bits = random.randrange(self.width + 1)
            near = random.choice([0, 2**bits, 3 * 2**bits, self.raws[0], self.raws[-1]])
            size = random.choice([near + random.choice([-1, 0, 0, 1]), random.getrandbits(bits)])
            return self.fit(Fraction(random.choice([size, -size]), 2**self.fraction))

        return self.array([sample() for _ in range(count)])


def runners(source):
    return {
        "interpreted": plait.interpret(source),
        "plain": plait.compile(source, auto=False),
        "auto": plait.compile(source, threads=1),
    }


def assert_runs_to(source, arguments, expected):
    """`expected` has an array for each result, by a label for the failure's message."""
    for way, run in runners(source).items():
        results = run(*arguments)
        results = results if isinstance(results, tuple) else [results]
        for result, (label, wanted) in zip(results, expected.items(), strict=True):
            np.testing.assert_array_equal(result, wanted, f"{label}, {way}", strict=True)
