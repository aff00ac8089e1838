"""Which stores the automatic scheduler sends past the caches, and that they arrive."""

import numpy as np
import pytest
from samples import ZEN, assert_same_bits, needs_avx2, normal

import plait
from plait import te

SKYLAKE = "cpu:x86_64-unknown-linux-gnu:skylake"
ZEN4 = "cpu:x86_64-unknown-linux-gnu:znver4"


def doubled(rows, columns):
    x = te.placeholder((rows, columns), name="x")
    return te.module([x], [te.compute(x.shape, lambda i, j: x[i, j] * 2, name="y")])


def turned(rows, columns, dtype="f32"):
    x = te.placeholder((columns, rows), dtype, name="x")
    return te.module([x], [te.compute((rows, columns), lambda i, j: x[j, i], name="y")])


@pytest.mark.parametrize(
    "shape, target, streams",
    [
        ((1101, 2048), ZEN, True),
        ((1000, 2048), ZEN, False),
        ((1101, 2047), ZEN, False),
        ((1101, 2048), SKYLAKE, False),
        ((1600, 2048), ZEN4, True),
        ((1400, 2048), ZEN4, False),
    ],
)
def test_only_whole_lines_that_no_cache_holds_are_streamed(shape, target, streams):
    kernel = plait.compile(doubled(*shape), target=target, threads=2)
    assert ("vmovnt" in kernel.source("asm")) == streams


@needs_avx2
@pytest.mark.parametrize("dtype, columns", [("f32", 1504), ("f64", 776), ("i16", 3040)])
def test_a_streamed_transposition_keeps_every_bit(dtype, columns):
    schedule = plait.Schedule(turned(1501, columns, dtype))
    kernel = assert_same_bits(schedule, auto=True, target=ZEN, threads=2)
    assert 'sched.stream_stores "y"' in kernel.schedule
    assert 'sched.prefetch "y"' not in kernel.schedule


@needs_avx2
@pytest.mark.parametrize(
    "rows, columns, dtype", [(1029, 1024, "f32"), (2101, 512, "f64"), (1100, 2048, "i16")]
)
def test_rows_that_are_whole_pages_apart_are_streamed_from_a_cached_tile(rows, columns, dtype):
    schedule = plait.Schedule(turned(rows, columns, dtype))
    kernel = assert_same_bits(schedule, auto=True, target=ZEN, threads=2)
    assert 'sched.stream_stores "y_local"' in kernel.schedule
    assert "vmovnt" in kernel.source("asm")


def test_vectors_of_a_whole_line_are_streamed_directly():
    schedule = plait.compile(turned(2048, 2048), target=ZEN4, threads=2).schedule
    assert 'sched.stream_stores "y"' in schedule and "y_local" not in schedule


@pytest.mark.parametrize("columns, is_by_rows", [(2048, True), (2064, False)])
def test_lines_of_colliding_rows_are_streamed_side_by_side(columns, is_by_rows):
    schedule = plait.compile(turned(2048, columns), target=ZEN4, threads=2).schedule
    assert 'sched.stream_stores "y"' in schedule
    assert ('sched.reorder "y.i.inner.outer", "y.j.inner.outer"' in schedule) == is_by_rows


@pytest.mark.parametrize("rows, streams", [(3072, False), (4200, True)])
def test_a_result_of_small_inputs_has_the_cache_to_itself(rows, streams):
    a, b = te.placeholder((rows,), name="a"), te.placeholder((2048,), name="b")
    outer = te.compute((rows, 2048), lambda i, j: a[i] * b[j], name="outer")
    schedule = plait.compile(te.module([a, b], [outer]), target=ZEN4).schedule
    assert ("stream_stores" in schedule) == streams


def test_what_a_later_stage_reads_stays_in_a_cache_that_can_hold_it():
    x, k = te.placeholder((2048, 2048), name="x"), te.reduce_axis((0, 2048), name="k")
    y = te.compute(x.shape, lambda i, j: x[i, j] * 2, name="y")
    sums = te.compute((2048,), lambda j: te.sum(y[k, j], axis=k), name="sums")
    assert "stream_stores" not in plait.compile(te.module([x], [y, sums]), target=ZEN4).schedule


@needs_avx2
@pytest.mark.parametrize("offset", range(0, 16, 3))
def test_a_streamed_result_may_be_at_any_address(offset):
    kernel, x = plait.compile(doubled(1101, 2048), target=ZEN, threads=2), normal(1101, 2048)
    out = np.zeros(x.size + offset, np.float32)[offset:].reshape(x.shape)
    kernel(x, out=out)
    assert np.array_equal(out, x * 2)


def test_a_large_result_starts_a_page():
    assert plait.compile(doubled(512, 512))(normal(512, 512)).ctypes.data % 4096 == 0
