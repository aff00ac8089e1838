// RUN: plait-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: f32) {
  // expected-error @+1 {{needs 2 axis names, but has 1}}
  %0 = te.compute "a" (%i) {
    te.yield %x : f32
  } : tensor<2x2xf32>
  return
}

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{has two axes named 'i'}}
  %0 = te.compute "a" (%i, %j "i") {
    te.yield %x : f32
  } : tensor<2x2xf32>
  return
}

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{needs results of one shape}}
  %0:2 = te.compute "a" (%i) {
    te.yield %x, %x : f32, f32
  } : tensor<2xf32>, tensor<3xf32>
  return
}

// -----

func.func @main(%x: f32, %m: memref<2xf32>) {
  %0 = te.compute "a" (%i) {
    // expected-error @+1 {{cannot stand in 'te.compute'}}
    memref.store %x, %m[%i] : memref<2xf32>
    te.yield %x : f32
  } : tensor<2xf32>
  return
}

// -----

func.func @main(%x: f32, %n: index) {
  // expected-error @+1 {{must yield exactly the results of its 'te.reduce'}}
  %0 = te.compute "a" (%i) {
    %1 = te.reduce (%k = %i to %n) init(%acc = %x : f32) {
      te.yield %acc : f32
    }
    %2 = arith.negf %1 : f32
    te.yield %2 : f32
  } : tensor<2xf32>
  return
}

// -----

func.func @main(%t: tensor<2xf32>, %m: memref<3xf32>) {
  // expected-error @+1 {{needs a target of shape [2]}}
  te.store %t, %m : tensor<2xf32>, memref<3xf32>
  return
}
