"""What the te builder's programs compute, through their text and the interpreter."""

import operator

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from plait import te
from plait.dialects.base import location_of
from plait.interpreter import interpret
from plait.parser import parse
from plait.support.errors import CallError

pytestmark = pytest.mark.filterwarnings("error")


def build(inputs, outputs):
    return interpret(parse(str(te.module(inputs, outputs))))


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def mapped(function, *arrays):
    inputs = [te.placeholder(array.shape, array.dtype) for array in arrays]
    result = te.compute(arrays[0].shape, lambda *i: function(*(x[i] for x in inputs)))
    return build(inputs, result)(*arrays)


def ops(module, name):
    return [op for op in module.walk() if op.name == name]


def stages(module):
    return [op.properties["name"].data for op in ops(module, "te.compute")]


def axes(op):
    return [axis.data for axis in op.properties["axes"]]


def test_padded_convolution():
    image, weight = te.placeholder((6, 7, 2)), te.placeholder((3, 3, 2))
    r, s = te.reduce_axis((0, 3), "r"), te.reduce_axis((0, 3), "s")

    def pixel(y, x, c):
        return te.if_then_else(te.all(y >= 0, y < 6, x >= 0, x < 7), image[y, x, c], 0)

    conv = te.compute(
        image.shape,
        lambda y, x, c: te.sum(pixel(y + r - 1, x + s - 1, c) * weight[r, s, c], [r, s]),
    )
    x, w = normal(6, 7, 2), normal(3, 3, 2)
    patches = sliding_window_view(np.pad(x, [(1, 1), (1, 1), (0, 0)]), (3, 3), axis=(0, 1))
    expected = np.einsum("yxcrs,rsc->yxc", patches, w)
    assert_allclose(build([image, weight], [conv])(x, w), expected, atol=1e-5)


def test_a_sum_is_taken_in_order():
    data, k = te.placeholder(50_000), te.reduce_axis((0, 50_000))
    x = normal(50_000)
    assert build(data, te.compute((), lambda: te.sum(data[k], k)))(x) == np.cumsum(x)[-1]


@pytest.mark.parametrize("size, out", [(10, 4), (3, 7)])
def test_bounds_that_depend_on_the_position(size, out):
    image = te.placeholder((size, size))

    def window(i):
        return i * size // out, ((i + 1) * size + out - 1) // out

    def mean(y, x):
        (top, bottom), (left, right) = window(y), window(x)
        r, s = te.reduce_axis((top, bottom)), te.reduce_axis((left, right))
        return te.sum(image[r, s], axis=[r, s]) / ((bottom - top) * (right - left))

    x, spans = normal(size, size), [slice(*window(i)) for i in range(out)]
    expected = [[x[a, b].mean() for b in spans] for a in spans]
    assert_allclose(build(image, te.compute((out, out), mean))(x), expected, atol=1e-6)


def test_where_init_and_identities():
    data, k = te.placeholder(3, "int32"), te.reduce_axis((0, 9))
    bodies = [
        lambda i: te.sum(data[k], axis=k, where=k < i, init=100 * data[0]),
        lambda i: te.max(data[k], axis=k, where=k < i),
        lambda i: te.min(data[k].astype("f16"), k, where=k < i),
        lambda i: te.sum(data[k % 3] > i, axis=k),
    ]
    results = build(data, [te.compute(4, body) for body in bodies])(np.int32([2, 5, 1]))
    assert [result.tolist() for result in results] == [
        [200, 202, 207, 208],
        [-(2**31), 2, 5, 5],
        [np.inf, 2, 2, 1],
        [9, 6, 3, 3],
    ]


def test_argmax():
    def combine(best, term):
        better = term[1] > best[1]
        return tuple(te.if_then_else(better, new, old) for new, old in zip(term, best))

    argmax = te.comm_reducer(combine, lambda i, v: (te.const(-1, i), te.min_value(v)), "argmax")
    data, k = te.placeholder((2, 4)), te.reduce_axis((0, 4))
    at, most = te.compute(2, lambda i: argmax((k.var, data[i, k]), axis=k), name="both")
    alone = te.compute(2, lambda i: argmax((k, data[i, k]), axis=k)[0], name="alone")
    module = te.module([data], [at, most, alone])
    results = interpret(module)(np.float32([[1, 7, 7, 2], [-3, -4, -5, -1]]))
    assert [result.tolist() for result in results] == [[1, 3], [7, -1], [1, 3]]
    assert stages(module) == ["both", "alone_argmax", "alone"]


