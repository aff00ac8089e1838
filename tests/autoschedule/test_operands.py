"""Operands that lie badly in memory: one buffer used twice, columns for rows, and strides."""

import re

import pytest
from samples import AVX2, AVX512, ZEN, assert_same_bits, needs_avx2, scheduled

import plait
from plait import te

SSE2 = "cpu:x86_64-unknown-linux-gnu:x86-64"


def product(inputs, shape, terms, left, right):
    k = te.reduce_axis((0, terms), name="k")
    c = te.compute(shape, lambda i, j: te.sum(left(i, k) * right(k, j), axis=k), name="c")
    return te.module(inputs, [c])


def gram(rows, terms):
    x = te.placeholder((rows, terms), name="x")
    return product([x], (rows, rows), terms, lambda i, k: x[i, k], lambda k, j: x[j, k])


def turned_product(terms, rows, columns):
    a, b = te.placeholder((terms, rows), name="a"), te.placeholder((terms, columns), name="b")
    return product([a, b], (rows, columns), terms, lambda i, k: a[k, i], lambda k, j: b[k, j])


@pytest.mark.parametrize("rows, is_copied", [(131, True), (7, False)])
def test_a_matrix_times_its_transpose_has_an_operand_to_pack(rows, is_copied):
    schedule = scheduled(gram(rows, 70)).schedule
    assert ('sched.extract_factor "c"' in schedule) == is_copied
    assert ('sched.cache_read "c_factor"' in schedule) == is_copied


def test_on_a_gpu_both_of_its_operands_go_through_shared_memory():
    kernel = assert_same_bits(plait.Schedule(gram(70, 40)), auto=True, target="cuda-sim")
    assert {"x_shared", "c_factor_shared"} <= kernel.report.buffers.keys()


def test_the_keys_of_a_flattened_batch_are_packed_and_not_gathered():
    q, k = (te.placeholder((3 * 49, 32), name=name) for name in "qk")
    d = te.reduce_axis((0, 32), name="d")

    def score(b, i, j):
        return te.sum(q[49 * b + i, d] * k[49 * b + j, d], axis=d)

    kernel = scheduled(te.module([q, k], [te.compute((3, 49, 49), score, name="c")]))
    assert 'sched.cache_read "c_factor"' in kernel.schedule


def test_an_extracted_factor_has_the_dimensions_that_are_asked_for():
    schedule = plait.Schedule(gram(9, 5))
    assert schedule.extract_factor("c", ["c.k", "c.j"]) == "c_factor"
    assert "x[i, k] * c_factor[k, j]" in assert_same_bits(schedule).loops


@pytest.mark.parametrize(
    "rows, loops, reason",
    [
        (5, ["c.i", "c.j"], "moves along just those"),
        (5, ["c.k", "c.j", "c.j"], "moves along just those"),
        (te.var("n"), ["c.k", "c.j"], "may be empty"),
    ],
)
def test_a_factor_that_cannot_be_extracted(rows, loops, reason):
    with pytest.raises(plait.ScheduleError, match=reason):
        plait.Schedule(turned_product(4, rows, 6)).extract_factor("c", loops)


@pytest.mark.parametrize(
    "shape, is_turned", [((701, 403, 130), True), ((701, 403, 24), False), ((50, 403, 130), False)]
)
def test_a_large_operand_that_is_read_down_its_columns_is_turned_first(shape, is_turned):
    scheduled(module := turned_product(*shape))
    schedule = plait.compile(module, target=ZEN, threads=2).schedule
    assert bool(re.search(r'"[ab]_local", .* -> \(d1, d0\)>', schedule)) == is_turned


@pytest.mark.parametrize("columns, is_turned", [(64, False), (512, True)])
def test_wide_panels_turn_an_operand_only_if_they_are_several(columns, is_turned):
    schedule = plait.compile(turned_product(4096, 600, columns), target=AVX512, threads=2).schedule
    assert bool(re.search(r'"[ab]_local", .* -> \(d1, d0\)>', schedule)) == is_turned


def test_turning_an_operand_that_no_cache_holds_keeps_the_plan():
    schedule = plait.compile(turned_product(2048, 2048, 2048), target=ZEN, threads=2).schedule
    assert 'sched.cache_read "a", "c"' in schedule and "sched.cache_write" in schedule


def test_the_rows_of_a_flattened_batch_are_not_prefetched():
    a, b = te.placeholder((32, 30, 768), name="a"), te.placeholder((768, 96), name="b")
    module = product([a, b], (960, 96), 768, lambda i, k: a[i // 30, i % 30, k], lambda *at: b[at])
    assert 'sched.prefetch "a"' not in plait.compile(module, target=ZEN, threads=2).schedule


def prefetched_in_a_trip(module, buffer, loop):
    schedule = plait.Schedule(module)
    schedule.prefetch(buffer, schedule.split(loop, 2)[1], 1)
    return assert_same_bits(schedule).source("mlir").count("memref.prefetch")


def test_far_apart_uses_of_a_buffer_are_prefetched_apart():
    x = te.placeholder((400, 400), name="x")
    near = te.compute((399, 400), lambda i, j: x[i, j] + x[i + 1, j], name="y")
    far = te.compute((399, 400), lambda i, j: x[i, j] + x[j, i], name="y")
    counts = [prefetched_in_a_trip(te.module([x], [y]), "x", "y.i") for y in (near, far)]
    assert 0 < counts[0] < counts[1]


def test_a_box_that_is_mostly_untouched_is_not_prefetched():
    x = te.placeholder((400, 400), name="x")
    y = te.compute((8, 400), lambda i, j: x[j, j] + i, name="y")
    assert prefetched_in_a_trip(te.module([x], [y]), "x", "y.i") == 0


@needs_avx2
@pytest.mark.parametrize("target", [AVX2, SSE2])
@pytest.mark.parametrize("dtype", ["f32", "f64", "i8"])
@pytest.mark.parametrize("step, divisor", [(2, 1), (3, 1), (4, 1), (-3, 1), (1, 2), (3, 4)])
def test_strided_vectors_are_loaded_with_no_mask(target, dtype, step, divisor):
    last = 511 * abs(step) // divisor
    x = te.placeholder((last + 1,), dtype, name="x")
    y = te.compute((512,), lambda i: x[(step * i) // divisor + last * (step < 0)], name="y")
    kernel = assert_same_bits(plait.Schedule(te.module([x], [y])), auto=True, target=target)
    assert not re.search("maskedload|gather", kernel.source("mlir"))
