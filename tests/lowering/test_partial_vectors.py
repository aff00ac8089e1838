"""Ragged tiles and tails get plain instructions where they can, and touch nothing outside."""

import numpy as np
import pytest
from differential.guards import guarded_copy, guarding
from samples import ZEN, assert_same_bits, dense, needs_avx2, normal

import plait
from plait import te

HASWELL = "cpu:x86_64-unknown-linux-gnu:x86-64-v3"


@pytest.mark.parametrize("kind", ["parallel", None])
@pytest.mark.parametrize("columns_outermost", [False, True])
def test_a_flattened_loop_has_a_steady_state(kind, columns_outermost):
    s = plait.Schedule(dense(12, 40, 11))
    tiles, (rows, columns) = s.tile(["product.i", "product.j"], [4, 16])
    tiles = tiles[::-1] if columns_outermost else tiles
    s.reorder(*tiles, "product.k", rows, columns)
    s.vectorize(columns)
    s.prefetch("b", fused := s.fuse(*tiles), 1)
    if kind:
        s.parallel(fused)
    assert "mask" not in assert_same_bits(s).source("mlir")


def differences(columns):
    x = te.placeholder((5, columns), name="x")

    def difference(i, j):
        return x[i, j] - te.if_then_else(j > 0, x[i, j - 1], 0)

    s = plait.Schedule(te.module([x], [te.compute(x.shape, difference, name="y")]))
    s.vectorize("y.j")
    return s


@needs_avx2
@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("columns", [3, 5, 7, 65, 77])
def test_tails_where_masks_are_slow(columns, at_end):
    x = normal(5, columns)
    with guarding(at_end, True):
        kernel = plait.compile(differences(columns), target=ZEN, auto=False)
        result = np.array(kernel(guarded_copy(x, at_end)))
    assert np.array_equal(result, np.diff(x, prepend=np.float32(0)))
    assert "maskedstore" not in kernel.source("mlir") and "vector.load" in kernel.source("mlir")


@needs_avx2
def test_a_tail_of_one_lane_is_stored_as_a_scalar():
    x = te.placeholder((129,), "int16", name="x")

    def remainder(i):
        return te.if_then_else(x[i] < 100, x[i], 100) % ((x[i] & 3) + 1)

    s = plait.Schedule(te.module([x], [te.compute(x.shape, remainder, name="y")]))
    s.vectorize("y.i")
    kernel = plait.compile(s, target=ZEN, auto=False)
    a = np.arange(129, dtype=np.int16)
    assert np.array_equal(kernel(a), np.minimum(a, 100) % ((a & 3) + 1))
    assert "vector<1x" not in kernel.source("mlir")


def test_lanes_are_joined_with_no_vector_of_one():
    x, k = te.placeholder((64,), "int32", name="x"), te.reduce_axis((0, 64), name="k")
    s = plait.Schedule(te.module([x], [te.compute((), lambda: te.max(x[k], axis=k), name="y")]))
    s.vectorize("y.k")
    assert "vector<1x" not in assert_same_bits(s).source("mlir")


def plain_branch(text):
    """The ops that a loop over strips runs when its test holds."""
    [loop] = (op for op in plait.parse(text).walk() if op.name == "scf.for")
    [branch] = (op for op in loop.regions[0].ops if op.name == "scf.if")
    return {op.name for op in branch.regions[0].walk()}


@needs_avx2
@pytest.mark.parametrize("length", [104, 125, None])
@pytest.mark.parametrize("at_end", [False, True])
def test_the_middle_of_a_long_padded_row_has_no_masks(length, at_end):
    x = te.placeholder((length or te.var(),), name="x")

    def neighbours(i):
        after = te.if_then_else(i + 11 < x.shape[0], x[i + 11], 0.0)
        return after - te.if_then_else(i >= 1, x[i - 1], 0.0)

    s = plait.Schedule(te.module([x], [te.compute(x.shape, neighbours, name="y")]))
    s.vectorize("y.i")
    with guarding(at_end, True):
        kernel = plait.compile(s, target=HASWELL, auto=False)
        for size in [length] if length else range(1, 45):
            padded = np.pad(a := normal(size), (1, 11))
            assert np.array_equal(kernel(guarded_copy(a, at_end)), padded[12:] - padded[:size])
    ops = plain_branch(kernel.source("mlir"))
    assert "vector.load" in ops and ops.isdisjoint({"vector.maskedload", "arith.select"})


def test_an_accumulator_in_a_ragged_vector_takes_no_select():
    """Without SSE4.1, LLVM's time grows exponentially with a chain of them."""
    x, k = te.placeholder((te.var("n"), 25), name="x"), te.reduce_axis((0, 25), name="k")
    y = te.compute(x.shape[:1], lambda i: te.sum(x[i, k], axis=k), name="y")
    s = plait.Schedule(te.module([x], [y]))
    _, lanes = s.split("y.i", 4)
    s.cache_write("y", lanes)
    s.vectorize(lanes)
    text = assert_same_bits(s).source("mlir")
    assert (
        "vector.gather" in text
        and "arith.select" not in text.split("vector.gather")[-1].split("}")[0]
    )
