"""The arrays that candidates are timed on."""

import numpy as np

from plait.tuning.stopwatch import OnHost


def test_an_input_starts_a_line_later_in_its_page_than_a_result():
    x, seen = np.arange(2**19, dtype=np.float32), []

    def double(given, result):
        seen.extend(array.ctypes.data % 4096 for array in (given, result))
        result[...] = 2 * given

    [doubled] = OnHost([x, np.zeros_like(x)], [1], False).outputs(double)
    assert seen == [64, 0] and np.array_equal(doubled, 2 * x)
