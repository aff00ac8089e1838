"""The arrays that candidates are timed on, and the gain that they must show."""

from itertools import chain, repeat

import numpy as np

from plait.tuning.noise import Ratio
from plait.tuning.stopwatch import OnHost


def test_an_input_starts_a_line_later_in_its_page_than_a_result():
    x, seen = np.arange(2**19, dtype=np.float32), []

    def double(given, result):
        seen.extend(array.ctypes.data % 4096 for array in (given, result))
        result[...] = 2 * given

    [doubled] = OnHost([x, np.zeros_like(x)], [1], False).outputs(double)
    assert seen == [64, 0] and np.array_equal(doubled, 2 * x)


def test_a_steady_gain_wins_only_if_drift_could_not_undo_it():
    assert [Ratio.of([time] * 11, [1.0] * 11).is_faster for time in (0.98, 0.96)] == [False, True]


def test_a_turn_leaves_out_the_calls_in_which_the_caches_settle(monkeypatch):
    times = chain([0.0012, 0.0011, 0.001, 0.0009], repeat(0.0005))
    monkeypatch.setattr(OnHost, "_time", lambda *_: next(times))
    assert OnHost([], [], False).turn(print) == 0.0005
