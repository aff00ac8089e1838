"""Scalar ops against Python's own integers and fractions, on tensors and on lone scalars."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from plait.dialects.scalars import numpy_type
from plait.interpreter import interpret
from plait.parser import parse
from plait.support.errors import CallError

pytestmark = pytest.mark.filterwarnings("error")
NAN, INF = math.nan, math.inf


def evaluate(op, operands, results, columns, properties=""):
    """The op's results on each row of the columns. Tensors and lone scalars must agree."""

    def function(wrap):
        names = [f"%a{n}" for n in range(len(operands))]
        ins, outs = [wrap(t) for t in operands], ", ".join(map(wrap, results))
        arguments = ", ".join(f"{name}: {t}" for name, t in zip(names, ins))
        returned = ", ".join(f"%r#{n}" for n in range(len(results)))
        text = f"""func.func @main({arguments}) -> ({outs}) {{
          %r:{len(results)} = "{op}"({", ".join(names)}) {properties}
            : ({", ".join(ins)}) -> ({outs})
          return {returned} : {outs}
        }}"""
        run = interpret(parse(text))
        return lambda *args: run(*args) if len(results) > 1 else (run(*args),)

    arrays = [np.array(column).astype(numpy_type(t)) for column, t in zip(columns, operands)]
    together = function(lambda t: f"tensor<?x{t}>")(*arrays)
    alone = zip(*itertools.starmap(function(str), zip(*arrays)))
    for array, scalars, name in zip(together, alone, results):
        assert array.dtype == numpy_type(name)
        assert repr(array.tolist()) == repr([scalar.item() for scalar in scalars])
    return [array.tolist() for array in together]


def signed(value, width):
    half = 1 << width - 1
    return (value + half) % (2 * half) - half


def stored(value, width):
    return bool(value & 1) if width == 1 else signed(value, width)


def samples(width):
    half = 1 << width - 1
    values = [0, 1, -1, 2, 3, -7, width - 1, width, half - 1, -half, 0x5A5A5A5A5A5A5A5B]
    return sorted({signed(value, width) for value in values})


def truncated(a, b):
    return math.trunc(Fraction(a, b))


