"""A skew by a split's size cancels the outer loop's variable from the stage's indices."""

import pytest
from samples import assert_same_bits

import plait
from plait import te

TERMS = [("split", "s.k", 2), ("skew", "s.k.outer", "s.k.inner", 2)]
ELEMENTS = [("split", "s.i", 2), ("skew", "s.i.outer", "s.i.inner", 2)]
MIDDLE = [TERMS[0], ("split", "s.k.outer", 4), ("skew", "s.k.outer.inner", "s.k.inner", 2)]
SCHEDULES = {
    "terms": TERMS,
    "the middle of three loops": MIDDLE,
    "split again": [*ELEMENTS, ("split", "s.i.outer", 2)],
    "under the terms": [*ELEMENTS, ("reorder", "s.k", "s.i.outer", "s.i.inner")],
    "factored": [*MIDDLE, ("rfactor", "s.k.outer.outer")],
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_the_loop_is_still_the_stage_s_own(name):
    x, k = te.placeholder((7, 11), dtype="i32", name="x"), te.reduce_axis((0, 11), name="k")
    sums = te.compute((7,), lambda i: te.sum(x[i, k], axis=k), name="s")
    s = plait.Schedule(te.module([x], [sums]))
    for directive, *arguments in SCHEDULES[name]:
        getattr(s, directive)(*arguments)
    assert_same_bits(s)
