"""An index that comes from data is compared exactly, even at the ends of its range."""

from itertools import product

import numpy as np
import pytest

import plait

ENDS = -(2**63), -(2**63) + 1, -1, 0, 7, 2**63 - 2, 2**63 - 1

BRANCH = """
func.func @main(%x: tensor<16xi32>, %p: tensor<index>, %q: tensor<index>) -> tensor<16xi32> {
  %a = tensor.extract %p[] : tensor<index>
  %b = tensor.extract %q[] : tensor<index>
  %above = arith.constant 7 : index
  %below = arith.constant -7 : index
  %test = arith.cmpi TEST : index
  %r = scf.if %test -> tensor<16xi32> {
    %twice = arith.addi %x, %x : tensor<16xi32>
    scf.yield %twice : tensor<16xi32>
  } else {
    scf.yield %x : tensor<16xi32>
  }
  return %r : tensor<16xi32>
}
"""


@pytest.mark.parametrize("other", ["%above", "%below", "%b"])
@pytest.mark.parametrize("predicate", ["sge", "sgt", "sle", "slt", "eq", "ne"])
def test_a_branch_on_a_comparison(predicate, other):
    source = BRANCH.replace("TEST", f"{predicate}, %a, {other}")
    kernel, reference = plait.compile(source), plait.interpret(source)
    for a, b in product(ENDS, repeat=2):
        arguments = np.arange(16, dtype=np.int32), np.array(a), np.array(b)
        assert np.array_equal(kernel(*arguments), reference(*arguments)), (a, b)


LIMITED = """
func.func @main(%x: tensor<100xi32>, %n: index) -> tensor<100xi32> {
  %zero = arith.constant 0 : i32
  %r = linalg.generic {indexing_maps = [affine_map<(d) -> (d)>], iterator_types = ["parallel"]}
      outs(%x : tensor<100xi32>) {
  ^bb0(%value: i32):
    %i = linalg.index 0 : index
    %test = arith.cmpi TEST, %i, %n : index
    %kept = arith.select %test, %value, %zero : i32
    linalg.yield %kept : i32
  } -> tensor<100xi32>
  return %r : tensor<100xi32>
}
"""


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("predicate", ["sge", "sgt", "sle", "slt", "eq"])
def test_positions_beside_a_limit(predicate, target):
    source, x = LIMITED.replace("TEST", predicate), np.arange(1, 101, dtype=np.int32)
    kernel, reference = plait.compile(source, target=target), plait.interpret(source)
    for n in ENDS:
        assert np.array_equal(kernel(x, n), reference(x, n)), n
