"""isl's answers about conditions, against enumeration."""

from itertools import product

import pytest

from plait.analysis import bounds
from plait.nest.affine import Affine, between
from plait.nest.expr import FALSE, TRUE, constant, holds, index, load, node
from plait.nest.folding import all_of, rewrite

i, n, m = map(Affine.of, ("i", "%n", "%m"))
LOOP = all_of(map(holds, between(0, i, n)))


def at(condition, values):
    [truth] = rewrite([condition], values={name: Affine(v) for name, v in values.items()})
    assert truth in (TRUE, FALSE)
    return truth is TRUE


@pytest.mark.parametrize("position", [i, 3 * i - 2, i // 3 + 1, (i + m) % 4, n - 2 * i])
def test_the_requirement_is_exact(position):
    inside = all_of(map(holds, between(0, position, m)))
    required = bounds.requirement([LOOP], inside, ["i"])
    for size, limit in product(range(-1, 9), repeat=2):
        symbols = {"%n": size, "%m": limit}
        assert at(required, symbols) == all(at(inside, symbols | {"i": k}) for k in range(size))


def test_data_has_no_exact_requirement_but_may_still_be_in_range():
    data = load("a", [index(i)], "index")
    masked = node("arith.andi", [data, index(7)], "index")
    for position, provable in ((data, False), (masked, True)):
        inside = node("arith.cmpi", [position, index(8)], "i1", "ult")
        assert bounds.implies([LOOP], inside) == provable
        assert bounds.requirement([LOOP], inside, ["i"]) is None


def test_arithmetic_that_may_wrap_proves_nothing():
    hashed = node("arith.muli", [index(i * 2**30), constant(2**30, "index")], "index")
    assert not bounds.implies([LOOP], node("arith.cmpi", [hashed, index(0)], "i1", "sge"))
