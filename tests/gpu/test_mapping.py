"""The automatic mapping: its launches, its code on a card, and its results on the simulator."""

import math
import re

import numpy as np
import pytest
from ptxas import assemble

import plait
from plait import te
from plait.support import remarks


def softmax(rows, width):
    x = te.placeholder((rows, width), name="x")
    j, k = (te.reduce_axis((0, width), name=name) for name in "jk")
    top = te.compute((rows,), lambda i: te.max(x[i, j], axis=j), name="top")
    e = te.compute(x.shape, lambda i, c: te.exp(x[i, c] - top[i]), name="e")
    total = te.compute((rows,), lambda i: te.sum(e[i, k], axis=k), name="total")
    return te.module([x], [te.compute(x.shape, lambda i, c: e[i, c] / total[i], name="y")])


def smoothed(height, width, passes, element="f32"):
    image = last = te.placeholder((height, width), element, "image")
    for number in range(passes):
        height, width, x = height - 2, width - 2, last
        last = te.compute(
            (height, width),
            lambda i, j, x=x: te.tanh(
                x[i, j + 1] + x[i + 2, j + 1] + x[i + 1, j] + x[i + 1, j + 2]
            ),
            name=f"pass{number}",
        )
    return te.module([image], [last])


def transposed(rows, columns):
    x = te.placeholder((rows, columns), name="x")
    return te.module([x], [te.compute((columns, rows), lambda i, j: x[j, i], name="y")])


def linear(m, n, depth):
    x, w = te.placeholder((m, depth), name="x"), te.placeholder((n, depth), name="w")
    k = te.reduce_axis((0, depth), name="k")
    c = te.compute((m, n), lambda i, j: te.sum(x[i, k] * w[j, k], axis=k), name="c")
    return te.module([x, w], [te.compute((m, n), lambda i, j: te.tanh(c[i, j]), name="y")])


def convolution(batch, channels, size):
    x = te.placeholder((batch, channels, size, size), name="x")
    w = te.placeholder((channels, channels, 3, 3), name="w")
    c, r, s = (te.reduce_axis((0, n), name=a) for a, n in zip("crs", (channels, 3, 3)))
    padded = te.compute(
        (batch, channels, size + 2, size + 2),
        lambda n, f, i, j: te.if_then_else(
            te.all(i >= 1, i <= size, j >= 1, j <= size), x[n, f, i - 1, j - 1], 0.0
        ),
        name="padded",
    )
    y = te.compute(
        x.shape,
        lambda n, f, i, j: te.sum(padded[n, c, i + r, j + s] * w[f, c, r, s], axis=[c, r, s]),
        name="y",
    )
    return te.module([x, w], [y])


def depthwise(size, channels):
    x, w = (
        te.placeholder((size, size, channels), name="x"),
        te.placeholder((channels, 3, 3), name="w"),
    )
    r, s = (te.reduce_axis((0, 3), name=name) for name in "rs")
    y = te.compute(
        (size - 2, size - 2, channels),
        lambda i, j, c: te.sum(x[i + r, j + s, c] * w[c, r, s], axis=[r, s]),
        name="y",
    )
    return te.module([x, w], [y])


def sums(rows, columns, axis):
    x = te.placeholder((rows, columns), name="x")
    k = te.reduce_axis((0, x.shape[axis]), name="k")
    y = te.compute(
        (x.shape[1 - axis],), lambda i: te.sum(x[i, k] if axis else x[k, i], axis=k), name="y"
    )
    return te.module([x], [y])


def inputs_for(kernel):
    random = np.random.default_rng(0)
    shapes = ([size or 45 for size in each.shape] for each in kernel.parameters)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


