"""What is illegal is refused, with the reason, and the schedule stays as it was."""

import re

import pytest
from samples import CASES, assert_same_bits, blur, dense, window

import plait
from plait import te
from plait.analysis import isl

SWEEP = CASES / "diagonal_dependence_in_place_sweep.mlir"


def refusal(schedule, directive, *arguments, **options):
    before = str(schedule)
    with pytest.raises(plait.ScheduleError) as caught:
        getattr(schedule, directive)(*arguments, **options)
    assert str(schedule) == before
    return str(caught.value)


def numbers(pattern, message):
    return [int(number) for number in re.search(pattern, message).groups()]


@pytest.mark.parametrize("directive", ["parallel", "vectorize"])
def test_a_recurrence_cannot_run_concurrently(directive):
    message = refusal(plait.Schedule(SWEEP), directive, "a.i")
    assert "the iterations of a.i depend on each other" in message
    assert re.search(r"sweep.mlir:\d+:\d+: note: at \(i=\d, j=\d\) this \w+ a\[\d, \d\]", message)


@pytest.mark.parametrize("step", [("reorder", "a.j", "a.i"), ("tile", ["a.i", "a.j"], [2, 2])])
def test_a_diagonal_dependence_needs_the_skew_that_is_suggested(step):
    s = plait.Schedule(SWEEP)
    message = refusal(s, *step)
    i, j, row, column, wi, wj = numbers(
        r"at \(i=(\d), j=(\d)\) this reads a\[(\d), (\d)\], which a writes at \(i=(\d), j=(\d)\)",
        message,
    )
    assert (row, column) == (wi, wj) == (i - 1, j + 1)
    assert 'note: skew("a.i", "a.j", 1) makes this order legal' in message
    s.skew("a.i", "a.j", 1)
    getattr(s, step[0])(*step[1:])
    assert_same_bits(s)


def doubled_then_copied(opening="", closing=""):
    return f"""func.func @main(%a: memref<?xi32>, %b: memref<?xi32>, %flag: memref<i1>) {{
      %c0 = arith.constant 0 : index
      %n = memref.dim %a, %c0 : memref<?xi32>
      %on = memref.load %flag[] : memref<i1>
      affine.for %i = 0 to %n {{
        %x = affine.load %a[%i] : memref<?xi32>
        %y = arith.addi %x, %x : i32
        affine.store %y, %a[%i] : memref<?xi32>
      }}
      {opening}
      affine.for %j = 0 to %n {{
        %x = affine.load %a[%j] : memref<?xi32>
        affine.store %x, %b[%j] : memref<?xi32>
      }}
      {closing}
      return
    }}"""


@pytest.mark.parametrize("opening", ["scf.if %on {", "scf.if %on { } else {"])
def test_an_update_does_not_move_under_a_branch_on_data(opening):
    s = plait.Schedule(doubled_then_copied(opening, "}"))
    assert "a would move across a branch on data" in refusal(s, "compute_at", "a", "b.j")


@pytest.mark.parametrize("loop", ["b.j", "b_special.j"])
def test_an_update_does_not_move_into_one_version_of_a_nest(loop):
    s = plait.Schedule(doubled_then_copied())
    s.specialize("b.j", "extent <= 8")
    assert "a would run in only one version" in refusal(s, "compute_at", "a", loop)


def test_an_update_that_is_placed_first_is_in_both_versions():
    s = plait.Schedule(doubled_then_copied())
    s.compute_at("a", "b.j")
    s.specialize("b.j", "extent <= 8")
    assert_same_bits(s, sizes=(5, 9))


def test_an_update_does_not_leave_a_loop_that_it_shares():
    s = plait.Schedule("""func.func @main(%a: memref<4xi32>, %b: memref<4xi32>, %x: i32) {
      affine.for %i = 0 to 2 {
        affine.store %x, %a[%i * 2] : memref<4xi32>
        %y = affine.load %a[%i * 2] : memref<4xi32>
        affine.store %y, %b[%i] : memref<4xi32>
      }
      return
    }""")
    s.compute_at("a", "b.i")
    outer, inner = s.split("b.i", 3)
    assert "a would leave one of its own loops" in refusal(s, "reorder", inner, outer)


def test_the_lanes_of_a_vector_have_no_pipeline():
    s = plait.Schedule(dense())
    s.cache_read("a", "product.k", "shared")
    s.pipeline("product.k", 1)
    assert "pipelined loop product.k is inside the vector" in refusal(s, "vectorize", "product.j")


