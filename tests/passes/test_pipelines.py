"""Pass pipelines give what `compile` does, and every level's text compiles to the same results."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from corpus import CASES, PASSING
from samples import blur, dense, normal, window

import plait
from plait import te
from plait.cli.opt import main

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples").glob("*.mlir"))
PATHS = [*EXAMPLES, *dict.fromkeys(case.path for case in CASES)]
TO_LOOPS = "inline,linalg-to-te,te-to-loop"
WHOLE = f"{TO_LOOPS},auto-schedule,apply-schedule,loop-to-scf,distribute-parallel,plan-memory"


@pytest.fixture
def opt(tmp_path):
    def run(source, pipeline):
        given, output = tmp_path / "in.mlir", tmp_path / "out.mlir"
        given.write_text(str(source))
        assert main([str(given), "-p", pipeline, "-o", str(output)]) == 0
        return output.read_text()

    return run


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_the_whole_pipeline_gives_a_kernel_s_source(opt, path):
    assert opt(path.read_text(), WHOLE).strip() == plait.compile(path).source("mlir").strip()


def test_one_pass_at_a_time_through_text_with_options(opt):
    target, text = "cpu:aarch64-linux-gnu:neoverse-v1", str(dense(64, 96, 80))
    kernel = plait.compile(text, target=target, threads=3, numerics="relaxed")
    for step in (
        "te-to-loop",
        f'auto-schedule{{target="{target}" threads=3 numerics=relaxed}}',
        "apply-schedule",
        f'loop-to-scf{{target="{target}"}}',
        "distribute-parallel{threads=3}",
        "plan-memory",
    ):
        text = opt(text, step)
    assert "scf.parallel" in text
    assert text.strip() == kernel.source("mlir").strip()


@pytest.mark.parametrize("case", PASSING[::3], ids=str)
@pytest.mark.parametrize(
    "pipeline",
    [TO_LOOPS, "tile-loops{sizes=2,3},fuse-stages{depth=2},reuse-buffers,apply-schedule"],
)
def test_loop_level_text_compiles(opt, case, pipeline):
    case.assert_agrees(plait.compile(opt(case.module(), pipeline)))


def test_unscheduled_text_takes_directives_and_is_completed(opt):
    schedules = [plait.Schedule(source) for source in (blur(), opt(blur(), "te-to-loop"))]
    for schedule in schedules:
        schedule.compute_at("across", "out.y")
    assert plait.compile(schedules[0]).schedule == plait.compile(schedules[1]).schedule


def test_scheduled_text_is_compiled_as_it_stands(opt):
    text, arguments = opt(window(), "reuse-buffers,apply-schedule"), (normal(23, 23), normal(3, 3))
    kernel = plait.compile(text)
    assert kernel.schedule == 'sched.numerics "strict"\n'
    assert kernel.report.buffers == {"image_reuse": (3, 23), "image_reuse_1": (3, 3)}
    np.testing.assert_array_equal(kernel(*arguments), plait.compile(window())(*arguments))
    with pytest.raises(plait.ScheduleError, match="scheduled already"):
        plait.Schedule(text).split("conv.y", 2)


def test_scheduled_text_keeps_its_numerics(opt):
    schedule = 'sched.numerics "relaxed"\nsched.reorder "conv.s", "conv.r"\nreturn'
    text = opt(str(window()).replace("return", schedule), "apply-schedule")
    assert plait.compile(text).report.reordered == ["conv"]
    with pytest.raises(plait.ScheduleError, match="reorders conv"):
        plait.compile(text, numerics="strict")


def test_fixed_point_ports_survive(opt):
    x = te.placeholder((5,), "fixed16_8", name="x")
    module = te.module([x], [te.compute((5,), lambda i: x[i] * x[i], name="y")])
    direct, through_text = plait.compile(module), plait.compile(opt(module, "apply-schedule"))
    assert (through_text.parameters, through_text.results) == (direct.parameters, direct.results)


def test_the_interpreter_refuses_the_loop_dialect(opt):
    with pytest.raises(
        plait.VerifyError, match="cannot interpret @main: it is in the loop dialect"
    ):
        plait.interpret(opt(blur(), "te-to-loop"))


def test_the_examples_in_the_reference_work(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = Path("docs/passes.md").read_text()
    assert [main(shlex.split(line)) for line in re.findall(r"(?m)^plait-opt (.*)", page)] == [0, 0]
    directives, stages, loops = re.findall(r"(?s)```mlir\n(.*?)```", page)
    assert len(list(plait.parse(directives).ops)) == 4
    x = normal(7, 64)
    np.testing.assert_array_equal(plait.compile(loops)(x), plait.interpret(stages)(x))


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
def test_upstream_accepts_several_lowered_functions(opt):
    first, second = (str(dense(m)).strip().removeprefix("module {")[:-1] for m in (13, 7))
    text = opt(
        first + second.replace("@main", "@other"),
        "auto-schedule,loop-to-scf,distribute-parallel,plan-memory",
    )
    assert "@main(" in text and "@other(" in text
    subprocess.run(["mlir-opt-22"], input=text, text=True, check=True, stdout=subprocess.DEVNULL)
