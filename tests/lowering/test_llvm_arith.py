"""Each arith op gives its defined value on awkward inputs, as a scalar and in vectors."""

import math
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from backend import HASWELL, NEOVERSE, SSE2, build, skip_unless_runnable

from plait.dialects.scalars import bit_width, numpy_type

TARGETS = ["cpu", HASWELL, SSE2]
FLOATS = ["f16", "bf16", "f32", "f64"]


def mapping(cases, inputs, lanes, count):
    """A program that applies each case, (MLIR, result element), to %x0, %x1 … in `lanes` lanes.

    In a case, `<f32>` stands for f32 or a vector of it, and %y is the result.
    """
    load, store = ("vector.load", "vector.store") if lanes else ("memref.load", "memref.store")

    def value(element):
        return f"vector<{lanes}x{element}>" if lanes else element

    def types(element):
        return f"memref<{count}x{element}>" + (f", {value(element)}" if lanes else "")

    arguments = [f"%a{n}: memref<{count}x{e}>" for n, e in enumerate(inputs)]
    arguments += [f"%r{n}: memref<{count}x{e}>" for n, (_, e) in enumerate(cases)]
    body = [f"%x{n} = {load} %a{n}[%i] : {types(e)}" for n, e in enumerate(inputs)]
    for n, (text, element) in enumerate(cases):
        for name in {*inputs, element}:
            text = text.replace(f"<{name}>", value(name))
        body.append(f"{text}\n{store} %y, %r{n}[%i] : {types(element)}".replace("%y", f"%y{n}_"))
    lines = "\n".join(body)
    return f"""func.func @main({", ".join(arguments)}) {{
      %c0 = arith.constant 0 : index
      %end = arith.constant {count} : index
      %step = arith.constant {lanes or 1} : index
      scf.for %i = %c0 to %end step %step {{ {lines} }}
      return
    }}"""


def run(cases, inputs, arrays, lanes, target="cpu"):
    """Each case's results for the arrays, whose elements are `inputs`."""
    skip_unless_runnable(target)
    size = len(arrays[0])
    count = -(-size // (lanes or 1)) * (lanes or 1)
    specs = (" ".join(f"{count}x{e}" for e in es) for es in (inputs, [e for _, e in cases]))
    kernel = build(mapping(cases, inputs, lanes, count), *specs, target)
    results = kernel(*(np.resize(array, count) for array in arrays))
    return [result[:size] for result in (results if len(cases) > 1 else [results])]


def assert_same(got, wanted, what=""):
    """The same bits, but for NaN payloads."""
    with np.errstate(invalid="ignore"):
        nan = np.isnan(wanted.astype(np.float64))
        assert np.array_equal(np.isnan(got.astype(np.float64)), nan), what
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(bits)[~nan], wanted.view(bits)[~nan], what)


def truncated(a, b):
    return math.trunc(Fraction(a, b))


def integer_ops(bits):
    """Each op on (signed a, signed b, unsigned a, unsigned b)."""
    return {
        "addi": lambda a, b, u, v: a + b,
        "subi": lambda a, b, u, v: a - b,
        "muli": lambda a, b, u, v: a * b,
        "xori": lambda a, b, u, v: a ^ b,
        "minsi": lambda a, b, u, v: min(a, b),
        "maxui": lambda a, b, u, v: max(u, v),
        "divsi": lambda a, b, u, v: truncated(a, b),
        "divui": lambda a, b, u, v: u // v,
        "remsi": lambda a, b, u, v: a - b * truncated(a, b),
        "remui": lambda a, b, u, v: u % v,
        "floordivsi": lambda a, b, u, v: a // b,
        "ceildivsi": lambda a, b, u, v: -(-a // b),
        "ceildivui": lambda a, b, u, v: -(-u // v),
        "shli": lambda a, b, u, v: a << min(v, bits),
        "shrui": lambda a, b, u, v: u >> min(v, bits),
        "shrsi": lambda a, b, u, v: a >> min(v, bits),
        "mulsi_extended": lambda a, b, u, v: a * b >> bits,
        "mului_extended": lambda a, b, u, v: u * v >> bits,
    }


@pytest.mark.parametrize("lanes", [0, 5])
@pytest.mark.parametrize("element", ["i1", "i8", "i24", "i32", "i64"])
def test_integer_ops(element, lanes):
    bits = bit_width(element)
    half, mask = 1 << bits - 1, (1 << bits) - 1
    values = [v for v in (-half, -7, -2, -1, 0, 1, 2, 7, bits, half - 1) if -half <= v < half]
    pairs = list(product(values, values))
    ops = integer_ops(bits)
    cases = [
        (f"{'%ylow, ' * ('extended' in name)}%y = arith.{name} %x0, %x1 : <{element}>", element)
        for name in ops
    ]
    arrays = [np.array(column).astype(numpy_type(element)) for column in zip(*pairs)]
    for (name, meaning), got in zip(ops.items(), run(cases, [element] * 2, arrays, lanes)):
        for (a, b), result in zip(pairs, got.tolist()):
            # A zero divisor gives any value, but must not trap.
            if b or not ("div" in name or "rem" in name):
                assert result & mask == meaning(a, b, a & mask, b & mask) & mask, (name, a, b)


def awkward_floats(element):
    info = ml_dtypes.finfo(numpy_type(element))
    sizes = [0.0, float(info.smallest_subnormal), 0.1, 1.0, 1.5, 3.0, float(info.max), np.inf]
    return np.array([*sizes, *(-size for size in sizes), np.nan, -np.nan]).astype(info.dtype)


def maximum(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a, b):
    return -maximum(-a, -b)


def numeric(extremum):
    return lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, extremum(a, b)))


