// RUN: plait-opt %s -p te-to-loop --split-input-file --verify-diagnostics | filecheck %s

// A reduction's initialisation and update are separate stages, and directives stay.
// CHECK-LABEL: @row_sums
// CHECK: %x.0 = loop.dim %x, 0
// CHECK: %sum = loop.result [%x.0] : tensor<?xf32>
// CHECK: loop.for "i" (%sum.i = 0 to %x.0)
// CHECK-NEXT: loop.stage pure init "sum"
// CHECK: loop.for "k" (%sum.k = 2 to 8)
// CHECK-NEXT: loop.stage pure update "sum" serial 1024 (%i = %sum.i) reduce (%k = %sum.k)
// CHECK: loop.terms (2 <= %k, %k <= 7)
// CHECK: math.fma
// CHECK: sched.split "sum.i", 4
// CHECK: return %sum
func.func @row_sums(%x: tensor<?x8xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?x8xf32>
  %sum = te.compute "sum" (%i) sizes(%n) {
    %total = te.reduce (%k = %c2 to %c8) init(%acc = %zero : f32) {
      %v = tensor.extract %x[%i, %k] : tensor<?x8xf32>
      %square = arith.mulf %v, %v : f32
      %more = arith.addf %acc, %square : f32
      te.yield %more : f32
    }
    te.yield %total : f32
  } : tensor<?xf32>
  sched.split "sum.i", 4
  return %sum : tensor<?xf32>
}

// -----

// Padding stays lazy, and needs no check.
// CHECK-LABEL: @padding
// CHECK-NOT: loop.check
// CHECK: %[[INSIDE:.*]] = loop.holds (1 <= %i)
// CHECK-NEXT: loop.if %[[INSIDE]] -> (f32)
// CHECK-NEXT: loop.load %x[%i - 1] : f32
func.func @padding(%x: tensor<4xf32>) -> tensor<5xf32> {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %y = te.compute "y" (%i) {
    %inside = arith.cmpi sge, %i, %c1 : index
    %v = scf.if %inside -> (f32) {
      %j = arith.subi %i, %c1 : index
      %0 = tensor.extract %x[%j] : tensor<4xf32>
      scf.yield %0 : f32
    } else {
      scf.yield %zero : f32
    }
    te.yield %v : f32
  } : tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

// A view folds into its accesses, a step into the index, and the bound is checked once.
// CHECK-LABEL: @strided_view
// CHECK: loop.holds (%a.0 <= 8)
// CHECK-NEXT: loop.check %{{.*}}, "an index is out of range in dimension 0 of 'tail'"
// CHECK: loop.for "i"
// CHECK-NOT: loop.check
// CHECK: loop.store %{{.*}}, %b[%[[I:[a-z_0-9]*]] * 2 + 3]
func.func @strided_view(%a: memref<?xf32>, %b: memref<10xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  %tail = memref.subview %b[3] [7] [1] : memref<10xf32> to memref<7xf32, strided<[1], offset: 3>>
  affine.for %i = 0 to %n step 2 {
    %x = affine.load %a[%i] : memref<?xf32>
    affine.store %x, %tail[%i] : memref<7xf32, strided<[1], offset: 3>>
  }
  return
}

// -----

// A global moves into the function that uses it.
// CHECK-NOT: memref.global
// CHECK-LABEL: @counts_calls
// CHECK: %calls = loop.global dense<0> : tensor<i32>
memref.global "private" @calls : memref<i32> = dense<0>
func.func @counts_calls() {
  %one = arith.constant 1 : i32
  %0 = memref.get_global @calls : memref<i32>
  %1 = memref.atomic_rmw addi %one, %0[] : (i32, memref<i32>) -> i32
  return
}

// -----

func.func @linalg_is_left(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{cannot compile 'linalg.exp'}}
  %y = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
