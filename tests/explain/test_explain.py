import re
from pathlib import Path

import pytest
from samples import blur, dense

import plait
from plait import te
from plait.cli.main import main
from plait.explain import explain
from plait.explain.code import generated
from plait.explain.text import text
from plait.nest.tree import Alloc
from plait.runtime import jit

EXAMPLES = Path(__file__).parents[2] / "examples"
HASWELL = {"target": "cpu:x86_64-linux-gnu:haswell", "threads": 4}

RECURRENCE = """
func.func @main(%a: memref<100000xf32>) {
  affine.for %i = 1 to 100000 {
    %x = affine.load %a[%i - 1] : memref<100000xf32>
    %y = math.exp %x : f32
    affine.store %y, %a[%i] : memref<100000xf32>
  }
  return
}
"""


def told(source, **options):
    """Each stage's facts and reasons, as one text."""
    stories = explain(source, **HASWELL | options).stories
    return {
        name: "\n".join([*story.facts, *map(str, story.reasons)]) for name, story in stories.items()
    }


def places(source, **options):
    nest = explain(source, **HASWELL | options).nest
    return {line.node.buffer: line.comment for line in nest if isinstance(line.node, Alloc)}


def total(n=4096, dtype="f32"):
    x, k = te.placeholder((n,), dtype, name="x"), te.reduce_axis((0, n), name="k")
    return te.module([x], [te.compute((), lambda: te.sum(x[k], axis=k), name="total")])


def test_an_inlined_stage_names_the_stages_that_are_left():
    x = te.placeholder((64,), name="x")
    a = te.compute((64,), lambda i: x[63 - i], name="a")
    b = te.compute((64,), lambda i: a[i] + 1, name="b")
    c, d = (te.compute((64,), lambda i: b[i] * 2, name=name) for name in "cd")
    stages = told(te.module([x], [c, d]))
    assert stages["a"] == stages["b"] == "inlined into c, d"
    assert "not inlined: it is a result" in stages["c"]
    assert "not threaded: too little work" in stages["c"]


def test_a_costly_stage_with_two_readers_stays_apart():
    x = te.placeholder((64, 64), name="x")
    e = te.compute((64, 64), lambda i, j: te.exp(x[i, j]), name="e")
    c, d = (te.compute((64, 64), lambda i, j: e[i, j] + x[i, j], name=name) for name in "cd")
    story = told(te.module([x], [c, d]))["e"]
    assert "not inlined: its 2 readers would compute each element 2 times" in story
    assert "not fused into d: it has several readers, and c is outside that nest" in story


def test_a_schedule_by_hand_is_told_in_its_own_names():
    s = plait.Schedule(blur())
    outer, _ = s.split("out.y", 4)
    s.compute_at("across", outer)
    s.parallel(outer)
    s.vectorize("across.x")
    assert told(s, auto=False)["across"].splitlines() == [
        "computed at out.y.outer, in kernel 1",
        "threaded along out.y.outer",
        "vectorized along across.x",
    ]


def test_a_recurrence_comes_with_the_checker_s_pair_of_iterations():
    story = told(RECURRENCE)["a"]
    for done in ("vectorized", "threaded"):
        assert f"not {done} along a.i: the iterations of a.i depend on each other" in story
    assert re.search(r"at \(i=\d+\) this (reads|writes) a\[\d+\], which a \w+ at \(i=\d+\)", story)


def test_a_long_float_sum_names_the_flag_that_then_helps():
    assert "strict numerics keep a float reduction in order" in told(total())["total"]
    assert "--numerics relaxed" in told(total())["total"]
    relaxed = told(total(), numerics="relaxed")["total"]
    assert "\nvectorized along total.k\nreordered" in relaxed and "strict" not in relaxed


@pytest.mark.parametrize("source", [total(dtype="i32"), dense(64, 64, 512)], ids=["int", "product"])
def test_strict_numerics_are_not_blamed_where_they_cost_nothing(source):
    assert not any("strict" in story for story in told(source).values())


def test_compiling_makes_the_same_remark_at_the_stage(tmp_path, capsys):
    (path := tmp_path / "sum.mlir").write_text(str(total()))
    assert main(["compile", str(path), "--emit", "schedule", "--remarks"]) == 0
    assert re.search(
        r"sum.mlir:\d+:\d+: remark: total: .* strict numerics", capsys.readouterr().err
    )


