"""Each directive takes effect, and keeps every bit."""

import numpy as np
import pytest
from samples import CASES, assert_same_bits, blur, dense, normal, window

import plait
from plait import te
from plait.nest.affine import Affine


def test_stages_and_loops_have_the_sources_names():
    s = plait.Schedule(dense())
    assert s.stages == ["product", "relu"]
    assert s.loops("product") == ["product.i", "product.j", "product.k"]


def test_a_shared_loop_answers_to_each_stage():
    s = plait.Schedule(CASES / "gemm.mlir")
    assert s.loops("C") == ["C.i", "C.j"]
    s.split("C_1.i", 4)
    assert s.loops("C") == ["C.i.outer", "C.i.inner", "C.j"]
    assert_same_bits(s, sizes=(0, 1, 9))


def test_tile_puts_the_outer_parts_first():
    s = plait.Schedule(blur())
    outers, inners = s.tile(["out.y", "out.x"], [8, 16])
    assert s.loops("out") == [*outers, *inners]
    assert_same_bits(s)


def test_a_register_tile_with_ragged_edges():
    s = plait.Schedule(dense())
    (_, tiles), (rows, columns) = s.tile(["product.i", "product.j"], [4, 16])
    s.reorder("product.k", rows, columns)
    s.unroll(rows)
    s.vectorize(columns)
    registers = s.cache_write("product", tiles)
    panel = s.cache_read("b", tiles)
    buffers = assert_same_bits(s).report.buffers
    assert (buffers[registers], buffers[panel]) == ((4, 16), (11, 16))


def test_a_write_cache_inside_the_reduction_resumes_the_sum():
    s = plait.Schedule(dense())
    outer, _ = s.split("product.k", 4)
    s.cache_write("product", outer)
    assert_same_bits(s)


def test_a_fused_loop_can_be_split_and_threaded():
    s = plait.Schedule(blur())
    outer, inner = s.split(s.fuse("out.y", "out.x"), 16)
    s.parallel(outer)
    s.vectorize(inner)
    assert "scf.parallel" in assert_same_bits(s, threads=3).source("mlir")


def test_loops_of_dynamic_extent_fuse():
    x = te.placeholder((te.var("m"), te.var("n")), name="x")
    s = plait.Schedule(te.module([x], [te.compute(x.shape, lambda i, j: x[i, j] * 2, name="y")]))
    s.parallel(s.fuse("y.i", "y.j"))
    assert_same_bits(s, sizes=(0, 1, 7))


def test_compute_at_holds_one_tile_and_its_halo():
    s = plait.Schedule(blur())
    (_, tiles), _ = s.tile(["out.y", "out.x"], [4, 8])
    s.compute_at("across", tiles)
    kernel = assert_same_bits(s)
    assert (kernel.report.buffers["across"], kernel.report.launches) == ((6, 8), 1)


def test_inline_leaves_no_buffer():
    s = plait.Schedule(blur())
    s.inline("across")
    assert s.stages == ["out"]
    assert not assert_same_bits(s).report.buffers


@pytest.mark.parametrize("store_first", [False, True])
def test_store_at_and_fold_make_a_line_buffer(store_first):
    s = plait.Schedule(blur())
    steps = [lambda: s.compute_at("across", "out.y"), lambda: s.store_at("across", "out")]
    for step in reversed(steps) if store_first else steps:
        step()
    s.fold("across", 0, 3)
    assert assert_same_bits(s).report.buffers["across"] == (3, 37)


def test_a_reduction_can_slide():
    s = plait.Schedule(_two_windows())
    bands, rows = s.split("second.y", 4)
    s.compute_at("first", rows)
    s.store_at("first", bands)
    s.parallel(bands)
    assert assert_same_bits(s).report.buffers["first"] == (6, 5)


