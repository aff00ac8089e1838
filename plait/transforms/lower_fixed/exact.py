"""The exact results of fixed ops, and their rounding and fitting to a format.

A result is described first and built later, because only its target shows how many bits matter: a
product of 48-bit numbers that wraps to 48 bits, 14 of them a fraction, needs just its low 62.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import SSAValue

from plait.dialects.builder import Builder
from plait.support.fixed_point import MOST_BITS, Format, Mode, signed_bits, storage_bits
from plait.transforms.lower_fixed.words import Number, Words, resize


@dataclass(frozen=True)
class Raw:
    """An operand, as a signless integer."""

    bits: SSAValue
    format: Format


@dataclass(frozen=True)
class Exact:
    """An integer from `least` to `most`, which enclose 0, over `2 ** fraction`."""

    least: int
    most: int
    fraction: int
    build: Callable[[Words], Number]
    modular: bool = True
    """Whether building it with too few bits still gives its low ones."""

    @staticmethod
    def of(raw: Raw, fraction: int | None = None) -> Exact:
        held = raw.format
        own = Exact(held.least, held.most, held.fraction, lambda w: w.of(raw.bits, held.signed))
        return own.aligned(fraction or 0)

    def aligned(self, fraction: int) -> Exact:
        """The same number, with at least this fraction."""
        if (shift := fraction - self.fraction) <= 0:
            return self

        def build(w: Words) -> Number:
            return w.shift_left(self.build(w), shift)

        return Exact(self.least << shift, self.most << shift, fraction, build, self.modular)


def _aligned(a: Raw, b: Raw) -> tuple[Exact, Exact]:
    return Exact.of(a, b.format.fraction), Exact.of(b, a.format.fraction)


def _words(build: Builder, bits: int) -> Words:
    return Words(build, storage_bits(bits) if bits < MOST_BITS else bits)


def negate(a: Raw) -> Exact:
    x = Exact.of(a)
    return Exact(-x.most, -x.least, x.fraction, lambda w: w.subtract(w.constant(0), x.build(w)))


def add(a: Raw, b: Raw) -> Exact:
    x, y = _aligned(a, b)
    least, most = x.least + y.least, x.most + y.most
    return Exact(least, most, x.fraction, lambda w: w.add(x.build(w), y.build(w)))


def subtract(a: Raw, b: Raw) -> Exact:
    x, y = _aligned(a, b)
    least, most = x.least - y.most, x.most - y.least
    return Exact(least, most, x.fraction, lambda w: w.subtract(x.build(w), y.build(w)))


def multiply(a: Raw, b: Raw) -> Exact:
    x, y = a.format, b.format
    corners = [m * n for m in (x.least, x.most) for n in (y.least, y.most)]

    def build(w: Words) -> Number:
        return w.product(a.bits, x.signed, b.bits, y.signed)

    return Exact(min(corners), max(corners), x.fraction + y.fraction, build)


def extreme(predicate: str, a: Raw, b: Raw) -> Exact:
    x, y = _aligned(a, b)

    def build(w: Words) -> Number:
        first, second = x.build(w), y.build(w)
        return w.select(w.compare(predicate, first, second), first, second)

    return Exact(min(x.least, y.least), max(x.most, y.most), x.fraction, build, modular=False)


def compare(build: Builder, predicate: str, a: Raw, b: Raw) -> SSAValue:
    x, y = _aligned(a, b)
    w = _words(build, signed_bits(x.least, x.most, y.least, y.most))
    return w.compare(predicate, x.build(w), y.build(w))


DIGIT = 31
"""The most bits of a quotient for which an estimate from the divisor's top half is off by 1."""


