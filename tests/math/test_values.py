"""What the functions compute: accuracy, special values, and the same bits everywhere.

`PLAIT_MATH_SAMPLES=300000 pytest tests/math -k accuracy -s` prints the errors in docs/math.md.
"""

import itertools
import os
import platform

import numpy as np
import pytest

SAMPLES = int(os.environ.get("PLAIT_MATH_SAMPLES", 4000))
WIDE = np.longdouble
ROOT_PI = np.sqrt(4 * np.arctan(WIDE(1)))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def erf_series(x):
    total = np.ones_like(x)
    for n in range(30, 0, -1):
        total = 1 + total * 2 * x * x / (2 * n + 1)
    return 2 / ROOT_PI * np.exp(-x * x) * x * total


def erfc_fraction(a):
    a = np.minimum(a, 40)
    fraction = a
    for n in range(300, 0, -1):
        fraction = a + n / 2 / fraction
    head = a.astype(np.float32).astype(WIDE)  # its square is exact
    return np.exp(-head * head) * np.exp((head - a) * (head + a)) / (ROOT_PI * fraction)


def erf(x):
    return np.where(abs(x) < 1, erf_series(x), np.copysign(1 - erfc_fraction(abs(x)), x))


def erfc(x):
    return np.where(x < 1, 1 - erf(x), erfc_fraction(abs(x)))


# The reference, and the errors allowed in ULP for f32 and for f64.
ROUNDED = {
    "math.acos": (np.arccos, 2.5, 2.5),
    "math.acosh": (np.arccosh, 2.5, 2.5),
    "math.asin": (np.arcsin, 2.5, 2.5),
    "math.asinh": (np.arcsinh, 2, 2),
    "math.atan": (np.arctan, 2, 2),
    "math.atan2": (np.arctan2, 2, 2),
    "math.atanh": (np.arctanh, 2, 2),
    "math.cbrt": (np.cbrt, 1, 1),
    "math.cos": (np.cos, 2, 2),
    "math.cosh": (np.cosh, 2, 2),
    "math.erf": (erf, 2, 2),
    "math.erfc": (erfc, 4.5, 4),
    "math.exp": (np.exp, 2, 2),
    "math.exp2": (np.exp2, 2, 2),
    "math.expm1": (np.expm1, 2, 2),
    "math.log": (np.log, 1.5, 1.5),
    "math.log10": (np.log10, 2, 2),
    "math.log1p": (np.log1p, 1.5, 1.5),
    "math.log2": (np.log2, 1.5, 1.5),
    "math.powf": (np.power, 2, 2),
    "math.rsqrt": (lambda x: 1 / np.sqrt(x), 1.5, 1.5),
    "math.sin": (np.sin, 2, 2),
    "math.sinh": (np.sinh, 2.5, 2.5),
    "math.tan": (np.tan, 4, 4),
    "math.tanh": (np.tanh, 2, 2.5),
}
EXACT = {
    "arith.remf": np.fmod,
    "math.absf": np.abs,
    "math.ceil": np.ceil,
    "math.copysign": np.copysign,
    "math.floor": np.floor,
    "math.isfinite": np.isfinite,
    "math.isinf": np.isinf,
    "math.isnan": np.isnan,
    "math.isnormal": lambda x: np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).smallest_normal),
    "math.round": lambda x: np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x),
    "math.roundeven": np.rint,
    "math.sqrt": np.sqrt,
    "math.trunc": np.trunc,
}
BINARY = {"arith.remf", "math.atan2", "math.copysign", "math.powf"}


def special_values(dtype):
    info = np.finfo(dtype)
    edges = [info.smallest_subnormal, info.smallest_normal, info.max, 2.0**info.nmant]
    edges += [np.log(info.max), np.log(info.max) + np.log(2), info.maxexp, info.nmant - info.minexp]
    values = np.array([0.5, 1, 1.5, 2, 2.5, 3, 4, 5, *edges], dtype)
    values = np.concatenate([values, *(np.nextafter(values, dtype(to)) for to in (0, np.inf))])
    return np.concatenate([values, -values, [np.nan]], dtype=dtype)


def samples(dtype, seed):
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], SAMPLES)
    groups = [
        np.frombuffer(rng.bytes(SAMPLES * np.dtype(dtype).itemsize), dtype),
        *(rng.uniform(-limit, limit, SAMPLES) for limit in (1, 4, 30, 110, 1100)),
        signs * 2 ** rng.uniform(-60, 60, SAMPLES),
        1 + signs * 2 ** rng.uniform(-53, 0, SAMPLES),
        np.round(2 ** rng.uniform(0, 44, SAMPLES)) * (ROOT_PI**2 / 2),
    ]
    return rng.permutation(np.concatenate(groups, dtype=dtype))


def inputs(name, dtype):
    special, x = special_values(dtype), samples(dtype, 0)
    if name not in BINARY:
        return [np.concatenate([special, x])]
    pairs = [np.array(list(itertools.product(special, special))).T, (x, samples(dtype, 1))]
    if name == "math.powf":  # results across the whole range, where the logarithm's error counts
        reach = np.log(np.finfo(dtype).max) * np.linspace(-1.2, 1.05, len(x))
        pairs.append((abs(x), (reach / np.log(abs(x))).astype(dtype)))
        pairs.append((x, np.resize(np.arange(-3, 7, dtype=dtype), len(x))))
    return [np.concatenate(column) for column in zip(*pairs)]


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(*(np.signbit(v) & ~np.isnan(v) for v in (actual, expected)))


