"""Gathers of nearby cells, and the conversions that compute their indices, with AVX2."""

import numpy as np
import pytest
from differential.guards import guarded_copy, guarding
from samples import ZEN, needs_avx2, normal

import plait
from plait import te

pytestmark = needs_avx2

PATTERNS = {
    "enlarged": lambda j: j * 20 // len(j),
    "mirrored": lambda j: abs(19 - j % 38),
    "just too far": lambda j: j % 2 * 8 + j // 8 % 12,
    "last": lambda j: j * 0 + 19,
    "scattered": lambda j: j * 7 % 20,
}


@pytest.mark.parametrize("dtype", ["f32", "i32"])
@pytest.mark.parametrize("columns", [13, 16, 77])
@pytest.mark.parametrize("at_end", [False, True])
def test_a_gather_stays_inside_its_buffer(dtype, columns, at_end):
    x, at = te.placeholder((3, 20), dtype, name="x"), te.placeholder((columns,), "i64", name="at")
    s = plait.Schedule(
        te.module([x, at], [te.compute((3, columns), lambda i, j: x[i, at[j]], name="y")])
    )
    s.vectorize("y.j")
    values = (100 * normal(3, 20)).astype({"f32": np.float32, "i32": np.int32}[dtype])
    with guarding(at_end, True):
        kernel = plait.compile(s, target=ZEN, auto=False)
        assert "vperm" in kernel.source("asm")
        for pattern in PATTERNS.values():
            indices = pattern(np.arange(columns))
            assert np.array_equal(kernel(guarded_copy(values, at_end), indices), values[:, indices])


def test_rows_share_the_indices_that_they_compute():
    x = te.placeholder((9, 30), name="x")

    def nearest(i, j):
        return x[i, te.minimum(te.floor(j.astype("f32") / 2.3), 29.0).astype("i64")]

    module = te.module([x], [te.compute((9, 69), nearest, name="y")])
    kernel, values = plait.compile(module, target=ZEN), normal(9, 30)
    assert 'sched.unroll "y.i.inner"' in kernel.schedule
    assert np.array_equal(kernel(values), plait.interpret(module)(values))


@pytest.mark.parametrize(
    "source, result", [("i64", "f32"), ("i64", "f64"), ("f32", "i64"), ("f64", "i64")]
)
def test_conversions_of_numbers_that_do_not_fit_32_bits(source, result):
    odd = [2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32 + 1, -(2**62)]
    odd += [] if source == "i64" else [np.nan, np.inf, -np.inf, 1e30, -0.5]
    dtype = {"i64": np.int64, "f32": np.float32, "f64": np.float64}[source]
    values = (1e6 * normal(len(odd) + 1, 11)).astype(dtype)
    values[range(len(odd)), range(len(odd))] = odd
    x = te.placeholder(values.shape, source, name="x")
    module = te.module([x], [te.compute(x.shape, lambda i, j: x[i, j].astype(result), name="y")])
    assert np.array_equal(
        plait.compile(module, target=ZEN)(values), plait.interpret(module)(values)
    )


def test_relaxed_numerics_divide_exactly_for_an_index():
    """In f32, 41 * (1 / 41) is less than 1."""
    x, at = te.placeholder((50,), name="x"), te.placeholder((50,), name="at")
    by_data = te.compute((50,), lambda i: x[(at[i] / 41.0).astype("i64")], name="y")
    by_place = te.compute((2050,), lambda i: x[(i.astype("f32") / 41.0).astype("i64")], name="z")
    kernel = plait.compile(te.module([x, at], [by_data, by_place]), numerics="relaxed")
    values = np.arange(50, dtype=np.float32)
    same, repeated = kernel(values, 41 * values)
    assert np.array_equal(same, values) and np.array_equal(repeated, values.repeat(41))
