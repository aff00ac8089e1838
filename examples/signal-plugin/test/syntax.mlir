// RUN: plait-opt %s --split-input-file --verify-diagnostics | filecheck %s
// RUN: plait-opt %s --split-input-file --verify-diagnostics --mlir-print-op-generic \
// RUN:   | plait-opt --split-input-file | filecheck %s

// CHECK-LABEL: @main
// CHECK: %loud = signal.gain %x by 2.00000000 : tensor<?xf32>
// CHECK: %smooth = signal.fir %loud with %taps : tensor<?xf32>, tensor<3xf32>
func.func @main(%x: tensor<?xf32>, %taps: tensor<3xf32>) -> tensor<?xf32> {
  %loud = signal.gain %x by 2.0 : tensor<?xf32>
  %smooth = signal.fir %loud with %taps : tensor<?xf32>, tensor<3xf32>
  return %smooth : tensor<?xf32>
}

// -----

func.func @image(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{a signal is f32 and has rank 1}}
  %y = signal.gain %x by 2.0 : tensor<4x4xf32>
  return
}

// -----

func.func @misspelt(%x: tensor<4xf32>) {
  // expected-error @+1 {{Expected 'by'}}
  %y = signal.gain %x times 2.0 : tensor<4xf32>
  return
}
