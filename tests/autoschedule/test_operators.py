"""Plans for the operators around a model's products: pools, grouped and depthwise windows."""

import pytest
from samples import AVX2, AVX512, ZEN, dense, scheduled

import plait
from plait import te


def schedule_of(module, target=AVX2, **options):
    return plait.compile(module, target=target, threads=2, **options).schedule


def global_pool(shape, dtype="f32"):
    x = te.placeholder(shape, dtype, name="x")
    i, j = te.reduce_axis((0, shape[2]), name="i"), te.reduce_axis((0, shape[3]), name="j")
    total = te.compute(shape[:2], lambda n, c: te.sum(x[n, c, i, j], axis=[i, j]), name="total")
    return te.module([x], [te.compute(shape[:2], lambda n, c: total[n, c] * 3, name="y")])


@pytest.mark.parametrize("dtype", ["f32", "i32"])
def test_a_plane_is_reduced_as_one_run(dtype):
    kernel = scheduled(global_pool((2, 19, 7, 7), dtype))
    assert 'sched.fuse "total.i", "total.j"' in kernel.schedule


@pytest.mark.parametrize("dtype", ["f32", "f64", "i16"])
@pytest.mark.parametrize("terms", [5, 7, 13, 27])
def test_rows_of_any_length_are_transposed(terms, dtype):
    x, k = te.placeholder((64, terms), dtype, name="x"), te.reduce_axis((0, terms), name="k")
    module = te.module([x], [te.compute((64,), lambda i: te.sum(x[i, k], axis=k), name="y")])
    assert "vector.gather" not in scheduled(module).source("mlir")


def test_a_few_deep_rows_are_cut_for_the_threads():
    assert 'sched.split "y.c"' in scheduled(global_pool((3, 64, 28, 28))).schedule


@pytest.mark.parametrize("rows, prefetches", [(2, False), (2000, True)])
def test_only_a_tile_that_fits_the_cache_is_prefetched(rows, prefetches):
    x, k = te.placeholder((rows, 4_000_000 // rows), name="x"), (0, 4_000_000 // rows)
    i, j = te.reduce_axis(k, name="i"), te.reduce_axis(k, name="j")
    top = te.compute((rows,), lambda r: te.max(x[r, i], axis=i), name="top")
    total = te.compute((rows,), lambda r: te.sum(x[r, j] - top[r], axis=j), name="total")
    module = te.module([x], [te.compute(x.shape, lambda r, c: x[r, c] / total[r], name="y")])
    assert ("sched.prefetch" in schedule_of(module, numerics="relaxed")) == prefetches


def test_a_shallow_product_is_written_in_whole_rows():
    module = dense(1100, 1000, 5)
    assert 'sched.split "relu.j", 1008' in schedule_of(module, ZEN)
    scheduled(module)


@pytest.mark.parametrize("terms, rows", [(1000, 14), (1024, 8)])
def test_a_tile_has_few_rows_that_are_pages_apart(terms, rows):
    x, w = te.placeholder((8, terms), name="x"), te.placeholder((1400, terms), name="w")
    k = te.reduce_axis((0, terms), name="k")
    y = te.compute((8, 1400), lambda i, j: te.sum(x[i, k] * w[j, k], axis=k), name="y")
    assert f'sched.split "y.j.inner", {rows}' in schedule_of(te.module([x, w], [y]))


@pytest.mark.parametrize("each", [8, 16, 24, 48])
def test_the_weights_of_a_grouped_convolution_are_packed(each):
    x, w = (
        te.placeholder((3 * each, 12, 12), name="x"),
        te.placeholder((3 * each, each, 3), name="w"),
    )
    c, k = te.reduce_axis((0, each), name="c"), te.reduce_axis((0, 3), name="k")

    def result(g, f, i, j):
        return te.sum(x[g * each + c, i, j + k] * w[g * each + f, c, k], axis=[c, k])

    module = te.module([x, w], [te.compute((3, each, 12, 10), result, name="y")])
    assert 'sched.cache_read "w"' in schedule_of(module)
    scheduled(module)


def depthwise(side, taps):
    x, w = te.placeholder((6, side, side), name="x"), te.placeholder((6, taps, taps), name="w")
    i, j, lead = te.reduce_axis((0, taps), name="i"), te.reduce_axis((0, taps), name="j"), taps // 2

    def cell(c, row, column):
        inside = te.all(row >= lead, row < side + lead, column >= lead, column < side + lead)
        return te.if_then_else(inside, x[c, row - lead, column - lead], 0.0)

    padded = te.compute((6, side + taps - 1, side + taps - 1), cell, name="padded")

    def result(c, row, column):
        return te.sum(padded[c, row + i, column + j] * w[c, i, j], axis=[i, j])

    return te.module([x, w], [te.compute(x.shape, result, name="y")])


@pytest.mark.parametrize(
    "side, taps, target, is_copied",
    [(14, 3, AVX2, True), (56, 3, AVX2, False), (56, 5, AVX2, True), (14, 3, AVX512, False)],
)
def test_short_padded_rows_are_copied_where_masks_are_slow(side, taps, target, is_copied):
    module = depthwise(side, taps)
    assert ('sched.inline "padded"' not in schedule_of(module, target)) == is_copied
    scheduled(module)


def test_a_tile_does_not_repeat_the_halo_of_an_outer_axis():
    x, k = te.placeholder((134, 200, 16), name="x"), te.reduce_axis((0, 7), name="k")
    costly = te.compute(x.shape, lambda i, j, c: te.exp(x[i, j, c]), name="costly")
    y = te.compute((128, 200, 16), lambda i, j, c: te.sum(costly[i + k, j, c], axis=k), name="y")
    held = scheduled(te.module([x], [y])).report.buffers["costly"]
    assert held[0] > 4 * 7


@pytest.mark.parametrize(
    "shape, target, width",
    [((5, 203), AVX2, 32), ((5, 300), AVX512, 64), ((5, 96), AVX2, None)],
)
def test_a_long_chain_of_arithmetic_takes_several_vectors_of_a_long_row(shape, target, width):
    x = te.placeholder(shape, name="x")
    module = te.module([x], [te.compute(shape, lambda i, j: te.tanh(x[i, j]), name="y")])
    splits = [line for line in schedule_of(module, target).splitlines() if "sched.split" in line]
    assert splits == [f'sched.split "y.j", {width}'] * bool(width)
    scheduled(module)
