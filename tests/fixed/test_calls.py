"""Fixed-point values at the call boundary, and in linalg and affine programs."""

import re
from pathlib import Path

import numpy as np
import pytest
from fixed_reference import assert_runs_to, runners

import plait
from plait.cli.main import main

SCALE = """
!q = !fixed.unsigned<5, 2>
func.func @main(%x: memref<?x!q>, %by: !fixed.signed<12, 8>) -> !q {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?x!q>
  %zero = fixed.constant raw(0) : !q
  %most = affine.for %i = 0 to %n iter_args(%so_far = %zero) -> !q {
    %old = affine.load %x[%i] : memref<?x!q>
    %new = fixed.div %old, %by saturate : (!q, !fixed.signed<12, 8>) -> !q
    affine.store %new, %x[%i] : memref<?x!q>
    %next = fixed.max %so_far, %new : (!q, !q) -> !q
    affine.yield %next : !q
  }
  return %most : !q
}
"""

LAYER = """
!w = !fixed.signed<6, 4>
!y = !fixed.signed<16, 4>
#each = affine_map<(i, j) -> (i, j)>
func.func @main(%x: tensor<2x3xui8>) -> (tensor<2x2x!y>, tensor<2x2xui3>) {
  %w = arith.constant dense<[[16, -32], [8, 31], [-1, 0]]> : tensor<3x2x!w>
  %mask = arith.constant dense<[[7, 7], [4, 0]]> : tensor<2x2xui3>
  %half = fixed.constant raw(8) : !y
  %empty = tensor.empty() : tensor<2x2x!y>
  %bias = linalg.fill ins(%half : !y) outs(%empty : tensor<2x2x!y>) -> tensor<2x2x!y>
  %y = linalg.matmul ins(%x, %w : tensor<2x3xui8>, tensor<3x2x!w>)
                     outs(%bias : tensor<2x2x!y>) -> tensor<2x2x!y>
  %z = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%y : tensor<2x2x!y>) outs(%mask : tensor<2x2xui3>) {
    ^bb0(%value: !y, %limit: ui3):
      %least = fixed.min %value, %limit saturate : (!y, ui3) -> ui3
      linalg.yield %least : ui3
  } -> tensor<2x2xui3>
  return %y, %z : tensor<2x2x!y>, tensor<2x2xui3>
}
"""


@pytest.fixture(scope="module")
def scales():
    return runners(SCALE).values()


def test_memrefs_and_scalars_hold_raw_integers(scales):
    for scale in scales:
        x = np.uint8([1, 9, 10, 9, 31, 9])
        most = scale(x[::2], 128)
        assert x.tolist() == [2, 9, 20, 9, 31, 9]
        assert (most.dtype, most) == (np.uint8, 31)


@pytest.mark.parametrize(
    "x, by, message",
    [
        (
            np.ones(2),
            1,
            'not float64: it takes raw integers, which plait.to_fixed(values, "ufixed5_2',
        ),
        (np.int8([1]), 1, "'x' (memref<?x!fixed.unsigned<5, 2>>) must have dtype uint8"),
        (np.uint8([32]), 1, "must lie between 0 and 31, but holds 32"),
        (np.uint8([1]), -2049, "'by' (!fixed.signed<12, 8>) must lie between -2048 and 2047"),
        (np.uint8([1]), 0.5, "must be an integer, not 0.5: it takes raw integers"),
        (np.uint8([1]), 0, "division by zero"),
    ],
)
def test_bad_arguments(scales, x, by, message):
    for scale in scales:
        with pytest.raises(plait.CallError, match=re.escape(message)):
            scale(x, by)


def test_out_may_hold_anything_beforehand():
    out = np.array(255, np.uint8)
    plait.compile(SCALE)(np.uint8([17]), 256, out=out)
    assert out == 17


def test_linalg_with_constant_weights():
    x = np.uint8([[200, 3, 1], [5, 0, 16]])
    y = (x @ np.int16([[16, -32], [8, 31], [-1, 0]]) + 8).astype(np.int16)
    expected = {"y": y, "z": np.uint8([[7, 0], [4, 0]])}
    assert_runs_to(str(plait.parse(LAYER)), [x], expected)


@pytest.mark.parametrize("program", [SCALE, LAYER], ids=["affine", "linalg"])
def test_plait_run_generates_inputs(program, tmp_path, capsys):
    (path := tmp_path / "program.mlir").write_text(program)
    assert not main(["run", str(path), "--check"])
    assert "check: ok" in capsys.readouterr().out


def test_helpers():
    raw = plait.to_fixed([[1.5, -0.01], [2**33, 3]], "fixed48_14")
    assert (raw.dtype, raw.tolist()) == (np.int64, [[24576, -164], [-(2**47), 49152]])
    assert plait.from_fixed(raw, "fixed48_14")[0].tolist() == [1.5, -164 / 2**14]
    assert plait.to_fixed(2**62 + 1, "ufixed64_1") == 2**63 + 2


@pytest.mark.parametrize(
    "helper, arguments, message",
    [
        (plait.to_fixed, (1.0, "f32"), "expected a dtype such as"),
        (plait.to_fixed, (1.0, "fixed0_0"), "the width must be"),
        (plait.to_fixed, (1.0, "uint8", "up"), "rounding must be one of"),
        (plait.to_fixed, ("one", "uint8"), "expected real numbers"),
        (plait.to_fixed, ([[1], []], "uint8"), "expected an array"),
        (plait.from_fixed, (1.5, "fixed8_4"), "expected raw integers, not float64"),
    ],
)
def test_misused_helpers(helper, arguments, message):
    with pytest.raises(plait.PlaitError, match=message):
        helper(*arguments)


def test_the_documented_example():
    page = Path(__file__).parents[2] / "docs" / "fixed-point.md"
    [example] = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    exec(example, names := {})
    assert plait.from_fixed(names["y"], "ufixed8_4").tolist() == [1.125, 0.0, 15.9375]
