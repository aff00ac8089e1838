"""What the automatic scheduler chooses for each access pattern, and that it keeps every bit."""

import re

import numpy as np
import pytest
from samples import AVX2, AVX512, assert_same_bits, blur, dense, normal, scheduled, window

import plait
from plait import te
from plait.targets import host

NEON = "cpu:aarch64-unknown-linux-gnu:neoverse-n1"


@pytest.mark.parametrize(
    "target, tile, instruction",
    [
        (AVX512, (6, 64), r"vfmadd\w+\s.*zmm"),
        (AVX2, (4, 24), r"vfmadd\w+\s.*ymm"),
        (NEON, (6, 16), "fmla"),
    ],
)
def test_the_register_tile_fits_the_target(target, tile, instruction):
    kernel = plait.compile(dense(192, 256, 64), target=target)
    assert kernel.report.buffers["product_local"] == tile
    assert re.search(instruction, kernel.source("asm"))


@pytest.mark.parametrize(
    "shape", [(1, 70, 33), (70, 1, 33), (5, 3, 1), (67, 131, 45), (7, 2100, 300)]
)
def test_a_product_and_its_epilogue_are_one_kernel(shape):
    assert scheduled(dense(*shape)).report.launches == 1


def test_a_panel_that_all_the_threads_need_is_packed_once():
    scheduled(module := dense(130, 40, 1500))
    report = plait.compile(module, target=AVX512, threads=2).report
    assert report.launches == 2
    assert report.buffers["product"][0] < 130


def convolution(batch, channels, size, taps, outputs):
    x = te.placeholder((batch, channels, size + taps - 1, size + taps - 1), name="x")
    w = te.placeholder((outputs, channels, taps, taps), name="w")
    c, r, s = (te.reduce_axis((0, n)) for n in (channels, taps, taps))

    def value(n, o, y, z):
        return te.sum(x[n, c, y + r, z + s] * w[o, c, r, s], axis=[c, r, s])

    return te.module([x, w], [te.compute((batch, outputs, size, size), value, name="conv")])


def test_an_unrolled_window_spills_no_accumulator():
    scheduled(module := convolution(1, 32, 12, 3, 48))
    loops = re.findall(r"\n(\.LBB\w+):\n((?:\t.*\n)*?)\tjne\t\1\n", compiled_for_avx2(module))
    [tile] = [body for _, body in loops if "vfmadd" in body]
    assert (tile.count("vfmadd"), tile.count("vbroadcastss"), tile.count("rsp")) == (36, 12, 0)


@pytest.mark.parametrize("terms", [67, 101])
def test_a_prime_number_of_terms_is_unrolled_too(terms):
    scheduled(module := dense(16, 48, terms))
    schedule = plait.compile(module, target=AVX2, threads=1).schedule
    assert 'sched.split "product.k", 4' in schedule and 'unroll "product.k.inner"' in schedule


def test_a_large_image_under_a_window_is_not_prefetched():
    kernel = plait.compile(convolution(1, 64, 112, 3, 64), target=AVX2, threads=2)
    assert 'sched.prefetch "x"' not in kernel.schedule


def compiled_for_avx2(module):
    return plait.compile(module, target=AVX2, threads=1).source("asm")


def test_lanes_do_not_run_across_a_batch_that_would_be_gathered():
    scheduled(module := convolution(24, 40, 13, 1, 24))
    assert "vextractps" not in compiled_for_avx2(module)


def test_a_product_of_dynamic_size():
    m, n, k = map(te.var, "mnk")
    a, b, r = (
        te.placeholder((m, k), name="a"),
        te.placeholder((k, n), name="b"),
        te.reduce_axis((0, k)),
    )
    c = te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], axis=r), name="c")
    assert "sched.parallel" in scheduled(te.module([a, b], [c]), sizes=(0, 1, 7, 71)).schedule


@pytest.mark.parametrize("channels, size, stride", [(3, 40, 1), (20, 9, 1), (20, 15, 2)])
def test_convolutions(channels, size, stride):
    out = (size - 3) // stride + 1
    x, w = te.placeholder((2, channels, size, size)), te.placeholder((37, channels, 3, 3))
    c, r, s = (te.reduce_axis((0, n)) for n in (channels, 3, 3))

    def value(n, f, y, z):
        return te.sum(x[n, c, y * stride + r, z * stride + s] * w[f, c, r, s], axis=[c, r, s])

    kernel = scheduled(te.module([x, w], [te.compute((2, 37, out, out), value, name="conv")]))
    assert "sched.cache_write" in kernel.schedule