def largest_error(actual, exact):
    """In ULP. NaNs, infinities and zeros must be where the exact result has them."""
    info, expected = np.finfo(actual.dtype), exact.astype(actual.dtype)
    special = ~np.isfinite(expected) | (exact == 0)
    assert_same_bits(actual[special], expected[special])
    actual, exact = actual[~special], exact[~special]
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(exact))
    exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp)
    return float(np.max(np.ldexp(abs(actual - exact), info.nmant - exponent)))


def require_wider_reference(dtype):
    if np.finfo(WIDE).nmant <= np.finfo(dtype).nmant:
        pytest.skip("long double is no wider than double")


@floats
@pytest.mark.parametrize("name", ROUNDED)
def test_accuracy(run, name, dtype):
    require_wider_reference(dtype)
    reference, *limits = ROUNDED[name]
    operands = inputs(name, dtype)
    error = largest_error(run(name, *operands), reference(*(v.astype(WIDE) for v in operands)))
    print(f"\n{name} {dtype.__name__}: {error:.2f} ULP")
    assert error <= limits[dtype is np.float64]


@floats
@pytest.mark.parametrize("name", EXACT)
def test_exact_functions(run, name, dtype):
    operands = inputs(name, dtype)
    assert_same_bits(run(name, *operands), EXACT[name](*operands).astype(dtype))


@floats
@pytest.mark.parametrize("name", [*ROUNDED, "arith.remf", "math.round"])
def test_bits_depend_on_neither_lane_nor_target(run, name, dtype):
    operands = inputs(name, dtype)
    expected = run(name, *operands, lanes=16)
    assert_same_bits(run(name, *operands, lanes=None), expected)
    cpu = "haswell" if platform.machine() == "x86_64" else "host"
    shifted = run(name, *(v[3:] for v in operands), lanes=8, cpu=cpu)
    assert_same_bits(shifted, expected[3:])


@pytest.mark.parametrize("lanes", [1, 3, 40])
@pytest.mark.parametrize("name", ["math.sin", "math.exp", "arith.remf"])
def test_vectors_of_any_length(run, name, lanes):
    operands = inputs(name, np.float32)
    assert_same_bits(run(name, *operands, lanes=lanes), run(name, *operands))


def test_the_double_nearest_a_multiple_of_half_pi(run):
    require_wider_reference(np.float64)
    x = np.array([6381956970095103 * 2.0**797])
    assert largest_error(run("math.cos", x), np.cos(x.astype(WIDE))) <= 1


@floats
def test_representable_powers_and_their_inverses_are_exact(run, dtype):
    cases = [(b, n, b**n) for b in range(-40, 41) for n in range(54)]
    cases = [case for case in cases if abs(case[2]) < 2**100 and int(dtype(case[2])) == case[2]]
    base, n, power = np.array(cases, dtype).T
    np.testing.assert_array_equal(run("math.powf", base, n), power)
    np.testing.assert_array_equal(run("math.fpowi", base, n.astype(np.int32)), power)
    for name, chosen, expected in [
        ("math.cbrt", n == 3, base),
        ("math.log2", base == 2, n),
        ("math.log10", base == 10, n),
    ]:
        np.testing.assert_array_equal(run(name, power[chosen]), expected[chosen])
    np.testing.assert_array_equal(run("math.exp2", n), np.ldexp(dtype(1), n.astype(int)))
    np.testing.assert_array_equal(run("math.powf", base**2, np.full_like(n, 0.5)), abs(base))


@floats
@pytest.mark.parametrize("name", ["math.erf", "math.tanh"])
def test_sigmoids_reach_one_and_never_pass_it(run, name, dtype):
    values = run(name, np.linspace(2, 25, 100_000, dtype=dtype))
    assert values.max() == values[-1] == 1


@floats
@pytest.mark.parametrize("integer", [np.int8, np.int64])
def test_fpowi(run, dtype, integer):
    require_wider_reference(dtype)
    x = inputs("math.fpowi", dtype)[0]
    extremes = np.iinfo(integer).min, np.iinfo(integer).max
    n = np.resize(np.array([*range(-6, 9), -101, 100, *extremes], integer), len(x))
    assert largest_error(run("math.fpowi", x, n), np.power(x.astype(WIDE), n.astype(WIDE))) <= 2


@floats
def test_fma_rounds_once(run, dtype):
    eps = np.array([np.finfo(dtype).eps])
    assert run("math.fma", 1 + eps, 1 - eps, -np.ones_like(eps)) == -eps * eps


@floats
def test_clampf_keeps_nan(run, dtype):
    x = special_values(dtype)
    low, high = np.full_like(x, -1), np.full_like(x, 2)
    assert_same_bits(run("math.clampf", x, low, high), np.clip(x, low, high))


@pytest.mark.parametrize("lanes", [None, 8])
@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integer_functions(run, dtype, lanes):
    info = np.iinfo(dtype)
    values, mask = [*range(-5, 6), 12, 63, 96, info.min, info.max], 2**info.bits - 1

    def check(name, reference, cases):
        actual = run(name, *np.array(cases, dtype).T, lanes=lanes)
        assert [v & mask for v in actual.tolist()] == [reference(*case) & mask for case in cases]

    def power(x, n):
        return pow(x, abs(n), mask + 1) if n >= 0 or abs(x) == 1 else 0

    singles = [(v,) for v in values]
    check("math.absi", abs, singles)
    check("math.ctpop", lambda v: (v & mask).bit_count(), singles)
    check("math.ctlz", lambda v: info.bits - (v & mask).bit_length(), singles)
    check("math.cttz", lambda v: (~v & (v - 1) & mask).bit_count(), singles)
    check("math.ipowi", power, list(itertools.product(values, values)))
