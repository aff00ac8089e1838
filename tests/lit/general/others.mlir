// RUN: plait-opt %s --lower-affine --loop-invariant-code-motion --symbol-dce \
// RUN:   --linalg-generalize-named-ops | filecheck %s
// RUN: plait-opt %s --strip-debuginfo --mlir-print-debuginfo | filecheck %s --check-prefix=STRIPPED

// STRIPPED-NOT: others.mlir
// STRIPPED: #loc = loc(unknown)

// CHECK-NOT: @unused
func.func private @unused() {
  call @also_unused() : () -> ()
  return
}
func.func private @also_unused()

// A division may fail, so it stays in the loop.
// CHECK-LABEL: @loops
// CHECK: arith.muli %k, %k
// CHECK: scf.parallel
// CHECK: arith.divsi
// CHECK: memref.store
func.func @loops(%m: memref<8xi32>, %k: i32) {
  affine.parallel (%i) = (0) to (8) {
    %square = arith.muli %k, %k : i32
    %one = arith.divsi %square, %k : i32
    affine.store %one, %m[%i] : memref<8xi32>
  }
  return
}

// So does a lane that may not exist.
// CHECK-LABEL: @lane
// CHECK: vector.extract %v[1]
// CHECK: scf.for
// CHECK: vector.extract %v[%n]
func.func @lane(%v: vector<2xf32>, %n: index) {
  scf.for %i = %n to %n step %n {
    %any = vector.extract %v[%n] : f32 from vector<2xf32>
    %last = vector.extract %v[1] : f32 from vector<2xf32>
  }
  return
}

// CHECK-LABEL: @named
// CHECK: linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction"]
// CHECK: arith.mulf
func.func @named(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %c = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %c : tensor<4x4xf32>
}