def test_a_fold_that_is_too_small():
    s = plait.Schedule(blur())
    s.compute_at("across", "out.y")
    s.store_at("across", "out")
    message = refusal(s, "fold", "across", 0, 2)
    wanted, taken = numbers(r"reads across\[(\d+), \d+\], .* taken by across\[(\d+),", message)
    assert "the fold of across would be too small" in message
    assert taken == wanted + 2


def test_merging_with_a_reader_that_runs_backwards():
    x = te.placeholder((8,), name="x")
    twice = te.compute((8,), lambda i: x[i] * 2, name="twice")
    s = plait.Schedule(te.module([x], [te.compute((8,), lambda i: twice[7 - i], name="back")]))
    message = refusal(s, "merge", "twice.i", "back.i")
    at, read = numbers(r"at \(i=(\d)\) this reads twice\[(\d)\], which is not there yet", message)
    assert read == 7 - at > at


@pytest.mark.parametrize("steps", [1, -1])
def test_a_loop_cannot_both_slide_and_be_parallel(steps):
    s = plait.Schedule(window())
    first, second = [("reuse_at", "image", "conv.y"), ("parallel", "conv.y")][::steps]
    getattr(s, first[0])(*first[1:])
    assert "the iterations of conv.y depend on each other" in refusal(s, *second)


def test_compute_at_inside_one_of_two_consumers_lists_the_legal_loops():
    x = te.placeholder((6, 8), name="x")
    shared = te.compute(x.shape, lambda i, j: x[i, j] * 2, name="shared")
    left = te.compute(x.shape, lambda i, j: shared[i, j] + 1, name="left")
    out = te.compute(x.shape, lambda i, j: shared[i, j] * left[i, j], name="out")
    s = plait.Schedule(te.module([x], [out]))
    assert "no loop is around all of left, out" in refusal(s, "compute_at", "shared", "left.i")
    s.compute_at("left", "out.i")
    message = refusal(s, "compute_at", "shared", "left.j")
    assert "out reads it outside that loop" in message
    assert message.endswith("the loops around all its readers are: out.i")


def test_an_update_in_place_is_not_recomputed_or_skipped():
    s = plait.Schedule(CASES / "in_place_producer_with_two_consumers.mlir")
    assert "p would skip a point" in refusal(s, "compute_at", "p", "head.i")
    assert "p would repeat a point" in refusal(s, "compute_at", "p", "diff.i")


def test_fission_keeps_a_carried_value_in_step():
    s = plait.Schedule(CASES / "prefix_sum.mlir")
    assert "accesses to before would change their order" in refusal(s, "fission", "sums.i", "sums")


def test_a_cache_may_not_go_stale():
    s = plait.Schedule(CASES / "seidel_2d.mlir")
    assert "A_reuse and A would disagree" in refusal(s, "reuse_at", "A", "A.i")


def test_float_terms_keep_their_order_under_strict_numerics():
    s = plait.Schedule(window())
    for step in [("reorder", "conv.s", "conv.r"), ("vectorize", "conv.s"), ("rfactor", "conv.r")]:
        assert 'numerics="relaxed" allows' in refusal(s, *step)
    assert 'numerics="relaxed" allows' in refusal(s, "accumulate_in", "conv", "f64")


def test_argmax_keeps_its_order_even_under_relaxed_numerics():
    s = plait.Schedule(CASES / "argmax_ties_pick_the_first_position.mlir", numerics="relaxed")
    assert "depends on that order" in refusal(s, "vectorize", "r.d1")


def test_a_reordered_schedule_does_not_compile_as_strict():
    s = plait.Schedule(window(), numerics="relaxed")
    s.reorder("conv.s", "conv.r")
    with pytest.raises(plait.ScheduleError, match="reorders conv"):
        plait.compile(s, numerics="strict")


def test_a_consumer_cannot_read_an_unfinished_sum():
    s = plait.Schedule(dense())
    assert "product" in refusal(s, "reverse_compute_at", "relu", "product.k")


@pytest.mark.parametrize("stride, dilation", [(3, 1), (2, 3)])
def test_reuse_is_refused_where_trips_share_nothing(stride, dilation):
    s = plait.Schedule(window(taps=2, stride=stride, dilation=dilation))
    assert re.search("share nothing|no two of its trips", refusal(s, "reuse_at", "image", "conv.y"))


