"""The checker's questions get the answers that trying every point gives."""

from itertools import product

from hypothesis import given, reject, settings
from hypothesis import strategies as st

from plait.analysis.isl import Unproved, find
from plait.nest.affine import Affine, between

VALUES = range(-3, 4)
small = st.integers(-4, 4)


def expressions(names):
    def sums(parts):
        return st.builds(Affine.combine, st.lists(st.tuples(parts, small), max_size=3), small)

    def quotients(numerators):
        return st.builds(Affine.__floordiv__, numerators, st.integers(2, 5))

    variables = st.sampled_from(names).map(Affine.of)
    divided = quotients(sums(variables | quotients(sums(variables))))
    return sums(variables | divided)


def box(names):
    return [c for name in names for c in between(VALUES.start, Affine.of(name), VALUES.stop)]


def meets(point, system):
    values = {name: Affine(value) for name, value in point.items()}
    return all(constraint.substitute(values).value >= 0 for constraint in system)


@settings(max_examples=300, deadline=None)
@given(
    st.lists(expressions(["a", "b"]), max_size=3),
    st.lists(st.lists(expressions(["a", "b", "hidden"]), max_size=3), max_size=2),
)
def test_a_point_is_found_exactly_if_there_is_one(constraints, unless):
    constraints = [*box("ab"), *constraints]
    unless = [[*box(["hidden"]), *system] for system in unless]

    def answers(point):
        ways = product(VALUES, unless)
        return meets(point, constraints) and not any(
            meets({**point, "hidden": hidden}, system) for hidden, system in ways
        )

    try:
        found = find(constraints, *unless)
    except Unproved:
        reject()  # Past its quota there is no answer. Hypothesis fails a test that often has none.
    if found is None:
        assert not any(answers({"a": a, "b": b}) for a, b in product(VALUES, VALUES))
    else:
        assert answers(found)