def test_a_cheap_stencil_chain_is_one_stage_whose_rows_share_their_work():
    kernel = scheduled(blur(201, 300))
    assert (kernel.report.launches, kernel.report.buffers) == (1, {})
    assert "sched.unroll" in kernel.schedule


def test_a_costly_stencil_chain_holds_a_ring_of_rows():
    x = te.placeholder((403, 301), name="x")
    soft = te.compute((403, 300), lambda i, j: te.tanh(x[i, j] + x[i, j + 1]), name="soft")
    out = te.compute((401, 299), lambda i, j: soft[i, j] * soft[i + 2, j + 1], name="out")
    kernel = scheduled(te.module([x], [out]))
    assert kernel.report.launches == 1
    assert kernel.report.buffers["soft"][0] == 8


@pytest.mark.parametrize("shape", [(700, 531), (1024, 512), (5, 60_001)])
def test_a_transpose_turns_blocks_in_registers(shape):
    x = te.placeholder(shape, name="x")
    kernel = scheduled(te.module([x], [te.compute(shape[::-1], lambda i, j: x[j, i], name="y")]))
    assert "vector.shuffle" in kernel.source("mlir")


@pytest.mark.parametrize("heads, length, width", [(3, 200, 64), (1, 515, 24), (8, 97, 33)])
def test_attention_keeps_no_score_matrix(heads, length, width):
    q, k, v = (te.placeholder((heads, length, width), name=name) for name in "qkv")
    d, n = te.reduce_axis((0, width), name="d"), te.reduce_axis((0, length), name="n")
    square, rows = (heads, length, length), (heads, length)
    s = te.compute(square, lambda h, i, j: te.sum(q[h, i, d] * k[h, j, d], axis=d), name="s")
    top = te.compute(rows, lambda h, i: te.max(s[h, i, n], axis=n), name="top")
    e = te.compute(square, lambda h, i, j: te.exp(s[h, i, j] - top[h, i]), name="e")
    total = te.compute(rows, lambda h, i: te.sum(e[h, i, n], axis=n), name="total")
    p = te.compute(square, lambda h, i, j: e[h, i, j] / total[h, i], name="p")
    out = te.compute(q.shape, lambda h, i, j: te.sum(p[h, i, n] * v[h, n, j], axis=n), name="out")
    held = scheduled(te.module([q, k, v], [out])).report.buffers
    assert max(np.prod(held[name]) for name in ("s", "e", "p") if name in held) <= 48 * length


@pytest.mark.parametrize("target", [AVX2, AVX512])
@pytest.mark.parametrize("has_epilogue", [False, True])
def test_a_chain_does_not_cut_the_rows_of_a_tile_into_single_points(target, has_epilogue):
    x, w = te.placeholder((31, 2, 16), name="x"), te.placeholder((16, 16), name="w")

    def layer(x):
        k = te.reduce_axis((0, 16))
        return te.compute(x.shape, lambda n, i, j: te.sum(x[n, i, k] * w[k, j], axis=k))

    y = layer(layer(x))
    result = te.compute(y.shape, lambda *at: te.tanh(y[at])) if has_epilogue else y
    schedule = plait.compile(te.module([x, w], [result]), target=target, threads=2).schedule
    assert re.search(r'sched.unroll "\w+\.n\.', schedule)


def test_a_chain_of_convolutions_keeps_its_channels_last():
    def layer(x, w, name):
        channels, size = w.shape[1], x.shape[2] - 2
        c, r, s = (te.reduce_axis((0, n)) for n in (channels, 3, 3))

        def value(n, f, y, z):
            return te.sum(x[n, c, y + r, z + s] * w[f, c, r, s], axis=[c, r, s])

        return te.compute((1, w.shape[0], size, size), value, name=name)

    x, w = te.placeholder((1, 96, 11, 11), name="x"), te.placeholder((96, 96, 3, 3), name="w")
    kernel = scheduled(te.module([x, w], [layer(layer(x, w, "first"), w, "second")]))
    assert kernel.report.buffers["first"] == (1, 9, 9, 96)


def test_weights_from_beyond_the_cache_are_prefetched():
    kernel = scheduled(dense(60, 1100, 700))
    assert "sched.prefetch" in kernel.schedule and "prefetch" in kernel.source("llvm")


@pytest.mark.parametrize("rows, prefetched", [(512, False), (16384, True)])
def test_the_rows_of_a_large_broadcast_operand_are_prefetched(rows, prefetched):
    kernel = plait.compile(dense(rows, 64, 128), target=AVX512, threads=2)
    assert ('sched.prefetch "a"' in kernel.schedule) == prefetched


