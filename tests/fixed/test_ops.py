"""Each op of the fixed dialect, in each mode, against Fractions."""

import math
import operator
from fractions import Fraction
from random import Random

import ml_dtypes
import numpy as np
import pytest
from fixed_reference import MODES, Type, assert_runs_to
from hypothesis import given, settings
from hypothesis import strategies as st

import plait

COUNT = 203
OPS = {
    "cast": operator.pos,
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "max": max,
    "min": min,
}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def elementwise(operands, ops):
    """A program with a result for each (op on %x0, %x1 ..., its type)."""
    tensors = [f"tensor<{COUNT}x{type}>" for type in operands]
    results = ", ".join(f"tensor<{COUNT}x{type}>" for _, type in ops)
    outs, values = (", ".join(f"%{stem}{n}" for n in range(len(ops))) for stem in "or")
    lines = [f"%x{n} = tensor.extract %a{n}[%i] : {tensor}" for n, tensor in enumerate(tensors)]
    lines += [f"%r{n} = {op}" for n, (op, _) in enumerate(ops)]
    parameters = ", ".join(f"%a{n}: {tensor}" for n, tensor in enumerate(tensors))
    return f"""func.func @main({parameters}) -> ({results}) {{
      {outs} = te.compute "out" (%i) {{
        {chr(10).join(lines)}
        te.yield {values} : {", ".join(type for _, type in ops)}
      }} : {results}
      return {outs} : {results}
    }}"""


def mode_text(rounding, overflow):
    return f"rounding({rounding}){' saturate' * (overflow == 'saturate')}"


def check_ops(a, b, result, cases, seed=0):
    random = Random(seed)
    x, y = a.samples(random, COUNT), b.samples(random, COUNT)
    y[y == 0] = b.raws[-1] or -1
    pairs = list(zip(a.values(x), b.values(y)))
    ops, expected = [], {}
    for name, mode in cases:
        arity = 1 if name in ("cast", "neg") else 2
        types = ", ".join([a.text, b.text][:arity])
        signature = f"{types} to" if name == "cast" else f"({types}) ->"
        operands = ", ".join(["%x0", "%x1"][:arity])
        op = f"fixed.{name} {operands} {mode_text(*mode)} : {signature} {result.text}"
        ops.append((op, result.text))
        expected[op] = result.array([result.fit(OPS[name](*p[:arity]), *mode) for p in pairs])
    assert_runs_to(elementwise([a.text, b.text], ops), [x, y], expected)


@pytest.mark.parametrize("name", OPS)
def test_every_mode(name):
    types = map(Type.of, ["fixed13_6", "ufixed8_4", "fixed7_2"])
    check_ops(*types, [(name, mode) for mode in MODES])


@pytest.mark.parametrize(
    "types",
    [
        "fixed48_14 fixed48_14 fixed48_14",
        "fixed64_60 fixed64_33 fixed64_30",
        "ufixed64_32 ufixed64_40 ufixed64_20",
        "ufixed64_8 fixed64_5 fixed33_1",
        "fixed64_70 uint64 ufixed63_5",
        "fixed1_0 uint1 fixed1_0",
        "ufixed1_3 fixed2_1 uint1",
        "fixed8_150 uint5 fixed40_100",
        "uint32 fixed32_0 fixed64_70",
    ],
)
def test_extreme_widths(types):
    modes = Random(types).sample(MODES, len(OPS))
    check_ops(*map(Type.of, types.split()), list(zip(OPS, modes)))


TYPES = st.builds(
    Type,
    st.booleans(),
    st.integers(1, 64) | st.sampled_from([8, 32, 63, 64]),
    st.integers(0, 70),
)


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(TYPES, TYPES, TYPES, st.integers(0, 1000))
def test_any_types(a, b, result, seed):
    check_ops(a, b, result, list(zip(OPS, Random(seed).sample(MODES, len(OPS)))), seed)


@pytest.mark.parametrize("types", ["fixed4_2 ufixed3_1", "uint64 fixed64_0", "fixed64_1 fixed9_80"])
def test_comparisons(types):
    a, b = map(Type.of, types.split())
    x, y = a.samples(Random(1), COUNT), b.samples(Random(2), COUNT)
    names = ["eq", "ne", "lt", "le", "gt", "ge"]
    ops = [(f"fixed.cmp {name}, %x0, %x1 : ({a.text}, {b.text}) -> i1", "i1") for name in names]
    expected = {
        name: np.array(list(map(getattr(operator, name), a.values(x), b.values(y))))
        for name in names
    }
    assert_runs_to(elementwise([a.text, b.text], ops), [x, y], expected)


@pytest.mark.parametrize(
    "source, target",
    [("f32", "fixed10_3"), ("f64", "ufixed64_20"), ("f16", "fixed1_0"), ("bf16", "fixed48_140")],
)
def test_from_floats(source, target):
    held, random = Type.of(target), Random(0)
    numbers = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e300, -1e-300, 0.5 - 2**-54]
    numbers += [math.ldexp(n / 4, -held.fraction) for n in range(-12, 13)]
    while len(numbers) < COUNT:
        exponent = random.randint(-3, held.width + 20) - held.fraction
        numbers.append(math.ldexp(random.uniform(-1, 1), exponent))
    with np.errstate(over="ignore"):
        x = np.array(numbers).astype(FLOATS[source])
    finite = np.nan_to_num(x.astype(np.float64), posinf=2.0**1000, neginf=-(2.0**1000)).tolist()
    ops = [(f"fixed.cast %x0 {mode_text(*m)} : {source} to {held.text}", held.text) for m in MODES]
    expected = {mode: held.array([held.fit(value, *mode) for value in finite]) for mode in MODES}
    assert_runs_to(elementwise([source], ops), [x], expected)
    for mode in MODES:
        np.testing.assert_array_equal(plait.to_fixed(x, target, *mode), expected[mode], strict=True)


def nearest_float(value, dtype):
    facts = ml_dtypes.finfo(dtype)
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, facts.minexp) - facts.nmant)
    return float(round(value / step) * step)


@pytest.mark.parametrize("source", ["fixed64_50", "ufixed64_190", "fixed20_30", "fixed1_0"])
def test_to_floats_rounds_once(source):
    held = Type.of(source)
    x = held.samples(Random(0), COUNT)
    if held.width == 64:  # Just past a tie of each narrow float, by less than f64 can tell.
        x[:3] = [2**62 + 2 ** (62 - digits) + 1 for digits in (8, 11, 24)]
    ops = [(f"fixed.cast %x0 : {held.text} to {name}", name) for name in FLOATS]
    expected = {
        name: np.array([nearest_float(value, dtype) for value in held.values(x)]).astype(dtype)
        for name, dtype in FLOATS.items()
    }
    assert_runs_to(elementwise([held.text], ops), [x], expected)
    np.testing.assert_array_equal(plait.from_fixed(x, source), expected["f64"])
