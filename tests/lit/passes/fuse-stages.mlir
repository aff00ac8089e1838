// RUN: plait-opt %s -p fuse-stages --split-input-file --verify-diagnostics | filecheck %s
// RUN: plait-opt %s -p 'fuse-stages{inline=false depth=2}' --split-input-file | filecheck %s --check-prefix=DEEP

// A producer is inlined, or else goes as deep as it may.
// CHECK-LABEL: @pointwise(
// CHECK: sched.inline "t"
// CHECK-NEXT: return
// DEEP: sched.compute_at "t", "y.d1"
func.func @pointwise(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  return %y : tensor<8x12xf32>
}

// -----

// A reduction cannot be inlined, so it moves into its reader's loop.
// CHECK-LABEL: @reduction(
// CHECK: sched.compute_at "sum", "y.d0"
func.func @reduction(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  %y = math.sqrt %sum : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// A stage that is placed already stays there.
// CHECK-LABEL: @placed(
// CHECK: sched.compute_at "t", "y.d0"
// CHECK-NEXT: return
func.func @placed(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %t = math.exp %x : tensor<8x12xf32>
  %y = arith.negf %t : tensor<8x12xf32>
  sched.compute_at "t", "y.d0"
  return %y : tensor<8x12xf32>
}

// -----

// Where neither is legal, a remark gives both reasons.
// CHECK-LABEL: @two_readers(
// CHECK-NOT: sched.
// CHECK: return
func.func @two_readers(%x: tensor<8x12xf32>, %start: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  // expected-remark @below {{cannot compute sum at y.d0: z reads it outside that loop}}
  // expected-note @below {{cannot inline sum: sum is a reduction}}
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x12xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
  %y = math.sqrt %sum : tensor<8xf32>
  %z = arith.negf %sum : tensor<8xf32>
  return %y, %z : tensor<8xf32>, tensor<8xf32>
}
