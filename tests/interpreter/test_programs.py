"""The functions of programs.mlir, against NumPy and against the checks that they must make."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait.interpreter import folds, interpret
from plait.parser import parse
from plait.support.errors import CallError, VerifyError

pytestmark = pytest.mark.filterwarnings("error")


@cache
def programs():
    return parse(Path(__file__).with_name("programs.mlir").read_text(), "programs.mlir")


@pytest.fixture
def run(request):
    return interpret(programs(), request.node.originalname.removeprefix("test_"))


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def fails(message):
    return pytest.raises(CallError, match=message)


def listed(results):
    return [result.tolist() for result in results]


def test_slices(run):
    t = counting(3, 6)
    piece, result = run(t, 2, 3)
    assert piece.tolist() == [13, 15, 17]
    assert result.tolist() == [[0, 1, 2, 17, 15, 13], *t[1:].tolist()]
    assert_array_equal(t, counting(3, 6))
    assert run(t, 0, 0)[0].shape == (0,)
    with fails(r"programs.mlir:11:\d+: error: index 7 is out of range for dimension 1, of size 6"):
        run(t, 0, 4)
    with fails("index -1"):
        run(t, -1, 1)
    with fails("negative size"):
        run(t, 0, -1)


def test_construction(run):
    assert listed(run(5.0, 2)) == [[5, 5, 0, 1], [[5, 1], [1, 5]]]
    assert run(5.0, 0)[0].shape == (0,)
    with fails("too large"):
        run(5.0, 2**62)


def test_reshapes(run):
    expanded, reshaped = run(counting(6), 3, np.int32([2, 3]))
    assert_array_equal(expanded, counting(3, 2))
    assert_array_equal(reshaped, counting(2, 3))
    with fails("cannot expand"):
        run(counting(6), 2, np.int32([2, 3]))
    with fails("cannot reshape"):
        run(counting(6), 3, np.int32([2, 2]))
    with fails("does not fit tensor<6xf32>"):
        run(counting(4), 2, np.int32([2, 2]))


def test_pad(run):
    t, border = counting(3), np.float32([8, 9])
    assert run(t, border, 0).tolist() == [8, 9, 0, 1, 2]
    assert run(t, border, -1).tolist() == [8, 9, 0, 1]
    with fails("index 5"):
        run(t, border, 1)


def test_gather_scatter(run):
    t = counting(4, 3)
    gathered, scattered = run(t, np.array([[2], [0]]))
    assert_array_equal(gathered, t.T[[2, 0], :, None])
    assert_array_equal(scattered, t * [-1, 1, -1])
    with fails("index 3"):
        run(t, np.array([[3], [0]]))


@pytest.mark.parametrize("m, k, n", [(5, 7, 3), (1, 9, 1), (4, 1, 2), (3, 0, 2), (0, 2, 2)])
@pytest.mark.parametrize("batch", [8, folds.BATCH])
def test_matmul(run, monkeypatch, m, k, n, batch):
    monkeypatch.setattr(folds, "BATCH", batch)
    a, b, c = normal(m, k), normal(n, k).T, normal(m, n)
    assert_allclose(run(a, b, c), c + a @ b, atol=1e-5, strict=True)
    with fails("sizes must agree"):
        run(a, normal(k + 1, n), c)


def test_half_matmul(run):
    a, b, c = (normal(*shape, dtype=np.float16) for shape in [(3, 40), (40, 2), (3, 2)])
    expected = c.copy()
    for k in range(40):
        expected += a[:, k, None] * b[k]
    assert run(a, b, c) is None
    assert_array_equal(c, expected)


def test_convolution(run):
    x, w, out = normal(1, 11, 2), normal(3, 2, 4), normal(1, 3, 4)
    expected = out + sum(x[:, 3 * k : 3 * k + 5 : 2] @ w[k] for k in range(3))
    assert_allclose(run(x, w, out), expected, atol=1e-5)
    with fails("index 10"):
        run(x[:, :10], w, out)


@pytest.mark.parametrize("rows, columns", [(3, 101), (folds.MANY_LANES, 5)])
def test_row_folds(run, rows, columns):
    x, start = normal(rows, columns), normal(rows)
    total, alternating = start, start
    for column in x.T:
        total, alternating = total + column, column - alternating
    assert_array_equal(run(x, start), [total, np.maximum(x.max(axis=1), start), alternating])


def test_long_sum(run):
    x = normal(3, folds.BATCH // 2)
    assert run(x, np.float32(0)) == np.cumsum(x)[-1]


def test_overlapping_outputs(run):
    x = counting(4, 3, dtype=np.int32)
    diagonals = [np.trace(x, offset) for offset in range(-3, 3)]
    parities = [x[::2].sum(), x[1::2].sum()]
    assert listed(run(x, np.zeros(6, np.int32), np.zeros(2, np.int32))) == [diagonals, parities]


def test_swap(run):
    a, b = counting(3), -counting(3)
    run(a, b)
    assert listed([a, b]) == [[0, -1, -2], [0, 1, 2]]


def test_shifted_in_place(run):
    run(m := np.ones(5, np.float32))
    assert m.tolist() == [1, 2, 3, 4, 5]


def test_call_in_body(run):
    assert run(np.array([1, 3, 5])).tolist() == [1, 6, 120]
    with fails("nested too deeply"):
        run(np.array([0]))


def test_guarded_body(run):
    table = np.int32([10, 20, 30])
    assert run(np.int32([2, 0, 7, 0, 0]), table).tolist() == [5, 0, 4, 0, 0]
    assert run(np.int32([0] * 5), table).tolist() == [0] * 5
    with fails("index 4"):
        run(np.int32([2, 0, 7, 0, 1]), table)
    with fails("assertion failed: a negative divisor"):
        run(np.int32([0, -1]), table)


def test_softmax(run):
    x = normal(3, 4) + np.float32(200)
    powers = np.exp(x.astype(np.float64))
    assert_allclose(run(x), powers / powers.sum(axis=0), rtol=1e-6)


def test_packing(run):
    t = counting(5, 6)
    packed, unpacked = run(t)
    for j, i, b, a in np.ndindex(packed.shape):
        assert packed[j, i, b, a] == (t[2 * i + a, 3 * j + b] if 2 * i + a < 5 else -1)
    assert_array_equal(unpacked, t)


def test_loops(run):
    assert listed(run(-3, 100, 50)) == [97, 0]
    assert listed(run(100, -3, 50)) == [0, -6]
    with fails("step must be positive"):
        run(0, 5, 0)


def test_greatest_divisor(run):
    assert_array_equal(run(84, 36), np.array(12, np.int32), strict=True)


def test_switch(run):
    assert (run(2), run(3)) == (20, 3)


def test_parallel_loops(run):
    assert listed(run(counting(4, 3), 4)) == [100 + 0 + 1 + 6 + 7, 6 * 7 * 8 * 9 * 10 * 11, 6]
    assert listed(run(counting(4, 3), 0)) == [100, 1, np.inf]


def test_forall(run):
    assert run(counting(4, 2)).tolist() == [[0, 1], [-2, -3], [4, 5], [-6, -7]]


def test_digits(run):
    assert listed(run(31, 3)) == [2, 1, 3, 31, 11]
    assert listed(run(-31, 3)) == [-3, 1, 1, -31, -10]
    with fails("must be positive"):
        run(1, 0)


@pytest.mark.parametrize("m", [counting(4, 6), np.asfortranarray(counting(4, 6))])
def test_views(run, m):
    assert listed(run(m, 2)) == [8, 12, 9]
    expected = counting(24)
    expected[[1, 8, 20]] = 9, -1, -1
    assert_array_equal(m.ravel(), expected)
    with fails("reaches element 24"):
        run(m, 3)


def test_byte_view(run):
    data = np.int32([5, 6, 7]).view(np.int8)
    assert run(data, 4)[:2].tolist() == [6, 7]
    with fails("bytes 8 to 16"):
        run(data, 8)


def test_globals(run):
    *first, table = run()
    table[:] = 0
    assert [listed(first), listed(run())] == [[10, 11], [22, 23, [1, 2, 3]]]
    assert interpret(programs(), "globals")()[0] == 10


def test_read_then_write(run):
    t, frozen = counting(3), np.broadcast_to(np.float32(2), 3)
    result = run(t, frozen, t)
    assert listed([result, t]) == [[0, 1, 2], [-2, -2, -2]]
    assert not np.shares_memory(run(t, frozen, counting(3)), t)
    with fails("argument 'to' is read-only"):
        run(t, t, frozen)

    spaced = counting(6)
    run(t, spaced[::2], spaced[::2])
    assert spaced.tolist() == [0, 1, -2, 3, -4, 5]


def test_laid_out(run):
    m = counting(2, 2)
    assert listed(run(m)) == [3, 5]
    assert (m == 7).all()


def test_elementwise(run):
    with fails("shapes differ"):
        run(counting(3), counting(1))
    with fails("argument 'b'"):
        run(counting(3), np.ones(3))


@pytest.mark.parametrize(
    "entry, message", [("undefined_callee", "'@elsewhere' is declared"), ("swop", "mean 'swap'")]
)
def test_a_missing_function_is_named(entry, message):
    with pytest.raises(VerifyError, match=message):
        interpret(programs(), entry)


def test_an_op_that_cannot_be_run_is_named_before_any_call():
    text = """func.func @main(%tag: memref<i32>, %n: index) {
      memref.dma_wait %tag[], %n : memref<i32>
      return
    }"""
    with pytest.raises(VerifyError, match=r"2:\d+: error: .*'memref.dma_wait'.*does not run it"):
        interpret(parse(text))
