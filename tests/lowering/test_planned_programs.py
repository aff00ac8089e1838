"""Programs compute the same after `distribute-parallel` and `plan-memory`."""

from functools import partial

import numpy as np
import pytest
from backend import build

from plait.lowering.distribute import distribute_parallel
from plait.lowering.plan_memory import plan_memory
from plait.support.errors import CallError


def planned(text, inputs, outputs, threads):
    passes = [partial(distribute_parallel, threads=threads), plan_memory]
    return build(text, inputs, outputs, passes=passes)


def counting(upper):
    return f"""func.func @main(%hits: memref<?xi32>, %n: index) {{
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %c7 = arith.constant 7 : index
      %c999 = arith.constant 999 : index
      %one = arith.constant 1 : i32
      scf.parallel (%i) = (%c2) to ({upper}) step (%c3) {{
        %old = memref.atomic_rmw addi %one, %hits[%i] : (i32, memref<?xi32>) -> i32
      }}
      return
    }}"""


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    ("upper", "sizes"), [("%n", [0, 2, 3, 9, 100, 10007]), ("%c7", [7]), ("%c999", [999])]
)
def test_each_iteration_runs_once(upper, sizes, threads):
    kernel = planned(counting(upper), "memref:?xi32", "", threads)
    for size in sizes:
        hits = np.zeros(size, np.int32)
        for _ in range(20):
            kernel(hits)
        assert hits.tolist() == [20 * (i % 3 == 2) for i in range(size)]


# Each row goes through four buffers of every kind, and each copy reverses it.
SCRATCH = """
func.func private @reverse(%from: memref<?xi64>, %at: index, %to: memref<?xi64>, %to_at: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c49 = arith.constant 49 : index
  %c50 = arith.constant 50 : index
  %own = memref.alloc() : memref<50xi64>
  scf.for %j = %c0 to %c50 step %c1 {
    %source = arith.addi %at, %j : index
    %mirror = arith.subi %c49, %j : index
    %x = memref.load %from[%source] : memref<?xi64>
    memref.store %x, %own[%mirror] : memref<50xi64>
  }
  scf.parallel (%j) = (%c0) to (%c50) step (%c1) {
    %target = arith.addi %to_at, %j : index
    %x = memref.load %own[%j] : memref<50xi64>
    memref.store %x, %to[%target] : memref<?xi64>
  }
  memref.dealloc %own : memref<50xi64>
  return
}
func.func @main(%a: memref<?xi64>, %r: memref<?xi64>, %n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c50 = arith.constant 50 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %row = arith.muli %i, %c50 : index
    %size = arith.addi %n, %c50 : index
    %dynamic = memref.alloc(%size) : memref<?xi64>
    %static = memref.alloc() : memref<50xi64>
    %alias = memref.cast %static : memref<50xi64> to memref<?xi64>
    func.call @reverse(%a, %row, %alias, %c0) : (memref<?xi64>, index, memref<?xi64>, index) -> ()
    func.call @reverse(%alias, %c0, %dynamic, %n)
      : (memref<?xi64>, index, memref<?xi64>, index) -> ()
    func.call @reverse(%dynamic, %n, %r, %row) : (memref<?xi64>, index, memref<?xi64>, index) -> ()
    memref.dealloc %static : memref<50xi64>
    memref.dealloc %dynamic : memref<?xi64>
  }
  return
}"""


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_workers_and_callees_have_their_own_scratch(threads):
    kernel = planned(SCRATCH, "?x50xi64 memref:?x50xi64", "", threads)
    for rows in (0, 1, 20000):
        a = np.arange(rows * 50).reshape(rows, 50)
        r = np.zeros_like(a)
        kernel(a, r)
        np.testing.assert_array_equal(r, a[:, ::-1])


def test_a_hoisted_size_is_an_error_only_if_its_loop_runs():
    text = """func.func @main(%trips: memref<1xindex>, %size: memref<1xindex>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.load %trips[%c0] : memref<1xindex>
      %s = memref.load %size[%c0] : memref<1xindex>
      scf.for %i = %c0 to %n step %c1 {
        %b = memref.alloc(%s) : memref<?xf32>
        memref.dealloc %b : memref<?xf32>
      }
      return
    }"""
    kernel = planned(text, "index index", "", 1)
    assert kernel(0, -1) is None
    with pytest.raises(CallError, match=r"test.mlir:7:.*negative"):
        kernel(1, -1)