@pytest.mark.parametrize("target, run", [(AVX2, 8), (AVX512, 32)])
def test_a_skinny_product_streams_its_large_operand_in_runs(target, run):
    a, b = te.placeholder((11, 701), name="a"), te.placeholder((701, 1003), name="b")
    k = te.reduce_axis((0, 701), name="k")
    c = te.compute((11, 1003), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    module = te.module([a, b], [c])
    schedule = plait.compile(module, target=target, threads=2).schedule
    assert f'sched.split "c.k", {run}' in schedule and 'sched.prefetch "b", "c.k.outer"' in schedule
    scheduled(module)


@pytest.mark.parametrize("stride, target", [(2, AVX2), (1, AVX2), (2, AVX512)])
def test_the_edges_of_a_padded_window_are_peeled(stride, target):
    x, k = te.placeholder((5, 299), name="x"), te.reduce_axis((0, 3), name="k")
    padded = te.compute(
        (5, 301), lambda i, j: te.if_then_else((j >= 1) & (j < 300), x[i, j - 1], 0.0), name="p"
    )
    shape = 5, 298 // stride + 1
    y = te.compute(shape, lambda i, j: te.max(padded[i, stride * j + k], axis=k), name="y")
    scheduled(module := te.module([x], [y]))
    assert "sched.peel" in plait.compile(module, target=target).schedule


def test_one_plain_pass_over_rows_is_left_to_the_hardware_s_prefetcher():
    x, k = te.placeholder((1024, 2048), name="x"), te.reduce_axis((0, 2048), name="k")
    sums = te.compute((1024,), lambda i: te.sum(x[i, k], axis=k), name="sums")
    module = te.module([x], [te.compute((1024,), lambda i: te.exp(sums[i]), name="y")])
    schedule = plait.compile(module, target=AVX512, numerics="relaxed", threads=2).schedule
    assert 'sched.compute_at "sums"' in schedule and "sched.prefetch" not in schedule


def test_a_large_transposition_prefetches_both_sides():
    x = te.placeholder((1500, 3001), name="x")
    kernel = scheduled(te.module([x], [te.compute((3001, 1500), lambda i, j: x[j, i], name="y")]))
    assert all(f'sched.prefetch "{name}"' in kernel.schedule for name in "xy")


def test_a_channels_first_window_between_channels_last_ends_is_no_transposition():
    x, k = te.placeholder((42, 40, 600), name="x"), te.reduce_axis((0, 3), name="k")
    sums = te.compute((600, 40, 40), lambda c, i, j: te.sum(x[i + k, j, c], axis=k), name="sums")
    y = te.compute((40, 40, 600), lambda i, j, c: sums[c, i, j] * 2, name="y")
    schedule = scheduled(te.module([x], [y])).schedule
    assert 'sched.vectorize "y.c"' in schedule and "sched.prefetch" not in schedule


def softmax(rows, columns):
    x, k = te.placeholder((rows, columns), name="x"), te.reduce_axis((0, columns), name="k")
    top = te.compute((rows,), lambda i: te.max(x[i, k], axis=k), name="top")
    e = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - top[i]), name="e")
    total = te.compute((rows,), lambda i: te.sum(e[i, k], axis=k), name="total")
    return te.module([x], [te.compute(x.shape, lambda i, j: e[i, j] / total[i], name="y")])


def test_rows_that_are_reduced_twice_are_prefetched():
    x, k = te.placeholder((4096, 768), name="x"), te.reduce_axis((0, 768), name="k")
    low = te.compute((4096,), lambda i: te.min(x[i, k], axis=k), name="low")
    high = te.compute((4096,), lambda i: te.max(x[i, k], axis=k), name="high")
    y = te.compute(x.shape, lambda i, j: (x[i, j] - low[i]) / high[i], name="y")
    assert 'sched.prefetch "x"' in plait.compile(te.module([x], [y]), target=AVX2).schedule


def test_strict_row_sums_take_several_rows_at_once():
    kernel = scheduled(softmax(75, 203))
    assert (kernel.report.launches, kernel.report.reordered) == (1, [])
    assert "vector.shuffle" in kernel.source("mlir")


def test_relaxed_row_sums_are_reported_and_repeatable():
    kernel, x = plait.compile(softmax(75, 203), numerics="relaxed"), normal(75, 203)
    assert sorted(kernel.report.reordered) == ["top", "total"]
    np.testing.assert_allclose(kernel(x), plait.interpret(softmax(75, 203))(x), rtol=1e-5)
    assert np.array_equal(kernel(x), kernel(x))