def _two_windows():
    x = te.placeholder((15, 5), name="x")
    r = te.reduce_axis((0, 3), name="r")
    first = te.compute((13, 5), lambda y, c: te.sum(x[y + r, c], axis=r), name="first")
    second = te.compute((11, 5), lambda y, c: te.sum(first[y + r, c], axis=r), name="second")
    return te.module([x], [second])


@pytest.mark.parametrize(
    "taps, stride, dilation", [(5, 1, 1), (5, 2, 1), (3, 1, 2), (3, 2, 2), (4, 3, 1)]
)
def test_reuse_buffers_are_as_tall_as_the_window(taps, stride, dilation):
    s = plait.Schedule(window(23, taps, stride, dilation))
    lines = s.reuse_at("image", "conv.y")
    cells = s.reuse_at(lines, "conv.x")
    buffers, reach = assert_same_bits(s).report.buffers, (taps - 1) * dilation + 1
    assert (buffers[lines][0], buffers[cells]) == (reach, (reach, reach))


@pytest.mark.parametrize("part, rows", [(0, 6), (1, 3)])
def test_reuse_along_a_split_loop(part, rows):
    s = plait.Schedule(window())
    lines = s.reuse_at("image", s.split("conv.y", 4)[part])
    assert assert_same_bits(s).report.buffers[lines] == (rows, 23)


def test_a_reuse_buffer_loads_each_element_once():
    s = plait.Schedule(window(size=9, taps=5))
    lines = s.reuse_at("image", "conv.y")
    program = plait.compile(s, auto=False)._plan.program
    assert _points_run(program.body, lines, {}) == 9 * 9


def _points_run(body, name, values):
    def at(expression):
        return expression.substitute(values).constant

    def count(node):
        if not hasattr(node, "ranges"):
            is_it = getattr(node, "name", None) == name
            return is_it and all(at(guard) >= 0 for guard in node.guards)
        [own] = node.ranges
        trips = range(max(map(at, own.starts)), min(map(at, own.ends)))
        return sum(_points_run(node.body, name, values | {own.variable: Affine(n)}) for n in trips)

    return sum(map(count, body))


def test_reuse_of_a_window_that_moves_backwards():
    x = te.placeholder((20,), name="x")
    y = te.compute((17,), lambda i: x[19 - i] - x[16 - i] * 2, name="y")
    s = plait.Schedule(te.module([x], [y]))
    cells = s.reuse_at("x", "y.i")
    assert assert_same_bits(s).report.buffers[cells] == (4,)


def test_reuse_in_affine_code():
    s = plait.Schedule(CASES / "jacobi_2d.mlir")
    lines = s.reuse_at("A", "B.i")
    assert assert_same_bits(s).report.buffers[lines] == (3, 53)


def test_reverse_compute_at_moves_the_epilogue_into_the_tile():
    s = plait.Schedule(dense())
    (_, tiles), _ = s.tile(["product.i", "product.j"], [4, 8])
    s.reverse_compute_at("relu", tiles)
    report = assert_same_bits(s).report
    assert (report.launches, report.buffers["product"]) == (1, (4, 8))


def test_reverse_compute_at_waits_for_a_stencils_last_row():
    s = plait.Schedule(blur())
    s.reverse_compute_at("out", "across.y")
    s.fold("across", 0, 3)
    report = assert_same_bits(s).report
    assert (report.launches, report.buffers["across"]) == (1, (3, 37))


def test_merge_and_fission_undo_each_other():
    s = plait.Schedule(dense())
    s.merge("product.i", "relu.i")
    s.merge("product.j", "relu.j")
    assert assert_same_bits(s).report.launches == 1
    s.fission("product.i", "product")
    assert assert_same_bits(s).report.launches == 2


def test_fission_lets_an_affine_product_be_tiled():
    s = plait.Schedule(CASES / "gemm.mlir")
    s.fission("C.i", "C")
    (rows, _), (_, columns) = s.tile(["C_1.i", "C_1.j"], [4, 16])
    s.parallel(rows)
    s.vectorize(columns)
    assert_same_bits(s, sizes=(0, 5, 33))


