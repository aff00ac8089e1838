// RUN: plait-opt %s -p inline --split-input-file --verify-diagnostics | filecheck %s

// Calls within calls are inlined, and each copy of a stage gets a name of its own.
// CHECK-LABEL: @twice
// CHECK-NEXT: %e_1 = math.exp %x
// CHECK-NEXT: %e_2 = math.exp %e_1
// CHECK-NEXT: %e = arith.negf %e_2
// CHECK-NEXT: return %e
func.func @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @outer(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = call @inner(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %e = arith.negf %1 : tensor<4xf32>
  return %e : tensor<4xf32>
}
func.func private @outer(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @inner(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func private @inner(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = math.exp %x : tensor<4xf32>
  return %e : tensor<4xf32>
}

// -----

// CHECK-LABEL: @indirect
// CHECK-NEXT: return %x
func.func @indirect(%x: f32) -> f32 {
  %f = func.constant @identity : (f32) -> f32
  %0 = func.call_indirect %f(%x) : (f32) -> f32
  return %0 : f32
}
func.func private @identity(%x: f32) -> f32 {
  return %x : f32
}

// -----

func.func private @layer() {
  // expected-error @+1 {{cannot schedule inside @layer}}
  sched.inline "fill0"
  return
}
func.func @main() {
  call @layer() : () -> ()
  return
}
