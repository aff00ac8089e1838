"""Plans for the operators around a model's products: pools, grouped and depthwise windows."""

from functools import reduce

import numpy as np
import pytest
from samples import AVX2, AVX512, ZEN, dense, normal, scheduled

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


def depthwise(side, taps, is_weighted=True, has_epilogue=False):
    x, w = te.placeholder((6, side, side), name="x"), te.placeholder((6, taps, taps), name="w")
    i, j, lead = te.reduce_axis((0, taps), name="i"), te.reduce_axis((0, taps), name="j"), taps // 2

    def cell(c, row, column):
        inside = te.all(row >= lead, row < side + lead, column >= lead, column < side + lead)
        return te.if_then_else(inside, x[c, row - lead, column - lead], 0.0)

    padded = te.compute((6, side + taps - 1, side + taps - 1), cell, name="padded")

    def result(c, row, column):
        term = padded[c, row + i, column + j]
        return te.sum(term * w[c, i, j] if is_weighted else term, axis=[i, j])

    y = te.compute(x.shape, result, name="y")
    halved = te.compute(x.shape, lambda c, row, column: y[c, row, column] / 2, name="halved")
    return te.module([x, w], [halved if has_epilogue else y])


@pytest.mark.parametrize("side", [9, 37, 72])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_points_of_a_relaxed_pool_share_the_sums_of_rows(side, is_weighted):
    module = depthwise(side, 3, is_weighted, has_epilogue=True)
    assert "sched.rfactor" not in scheduled(module).schedule
    kernel, inputs = (
        plait.compile(module, numerics="relaxed"),
        (normal(6, side, side), normal(6, 3, 3)),
    )
    assert kernel.report.reordered == ["y"] * (not is_weighted)
    np.testing.assert_allclose(kernel(*inputs), plait.interpret(module)(*inputs), atol=1e-5)


def test_a_window_with_an_epilogue_has_no_masks_between_its_edges():
    kernel = plait.compile(depthwise(72, 3, has_epilogue=True), target=AVX2)
    assert 'sched.peel "halved.column.outer", 1, 1' in kernel.schedule
    loops = kernel.source("mlir").split("scf.for")
    assert any("vector.load" in loop and "masked" not in loop for loop in loops)


def product(rows, columns, terms):
    x, w = te.placeholder((rows, terms), name="x"), te.placeholder((terms, columns), name="w")
    k = te.reduce_axis((0, terms), name="k")
    y = te.compute((rows, columns), lambda i, j: te.sum(x[i, k] * w[k, j], axis=k), name="y")
    return te.module([x, w], [y])


@pytest.mark.parametrize("rows, is_reread", [(3, False), (13, True)])
def test_the_next_run_is_fetched_while_a_skinny_product_rereads_this_one(rows, is_reread):
    module = product(rows, 1100, 301)
    schedule = schedule_of(module, ZEN)
    assert ('sched.prefetch "w", "y.k.outer", 1' in schedule) == is_reread
    assert schedule.count("sched.cache_write") == 1 + is_reread
    scheduled(module)


@pytest.mark.parametrize("columns, lanes", [(2040, "i"), (2048, "j")])
def test_a_tile_does_not_broadcast_down_columns_whose_cells_are_pages_apart(columns, lanes):
    assert f'sched.vectorize "y.{lanes}.' in schedule_of(product(48, columns, 2048), ZEN)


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


@pytest.mark.parametrize("steps, is_cut", [(20, False), (100, True)])
@pytest.mark.parametrize("is_explicit", [False, True])
def test_a_long_body_is_not_one_vector_of_many_registers(steps, is_cut, is_explicit):
    x = te.placeholder((60,), name="x")
    y = te.compute((60,), lambda i: reduce(lambda v, _: v * 0.5 + x[i], range(steps), x[i]))
    loop = f"""func.func @main(%x: memref<60xf32>) {{ affine.for %i = 0 to 60 {{
      %v0 = affine.load %x[%i] : memref<60xf32>
      {" ".join(f"%v{n + 1} = arith.addf %v{n}, %v0 : f32" for n in range(2 * steps))}
      affine.store %v{2 * steps}, %x[%i] : memref<60xf32> }} return }}"""
    module = loop if is_explicit else te.module([x], [y])
    assert ("vector<64xf32>" not in plait.compile(module, target=AVX2).source("mlir")) == is_cut
    scheduled(module)


@pytest.mark.parametrize("width, channels, axis", [(9, 300, "q"), (70, 300, "p"), (700, 30, "q")])
def test_a_wide_image_of_many_channels_is_taken_several_rows_at_once(width, channels, axis):
    x = te.placeholder((19, width + 2, channels), name="x")
    i, j = te.reduce_axis((0, 3), name="i"), te.reduce_axis((0, 3), name="j")
    shape = 17, width, channels
    total = te.compute(shape, lambda p, q, c: te.sum(x[p + i, q + j, c], axis=[i, j]), name="total")
    module = te.module([x], [te.compute(shape, lambda p, q, c: total[p, q, c] / 9, name="y")])
    schedule = schedule_of(module, ZEN)
    assert f'sched.unroll "y.{axis}.inner' in schedule and 'sched.split "y.c"' not in schedule
    scheduled(module)


@pytest.mark.parametrize("rows, is_unrolled", [(7, True), (40, False)])
def test_the_few_rows_of_an_adaptive_pool_are_unrolled(rows, is_unrolled):
    x = te.placeholder((5, 3 * rows // 2 + 1, 9), name="x")
    i, j = te.reduce_axis((0, 2), name="i"), te.reduce_axis((0, 2), name="j")

    def result(c, p, q):
        return te.sum(x[c, 3 * p // 2 + i, q + j], axis=[i, j])

    total = te.compute((5, rows, 8), result, name="total")
    module = te.module([x], [te.compute(total.shape, lambda c, p, q: total[c, p, q] / 4, name="y")])
    assert ('sched.unroll "y.p' in schedule_of(module)) == is_unrolled
    scheduled(module)


@pytest.mark.parametrize("terms", [(0, 7), (7, 0), (0, 1), (0, 40)])
@pytest.mark.parametrize("is_product", [False, True])
def test_a_producer_with_no_terms(terms, is_product):
    x, w = te.placeholder((4, *terms), name="x"), te.placeholder((*terms, 9), name="w")
    i, j = (te.reduce_axis((0, count)) for count in terms)

    def result(p, q):
        return te.sum(x[p, i, j] * w[i, j, q] if is_product else x[p, i, j], axis=[i, j], init=1.0)

    total = te.compute((4, 9 if is_product else 1), result, name="total")
    scheduled(te.module([x, w], [te.compute((1, *total.shape), lambda _, p, q: total[p, q] * 2)]))