FLOAT_OPS = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "remf": np.fmod,
    "maximumf": maximum,
    "minimumf": minimum,
    "maxnumf": numeric(maximum),
    "minnumf": numeric(minimum),
}


@pytest.mark.parametrize(("target", "lanes"), [("cpu", 0), *((target, 16) for target in TARGETS)])
@pytest.mark.parametrize("element", FLOATS)
def test_float_ops(element, target, lanes):
    a, b = (grid.ravel() for grid in np.meshgrid(*[awkward_floats(element)] * 2))
    cases = [(f"%y = arith.{name} %x0, %x1 : <{element}>", element) for name in FLOAT_OPS]
    results = run(cases, [element] * 2, [a, b], lanes, target)
    for (name, meaning), got in zip(FLOAT_OPS.items(), results):
        with np.errstate(all="ignore"):
            wanted = meaning(a.astype(np.float64), b.astype(np.float64)).astype(a.dtype)
        assert_same(got, wanted, name)


@pytest.mark.parametrize("target", TARGETS)
def test_extrema_with_a_constant(target):
    x = awkward_floats("f32")
    constants = {"0.0": 0.0, "-0.0": -0.0, "1.5": 1.5, "0x7FC00000": np.nan}
    trials = list(product(["maximumf", "minimumf"], constants))
    cases = [
        (f"%yc = arith.constant dense<{c}> : <f32>\n%y = arith.{name} %x0, %yc : <f32>", "f32")
        for name, c in trials
    ]
    for (name, c), got in zip(trials, run(cases, ["f32"], [x], 8, target)):
        assert_same(got, FLOAT_OPS[name](x, np.float32(constants[c])), f"{name} {c}")


@pytest.mark.parametrize("element", FLOATS)
def test_comparisons_and_negation(element):
    a, b = (grid.ravel() for grid in np.meshgrid(*[awkward_floats(element)] * 2))
    x, y = a.astype(np.float64), b.astype(np.float64)
    wanted = {"oeq": x == y, "olt": x < y, "ugt": ~(x <= y), "une": x != y}
    cases = [(f"%y = arith.cmpf {name}, %x0, %x1 : <{element}>", "i1") for name in wanted]
    cases.append((f"%y = arith.negf %x0 : <{element}>", element))
    *flags, negated = run(cases, [element] * 2, [a, b], 4)
    np.testing.assert_array_equal(flags, list(wanted.values()))
    assert_same(negated, -a)


def every(element):
    return np.arange(1 << 16, dtype=np.uint16).view(numpy_type(element))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_every_half_widens_exactly(element, target):
    case = (f"%y = arith.extf %x0 : <{element}> to <f32>", "f32")
    (got,) = run([case], [element], [every(element)], 8, target)
    assert_same(got, every(element).astype(np.float32))