STAGED = """
func.func @main(%x: memref<12xf32>, %y: memref<10xf32>) {
  %t = memref.alloc() : memref<12xf32>
  affine.for %i = 0 to 12 {
    %v = affine.load %x[%i] : memref<12xf32>
    %w = arith.mulf %v, %v : f32
    affine.store %w, %t[%i] : memref<12xf32>
  }
  affine.for %j = 0 to 10 {
    %a = affine.load %t[%j] : memref<12xf32>
    %b = affine.load %t[%j + 2] : memref<12xf32>
    %s = arith.addf %a, %b : f32
    affine.store %s, %y[%j] : memref<10xf32>
  }
  return
}"""


def test_a_temporary_memref_moves_like_a_tensor():
    placed, inlined = plait.Schedule(STAGED), plait.Schedule(STAGED)
    placed.compute_at("t", "y.j")
    inlined.inline("t")
    assert assert_same_bits(placed).report.buffers == {"t": (3,)}
    assert assert_same_bits(inlined).report.buffers == {}


def test_peeled_trips_get_code_of_their_own():
    s = plait.Schedule(blur())
    before = plait.compile(s, auto=False).source("mlir").count("arith.divf")
    s.peel("out.x", front=1, back=4)
    s.vectorize("out.x")
    code = assert_same_bits(s).source("mlir")
    assert code.count("arith.divf") == 3 * before
    assert "vector.maskedstore" not in code


def test_a_specialized_copy_is_scheduled_apart():
    x = te.placeholder((te.var("n"),), name="x")
    s = plait.Schedule(te.module([x], [te.compute(x.shape, lambda i: x[i] / 3, name="y")]))
    small = s.specialize("y.i", "extent <= 4")
    s.unroll(small)
    s.vectorize("y.i")
    code = assert_same_bits(s, sizes=(0, 3, 4, 5, 40)).source("mlir")
    assert small == "y_special.i"
    assert "plait.unroll" in code and "vector.store" in code


