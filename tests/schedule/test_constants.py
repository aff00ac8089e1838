"""fold_constants, by hand and in the automatic schedule."""

import numpy as np
import pytest
from samples import normal

import plait
from plait import te

NORM = """#each = affine_map<(i, c) -> (i, c)>
#channel = affine_map<(i, c) -> (c)>
func.func @main(%x: tensor<5x3xf32>) -> tensor<5x3xf32> {{
  %a = arith.constant dense<[0.5, -1.25, 3.0]> : tensor<3xf32>
  %b = arith.constant dense<[1.1, 0.7, -2.3]> : tensor<3xf32>
  %empty = tensor.empty() : tensor<5x3xf32>
  %y = linalg.generic {{indexing_maps = [#each, #channel, #channel, #each],
      iterator_types = ["parallel", "parallel"]}}
      ins(%x, %a, %b : tensor<5x3xf32>, tensor<3xf32>, tensor<3xf32>)
      outs(%empty : tensor<5x3xf32>) {{
  ^bb0(%v: f32, %p: f32, %q: f32, %o: f32):
    %0 = arith.{} : f32
    %1 = arith.{} : f32
    %2 = arith.{} : f32
    linalg.yield %2 : f32
  }} -> tensor<5x3xf32>
  return %y : tensor<5x3xf32>
}}"""
BATCH_NORM = NORM.format("subf %v, %p", "mulf %0, %q", "addf %1, %p")


@pytest.mark.parametrize(
    "steps",
    [
        ("subf %v, %p", "mulf %0, %q", "addf %1, %p"),
        ("subf %p, %v", "divf %0, %q", "subf %q, %1"),
        ("mulf %q, %v", "addf %p, %0", "mulf %1, %p"),
    ],
)
@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_chain_becomes_one_multiply_add(steps, target):
    text, x = NORM.format(*steps), normal(5, 3)
    x[0] = np.inf, -np.inf, np.nan
    kernel = plait.compile(text, numerics="relaxed", target=target)
    assert "sched.fold_constants" in kernel.schedule and "y_folded" in kernel.report.buffers
    assert (kernel.report.launches, kernel.report.reordered) == (1, [])
    np.testing.assert_allclose(kernel(x), plait.interpret(text)(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "steps",
    [("subf %v, %p", "divf %q, %0", "addf %1, %p"), ("subf %v, %p", "mulf %0, %q", "addf %1, %0")],
)
def test_what_is_not_such_a_chain_is_refused(steps):
    with pytest.raises(plait.ScheduleError, match="y has no chain"):
        plait.Schedule(NORM.format(*steps), numerics="relaxed").fold_constants("y")


def test_strict_numerics_refuse_it_before_and_after():
    assert "fold_constants" not in plait.compile(BATCH_NORM).schedule
    with pytest.raises(plait.ScheduleError, match="changes how y is rounded"):
        plait.Schedule(BATCH_NORM).fold_constants("y")
    s = plait.Schedule(BATCH_NORM, numerics="relaxed")
    assert s.fold_constants("y") == ["y_folded"]
    with pytest.raises(plait.ScheduleError, match="folds the constants of y"):
        plait.compile(s, numerics="strict")


def test_a_chain_that_makes_an_index_keeps_its_rounding():
    table, at = te.placeholder((50,), name="table"), te.placeholder((50, 2), name="at")
    by = te.compute((2,), lambda c: c.astype("f32") * 6 + 41, name="by")

    def cell(i, c):
        return table[((at[i, c] + by[c] - by[c]) / by[c]).astype("i64")]

    s = plait.Schedule(
        te.module([table, at], [te.compute(at.shape, cell, name="y")]), numerics="relaxed"
    )
    s.fold_constants("y")
    values = np.arange(50, dtype=np.float32)
    result = plait.compile(s)(values, values[:, None] * np.float32([41, 47]))
    assert np.array_equal(result, np.stack([values, values], 1))