def test_a_later_directive_cannot_drop_a_reuse_buffer():
    s = plait.Schedule(window())
    s.reuse_at("image", "conv.y")
    assert "image_reuse cannot slide" in refusal(s, "split", "conv.y", 1)


def test_could_not_prove_is_told_apart_from_illegal(monkeypatch):
    s = plait.Schedule(blur(41, 43))
    monkeypatch.setattr(isl, "QUOTA", 1)
    message = refusal(s, "split", "out.x", 7)
    assert message.startswith("error: cannot split out.x by 7: could not prove")


def test_a_refusal_points_at_the_directive_in_the_file():
    text = SWEEP.read_text().replace("  return", '  sched.reorder "a.j", "a.i"\n  return')
    with pytest.raises(plait.ScheduleError) as caught:
        plait.compile(text)
    headline, source, caret, *_ = str(caught.value).splitlines()
    assert headline.startswith("<string>:13:3: error: cannot reorder a.j and a.i")
    assert (source, caret) == ('  sched.reorder "a.j", "a.i"', "  ^")


def test_apply_takes_all_its_directives_or_none():
    s = plait.Schedule(SWEEP)
    assert "<schedule>:2:1" in refusal(s, "apply", 'sched.split "a.j", 2\nsched.parallel "a.i"')


@pytest.mark.parametrize(
    "step, reason",
    [
        (("split", "prodct.i", 2), "did you mean 'product.i'"),
        (("split", "product.z", 2), "the loops of product are: product.i, product.j, product.k"),
        (("inline", "rellu"), "did you mean 'relu'"),
        (("cache_read", "bb", "product.i"), "did you mean 'b'"),
        (("split", "product.i", 0), "must be positive"),
        (("tile", ["product.i", "product.j"], [4, -1]), "must be positive"),
        (("tile", ["product.i", "product.j"], [4]), "each loop needs one size"),
        (("split", "product.i", 2.0), "needs an integer"),
        (("split", "product.i", True), "needs an integer"),
        (("split", "product.i", 2**70), "needs an integer"),
        (("split", None, 2), "needs a string"),
        (("tile", "product.i", 2), "needs a list of names"),
        (("reorder", "product.i"), "needs at least 2"),
        (("reorder", "product.i", "product.i"), "named twice"),
        (("reorder", "product.i", "relu.j"), "not loops of one stage"),
        (("fuse", "product.i", "product.k"), "must be adjacent"),
        (("skew", "product.j", "product.i", 1), "must be outside"),
        (("inline", "product"), "is a reduction"),
        (("inline", "relu"), "is a result"),
        (("compute_at", "product", "product.j"), "one of the loops that compute"),
        (("cache_read", "a", "relu.i"), "nothing in relu.i reads a"),
        (("cache_read", "a", "product.i", "texture"), 'the spaces are "local" and "shared"'),
        (("fold", "a", 0, 2), "has to be kept whole"),
        (("fold", "product", 2, 2), "the axis must be below 2"),
        (("transform_layout", "product", lambda i, j: (i, j // 2)), "would share one cell"),
        (("transform_layout", "product", lambda i: (i,)), "must take 2 indices"),
        (("transform_layout", "product", lambda i, j: (i * j, j)), "affine"),
        (("peel", "relu.i"), "must be positive"),
        (("prefetch", "a", "relu.i", 1), "prefetches a"),
        (("specialize", "relu.i", "a.shape[0] > 2"), "no dynamic size"),
        (("specialize", "relu.i", "__import__('os').abort() > 0"), "not affine"),
        (("specialize", "relu.i", "-" * 490 + "1 < 2"), "a condition compares sizes"),
        (("rfactor", "product.i"), "not a loop of a tensor-level reduction"),
        (("accumulate_in", "product", "f16"), "wider type"),
        (("loops", 3), "expected a string"),
    ],
)
def test_bad_arguments(step, reason):
    assert reason in refusal(plait.Schedule(dense()), *step)


def test_inlining_stops_before_choices_nest_too_deep():
    x = shifted = te.placeholder((64,), name="x")
    for n in range(40):
        shifted = _shift(shifted, f"s{n}")
    s = plait.Schedule(te.module([x], [shifted]))
    for n in range(30):
        s.inline(f"s{n}")
    assert "would nest more than 32" in refusal(
        s, "apply", 'sched.inline "s30"\nsched.inline "s31"'
    )
    assert_same_bits(s, auto=True)


def _shift(t, name):
    return te.compute(t.shape, lambda i: te.if_then_else(i >= 1, t[i - 1], 0.0), name=name)
