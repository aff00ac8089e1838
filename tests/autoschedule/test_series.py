"""A few of the generated series of contractions."""

import pytest
from series_fuzz.comparison import difference


@pytest.mark.parametrize("seed", range(20))
def test_the_automatic_schedule_keeps_every_bit(seed):
    assert not difference(seed)