ONE_LAUNCH = {
    "softmax": (softmax, 300, 1000),
    "short rows": (softmax, 700, 7),
    "rows that share a block": (softmax, 1003, 37),
    "rows too long for shared memory": (softmax, 3, 20_001),
    "dynamic softmax": (softmax, te.var("n"), te.var("m")),
    "two stencils": (smoothed, 700, 900, 2),
    "five stencils": (smoothed, 203, 301, 5),
    "transpose": (transposed, 301, 203),
    "linear": (linear, 70, 45, 33),
    "ragged linear, loaded ahead": (linear, 131, 77, 203),
    "large linear": (linear, 1500, 1540, 20),
    "dynamic linear": (linear, te.var("m"), 50, te.var("k")),
    "matrix times vector": (linear, 1, 300, 200),
    "convolution": (convolution, 3, 10, 14),
    "depthwise": (depthwise, 90, 104),
    "row sums": (sums, 700, 301, 1),
}


@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_one_launch_with_the_bits_of_a_cpu(name):
    make, *sizes = ONE_LAUNCH[name]
    module, heard = make(*sizes), []
    with remarks.listening(heard.append):
        kernel = plait.compile(module, target="cuda-sim")
    inputs = inputs_for(kernel)
    expected = plait.compile(module, auto=False)(*inputs)
    assert np.array_equal(kernel(*inputs), expected)
    assert [remark.message for remark in heard if "refused" in remark.message] == []

    relaxed = plait.compile(module, target="cuda-sim", numerics="relaxed")
    np.testing.assert_allclose(relaxed(*inputs), expected, rtol=1e-4, atol=1e-4)
    assert relaxed.report.launches == 1 or name == "short rows"

    again = plait.Schedule(module)
    again.apply(kernel.schedule)
    replayed = plait.compile(again, target="cuda-sim", auto=False)
    assert replayed.source("mlir") == kernel.source("mlir")


