// RUN: plait-opt %s -p linalg-to-te,te-to-loop,apply-schedule --split-input-file --verify-diagnostics | filecheck %s

// Numerics alone schedule nothing.
// CHECK-LABEL: @numerics(
// CHECK-SAME: attributes {loop.numerics = "relaxed"} {
func.func @numerics(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  sched.numerics "relaxed"
  return %sum : tensor<8xf32>
}

// -----

// Integer partial sums need no leave to reorder.
// CHECK-LABEL: @rfactor(
// CHECK-NOT: loop.reordered
// CHECK: loop.alloc {{.*}} : memref<8x4xi32>
func.func @rfactor(%x: tensor<8x12xi32>, %start: tensor<8xi32>) -> tensor<8xi32> {
  %sum = linalg.reduce { arith.addi } ins(%x : tensor<8x12xi32>) outs(%start : tensor<8xi32>) dimensions = [1]
  sched.split "sum.d1", 4
  sched.rfactor "sum.d1.inner"
  return %sum : tensor<8xi32>
}

// -----

// Float partial sums are reported.
// CHECK-LABEL: @rfactor_of_floats(
// CHECK-SAME: loop.reordered = ["sum"]
func.func @rfactor_of_floats(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  sched.numerics "relaxed"
  sched.split "sum.d1", 4
  sched.rfactor "sum.d1.inner"
  return %sum : tensor<8xf32>
}

// -----

// The sum runs in f64, and is rounded once.
// CHECK-LABEL: @accumulate_in(
// CHECK: arith.addf {{.*}} : f64
// CHECK: arith.truncf {{.*}} : f64 to f32
func.func @accumulate_in(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  sched.numerics "relaxed"
  sched.accumulate_in "sum", "f64"
  return %sum : tensor<8xf32>
}
