"""Schedules of loops with carried tensors, run-time checks, and bounds that depend on data."""

import numpy as np
import pytest
from fuzz.trial import outcome
from samples import arguments_for, assert_same_bits, normal

import plait

CARRIED = """
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %u = scf.for %s = %c0 to %c3 step %c1 iter_args(%cur = %x) -> tensor<8xf32> {
    %twice = te.compute "twice" (%i) {
      %v = tensor.extract %cur[%i] : tensor<8xf32>
      %q = arith.addf %v, %v : f32
      te.yield %q : f32
    } : tensor<8xf32>
    %next = te.compute "next" (%i) {
      %v = tensor.extract %twice[%i] : tensor<8xf32>
      %q = arith.mulf %v, %v : f32
      te.yield %q : f32
    } : tensor<8xf32>
    scf.yield %next : tensor<8xf32>
  }
  return %u : tensor<8xf32>
}"""

GATHER = """
func.func @main(%p: memref<8xindex>, %a: memref<8xf32>,
                %x: memref<8xf32>, %y: memref<8xf32>, %w: memref<8xf32>) {
  %z = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    %k = affine.load %p[%i] : memref<8xindex>
    %v = memref.load %a[%k] : memref<8xf32>
    affine.store %v, %x[%i] : memref<8xf32>
    affine.store %v, %y[%i] : memref<8xf32>
  }
  affine.for %j = 0 to 8 { affine.store %z, %w[%j] : memref<8xf32> }
  return
}"""

SPARSE = """
func.func @main(%p: memref<9xindex>, %a: memref<40xf32>, %y: memref<8xf32>) {
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to 8 {
    %lo = affine.load %p[%i] : memref<9xindex>
    %hi = affine.load %p[%i + 1] : memref<9xindex>
    scf.for %j = %lo to %hi step %c1 {
      %v = memref.load %a[%j] : memref<40xf32>
      %b = memref.load %y[%i] : memref<8xf32>
      %c = arith.addf %v, %b : f32
      memref.store %c, %y[%i] : memref<8xf32>
    }
  }
  return
}"""

COUNTDOWN = """
func.func @main(%m: memref<8xf32>, %y: memref<64xf32>) {
  %one = arith.constant 1.0 : f32
  affine.for %i = 0 to 8 {
    %v = affine.load %m[%i] : memref<8xf32>
    %r = scf.while (%a = %v) : (f32) -> f32 {
      %c = arith.cmpf ogt, %a, %one : f32
      scf.condition(%c) %a : f32
    } do {
    ^bb0(%b: f32):
      %d = arith.subf %b, %one : f32
      scf.yield %d : f32
    }
    affine.store %r, %m[%i] : memref<8xf32>
  }
  affine.for %j = 0 to 64 { affine.store %one, %y[%j] : memref<64xf32> }
  return
}"""

OVERWRITING = """
func.func @main(%m: memref<8xf32>, %out: memref<8xf32>) {
  %z = arith.constant 0.0 : f32
  %t = memref.alloc() : memref<8xf32>
  affine.for %i = 0 to 8 {
    %v = affine.load %m[%i] : memref<8xf32>
    affine.store %v, %t[%i] : memref<8xf32>
    %w = affine.load %t[%i floordiv 2] : memref<8xf32>
    affine.store %w, %out[%i] : memref<8xf32>
    affine.store %z, %m[%i] : memref<8xf32>
  }
  return
}"""

THREE_READERS = """
func.func @main(%m: memref<8xf32>, %x: memref<8xf32>, %y: memref<8xf32>) {
  %z = arith.constant 0.0 : f32
  %t = memref.alloc() : memref<8xf32>
  affine.for %i = 0 to 8 { affine.store %z, %m[%i] : memref<8xf32> }
  affine.for %i = 0 to 8 {
    %v = affine.load %m[%i] : memref<8xf32>
    affine.store %v, %t[%i] : memref<8xf32>
  }
  affine.for %i = 0 to 8 {
    %v = affine.load %m[%i] : memref<8xf32>
    affine.store %v, %x[%i] : memref<8xf32>
  }
  affine.for %i = 0 to 8 {
    %v = affine.load %t[%i] : memref<8xf32>
    affine.store %v, %y[%i] : memref<8xf32>
  }
  return
}"""


@pytest.mark.parametrize(
    "source, steps, reason",
    [
        (CARRIED, [("reuse_at", "twice", "next.s")], "would outlive its values"),
        (
            CARRIED,
            [("compute_at", "twice", "next.s"), ("store_at", "twice", "next")],
            "would outlive its values",
        ),
        (
            GATHER,
            [("fission", "x.i", "x"), ("split", "y.i", 2), ("merge", "x.i", "y.i.outer")],
            "before a run-time check",
        ),
        (SPARSE, [("reuse_at", "a", "y.i")], "its window depends on data"),
        (OVERWRITING, [("fission", "t.i", "t"), ("inline", "t")], "may overwrite m"),
        (
            THREE_READERS,
            [("cache_read", "m", "t"), ("compute_at", "t", "y.i"), ("compute_at", "m", "x.i")],
            "would disagree",
        ),
    ],
    ids=["reuse", "store_at", "check", "sparse", "inline", "cache"],
)
def test_the_last_step_is_refused(source, steps, reason):
    s = plait.Schedule(source)
    *earlier, (last, *arguments) = steps
    for name, *given in earlier:
        getattr(s, name)(*given)
    with pytest.raises(plait.ScheduleError, match=reason):
        getattr(s, last)(*arguments)


def test_a_stage_in_a_carried_loop_moves_within_its_trip():
    s = plait.Schedule(CARRIED)
    s.compute_at("twice", s.split("next.i", 4)[0])
    assert assert_same_bits(s).report.buffers["twice"] == (4,)


def test_a_gather_stays_behind_its_check():
    s = plait.Schedule(GATHER)
    s.fission("x.i", "x")
    s.merge("x.i", "w.j")
    kernel = plait.compile(s, auto=False)
    indices, *arrays = arguments_for(kernel)
    indices[:] = 0, 1, 2, 1 << 40, 4, 5, 6, 7
    with pytest.raises(plait.CallError, match="out of range"):
        kernel(indices, *arrays)


def test_a_while_loop_does_not_run_in_trips_that_a_merge_adds():
    s = plait.Schedule(COUNTDOWN)
    s.merge("m.i", "y.j")
    assert_same_bits(s)


def test_each_peeled_trip_computes_its_own_bounds():
    s = plait.Schedule(SPARSE)
    s.peel("y.i", front=1, back=1)
    s.split("y.j", 4)
    call = [np.array([0, 3, 3, 7, 12, 20, 21, 30, 40]), normal(40), normal(8)]
    kernels = plait.compile(s, auto=False), plait.compile(SPARSE, auto=False)
    assert outcome(kernels[0], [call]) == outcome(kernels[1], [call])