def test_transform_layout_blocks_the_storage():
    s = plait.Schedule(blur())
    s.transform_layout("across", lambda y, x: (x // 8, y, x % 8))
    assert assert_same_bits(s).report.buffers["across"] == (5, 22, 8)


def test_prefetch_reaches_the_machine_code():
    s = plait.Schedule(blur())
    s.prefetch("image", "across.y", 2)
    assert "llvm.prefetch" in assert_same_bits(s).source("llvm")


def test_streamed_stores_reach_the_machine_code():
    s = plait.Schedule(blur())
    s.vectorize(s.split("out.x", 8)[1])
    s.parallel("out.y")
    s.stream_stores("out")
    kernel = assert_same_bits(s)
    assert "!nontemporal" in kernel.source("llvm")
    assert "stream out[" in kernel.loops


def test_a_reduction_streams_only_through_a_write_cache():
    s = plait.Schedule(dense())
    with pytest.raises(plait.ScheduleError, match="reads what it stores"):
        s.stream_stores("product")
    back = s.cache_write("product", "product.i")
    s.vectorize(s.split(s.loops(back)[-1], 8)[1])
    s.stream_stores(back)
    assert "!nontemporal" in assert_same_bits(s).source("llvm")


def test_no_directive_drops_a_stages_streaming():
    s = plait.Schedule(blur())
    s.stream_stores("across")
    with pytest.raises(plait.ScheduleError, match="streams its stores"):
        s.cache_write("across", "across.y")
    with pytest.raises(plait.ScheduleError, match="cannot inline across"):
        s.inline("across")


@pytest.mark.parametrize("part", [0, 1])
def test_rfactor_of_integers_is_exact_under_strict_numerics(part):
    s = plait.Schedule(dense(dtype="i32"))
    partial = s.rfactor(s.split("product.k", 4)[part])
    report = assert_same_bits(s).report
    assert (report.buffers[partial], report.reordered) == ((13, 35, [3, 4][part]), [])


def test_a_vectorized_float_sum_is_reported():
    s = plait.Schedule(dense(k=100), numerics="relaxed")
    s.vectorize("product.k")
    kernel, (a, b) = plait.compile(s, auto=False), (normal(13, 100), normal(100, 35))
    np.testing.assert_allclose(kernel(a, b), np.maximum(a @ b, 0), atol=1e-3)
    assert kernel.report.reordered == ["product"]


@pytest.mark.parametrize("is_result", [True, False])
def test_accumulate_in_keeps_small_terms(is_result):
    x, k = te.placeholder((4096,), "f16", name="x"), te.reduce_axis((0, 4096), name="k")
    total = te.compute((1,), lambda i: te.sum(x[k], axis=k), name="total")
    out = total if is_result else te.compute((1,), lambda i: total[i] * 1, name="out")
    s = plait.Schedule(te.module([x], [out]), numerics="relaxed")
    assert plait.compile(s, auto=False)(np.ones(4096, np.float16)) == 2048
    s.accumulate_in("total", "float32")
    kernel = plait.compile(s, auto=False)
    assert kernel(np.ones(4096, np.float16)) == 4096
    assert kernel.report.reordered == ["total"]


@pytest.mark.parametrize("axis", ["i", "c"])
def test_a_triangular_sum_tiles_and_vectorizes(axis):
    x = te.placeholder((19, 21), name="x")

    def running(i, c):
        k = te.reduce_axis((0, i + 1), name="k")
        return te.sum(x[k, c], axis=k)

    s = plait.Schedule(te.module([x], [te.compute(x.shape, running, name="y")]))
    s.tile(["y.i", "y.c"], [8, 8])
    s.reorder("y.k", "y.i.inner", "y.c.inner")
    s.vectorize(f"y.{axis}.inner")
    assert_same_bits(s)


def test_directives_in_the_source_are_applied():
    text = str(blur()).replace("return", 'sched.compute_at "across", "out.y"\n return')
    assert plait.compile(text, auto=False).report.buffers["across"] == (3, 37)


def test_a_kernels_schedule_replays_to_the_same_code():
    kernel = plait.compile(dense(70, 100, 50), numerics="relaxed")
    s = plait.Schedule(dense(70, 100, 50))
    s.apply(kernel.schedule)
    assert s.numerics == "relaxed"
    assert plait.compile(s, auto=False).source("mlir") == kernel.source("mlir")


@pytest.mark.parametrize("steps", [1, -1])
def test_inline_and_reuse_at_in_either_order(steps):
    x = te.placeholder((20,), name="x")
    square = te.compute((20,), lambda i: x[i] * x[i], name="square")
    y = te.compute((18,), lambda i: square[i] - square[i + 2], name="y")
    s = plait.Schedule(te.module([x], [y]))
    if steps == 1:
        cells = s.reuse_at("square", "y.i")
    s.inline("square")
    if steps == -1:
        cells = s.reuse_at("x", "y.i")
    assert assert_same_bits(s).report.buffers == {cells: (3,)}


def test_a_schedule_can_be_appended_to_a_file():
    kernel = plait.compile(blur(64, 64))
    again = plait.compile(f"{blur(64, 64)}\n{kernel.schedule}", auto=False)
    assert again.source("mlir") == kernel.source("mlir")


def test_a_loop_around_a_parallel_one_is_unrolled(capfd):
    x = te.placeholder((12, 40), name="x")
    s = plait.Schedule(te.module([x], [te.compute(x.shape, lambda i, j: -x[i, j], name="y")]))
    s.unroll("y.i")
    s.parallel("y.j")
    kernel = assert_same_bits(s, threads=2)
    assert kernel.source("llvm").count("call void @plait_parallel") == 12
    assert not capfd.readouterr().err