LARGE = {
    "softmax": (softmax, 32768, 4096),
    "stencils": (smoothed, 4100, 4100, 2),
    "transpose": (transposed, 8192, 8192),
    "linear": (linear, 4096, 4096, 4096),
    "ragged linear": (linear, 4001, 3003, 997),
    "convolution": (convolution, 64, 128, 56),
    "depthwise": (depthwise, 514, 728),
    "column sums": (sums, 100_000, 1000, 0),
    "one long sum": (sums, 1, 2**26, 1),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_large_programs_fill_the_card_from_registers(name, architecture):
    make, *sizes = LARGE[name]
    kernel = plait.compile(make(*sizes), target=f"cuda:{architecture}", numerics="relaxed")
    grid, block = kernel.report.grids[0]
    most = {"softmax": 512, "one long sum": 1024}.get(name, 256)  # A long row gets a larger team.
    assert math.prod(grid) >= 132 and 64 <= math.prod(block) <= most
    for usage in assemble(kernel.source("ptx")).values():
        assert (usage.spills, usage.stack) == (0, 0)


@pytest.mark.parametrize("width, block", [(37, (8, 16, 1)), (768, (96, 1, 1)), (4096, (512, 1, 1))])
def test_a_row_gets_threads_for_its_length(width, block):
    kernel = plait.compile(softmax(2**16, width), target="cuda:sm_90", numerics="relaxed")
    assert kernel.report.grids == [((2**16 // block[1], 1, 1), block)]


def test_a_ragged_product_tests_no_bounds_between_its_multiplications():
    ptx = plait.compile(linear(2001, 2003, 1997), target="cuda:sm_90").source("ptx")
    runs = [part.count("fma.rn.f32") for part in re.split(r"\bbra\b|\bselp\b", ptx)]
    assert max(runs) == 16 * 8 * 8 and "ld.global" not in ptx
    assert [usage.registers <= 128 for usage in assemble(ptx).values()] == [True]


@pytest.mark.parametrize("module", [linear(20, 36, 1030), convolution(1, 70, 5)])
def test_a_small_contraction_is_cut_along_its_terms_only_under_relaxed_numerics(module):
    strict, relaxed = (
        plait.compile(module, target="cuda-sim", numerics=each) for each in ("strict", "relaxed")
    )
    assert (strict.report.launches, relaxed.report.launches) == (1, 2)
    assert relaxed.report.reordered and "sched.pipeline" in relaxed.schedule
    inputs = [each / 8 for each in inputs_for(strict)]
    np.testing.assert_allclose(relaxed(*inputs), strict(*inputs), atol=1e-5)


def test_a_large_window_gets_a_tile_that_fits_shared_memory():
    x, w = te.placeholder((32, 512, 7, 7), name="x"), te.placeholder((4096, 512, 7, 7), name="w")
    c, r, s = (te.reduce_axis((0, n), name=a) for a, n in zip("crs", (512, 7, 7)))
    y = te.compute((32, 4096), lambda n, f: te.sum(x[n, c, r, s] * w[f, c, r, s], axis=[c, r, s]))
    kernel = plait.compile(te.module([x, w], [y]), target="cuda:sm_90", numerics="relaxed")
    assert "sched.pipeline" in kernel.schedule


def test_a_chain_of_stencils_takes_fewer_rows_to_stay_in_one_launch():
    kernel = plait.compile(smoothed(4100, 4100, 5, "f64"), target="cuda:sm_90")
    assert (kernel.report.launches, kernel.report.buffers["pass3"]) == (1, (34, 34))


@pytest.mark.parametrize("sizes", [(5000, 40, 0), (2, 300_001, 1)])
def test_a_long_reduction_is_cut_into_parts(sizes):
    kernel = plait.compile(sums(*sizes), target="cuda-sim", numerics="relaxed")
    [x] = inputs_for(kernel)
    np.testing.assert_allclose(kernel(x), x.sum(sizes[2], np.float64), atol=1e-2)
    assert (kernel.report.launches, kernel.report.reordered) == (2, ["y"])


def test_strided_reads_go_through_shared_memory():
    for module in (transposed(512, 512), sums(4096, 512, 1), linear(512, 512, 512)):
        text = plait.compile(module, target="cuda:sm_80").source("ptx")
        assert re.search(r"st\.shared|cp\.async\.c[ag]\.shared", text) and re.search(
            r"ld\.shared", text
        )


def test_strict_numerics_say_what_they_cost():
    heard = []
    with remarks.listening(heard.append):
        plait.compile(sums(1, 5000, 1), target="cuda-sim")
    assert any("one thread takes all" in str(r) and "relaxed" in str(r) for r in heard)


RECURRENCE = """func.func @main(%a: memref<300x{width}xf32>) {{
  affine.for %t = 1 to 300 {{
    affine.for %i = 1 to {width} {{
      %0 = affine.load %a[%t - 1, %i - 1] : memref<300x{width}xf32>
      %1 = affine.load %a[%t, %i - {back}] : memref<300x{width}xf32>
      %2 = arith.addf %0, %1 : f32
      affine.store %2, %a[%t, %i] : memref<300x{width}xf32>
    }}
  }}
  return
}}"""


@pytest.mark.parametrize(
    "width, back, blocks, threads", [(50, 1, 1, 1), (50, 0, 1, 64), (8200, 0, 129, 64)]
)
def test_a_recurrence_gets_one_thread_one_block_or_a_launch_for_each_step(
    width, back, blocks, threads
):
    text, heard = RECURRENCE.format(width=width, back=back), []
    with remarks.listening(heard.append):
        kernel = plait.compile(text, target="cuda-sim")
    assert kernel.report.grids == [((blocks, 1, 1), (threads, 1, 1))]
    assert any("runs on one GPU thread" in r.message for r in heard) == (threads == 1)
    [a], [b] = inputs_for(kernel), inputs_for(kernel)
    kernel(a)
    plait.compile(text)(b)
    assert np.array_equal(a, b)


def test_a_schedule_for_a_cpu_is_kept_and_mapped():
    module = smoothed(70, 90, 2)
    s = plait.Schedule(module)
    bands, _ = s.split("pass1.i", 8)
    s.compute_at("pass0", bands)
    s.parallel(bands)
    s.vectorize("pass1.j")
    kernel = plait.compile(s, target="cuda-sim")
    [(grid, block)], [image] = kernel.report.grids, inputs_for(kernel)
    assert grid == (9, 1, 1) and math.prod(block) >= 128
    assert kernel.report.buffers["pass0"] == (10, 88)
    assert np.array_equal(kernel(image), plait.compile(module)(image))
