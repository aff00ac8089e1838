// RUN: plait-opt %s -p linalg-to-te,te-to-loop,apply-schedule --split-input-file --verify-diagnostics | filecheck %s

// An inlined stage has no storage.
// CHECK-LABEL: @inline(
// CHECK-NOT: loop.alloc
// CHECK: %[[E:.*]] = math.exp
// CHECK-NEXT: arith.negf %[[E]]
func.func @inline(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  sched.inline "t"
  return %y : tensor<8x12xf32>
}

// -----

// Each trip computes the rows that it reads.
// CHECK-LABEL: @compute_at(
// CHECK: loop.for "y"
// CHECK-NEXT: loop.alloc [100, 64] at [%out.y, 0] holding [3, 64]
// CHECK: loop.stage pure "t"
// CHECK: loop.stage pure "out"
func.func @compute_at(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
  %t = math.exp %x : tensor<100x64xf32>
  %out = te.compute "out" (%y, %c) {
    %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
    %0 = tensor.extract %t[%y, %c] : tensor<100x64xf32>
    %1 = tensor.extract %t[%below, %c] : tensor<100x64xf32>
    %2 = arith.subf %1, %0 : f32
    te.yield %2 : f32
  } : tensor<98x64xf32>
  sched.compute_at "t", "out.y"
  return %out : tensor<98x64xf32>
}

// -----

// The reader moves to the end of its producer's loop.
// CHECK-LABEL: @reverse_compute_at(
// CHECK: loop.for "d0" (%t.d0 = 0 to 8)
// CHECK: loop.stage pure "t"
// CHECK: loop.stage pure "y" {{.*}}%t.d0
func.func @reverse_compute_at(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  sched.reverse_compute_at "y", "t.d0"
  return %y : tensor<8x12xf32>
}

// -----

// Storage that outlives a trip slides: after the first, each computes one row.
// CHECK-LABEL: @store_at(
// CHECK: loop.alloc {{.*}} : memref<100x64xf32>
// CHECK-NEXT: loop.for "y"
// CHECK-NEXT: loop.for "first"
// CHECK-NEXT: loop.for "d0" ({{.*}} = 0 to 2)
// CHECK: loop.for "d0" ({{.*}} = 2 to 3)
func.func @store_at(%x: tensor<100x64xf32>) -> tensor<98x64xf32> {
  %t = math.exp %x : tensor<100x64xf32>
  %out = te.compute "out" (%y, %c) {
    %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
    %0 = tensor.extract %t[%y, %c] : tensor<100x64xf32>
    %1 = tensor.extract %t[%below, %c] : tensor<100x64xf32>
    %2 = arith.subf %1, %0 : f32
    te.yield %2 : f32
  } : tensor<98x64xf32>
  sched.compute_at "t", "out.y"
  sched.store_at "t", "out"
  return %out : tensor<98x64xf32>
}