WIDTHS = [1, 5, 8, 24, 32, 48, 63, 64]
SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "maxsi": max,
    "minsi": min,
    "divsi": truncated,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "remsi": lambda a, b: a - b * truncated(a, b),
    "shrsi": lambda a, b: a >> (b if 0 <= b < 64 else 64),
}
UNSIGNED = {
    "maxui": max,
    "minui": min,
    "divui": operator.floordiv,
    "ceildivui": lambda a, b: -(-a // b),
    "remui": operator.mod,
    "shli": lambda a, b: a << min(b, 64),
    "shrui": lambda a, b: a >> min(b, 64),
}


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", [*SIGNED, *UNSIGNED])
def test_binary_integer_ops(name, width):
    divides, t = "div" in name or "rem" in name, f"i{width}"
    pairs = [(a, b) for a in samples(width) for b in samples(width) if b or not divides]
    if name in SIGNED:
        expected = [SIGNED[name](a, b) for a, b in pairs]
    else:
        expected = [UNSIGNED[name](a % 2**width, b % 2**width) for a, b in pairs]
    [got] = evaluate(f"arith.{name}", [t, t], [t], zip(*pairs))
    assert got == [stored(value, width) for value in expected]


@pytest.mark.parametrize("width", WIDTHS)
def test_comparisons_and_extended_arithmetic(width):
    t, pairs = f"i{width}", list(itertools.product(samples(width), repeat=2))
    plain = [(a % 2**width, b % 2**width) for a, b in pairs]

    def check(op, results, *expected, properties=""):
        got = evaluate(op, [t, t], results, zip(*pairs), properties)
        assert got == [[stored(x, int(r[1:])) for x in row] for row, r in zip(expected, results)]

    for number, name in enumerate(["eq", "ne", *["lt", "le", "gt", "ge"] * 2]):
        expected = itertools.starmap(getattr(operator, name), pairs if number < 6 else plain)
        check("arith.cmpi", ["i1"], expected, properties=f"<{{predicate = {number}}}>")
    sums = [a + b for a, b in plain]
    check("arith.addui_extended", [t, "i1"], sums, [total >> width for total in sums])
    for op, operands in [("arith.mulsi_extended", pairs), ("arith.mului_extended", plain)]:
        products = [a * b for a, b in operands]
        check(op, [t, t], products, [product >> width for product in products])


@pytest.mark.parametrize("width", WIDTHS)
def test_bit_counts(width):
    t, values = f"i{width}", samples(width)
    bits = [format(value % 2**width, f"0{width}b") for value in values]
    for op, expected in {
        "math.ctpop": [text.count("1") for text in bits],
        "math.ctlz": [width - len(text.lstrip("0")) for text in bits],
        "math.cttz": [width - len(text.rstrip("0")) for text in bits],
        "math.absi": map(abs, values),
    }.items():
        assert evaluate(op, [t], [t], [values]) == [[stored(x, width) for x in expected]]


@pytest.mark.parametrize("op", ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi"])
def test_division_by_zero_is_an_error(op):
    with pytest.raises(CallError, match="division by zero"):
        evaluate(f"arith.{op}", ["i32", "i32"], ["i32"], [[1, 2], [1, 0]])


def case(op, signature, *columns, properties=""):
    operands, results = (side.split() for side in signature.split("->"))
    rows = op, operands, results, columns[: len(operands)], properties, columns[len(operands) :]
    return pytest.param(*rows, id=f"{op} {signature} {properties}")


TIE = 1 + 2**-11
INEXACT = [TIE, -TIE, 1 + 2**-12, 7e4]
UP = 1 + 2**-10


def rounding(mode, expected):
    properties = f"<{{roundingmode = {mode} : i32}}>"
    return case("arith.truncf", "f32 -> f16", INEXACT, expected, properties=properties)


CASES = [
    case("arith.extsi", "i1 -> i8", [0, 1], [0, -1]),
    case("arith.extui", "i5 -> i8", [-1, 3], [31, 3]),
    case("arith.trunci", "i32 -> i5", [16, 47], [-16, 15]),
    case("arith.trunci", "i8 -> i1", [2, 3], [False, True]),
    case("arith.index_castui", "i8 -> index", [-1], [255]),
    case("arith.fptosi", "f32 -> i8", [NAN, -1.9, 300, -INF], [0, -1, 127, -128]),
    case("arith.fptosi", "f64 -> i64", [2.0**63, -1e30, 2.0**62], [2**63 - 1, -(2**63), 2**62]),
    case("arith.fptoui", "f64 -> i64", [-3.0, 2.0**63, 1e30, NAN], [0, -(2**63), -1, 0]),
    case("arith.fptoui", "bf16 -> i5", [40.0, 3.5], [-1, 3]),
    case("arith.sitofp", "i1 -> f32", [0, 1], [0.0, -1.0]),
    case("arith.uitofp", "i64 -> f32", [-1], [2.0**64]),
    case("arith.uitofp", "i8 -> f16", [-1], [255.0]),
    # Each of these would round the other way if it went through a wider float first.
    case("arith.sitofp", "i64 -> bf16", [2**60 + 2**52 + 1, -3], [2.0**60 + 2.0**53, -3.0]),
    case("arith.truncf", "f64 -> bf16", [1 + 2**-8 + 2**-40, 1e300], [1 + 2**-7, INF]),
    case("math.fma", "f32 f32 f32 -> f32", [1 + 2**-12], [1 + 2**-12], [2**-60], [TIE + 2**-23]),
    case("math.fma", "f64 f64 f64 -> f64", [1 + 2**-30], [1 - 2**-30], [-1.0], [-(2.0**-60)]),
    case("math.fma", "f64 f64 f64 -> f64", [1e300, -0.0], [1e300, 1], [-INF, -0.0], [-INF, -0.0]),
    rounding(0, [1.0, -1.0, 1.0, INF]),
    rounding(1, [1.0, -UP, 1.0, 65504.0]),
    rounding(2, [UP, -1.0, UP, INF]),
    rounding(3, [1.0, -1.0, 1.0, 65504.0]),
    rounding(4, [UP, -UP, 1.0, INF]),
    case("arith.bitcast", "bf16 -> i16", [-2.0], [-0x4000]),
    case("arith.bitcast", "i32 -> f32", [0x3F800000], [1.0]),
    case("arith.addf", "bf16 bf16 -> bf16", [256.0], [1.0], [256.0]),
    case("arith.divf", "f16 f16 -> f16", [1.0, 0.0], [0.0, 0.0], [INF, NAN]),
    case("arith.remf", "f32 f32 -> f32", [-7.0, 1.0], [2.0, 0.0], [-1.0, NAN]),
    case("arith.maximumf", "bf16 bf16 -> bf16", [0.0, -0.0, 1], [-0.0, 0.0, NAN], [0.0, 0.0, NAN]),
    case("arith.minimumf", "f32 f32 -> f32", [0.0, -0.0, NAN], [-0.0, 0.0, 1], [-0.0, -0.0, NAN]),
    case("arith.maxnumf", "f32 f32 -> f32", [NAN, 1.0], [2.0, NAN], [2.0, 1.0]),
    case("math.clampf", "f32 f32 f32 -> f32", [-5, 0.5, 5], [0] * 3, [1] * 3, [0.0, 0.5, 1.0]),
    case("math.round", "f64 -> f64", [2.5, -0.5, 0.49999999999999994], [3.0, -1.0, 0.0]),
    case("math.roundeven", "f16 -> f16", [2.5, -0.5], [2.0, -0.0]),
    case("math.isnormal", "bf16 -> i1", [1.0, 1e-39, 0.0, INF], [True, False, False, False]),
    case("math.isnan", "bf16 -> i1", [1.0, NAN], [False, True]),
    case("math.copysign", "bf16 bf16 -> bf16", [2.0], [-0.0], [-2.0]),
    case("math.powf", "f32 f32 -> f32", [-8.0, 0.0, 4.0], [0.5, -1, 0.5], [NAN, INF, 2.0]),
    case("math.fpowi", "f32 i64 -> f32", [-1, -2, -2], [2**60 + 1, -2, 3], [-1.0, 0.25, -8.0]),
    case("math.ipowi", "i8 i8 -> i8", [3, -1, 2, 0], [5, -3, -1, 0], [-13, -1, 0, 1]),
    case("math.sincos", "f32 -> f32 f32", [0.0], [0.0], [1.0]),
    case("math.rsqrt", "f32 -> f32", [4.0, 0.0, -1.0], [0.5, INF, NAN]),
]


@pytest.mark.parametrize("op, operands, results, columns, properties, expected", CASES)
def test_exact_results(op, operands, results, columns, properties, expected):
    assert repr(evaluate(op, operands, results, columns, properties)) == repr(list(expected))


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_float_predicates(element):
    names = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
    relations = ["", "=", ">", ">=", "<", "<=", "<>", "<=>"]
    for number, name in enumerate(names.split()):
        holds = relations[(number + 1) % 8] if 8 <= number < 14 else relations[number % 8]
        holds = {"uno": "", "true": "<=>"}.get(name, holds) + "?" * (number >= 8)
        columns, properties = [[1, 2, 3, NAN], [2] * 4], f"<{{predicate = {number}}}>"
        [got] = evaluate("arith.cmpf", [element] * 2, ["i1"], columns, properties)
        assert got == [relation in holds for relation in "<=>?"], name


FUNCTIONS = """acos asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2
    sin sinh sqrt tan tanh"""


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_math_functions_are_rounded_from_f64(name):
    values = [0.125, 0.5, 0.875]
    expected = [float(np.float32(getattr(math, name)(value))) for value in values]
    assert evaluate(f"math.{name}", ["f32"], ["f32"], [values]) == [expected]
