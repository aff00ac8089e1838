"""Fixed-point types in te: promotion, conversions and reductions."""

import math
import operator
import re
from fractions import Fraction
from functools import reduce
from random import Random

import numpy as np
import pytest
from fixed_reference import ROUND, Type, assert_runs_to

import plait
from plait import te

COUNT = 67


def element(dtype):
    return te.placeholder((), dtype)[()]


def total(term, count=100, **options):
    return te.sum(term, axis=te.reduce_axis((0, count)), **options)


@pytest.mark.parametrize(
    "a, function, b, result",
    [
        ("fixed16_8", operator.add, "ufixed8_4", "fixed17_8"),
        ("fixed16_8", operator.mul, "ufixed8_4", "fixed24_12"),
        ("fixed16_8", operator.truediv, "ufixed8_4", "fixed20_8"),
        ("fixed8_12", operator.add, "fixed8_12", "fixed9_12"),
        ("fixed48_14", operator.mul, "fixed48_14", "fixed64_14"),
        ("fixed40_30", operator.mul, "fixed40_30", "fixed64_44"),
        ("fixed64_3", operator.sub, "fixed64_3", "fixed64_3"),
        ("fixed16_8", operator.mul, "int32", "fixed48_8"),
        ("fixed16_8", operator.mul, "f16", "f16"),
        (np.uint8, operator.add, "uint8", "ui9"),
        ("uint8", operator.sub, "uint8", "si9"),
        ("uint5", operator.mul, "bool", "ui5"),
        ("uint5", operator.lshift, "int32", "ui5"),
        ("int48", operator.mul, "int48", "i48"),
        ("fixed48_0", operator.add, "int48", "si49"),
        ("fixed16_8", te.maximum, "uint8", "fixed17_8"),
        ("fixed16_8", operator.lt, "uint64", "i1"),
    ],
)
def test_promotion(a, function, b, result):
    assert function(element(a), element(b)).dtype == result


def test_numbers_are_exact_and_cost_no_range():
    x, pixel = element("fixed16_8"), element("uint8")
    assert te.maximum(x, 0).dtype == te.if_then_else(x > 0, x, 0.5).dtype == "fixed16_8"
    assert (x * 0.25).dtype == "fixed16_10"
    assert (x * 0.1).dtype == "fixed64_59"
    assert (pixel + 1000).dtype == "ui11"
    assert (pixel / 255.0).dtype == te.exp(x).dtype == "f32"


def test_a_sum_has_room_for_its_terms():
    assert total(element("uint8")).dtype == "ui15"
    assert total(element("fixed8_4"), 16).dtype == "fixed12_4"
    assert total(element("fixed8_4"), te.var("n")).dtype == "fixed64_4"
    assert total(element("int8")).dtype == "i8"
    assert total(element("int8"), dtype="int32").dtype == "i32"


def check(a, b, cases):
    """Each case is a te function of two elements, with the same function of two Fractions."""
    first, second = Type.of(a), Type.of(b)
    x, y = first.samples(Random(0), COUNT), second.samples(Random(1), COUNT)
    y[y == 0] = 1
    inputs = te.placeholder(COUNT, a), te.placeholder(COUNT, b)
    outputs = te.compute(COUNT, lambda i: [f(inputs[0][i], inputs[1][i]) for f, _ in cases])
    expected = {}
    for number, (output, (_, exact)) in enumerate(zip(outputs, cases)):
        held = Type.of(output.dtype)
        values = map(exact, first.values(x), second.values(y))
        raws = [Fraction(value) * 2**held.fraction for value in values]
        assert all(raw.denominator == 1 for raw in raws), number
        expected[number] = held.array(list(map(int, raws)))
    assert_runs_to(str(te.module(inputs, outputs)), [x, y], expected)


@pytest.mark.parametrize("a, b", [("fixed12_5", "ufixed7_9"), ("uint8", "fixed5_0")])
def test_operators_are_exact(a, b):
    same = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
    same += [lambda x, y: -x, lambda x, y: abs(x) - abs(y), lambda x, y: 3 - x**2 * y]
    cases = [
        (te.maximum, max),
        (te.truncdiv, lambda x, y: math.trunc(x / y)),
        (te.truncmod, lambda x, y: x - math.trunc(x / y) * y),
        (lambda x, y: te.if_then_else(x >= y, y, x), min),
        (lambda x, y: te.ceil(x), lambda x, y: math.ceil(x)),
        (lambda x, y: te.round(x), lambda x, y: ROUND["nearest_away"](x)),
    ]
    check(a, b, [*zip(same, same), *cases])


def test_a_conversion_applies_to_the_exact_result():
    def stated(function, dtype, *mode):
        held = Type.of(dtype)
        return (
            lambda x, y: function(x, y).astype(dtype, *mode),
            lambda x, y: Fraction(held.fit(function(x, y), *mode), 2**held.fraction),
        )

    cases = [
        stated(operator.mul, "fixed64_28"),
        stated(operator.mul, "fixed48_14", "nearest_even", "saturate"),
        stated(operator.truediv, "fixed40_30", "toward_zero"),
        stated(operator.sub, "uint5", "ceil", "saturate"),
        stated(lambda x, y: x, "int48", "nearest_up"),
        (lambda x, y: x * y, stated(operator.mul, "fixed64_14")[1]),
        (lambda x, y: (x < 0.1).astype("uint1"), lambda x, y: x < 0.1),
    ]
    check("fixed48_14", "fixed48_14", cases)


