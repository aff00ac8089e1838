// RUN: plait-opt %s --pass-pipeline='builtin.module(func.func(signal-merge-gains{verbose}))' \
// RUN:   --verify-diagnostics --mlir-print-debuginfo --mlir-print-local-scope | filecheck %s

// The new op stands where the second gain was written.
// CHECK-LABEL: @twice
// CHECK-NEXT: signal.gain %x by 6.00000000 : tensor<8xf32> loc("{{.*}}merge_gains.mlir":11:
// CHECK-NEXT: return
func.func @twice(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = signal.gain %x by 2.0 : tensor<8xf32>
  // expected-remark @+1 {{merged with the gain before it}}
  %b = signal.gain %a by 3.0 : tensor<8xf32>
  return %b : tensor<8xf32>
}

// CHECK-LABEL: @shared
// CHECK-COUNT-2: signal.gain
func.func @shared(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %a = signal.gain %x by 2.0 : tensor<8xf32>
  %b = signal.gain %a by 3.0 : tensor<8xf32>
  return %a, %b : tensor<8xf32>, tensor<8xf32>
}
