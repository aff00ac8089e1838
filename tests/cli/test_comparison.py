"""What `plait run --check` lets pass."""

import ml_dtypes
import numpy as np
import pytest

from plait.api.comparison import Tolerance

NAN, INF = np.nan, np.inf


def mismatch(actual, expected, dtype=np.float32, **tolerance):
    return Tolerance(**tolerance).mismatch(np.array(actual, dtype), np.array(expected, dtype))


@pytest.mark.parametrize(
    "dtype, small, large",
    [
        (ml_dtypes.bfloat16, 1e-2, 1e-1),
        (np.float16, 2e-3, 2e-2),
        (np.float32, 5e-5, 2e-4),
        (np.float64, 1e-10, 1e-8),
    ],
)
@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_the_tolerance_follows_type_and_scale(dtype, small, large, scale):
    assert mismatch([scale, small * scale], [scale, 0], dtype) is None
    assert "the worst, [1]" in mismatch([scale, large * scale], [scale, 0], dtype)


def test_the_scale_neither_overflows_nor_counts_infinities():
    assert mismatch([1e300, 1e299], [1e300, 0], np.float64)
    assert mismatch([INF, NAN, 1.1], [INF, NAN, 1])


@pytest.mark.parametrize("actual", [NAN, INF, -INF, 1.0])
@pytest.mark.parametrize("expected", [NAN, INF, -INF, 1.0])
def test_nans_and_infinities_match_only_themselves(actual, expected):
    found = mismatch(actual, expected, atol=1e300, rtol=1e300)
    assert (found is None) == (str(actual) == str(expected))


def test_a_nan_is_worse_than_any_error():
    assert "[1, 0], is nan, where the interpreter has 2.0" in mismatch([[9], [NAN]], [[1], [2]])


def test_integers_must_be_equal_whatever_the_tolerance():
    found = mismatch([0, 2**62 + 1], [0, 2**62], np.int64, rtol=1, atol=10)
    assert f"[1], is {2**62 + 1}, where the interpreter has {2**62}" in found
    assert mismatch(True, False, bool) == "it is True, where the interpreter has False"


def test_a_zero_tolerance_sees_the_last_bit():
    assert mismatch(1 + 2**-23, 1) is None
    assert mismatch(1 + 2**-23, 1, rtol=0).startswith("it is 1.0000001,")


def test_shapes_must_agree_even_when_empty():
    assert mismatch([], []) is None
    assert mismatch([[]], []) == "it is float32 (1, 0), not float32 (0,)"