def test_a_nested_reduction_has_only_the_axes_that_it_needs():
    data, k = te.placeholder((3, 5)), te.reduce_axis((0, 5))

    def softmax(i, j):
        most = te.max(data[i, k], axis=k)
        return te.exp(data[i, j] - most) / te.sum(te.exp(data[i, k] - most), axis=k)

    module, x = te.module(data, te.compute(data.shape, softmax, name="p")), normal(3, 5)
    assert_allclose(interpret(module)(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert [axes(op) for op in ops(module, "te.compute")] == [["i"], ["i"], ["i", "j"]]


@pytest.mark.parametrize("bounds", [lambda i: (1, 4), lambda i: (i, 4), lambda i: (i // 2, i)])
def test_a_reduction_of_a_reduction(bounds):
    data = te.placeholder((4, 4))

    def body(i):
        row = te.reduce_axis(bounds(i))
        column = te.reduce_axis((0, row + 1))
        return te.sum(te.max(data[row, column], axis=column), axis=row)

    x = normal(4, 4)
    expected = [sum(x[row, : row + 1].max() for row in range(*bounds(i))) for i in range(4)]
    assert_array_equal(build(data, te.compute(4, body))(x), expected)


def test_a_reduction_on_the_side_not_taken_reads_nothing():
    data, k = te.placeholder((2, 3)), te.reduce_axis((0, 3))
    padded = te.compute(
        4, lambda i: te.if_then_else(i >= 2, -1, te.sum(data[i, k], k, init=data[i, 0]))
    )
    assert build(data, padded)(np.ones((2, 3), np.float32)).tolist() == [4, 4, -1, -1]


def test_all_and_any_stop_early():
    data = te.placeholder(2)
    both = te.compute(3, lambda i: te.all(i < 2, data[i] > 0))
    either = te.compute(3, lambda i: te.any(i >= 2, data[i] > 0))
    results = build(data, [both, either])(np.float32([1, -1]))
    assert [result.tolist() for result in results] == [[True, False, False], [True, False, True]]


@pytest.mark.parametrize("dtype", ["index", "int32"])
def test_dynamic_sizes(dtype):
    n, scale = te.var("n", dtype), te.var("scale", "f32")
    a, b = te.placeholder((n,), name="a"), te.placeholder((n + 1,), name="b")
    k = te.reduce_axis((0, n))
    result = te.compute(2 * n, lambda i: scale * a[i % n] + te.sum(b[k + 1], axis=k) / n)
    run = build([b, a, scale], [result])
    assert run(np.float32([9, 2, 4]), np.float32([1, 2]), 10).tolist() == [13, 23, 13, 23]
    assert run(np.float32([9]), np.float32([]), 10).shape == (0,)
    with pytest.raises(CallError, match="dimension 0 of 'b' must agree with 'n'"):
        run(np.float32([9, 2]), np.float32([1, 2]), 10)


ARITHMETIC = "add sub mul floordiv mod lt le gt ge eq ne"


@pytest.mark.parametrize(
    "dtype, name",
    [
        *(("int16", name) for name in f"{ARITHMETIC} and_ or_ xor".split()),
        *(("float64", name) for name in f"{ARITHMETIC} truediv".split()),
    ],
)
def test_operators_have_pythons_meaning(dtype, name):
    function = getattr(operator, name)
    a, b = np.array([7, -7, 7, -7, 6, 3], dtype), np.array([2, 2, -2, -2, -3, 3], dtype)
    assert_array_equal(mapped(function, a, b), function(a, b), strict=True)
    assert_array_equal(mapped(lambda x: function(x, -3), a), function(a, -3), strict=True)
    assert_array_equal(mapped(lambda x: function(np.int8(5), x), b), function(5, b), strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda i: (3 - 2 * i) // 4 + (i - 5) % 3,
        lambda i: i // -3 + i % -3 * 10,
        lambda i: (4 * i + 7) // 2 + (6 * i + 5) % 3 - i + i,
        lambda i: abs(-i + 3) + (i << 2) + (i - 4 >> 1),
    ],
)
def test_index_arithmetic_is_affine(function):
    module = te.module([], te.compute(9, function))
    assert interpret(module)().tolist() == list(map(function, range(9)))
    assert {op.name for op in module.walk() if op.name.startswith("arith")} <= {"arith.constant"}


def test_other_integer_arithmetic():
    def function(i):
        return i * i // (i + 1) + ~i + 2**i + (1 << i) + 7 % (i + 1)

    assert build([], te.compute(6, function))().tolist() == list(map(function, range(6)))


@pytest.mark.parametrize(
    "function, dtypes, expected",
    [
        (lambda x: x * 2, ["f2"], np.float16(6)),
        (lambda x: x + 1, ["i1"], np.int8(4)),
        (lambda x: x * 0.5, ["i8"], np.float32(1.5)),
        (lambda x, y: x + y, ["i2", "i4"], np.int32(6)),
        (lambda x, y: x + y, ["i8", "f2"], np.float16(6)),
        (lambda x, y: x + y, ["?", "?"], np.int32(2)),
        (lambda x: x.astype("bfloat16") + x, ["f2"], np.float32(6)),
        (lambda x: ~x.astype(bool), ["f4"], np.False_),
        (lambda x: (-x / 2).astype("index"), ["f4"], np.int64(-1)),
        (lambda x: (x * 6).astype("int5"), ["i4"], np.int8(-14)),
        (lambda x: te.maximum(x, -1e9), ["f2"], np.float16(3)),
        (lambda x: te.min(x, 1) + x**2, ["f8"], np.float64(10)),
        (lambda x: te.sqrt(x + 1) + te.sigmoid(x - 3), ["i4"], np.float32(2.5)),
        (lambda x: te.truncdiv(-x, 2) + te.floor(x) * te.popcount(x), ["i4"], np.int32(5)),
        (lambda x: te.max_value(np.int16), ["f4"], np.int16(32767)),
        (lambda x: 1.5, ["f8"], np.float32(1.5)),
    ],
)
def test_types(function, dtypes, expected):
    result = mapped(function, *(np.array(3).astype(dtype) for dtype in dtypes))
    assert_array_equal(result, np.array(expected), strict=True)


def test_names_are_made_distinct():
    a, b = te.placeholder(2, name="x_1"), te.placeholder(2, name='a "b"\n')
    k = te.reduce_axis((0, 2), name="i")
    first = te.compute((2, 2), lambda i, *rest: te.sum(a[k] * b[i], k), name="x")
    second = te.compute((2, 2), lambda *i: first[i], name="x")
    last = te.compute((2, 2), lambda y, x, scale=2: second[x, y] * scale, name="ü <b>")
    module = parse(str(te.module([a, b], [last])))
    assert stages(module) == ["x", "x_2", "ü <b>"]
    assert [axes(op) for op in ops(module, "te.compute")] == [["i", "i1"], ["i0", "i1"], ["y", "x"]]
    assert axes(ops(module, "te.reduce")[0]) == ["i_1"]
    assert [parameter.name for parameter in interpret(module).parameters] == ["x_1", "arg1"]
    assert (last.name, last.shape, last.dtype) == ("ü <b>", (2, 2), "f32")


def test_ops_point_at_the_python_source():
    data = te.placeholder(2)
    module = te.module(data, te.compute(3, lambda i: 1 + data[i]))
    location = location_of(ops(module, "tensor.extract")[0])
    assert location.file == __file__
    assert location.text[location.column - 1 :].startswith("data[i]")
    with pytest.raises(CallError, match=r"test_builder.py:\d+:\d+: error: index 2"):
        interpret(module)(normal(2))


def test_a_long_chain_of_stages():
    last = data = te.placeholder(2)
    for _ in range(1500):
        last = te.compute(2, lambda i, before=last: before[i] + 1)
    assert interpret(te.module(data, last))(np.float32([0, 1])).tolist() == [1500, 1501]


def test_long_expressions():
    def walk(i):
        for step in range(1200):
            i = (i * 3 + step) % 7 + i // 2
        return i

    data = te.placeholder(1200, "int64")
    total = te.compute(1, lambda i: sum(data[n].astype("index") for n in range(1200)))
    results = build(data, [te.compute(3, walk), total])(np.arange(1200))
    assert [result.tolist() for result in results] == [list(map(walk, range(3))), [719400]]


def test_long_chains_of_choices():
    data = te.placeholder(1)

    def table(i):
        value = te.const(-1.0)
        for n in range(400):
            value = te.if_then_else(i == n, data[i - n] + n, value)
        return value

    def doubling(i):
        value = data[0]
        for n in range(100):
            value = te.if_then_else(i > n, value + data[0], value - data[0])
        return value

    looked_up, walked = build(data, [te.compute(401, table), te.compute(3, doubling)])(
        np.float32([1])
    )
    assert looked_up.tolist() == [*range(1, 401), -1]
    assert walked.tolist() == [-99, -97, -95]