@pytest.mark.parametrize("dtype", ["fixed12_5", "uint5", "uint64"])
def test_shifts_and_bitwise_ops_work_on_the_raw_bits(dtype):
    held = Type.of(dtype)
    unit = Fraction(1, 2**held.fraction)
    cases = [
        (operator.lshift, lambda x, n: held.fit(x * 2**n) * unit),
        (operator.rshift, lambda x, n: held.fit(x / 2**n) * unit),
        (lambda x, n: x >> 2, lambda x, n: held.fit(x / 4) * unit),
        (lambda x, n: ~x, lambda x, n: held.fit(-x - unit) * unit),
        (lambda x, n: x & 6, lambda x, n: math.floor(x) & 6),
        (lambda x, n: te.popcount(n), lambda x, n: int(n).bit_count()),
    ]
    check(dtype, "uint7", cases)


def test_signless_integers_take_modes_too():
    a, x = te.placeholder(4, "int32"), te.placeholder(4, "f32")
    outputs = te.compute(
        4,
        lambda i: (
            a[i].astype("int8", overflow="saturate"),
            x[i].astype("int8"),
            x[i].astype("int8", rounding="nearest_even"),
        ),
    )
    arguments = np.int32([300, -300, 5, -5]), np.float32([300, -1.5, 2.5, 3.5])
    rows = [[127, -128, 5, -5], [127, -1, 2, 3], [127, -2, 2, 4]]
    assert_runs_to(te.module([a, x], outputs), arguments, dict(enumerate(map(np.int8, rows))))


def test_reductions():
    held, narrow = Type.of("fixed12_5"), Type.of("fixed12_2")
    x = held.samples(Random(0), 5 * COUNT).reshape(5, COUNT)
    rows = [held.values(row) for row in x]
    a, k = te.placeholder(x.shape, held.name), te.reduce_axis((0, COUNT), "k")
    product = te.comm_reducer(operator.mul, lambda dtype: 1)
    mode = {"rounding": "nearest_even", "overflow": "saturate"}

    def saturated(row):
        terms = (narrow.fit(value * -0.75, *mode.values()) for value in row)
        return reduce(lambda s, t: narrow.fit(Fraction(s + t, 4), overflow="saturate"), terms, 0)

    def multiplied(row):
        return reduce(lambda raw, value: held.fit(Fraction(raw, 32) * value), row, 32)

    cases = [
        (lambda i: te.sum(a[i, k], k, init=0.5), lambda row: int(32 * sum(row)) + 16),
        (lambda i: te.sum(a[i, k], k).astype(held.name), lambda row: held.fit(sum(row))),
        (lambda i: te.sum(a[i, k], k).astype(narrow.name), lambda row: narrow.fit(sum(row))),
        (lambda i: te.sum(a[i, k] * -0.75, k, dtype=narrow.name, **mode), saturated),
        (lambda i: te.max(a[i, k], k), lambda row: held.fit(max(row))),
        (lambda i: te.min(a[i, k], k), lambda row: held.fit(min(row))),
        (lambda i: product(a[i, k], k), multiplied),
    ]
    outputs = [te.compute(5, function) for function, _ in cases]
    expected = {
        n: Type.of(output.dtype).array(list(map(reference, rows)))
        for n, (output, (_, reference)) in enumerate(zip(outputs, cases))
    }
    assert_runs_to(te.module([a], outputs), [x], expected)


def test_only_a_wrapping_sum_may_be_regrouped():
    a, k = te.placeholder(64, "fixed48_14"), te.reduce_axis((0, 64), "k")

    def regrouped(overflow):
        term = a[k] * a[k]
        out = te.compute((), lambda: te.sum(term, k, dtype=a.dtype, overflow=overflow), "out")
        schedule = plait.Schedule(te.module([a], [out]))
        schedule.rfactor(schedule.split("out.k", 8)[1])
        return schedule

    x = Type.of(a.dtype).samples(Random(0), 64)
    expected = Type(True, 48, 0).fit(sum(raw * raw >> 14 for raw in x.tolist()))
    assert plait.compile(regrouped("wrap"))(x) == expected
    with pytest.raises(plait.ScheduleError, match="cannot rfactor"):
        regrouped("saturate")


def test_unsigned_values_index_and_a_guard_protects_a_division():
    table, codes = te.placeholder(256, "fixed10_2"), te.placeholder(3, "uint8")
    out = te.compute(3, lambda i: te.if_then_else(codes[i] != 0, table[codes[i]] / codes[i], -1))
    arguments = np.arange(256, dtype=np.int16) * 2, np.uint8([255, 0, 130])
    assert_runs_to(te.module([table, codes], [out]), arguments, {"out": np.int16([2, -4, 2])})


MISTAKES = {
    "the width must be from 1 to 64 bits": lambda x: x.astype("fixed65_3"),
    "the fraction must be from 0 to 255 bits": lambda x: x.astype("fixed8_256"),
    "rounding must be one of floor, ceil": lambda x: x.astype("uint8", rounding="up"),
    "overflow must be one of wrap, saturate": lambda x: x.astype("uint8", overflow=True),
    "a conversion to f32 takes no rounding": lambda x: x.astype("f32", rounding="floor"),
    "te.sum needs a dtype": lambda x: total(x, overflow="saturate"),
    "no fixed-point type holds inf": lambda x: x + math.inf,
    "8 is not a value of type fixed8_4": lambda x: te.const(8, x.dtype),
    "division by zero": lambda x: x / 0,
    "'/' on integers is ambiguous": lambda x: element("uint8") / 2,
    "'<<' cannot shift fixed8_4 by fixed8_4": lambda x: x << x,
    "must be an integer, not fixed8_4": lambda x: te.placeholder(4)[x],
    "a fixed-point power needs a Python integer": lambda x: x**0.5,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(message):
    with pytest.raises(plait.VerifyError, match=re.escape(message)):
        MISTAKES[message](element("fixed8_4"))