@pytest.mark.parametrize(("target", "lanes"), [("cpu", 0), ("cpu", 16), (SSE2, 4)])
@pytest.mark.parametrize("source", ["f32", "f64"])
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_narrowing_rounds_once(source, element, target, lanes):
    """At, just below and just above the midpoint of each pair of neighbours."""
    end = int(np.array(np.inf, numpy_type(element)).view(np.uint16))
    low, high = every(element)[:end], every(element)[1 : end + 1]
    sizes = low.astype(np.float64)
    gaps = np.append(np.diff(sizes), sizes[-1] - sizes[-2])
    middle = (sizes + gaps / 2).astype(numpy_type(source))
    x = np.concatenate([np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf)])
    even = np.where(np.arange(end) % 2, high, low)
    wanted = {
        "": [low, even, high],
        "to_nearest_away": [low, high, high],
        "toward_zero": [low] * 3,
        "upward": [high] * 3,
        "downward": [low] * 3,
    }
    mirror = {"upward": "downward", "downward": "upward"}
    cases = [(f"%y = arith.truncf %x0 {m} : <{source}> to <{element}>", element) for m in wanted]
    results = run(cases, [source], [np.concatenate([x, -x])], lanes, target)
    for mode, got in zip(wanted, results):
        negative = -np.concatenate(wanted[mirror.get(mode, mode)])
        assert_same(got, np.concatenate([*wanted[mode], negative]), mode)


def test_integers_round_once_to_bf16():
    ties = [(1 << power) + (1 << power - 8) for power in (30, 62)]
    x = np.array([sign * (tie + d) for sign in (1, -1) for tie in ties for d in (-1, 0, 1)])
    (got,) = run([("%y = arith.sitofp %x0 : <i64> to <bf16>", "bf16")], ["i64"], [x], 4)
    wanted = [s * 2.0**p * f for s in (1, -1) for p in (30, 62) for f in (1, 1, 1 + 2**-7)]
    assert got.astype(np.float64).tolist() == wanted


@pytest.mark.parametrize("lanes", [0, 8])
@pytest.mark.parametrize("element", FLOATS)
def test_conversion_to_integers_saturates(element, lanes):
    with np.errstate(over="ignore"):
        edges = np.array([127.5, 128, -128.5, 255.5, 256, 2.0**31, -(2.0**31), 2.0**63, -0.5])
        x = np.concatenate([awkward_floats(element), edges.astype(numpy_type(element))])
    trials = list(product("su", [8, 32, 64]))
    cases = [(f"%y = arith.fpto{s}i %x0 : <{element}> to <i{n}>", f"i{n}") for s, n in trials]
    for (sign, bits), got in zip(trials, run(cases, [element], [x], lanes)):
        info = np.iinfo(f"{'u' * (sign == 'u')}int{bits}")
        clamped = (min(max(v, info.min), info.max) for v in np.nan_to_num(x.astype("f8")).tolist())
        assert got.view(info.dtype).tolist() == [int(v) for v in clamped]


@pytest.mark.parametrize("target", TARGETS)
def test_only_fma_is_fused(target):
    a = np.array([1 + 2.0**-12], np.float32)
    separate = "%yp = arith.mulf %x0, %x0 fastmath<fast> : <f32>\n"
    separate += "%y = arith.addf %yp, %x1 fastmath<fast> : <f32>"
    cases = [(separate, "f32"), ("%y = math.fma %x0, %x0, %x1 : <f32>", "f32")]
    assert run(cases, ["f32"] * 2, [a, -(a * a)], 16, target) == [0, 2.0**-24]


def test_math_on_halves_is_computed_in_f32():
    x = np.array([0.5, 2, 3, 1000], np.float16)
    cases = [("%y = math.sqrt %x0 : <f16>", "f16"), ("%y = math.isinf %x0 : <f16>", "i1")]
    root, infinite = run(cases, ["f16"], [x], 4)
    assert_same(root, np.sqrt(x))
    assert not infinite.any()


def test_a_constant_divisor_needs_no_guard():
    case = "%yc = arith.constant 7 : i32\n%y = arith.divsi %x0, %yc : i32"
    text = build(mapping([(case, "i32")], ["i32"], 0, 64), "64xi32", "64xi32").llvm()
    assert "sdiv" in text
    assert "select" not in text


@pytest.mark.parametrize("target", [SSE2, HASWELL, NEOVERSE])
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_halves_need_no_support_library(element, target):
    cases = [
        (f"%y = arith.truncf %x0 : <f64> to <{element}>", element),
        (f"%y = arith.extf %x1 : <{element}> to <f64>", "f64"),
        (f"%y = arith.mulf %x1, %x1 : <{element}>", element),
        (f"%y = arith.fptosi %x1 : <{element}> to <i64>", "i64"),
        (f"%y = arith.sitofp %x2 : <i64> to <{element}>", element),
    ]
    inputs = ["f64", element, "i64"]
    specs = [" ".join(f"64x{e}" for e in es) for es in (inputs, [e for _, e in cases])]
    for lanes in (0, 8):
        assert "__" not in build(mapping(cases, inputs, lanes, 64), *specs, target).assembly()
