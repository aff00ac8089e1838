// RUN: plait-opt %s -p 'auto-schedule{target="cpu:x86_64-linux-gnu:haswell" threads=4}' --split-input-file --verify-diagnostics | filecheck %s
// RUN: plait-opt %s -p 'auto-schedule{target="cpu:x86_64-linux-gnu:haswell" threads=1 numerics=relaxed remarks=true}' --split-input-file 2>&1 | filecheck %s --check-prefix=RELAXED

// The program stays as it is, and gains directives.
// CHECK-LABEL: @appends(
// CHECK-NEXT: %t = math.exp
// CHECK-NEXT: %y = arith.negf
// CHECK-NEXT: sched.inline "t"
// CHECK: sched.vectorize
// RELAXED: remark: y:
func.func @appends(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  return %y : tensor<8x12xf32>
}

// -----

// The user's directives stay, and come first.
// CHECK-LABEL: @completes(
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.negf
// CHECK-NEXT: sched.compute_at "t", "y.d0"
// CHECK-NOT: sched.inline
// CHECK: sched.vectorize
func.func @completes(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  sched.compute_at "t", "y.d0"
  return %y : tensor<8x12xf32>
}

// -----

// Threads and numerics are options.
// CHECK-LABEL: @options(
// CHECK-NOT: sched.numerics
// CHECK: sched.parallel
// RELAXED: @options(
// RELAXED: sched.numerics "relaxed"
// RELAXED-NOT: sched.parallel
func.func @options(%x: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %y = math.exp %x : tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}

// -----

// A callee is scheduled as part of its caller.
// CHECK-LABEL: @caller(
// CHECK: sched.vectorize "y.
// CHECK: @callee(
// CHECK-NOT: sched.
func.func @caller(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = call @callee(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
func.func private @callee(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
