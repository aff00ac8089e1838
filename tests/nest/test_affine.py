"""Affine forms, facts and projections, against plain evaluation."""

from itertools import product
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from plait.nest.affine import Affine, between, normalized
from plait.nest.facts import Facts
from plait.nest.projection import eliminated, range_of

X, Y = Affine.of("x"), Affine.of("y")
DOMAIN = [*between(-3, X, 6), *between(X, Y, 8)]
POINTS = [(x, y) for x, y in product(range(-3, 6), range(-3, 8)) if y >= x]
SMALL, DIVISORS = st.integers(-6, 6), st.integers(1, 6)

# A formula is a function that works on integers and on affine forms alike.
formulas = st.recursive(
    st.builds(lambda a, b, c: lambda x, y: x * a + y * b + c, SMALL, SMALL, SMALL),
    lambda inner: st.one_of(
        st.builds(lambda f, g, k: lambda x, y: f(x, y) + g(x, y) * k, inner, inner, SMALL),
        st.builds(lambda f, d: lambda x, y: f(x, y) // d, inner, DIVISORS),
        st.builds(lambda f, d: lambda x, y: f(x, y) % d, inner, DIVISORS),
    ),
    max_leaves=4,
)


def at(form, x, y):
    return form.substitute({"x": Affine(x), "y": Affine(y)}).value


@given(formulas)
def test_canonical_and_simplified_forms_keep_their_values(formula):
    form = formula(X, Y)
    simple, constraint = Facts.of("xy", DOMAIN).simplify(form), normalized(form)
    for x, y in POINTS:
        assert at(form, x, y) == at(simple, x, y) == formula(x, y)
        assert (at(constraint, x, y) >= 0) == (formula(x, y) >= 0)


@given(formulas)
def test_bounds_hold_at_every_point(formula):
    form, facts = formula(X, Y), Facts.of("xy", DOMAIN)
    starts, ends = range_of(form, DOMAIN, ["y"])
    for x, y in POINTS:
        assert facts.minimum(form) <= formula(x, y) <= facts.maximum(form)
        assert max(at(s, x, 0) for s in starts) <= formula(x, y) < min(at(e, x, 0) for e in ends)


def test_a_dense_system_stays_small_and_keeps_its_points():
    names, random = "abcdef", Random(0)
    rows = [[(name, random.randint(-9, 9)) for name in names] for _ in range(24)]
    system = [sum((Affine.of(name) * factor for name, factor in row), Affine(30)) for row in rows]
    projected = eliminated(system, names[2:])
    assert 0 < len(projected) <= 64
    for point in product((-1, 0, 1), repeat=len(names)):
        values = dict(zip(names, map(Affine, point)))
        if all(each.substitute(values).constant >= 0 for each in system):
            assert all(each.substitute(values).constant >= 0 for each in projected)


def test_an_index_that_is_split_and_joined_is_itself():
    assert X // 25 * 25 + X // 5 % 5 * 5 + X % 5 == X
