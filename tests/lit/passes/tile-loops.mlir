// RUN: plait-opt %s -p 'tile-loops{sizes=4,4}' --split-input-file --verify-diagnostics | filecheck %s
// RUN: plait-opt %s -p 'tile-loops{sizes=4,4},apply-schedule' --split-input-file | filecheck %s --check-prefix=LOOPS

// Each stage is tiled.
// CHECK-LABEL: @each_stage(
// CHECK: sched.tile ["t.d0", "t.d1"], [4, 4]
// CHECK-NEXT: sched.tile ["y.d0", "y.d1"], [4, 4]
// LOOPS: loop.for "d0.outer"
// LOOPS-NEXT: loop.for "d1.outer"
// LOOPS-NEXT: loop.for "d0.inner"
func.func @each_stage(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  return %y : tensor<8x12xf32>
}

// -----

// A loop that two stages share is tiled once, and spare sizes go unused.
// CHECK-LABEL: @shared(
// CHECK: sched.tile ["a.i"], [4]
// CHECK-NEXT: return
func.func @shared(%a: memref<8xf32>, %b: memref<8xf32>, %v: f32) {
  affine.for %i = 0 to 8 {
    affine.store %v, %a[%i] : memref<8xf32>
    affine.store %v, %b[%i] : memref<8xf32>
  }
  return
}

// -----

// An illegal tiling is a remark, with the way out.
// CHECK-LABEL: @dependence(
// CHECK-NOT: sched.
// CHECK: return
func.func @dependence(%a: memref<9x9xf32>) {
  affine.for %i = 1 to 9 {
    affine.for %j = 0 to 8 {
      %0 = affine.load %a[%i - 1, %j + 1] : memref<9x9xf32>
      // expected-remark @below {{cannot tile a.i and a.j by 4 and 4}}
      // expected-note @below {{skew("a.i", "a.j", 1)}}
      affine.store %0, %a[%i, %j] : memref<9x9xf32>
    }
  }
  return
}

// -----

// It builds on the directives that are there.
// CHECK-LABEL: @skewed(
// CHECK: sched.skew
// CHECK-NEXT: sched.tile ["a.i", "a.j"], [4, 4]
func.func @skewed(%a: memref<9x9xf32>) {
  affine.for %i = 1 to 9 {
    affine.for %j = 0 to 8 {
      %0 = affine.load %a[%i - 1, %j + 1] : memref<9x9xf32>
      affine.store %0, %a[%i, %j] : memref<9x9xf32>
    }
  }
  sched.skew "a.i", "a.j", 1
  return
}

// -----

// CHECK-LABEL: @scheduled(
// CHECK-NOT: sched.
// CHECK: return
// expected-remark @below {{tile-loops leaves @scheduled, which is scheduled already}}
func.func @scheduled(%a: memref<9xf32>) attributes {loop.numerics = "strict", loop.scheduled} {
  loop.for "i" (%a.i = 0 to 8) {
    loop.stage "a" serial 1 (%i = %a.i) {
      loop.domain (0 <= %i, %i <= 7)
      %0 = loop.load %a[%i] : f32
      loop.store %0, %a[%i + 1]
    }
  }
  return
}
