"""skip_zeros, by hand and in the automatic schedule."""

import numpy as np
import pytest
from differential.guards import guarded_copy, guarding

import plait
from plait import te


def spread(stride, taps, lead, results, filling=0.0, batch=2):
    """A transposed convolution, as a window over an input with cells between its own."""
    x, w = te.placeholder((batch, 3, 7), name="x"), te.placeholder((3, 9, taps), name="w")
    bias = te.placeholder((9,), name="bias")

    def cell(n, c, i):
        is_own = te.all(i >= lead, i <= lead + 6 * stride, (i - lead) % stride == 0)
        return te.if_then_else(is_own, x[n, c, (i - lead) // stride], filling)

    z = te.compute((batch, 3, results + taps), cell, name="z")
    c, k = te.reduce_axis((0, 3), name="c"), te.reduce_axis((0, taps), name="k")

    def result(n, f, y):
        return te.sum(z[n, c, y + k + 1] * w[c, f, taps - 1 - k], axis=[c, k], init=bias[f])

    return te.module([x, w, bias], [te.compute((batch, 9, results), result, name="y")])


def whole_numbers(taps):
    """Their sums are exact, in any order."""
    random = np.random.default_rng(taps)
    shapes = (2, 3, 7), (3, 9, taps), (9,)
    return [random.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


def bits(values):
    return np.where(np.isnan(values), np.float32("nan"), values).tobytes()


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize(
    "stride, taps, lead, results",
    [
        *[(2, 2, 0, 12), (2, 4, 3, 16), (3, 6, 1, 21), (4, 4, 6, 32)],
        *[(2, 3, 2, 14), (2, 4, 3, 15), (2, 5, 1, 13), (3, 4, 2, 20), (4, 6, 3, 29), (5, 8, 0, 7)],
    ],
)
def test_the_results_stay_even_for_infinities(stride, taps, lead, results, auto):
    module = spread(stride, taps, lead, results)
    s = plait.Schedule(module, numerics="relaxed")
    if not auto:
        assert s.skip_zeros("y") == ("y_phases", "y_weights")
    kernel = plait.compile(s, auto=auto)
    assert 'sched.skip_zeros "y"' in kernel.schedule and "y" in kernel.report.reordered
    assert ("z" in kernel.report.buffers) != auto
    x, w, bias = whole_numbers(taps)
    w[1, 2, 1], w[0, 4, 0], x[1, 2, 3] = np.inf, np.nan, -np.inf
    wanted = plait.interpret(module)(x, w, bias)
    assert np.isnan(wanted).any() and np.isinf(wanted).any() and np.isfinite(wanted).any()
    assert bits(kernel(x, w, bias)) == bits(wanted)


@pytest.mark.parametrize("filling", [0.0, -0.0])
def test_the_zeros_keep_their_signs(filling):
    module = spread(2, 4, 3, 16, filling)
    x, w, bias = (np.full_like(each, -0.0) for each in whole_numbers(4))
    w[:, :5] = 1
    kernel = plait.compile(module, numerics="relaxed")
    assert "skip_zeros" in kernel.schedule
    assert bits(kernel(x, w, bias)) == bits(plait.interpret(module)(x, w, bias))


@pytest.mark.parametrize(
    "arguments, numerics, reason",
    [
        ((2, 4, 3, 16), "strict", "changes the order"),
        ((3, 2, 3, 16), "relaxed", "as long as the stride"),
        ((3, 4, 3, 2), "relaxed", "as long as the stride"),
        ((2, 4, 3, 16, 1.0), "relaxed", "is no window over a stage with zeros"),
        ((1, 4, 3, 8), "relaxed", "is no window over a stage with zeros"),
        ((2, 4, 3, 16, 0.0, te.var("n")), "relaxed", "constant extents"),
    ],
)
def test_refusals(arguments, numerics, reason):
    s = plait.Schedule(spread(*arguments), numerics=numerics)
    with pytest.raises(plait.ScheduleError, match=reason):
        s.skip_zeros("y")
    assert "skip_zeros" not in plait.compile(s).schedule


def test_an_uneven_last_step_reads_nothing_past_the_initial_values():
    x, w = te.placeholder((5, 6), name="x"), te.placeholder((3, 3), name="w")
    first = te.placeholder((9, 11), name="first")

    def cell(i, j):
        return te.if_then_else(te.all(i % 2 == 1, j % 2 == 1), x[i // 2, j // 2], 0.0)

    z = te.compute((11, 13), cell, name="z")
    k, m = te.reduce_axis((0, 3), name="k"), te.reduce_axis((0, 3), name="m")

    def result(i, j):
        return te.sum(z[i + k, j + m] * w[k, m], axis=[k, m], init=first[i, j])

    module = te.module([x, w, first], [te.compute(first.shape, result, name="y")])
    random = np.random.default_rng(0)
    arrays = [random.integers(-4, 5, n).astype(np.float32) for n in ((5, 6), (3, 3), (9, 11))]
    with guarding(at_end=True, apart=True):
        kernel = plait.compile(module, numerics="relaxed")
        assert "skip_zeros" in kernel.schedule
        assert bits(kernel(*map(guarded_copy, arrays))) == bits(plait.interpret(module)(*arrays))
