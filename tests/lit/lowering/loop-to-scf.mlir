// RUN: plait-opt %s -p 'loop-to-scf{target="cpu:x86_64-linux-gnu:haswell"}' --split-input-file --verify-diagnostics | filecheck %s

// Memory is flat, and each nest is a function that the entry calls.
// CHECK: func.func private @flat.y({{.*}}memref<96xf32>
// CHECK: func.func @flat(%{{.*}}: memref<96xf32>, %{{.*}}: memref<96xf32>)
// CHECK-NEXT: call @flat.y(
func.func @flat(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = arith.negf %x : tensor<8x12xf32>
  return %y : tensor<8x12xf32>
}

// -----

// A whole vector needs no mask.
// CHECK-LABEL: private @whole.
// CHECK-NOT: masked
// CHECK: vector.load {{.*}} vector<8xf32>
// CHECK-NOT: masked
// CHECK: return
func.func @whole(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.negf %x : tensor<8xf32>
  sched.vectorize "y.d0"
  return %y : tensor<8xf32>
}

// -----

// The lanes past the end are masked off. A masked store is slow here, so two short ones overlap.
// CHECK-LABEL: private @tail.
// CHECK: vector.maskedload {{.*}} vector<8xi1>
// CHECK: vector.shuffle {{.*}} [0, 1, 2, 3]
// CHECK: vector.store {{.*}} vector<4xf32>
// CHECK: vector.shuffle {{.*}} [1, 2, 3, 4]
// CHECK: vector.store {{.*}} vector<4xf32>
func.func @tail(%x: tensor<5xf32>) -> tensor<5xf32> {
  %y = arith.negf %x : tensor<5xf32>
  sched.vectorize "y.d0"
  return %y : tensor<5xf32>
}

// -----

// Whole tiles run without masks, apart from the last one.
// CHECK-LABEL: private @steady_state.
// CHECK: scf.if
// CHECK-NOT: masked
// CHECK: vector.store
// CHECK: } else {
// CHECK: vector.maskedload
func.func @steady_state(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  sched.split "y.d0", 8
  sched.vectorize "y.d0.inner"
  return %y : tensor<?xf32>
}

// -----

// Lanes that each walk a row load whole rows and transpose them, with no gather.
// CHECK-LABEL: private @transposed.
// CHECK-NOT: vector.gather
// CHECK: vector.shuffle
// CHECK-NOT: vector.gather
// CHECK: return
func.func @transposed(%x: tensor<8x8xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x8xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  sched.vectorize "sum.d0"
  sched.unroll "sum.d1"
  return %sum : tensor<8xf32>
}

// -----

// A copy of a constant is packed once, at load, into a global.
// CHECK: memref.global "private" @w_local : memref<4xf32> = uninitialized
// CHECK: func.func @packed.init()
// CHECK: call @packed.w_local(
// CHECK: func.func @packed(
// CHECK-NOT: call @packed.w_local
// CHECK: call @packed.y(
func.func @packed(%x: tensor<2x2xf32>, %start: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x2xf32>, tensor<2x2xf32>)
      outs(%start : tensor<2x2xf32>) -> tensor<2x2xf32>
  sched.cache_read "w", "y"
  sched.transform_layout "w_local", affine_map<(k, j) -> (j, k)>
  return %y : tensor<2x2xf32>
}

// -----

// A parallel loop is an scf.parallel, and unrolling is left to LLVM.
// CHECK-LABEL: private @kinds.
// CHECK: scf.parallel
// CHECK: scf.for
// CHECK: } {plait.unroll}
func.func @kinds(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %y = arith.negf %x : tensor<8x12xf32>
  sched.parallel "y.d0"
  sched.unroll "y.d1"
  return %y : tensor<8x12xf32>
}

// -----

// Functions that share a module get symbols of their own.
// CHECK: memref.global "private" constant @w :
// CHECK: func.func @first(
// CHECK: memref.get_global @w :
// CHECK: memref.global "private" constant @w_1 :
// CHECK: func.func @second(
// CHECK: memref.get_global @w_1 :
func.func @first() -> tensor<2xf32> {
  %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  return %w : tensor<2xf32>
}
func.func @second() -> tensor<2xf32> {
  %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  return %w : tensor<2xf32>
}