def divide(a: Raw, b: Raw, fraction: int) -> Exact:
    """A number that rounds to this fraction as the quotient does, in every mode.

    It has one more bit of the quotient, and then a bit for whether anything remains.
    """
    own = a.format.fraction - b.format.fraction
    shift = max(0, fraction + 1 - own)
    most = (2 * max(a.format.most, -a.format.least) << shift) + 1

    def build(w: Words) -> Number:
        one = Words(w.build, MOST_BITS)
        (dividend, a_negative), (divisor, b_negative) = _magnitude(one, a), _magnitude(one, b)
        done = min(shift, MOST_BITS - a.format.width)
        [dividend] = one.shift_left([dividend], done)
        quotient = w.of(one.op("divui", dividend, divisor))
        rest = one.op("remui", dividend, divisor)
        if done < shift:
            zeros = w.build.value("math.ctlz", divisor)
            rest, divisor = one.op("shli", rest, zeros), one.op("shli", divisor, zeros)
        for start in range(done, shift, DIGIT):
            bits = min(DIGIT, shift - start)
            digit, rest = _next_digit(w.build, rest, divisor, bits)
            quotient = w.add(w.shift_left(quotient, bits), w.of(digit))
        size = w.add(w.shift_left(quotient, 1), w.of(one.test("ne", rest, 0)))
        negative = one.op("xori", a_negative, b_negative)
        return w.select(negative, w.subtract(w.constant(0), size), size)

    return Exact(-most, most, own + shift + 1, build)


def _magnitude(one: Words, raw: Raw) -> tuple[SSAValue, SSAValue]:
    """As an unsigned word, and whether the number is negative."""
    [word] = one.of(raw.bits, raw.format.signed)
    if not raw.format.signed:
        return word, Words(one.build, 1).word(0)
    return one.build.value("math.absi", word), one.negative([word])


def _next_digit(
    build: Builder, rest: SSAValue, divisor: SSAValue, bits: int
) -> tuple[SSAValue, SSAValue]:
    """`divmod(rest << bits, divisor)`, where `rest < divisor` and the divisor's top bit is set."""
    two = Words(build, 2 * MOST_BITS)
    top = two.op("addi", two.op("shrui", divisor, 32), 1)
    digit = two.op("divui", two.op("shrui", rest, 32 - bits), top)
    taken = two.product(digit, False, divisor, False)
    left = two.subtract(two.shift_left(two.of(rest), bits), taken)
    short = two.compare("ge", left, two.of(divisor))
    rest = two.op("select", short, two.op("subi", left[0], divisor), left[0])
    return two.op("addi", digit, resize(build, short, MOST_BITS)), rest


_BIASES: dict[str, Callable[[Words, Number, int], Number]] = {
    # What to add to x, so that dropping its n low bits rounds it in each mode but "floor".
    "ceil": lambda w, x, n: w.constant(2**n - 1),
    "toward_zero": lambda w, x, n: w.select(w.negative(x), w.constant(2**n - 1), w.constant(0)),
    "nearest_even": lambda w, x, n: w.add(w.constant(2**n // 2 - 1), w.of(w.bit(x, n))),
    "nearest_up": lambda w, x, n: w.constant(2**n // 2),
    "nearest_away": lambda w, x, n: w.subtract(w.constant(2**n // 2), w.of(w.negative(x))),
}
_NEED_SIGN = ("toward_zero", "nearest_away")


def fit(build: Builder, exact: Exact, target: Format, mode: Mode) -> SSAValue:
    """The raw bits of the number in the target format."""
    exact = exact.aligned(target.fraction)
    dropped = exact.fraction - target.fraction
    rounding = mode.rounding if dropped else "floor"
    below = mode.saturates and exact.least < target.least << dropped
    above = mode.saturates and exact.most > target.most << dropped

    bits = max(signed_bits(exact.least, exact.most + 2**dropped - 1), dropped + 1, target.width)
    if exact.modular and not (below or above or rounding in _NEED_SIGN):
        bits = min(bits, dropped + target.width)
    # In the target's own width, a wrapping sum is one `arith.addi`, which may be regrouped.
    w = Words(build, bits) if bits == target.width else _words(build, bits)

    x = exact.build(w)
    if rounding != "floor":
        x = w.add(x, _BIASES[rounding](w, x, dropped))
    x = w.shift_right(x, dropped)
    word = x[0]
    for exceeds, predicate, end in ((below, "lt", target.least), (above, "gt", target.most)):
        if exceeds:
            limit = w.constant(end)
            word = w.op("select", w.compare(predicate, x, limit), limit[0], word)
    return resize(build, word, target.width)