def test_a_refused_plan_takes_its_remarks_with_it(monkeypatch):
    def refuse(write, survey, *_):
        write.remark([survey.stage], "a thought of the refused plan")
        raise plait.ScheduleError("no")

    monkeypatch.setattr("plait.autoschedule.cpu.fusion.vectorize_stage", refuse)
    story = told(total())["total"]
    assert "a plan was refused: no" in story and "a thought" not in story


@pytest.mark.parametrize(
    "columns, steps, expected",
    [
        (64, [], "5,632 B, workspace"),
        (64, ["compute_at out.y"], "768 B, stack"),
        (338, ["compute_at out.y"], "4,056 B, stack"),
        (338, ["compute_at out.y", "vectorize out.x"], "4,128 B, workspace"),
        (512, ["compute_at out.y", "parallel out.y"], "6,144 B, per-thread scratch"),
        (64, ["compute_at out.x", "unroll across.y"], "12 B, registers"),
        (16, ["compute_at out.x", "unroll across.y", "vectorize out.x"], "192 B, registers"),
    ],
)
def test_a_buffer_s_size_and_place_are_those_in_the_code(columns, steps, expected):
    s = plait.Schedule(blur(20, columns))
    for directive, loop in map(str.split, steps):
        getattr(s, directive)(*["across"] * (directive == "compute_at"), loop)
    assert places(s, auto=False) == {"across": expected}
    floats = int(expected.split()[0].replace(",", "")) // 4
    op = "alloca" if expected.endswith(("stack", "registers")) else "view"
    code = plait.compile(s, auto=False, **HASWELL).source()
    assert re.search(rf"memref\.{op}\b.* memref<{floats}xf32>", code)


@pytest.mark.parametrize("axis, shown", [("y", "4 x 16 x 1"), ("z", "4 x 1 x 16")])
def test_a_launch_s_sizes_lose_only_their_last_two_ones(axis, shown):
    x = te.placeholder((16, 4), name="x")
    s = plait.Schedule(te.module([x], [te.compute(x.shape, lambda i, j: -x[i, j], name="y")]))
    s.bind("y.i", f"thread.{axis}")
    s.bind("y.j", "thread.x")
    assert f"1 blocks of {shown} threads" in text(explain(s, target="cuda-sim", auto=False))


def test_weights_are_packed_at_load_and_left_out_of_the_code():
    explanation = explain(EXAMPLES / "cnn.mlir", **HASWELL)
    assert "packed once at load" in text(explanation)
    assert "(at load, and not in each call)" in text(explanation)
    code = generated(explanation)
    assert "plait.data_left_out" in code["MLIR"] and "vfmadd" in code["Assembly"]
    assert not re.search(r"dense<[^>]{400}", code["MLIR"])


def test_the_command_takes_the_compiler_s_options_and_runs_no_llvm(capsys, monkeypatch):
    monkeypatch.delattr(jit, "generate")
    words = "--no-auto --threads 3 --numerics relaxed --target cpu:x86_64-linux-gnu:haswell"
    assert main(["explain", str(EXAMPLES / "heat.mlir"), *words.split()]) == 0
    out, err = capsys.readouterr()
    assert "haswell, 3 threads, relaxed numerics" in out and "vectorized" not in out and not err
    assert re.search(r"plate: f32\[\?, \?\] +4 \* \? \* \? B, argument, updated in place", out)


def test_a_failure_leaves_no_page(tmp_path, capsys):
    page = tmp_path / "page.html"
    assert main(["explain", str(EXAMPLES / "heat.mlir"), "--entry=f", "--html", f"-o{page}"]) == 1
    assert "there is no function @f" in capsys.readouterr().err and not page.exists()


@pytest.mark.parametrize("words", [["--remarks"], ["--html"], ["--entry", "\x1b[2J"]])
def test_no_control_character_reaches_the_terminal(hostile, capsys, words):
    main(["explain", str(hostile), *words])
    shown = "".join(capsys.readouterr())
    assert "\\x1b[2J" in shown
    assert shown.replace("\n", "").isprintable()
