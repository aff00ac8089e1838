import pytest
from samples import blur, dense, window

import plait
from plait import te
from plait.nest.affine import Affine
from plait.nest.notation import Notation


def test_a_listing_reads_like_code():
    s = plait.Schedule(dense())
    s.split("relu.j", 7)
    s.compute_at("product", "relu.j.outer")
    assert [" ".join(line.split()) for line in str(s).splitlines()] == [
        "for i in 0..13: # relu.i",
        "for jo in 0..5: # relu.j.outer",
        "allocate product: f32[1, 7]",
        "once: # product.i",
        "for j in 0..7: # product.j",
        "product[i, 7*jo + j] = 0.0",
        "for k in 0..11: # product.k",
        "product[i, 7*jo + j] += a[i, k] * b[k, 7*jo + j]",
        "for ji in 0..7: # relu.j.inner",
        "relu[i, 7*jo + ji] = max(product[i, 7*jo + ji], 0.0)",
    ]


def test_every_loop_is_named_even_with_one_trip():
    s = plait.Schedule(blur())
    s.compute_at("across", "out.x")
    s.split("across.x", 1)
    names = set(str(s).replace(",", " ").split())
    assert all(loop in names for stage in s.stages for loop in s.loops(stage))


def test_nested_loops_never_share_a_variable():
    s = plait.Schedule(blur())
    s.compute_at("across", "out.y")
    assert "across[y + y', x] = " in str(s)


STEPS = [
    'sched.split "out.y", 1',
    'sched.compute_at "across", "out.y.inner"',
    'sched.store_at "across", "out.y.outer"',
    'sched.unroll "out.y.inner"',
    'sched.fold "across", 0, 4',
    'sched.transform_layout "across", affine_map<(y, x) -> (x, y)>',
    'sched.peel "out.x", 1, 0',
    'sched.prefetch "image", "out.y.outer", 2',
    'sched.vectorize "across.x"',
    'sched.parallel "out.y.outer"',
]


def test_each_directive_changes_it_and_a_replay_does_not():
    s, seen = plait.Schedule(blur(8, 1)), []
    for step in STEPS:
        seen.append(str(s))
        s.apply(step)
        assert str(s) not in seen, step
    again = plait.Schedule(blur(8, 1))
    again.apply("\n".join(STEPS))
    assert str(again) == str(s)


def test_a_strided_window_shows_its_indices():
    assert "conv[y, x] += image[2*y + r, 2*x + s] * w[r, s]" in str(
        plait.Schedule(window(stride=2))
    )


def test_an_exponentially_long_expression_is_abbreviated():
    x = te.placeholder((4,), name="x")

    def squared_again(i):
        value = x[i]
        for _ in range(80):
            value = value * value
        return value

    s = plait.Schedule(te.module([x], [te.compute((4,), squared_again, name="y")]))
    assert str(s).endswith("y[i] = f(x)")


X, Y = Affine.of("i"), Affine.of("j")


@pytest.mark.parametrize(
    "value",
    [
        X % 4,
        X // 4 * 8 + X % 4,
        -(X // 3),
        5 - (X + Y) % 7 * 2,
        (X % 6) // 2 - Y,
        X - X // 2,
        -X - 1,
    ],
)
def test_indices_and_tests_mean_in_python_what_they_are(value):
    show = Notation({})
    for i, j in [(0, 0), (5, -3), (-7, 2), (13, 40)]:
        exact = value.substitute({"i": Affine(i), "j": Affine(j)}).value
        assert eval(show.affine(value), {"i": i, "j": j}) == exact
        assert eval(show.test(value), {"i": i, "j": j}) == (exact >= 0)