def test_a_long_explicit_loop_gets_both_lanes_and_threads():
    schedule = scheduled(
        """func.func @main(%x: memref<?xf32>) {
          affine.for %i = 0 to 100000 {
            %v = affine.load %x[%i] : memref<?xf32>
            %e = math.exp %v : f32
            affine.store %e, %x[%i + 100000] : memref<?xf32>
          }
          return
        }""",
        sizes=(200_000,),
    ).schedule
    assert "sched.vectorize" in schedule and "sched.parallel" in schedule


def test_the_users_directives_are_kept():
    s = plait.Schedule(window(80))
    lines = s.reuse_at("image", "conv.y")
    s.unroll("conv.r")
    mine, kernel = plait.compile(s, auto=False), assert_same_bits(s, auto=True)
    assert kernel.schedule.startswith(mine.schedule)
    assert "sched.vectorize" in kernel.schedule
    assert kernel.report.buffers[lines] == (3, 80)


def test_column_sums_walk_along_the_rows():
    x, k = te.placeholder((61, 1100), name="x"), te.reduce_axis((0, 61), name="k")
    total = te.compute((1100,), lambda j: te.sum(x[k, j], axis=k), name="total")
    s = plait.Schedule(te.module([x], [total]))
    s.apply(scheduled(te.module([x], [total])).schedule)
    assert s.loops("total")[-3:] == ["total.k.outer", "total.j.inner", "total.k.inner"]


def test_one_long_sum_is_threaded_alike_on_any_number_of_threads():
    x, k = te.placeholder((300_001,), name="x"), te.reduce_axis((0, 300_001), name="k")
    module = te.module([x], [te.compute((1,), lambda i: te.sum(x[k], axis=k) / 2, name="half")])
    one, three = (plait.compile(module, numerics="relaxed", threads=n) for n in (1, 3))
    values = normal(300_001)
    assert "sched.parallel" in three.schedule
    assert three.report.reordered == ["half_sum"]
    assert one(values) == three(values) == pytest.approx(values.sum(dtype=np.float64) / 2, 1e-4)


@pytest.mark.parametrize("dtype", ["i8", "f16", "f32", "f64"])
@pytest.mark.parametrize("lanes, strip", [(4, 4), (4, 16), (8, 4), (8, 8), (16, 8), (32, 4)])
@pytest.mark.parametrize("target", ["cpu", AVX2])
def test_blocks_are_transposed_in_registers(target, lanes, strip, dtype):
    if target == AVX2 and "avx2" not in host().features:
        pytest.skip("this host cannot run it")
    x = te.placeholder((67, 48), dtype, name="x")
    s = plait.Schedule(te.module([x], [te.compute((48, 67), lambda i, j: x[j, i], name="t")]))
    _, (across, down) = s.tile(["t.i", "t.j"], [strip, lanes])
    s.reorder(down, across)
    s.vectorize(down)
    s.unroll(across)
    kernel = plait.compile(s, target=target, auto=False)
    given = normal(67, 48, dtype=kernel.parameters[0].dtype)
    assert "vector.shuffle" in kernel.source("mlir")
    assert np.array_equal(kernel(given), given.T)


def test_the_new_rows_of_a_ring_share_their_loads():
    x = te.placeholder((206, 301), name="x")

    def taps(t, i, j):
        return (t[i, j] + t[i + 1, j + 1]) * (t[i + 2, j] - t[i, j + 1]) + t[i + 2, j + 1]

    first = te.compute((204, 300), lambda i, j: te.sqrt(taps(x, i, j)) / taps(x, i, j), name="a")
    out = te.compute((202, 299), lambda i, j: taps(first, i, j), name="out")
    kernel = scheduled(te.module([x], [out]))
    assert kernel.report.buffers["a"][0] == 8
    assert 'sched.unroll "a.i"' in kernel.schedule


@pytest.mark.parametrize("size", [4, 6, 8])
@pytest.mark.parametrize("target", [AVX2, AVX512])
def test_an_adaptive_pool_of_small_planes_loads_each_row_as_one_short_vector(size, target):
    x, out = te.placeholder((2048, size, size), name="x"), size - 1
    r, s = te.reduce_axis((0, 2), name="r"), te.reduce_axis((0, 2), name="s")
    total = te.compute(
        (2048, out, out),
        lambda c, i, j: te.sum(x[c, size * i // out + r, size * j // out + s], axis=[r, s]),
        name="total",
    )
    module = te.module([x], [te.compute(total.shape, lambda c, i, j: total[c, i, j] / 4, name="y")])
    scheduled(module)
    kernel = plait.compile(module, target=target)
    assert 'sched.vectorize "y.j"' in kernel.schedule
    assert not re.search("gather|zmm", kernel.source("asm"))
