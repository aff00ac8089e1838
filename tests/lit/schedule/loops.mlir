// RUN: plait-opt %s -p linalg-to-te,te-to-loop,apply-schedule --split-input-file --verify-diagnostics | filecheck %s

// A size that does not divide shortens the last run.
// CHECK-LABEL: @split(
// CHECK: loop.for "d1.outer" ({{.*}} = 0 to 3)
// CHECK-NEXT: loop.for "d1.inner" ({{.*}} = 0 to min(
func.func @split(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.split "y.d1", 5
  return %y : tensor<8x12xf32>
}

// -----

// The outer parts go outside all the inner ones.
// CHECK-LABEL: @tile(
// CHECK: loop.for "d0.outer" ({{.*}} = 0 to 4)
// CHECK-NEXT: loop.for "d1.outer" ({{.*}} = 0 to 3)
// CHECK-NEXT: loop.for "d0.inner" ({{.*}} = 0 to 2)
// CHECK-NEXT: loop.for "d1.inner" ({{.*}} = 0 to 4)
func.func @tile(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.tile ["y.d0", "y.d1"], [2, 4]
  return %y : tensor<8x12xf32>
}

// -----

// The loops move, and the stage keeps its axes.
// CHECK-LABEL: @reorder(
// CHECK: loop.for "d1"
// CHECK-NEXT: loop.for "d0"
// CHECK-NEXT: loop.stage {{.*}} (%d0 = %y.d0, %d1 = %y.d1)
func.func @reorder(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.reorder "y.d1", "y.d0"
  return %y : tensor<8x12xf32>
}

// -----

// A fused loop keeps both its variables.
// CHECK-LABEL: @fuse(
// CHECK: loop.for "d0.d1.fused" (%y.d0 = 0 to 8, %y.d1 = 0 to 12)
// CHECK-NEXT: loop.stage
func.func @fuse(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.fuse "y.d0", "y.d1"
  return %y : tensor<8x12xf32>
}

// -----

// After a skew, loops with a (1, -1) dependence can change places.
// CHECK-LABEL: @skew(
// CHECK: loop.for "j"
// CHECK-NEXT: loop.for "i"
// CHECK-NEXT: loop.stage "a" {{.*}} = %j - %i)
func.func @skew(%a: memref<9x9xf32>) {
  affine.for %i = 1 to 9 {
    affine.for %j = 0 to 8 {
      %0 = affine.load %a[%i - 1, %j + 1] : memref<9x9xf32>
      affine.store %0, %a[%i, %j] : memref<9x9xf32>
    }
  }
  sched.skew "a.i", "a.j", 1
  sched.reorder "a.j", "a.i"
  return
}

// -----

// Two stages come to share their outer loop.
// CHECK-LABEL: @merge(
// CHECK: loop.for "d0"
// CHECK: loop.stage pure "t"
// CHECK-NOT: loop.for "d0"
// CHECK: loop.stage pure "y"
func.func @merge(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  sched.merge "t.d0", "y.d0"
  return %y : tensor<8x12xf32>
}

// -----

// Two stores get a loop each.
// CHECK-LABEL: @fission(
// CHECK: loop.for "i"
// CHECK-NEXT: loop.stage "a"
// CHECK: loop.for "i"
// CHECK-NEXT: loop.stage "b"
func.func @fission(%a: memref<8xf32>, %b: memref<8xf32>, %v: f32) {
  affine.for %i = 0 to 8 {
    affine.store %v, %a[%i] : memref<8xf32>
    affine.store %v, %b[%i] : memref<8xf32>
  }
  sched.fission "a.i", "a"
  return
}

// -----

// Peeling stays a property of the loop until lowering.
// CHECK-LABEL: @peel(
// CHECK: loop.for "d1"
// CHECK: } {peeled = [1, 2]}
func.func @peel(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.peel "y.d1", 1, 2
  return %y : tensor<8x12xf32>
}

// -----

// The copy is scheduled apart from the original.
// CHECK-LABEL: @specialize(
// CHECK: loop.case (%x.0 <= 4)
// CHECK-NEXT: loop.for unroll "d0"
// CHECK-NEXT: loop.stage pure "y_special"
// CHECK: } else {
// CHECK-NEXT: loop.for "d0"
// CHECK-NEXT: loop.stage pure "y"
func.func @specialize(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  sched.specialize "y.d0", "extent <= 4"
  sched.unroll "y_special.d0"
  return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: @vectorize(
// CHECK: loop.for vector "d1"
func.func @vectorize(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.vectorize "y.d1"
  return %y : tensor<8x12xf32>
}

// -----

// CHECK-LABEL: @unroll(
// CHECK: loop.for unroll "d1"
func.func @unroll(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.unroll "y.d1"
  return %y : tensor<8x12xf32>
}

// -----

// CHECK-LABEL: @parallel(
// CHECK: loop.for parallel "d0"
func.func @parallel(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = math.exp %x : tensor<8x12xf32>
  sched.parallel "y.d0"
  return %y : tensor<8x12xf32>
}
