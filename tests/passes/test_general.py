"""The general passes keep every result, every location, and text that upstream reads."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from corpus import CASES, PASSING
from fuzz.programs import CASES as STORED

import plait
from plait.dialects.module import print_module

ROOT = Path(__file__).parents[2]
PATHS = [ROOT / "examples/cnn.mlir", *STORED, *dict.fromkeys(case.path for case in CASES)]
GENERAL = (
    "linalg-generalize-named-ops,canonicalize,cse,lower-affine,loop-invariant-code-motion,"
    "inline,symbol-dce,func.func(canonicalize,cse)"
)
needs_upstream = pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")


def after(source, pipeline):
    context = plait.Context()
    module = context.parse(source if isinstance(source, str) else source.read_text(), "in.mlir")
    return context.run(module, pipeline) or module


def upstream(text, *flags):
    done = subprocess.run(["mlir-opt-22", *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("case", PASSING, ids=str)
@pytest.mark.parametrize("pipeline", ["canonicalize,cse", GENERAL], ids=["two", "all"])
def test_results_keep_their_bits(case, pipeline):
    changed = plait.interpret(str(after(case.path, pipeline)))
    for got, want in zip(case.outcome(changed), case.outcome(plait.interpret(case.path))):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("case", PASSING[::4], ids=str)
def test_their_output_compiles(case):
    case.assert_agrees(plait.compile(after(case.path, GENERAL)))


@needs_upstream
@pytest.mark.parametrize("pipeline", ["canonicalize,cse", GENERAL], ids=["two", "all"])
def test_upstream_accepts_their_output_with_locations(pipeline):
    accepted = [
        p for p in PATHS if not subprocess.run(["mlir-opt-22", p], capture_output=True).returncode
    ]
    assert len(accepted) > 0.9 * len(PATHS)
    texts = (print_module(after(path, pipeline), debuginfo=True) for path in accepted)
    upstream("\n// -----\n".join(texts), "--split-input-file")


@pytest.mark.parametrize("path", PATHS[::5], ids=lambda path: path.stem)
@pytest.mark.parametrize(
    "pipeline", [GENERAL, "lower-to-loops", "lower-to-scf", "lower-to-scf{target=cuda:sm_80}"]
)
def test_locations_survive(path, pipeline):
    module = after(path, pipeline)
    lost = [op.name for op in module.body.walk() if op.location.name != "plait.position"]
    assert not lost


def test_a_written_location_reaches_the_last_level_and_run_time_errors():
    text = """func.func @main(%x: tensor<4xf32>, %i: index) -> f32 {
      %v = tensor.extract %x[%i] : tensor<4xf32> loc("model.py":12:5)
      return %v : f32
    }"""
    assert '"model.py":12:5' in print_module(after(text, "lower-to-scf"), debuginfo=True)
    with pytest.raises(plait.CallError, match=r"model\.py:12:5: note: it comes from here"):
        plait.compile(text)(np.ones(4, np.float32), 4)


@pytest.mark.parametrize("level", ["", "linalg-to-te", "lower-to-loops", "lower-to-scf"])
def test_a_named_pipeline_starts_from_any_level(level):
    text = str(after(ROOT / "examples/matmul.mlir", level))
    assert "@llvm.fma" in after(text, "lower-to-llvm")


@pytest.mark.parametrize("level", ["", "lower-to-scf{target=cuda:sm_90}"])
@pytest.mark.parametrize("path", ["examples/heat.mlir", "tests/gpu/cases/saxpy.mlir"])
def test_ptx_from_any_level(path, level):
    ptx = after(str(after(ROOT / path, level)), "lower-to-ptx{target=cuda:sm_90}")
    assert ".target sm_90" in ptx and ".entry" in ptx


def test_an_affine_division_stays_in_a_loop_of_no_trips():
    source = """func.func @main(%n: index) {
      affine.for %i = 0 to %n {
        %q = affine.apply affine_map<()[s0] -> (7 floordiv s0)>()[%n]
      }
      return
    }"""
    plait.interpret(after(source, "loop-invariant-code-motion"))(0)
