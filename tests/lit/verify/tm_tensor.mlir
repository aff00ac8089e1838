// RUN: plait-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<3x5xf32>, %row: tensor<3xf32>) {
  // expected-error @+1 {{needs an accumulator of shape [5], but has tensor<3xf32>}}
  %0:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<3x5xf32>) outs(%x, %row : tensor<3x5xf32>, tensor<3xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<3x5xf32>, tensor<3xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>) {
  // expected-error @+1 {{needs 1 input and 2 outputs}}
  %0 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<3x5xf32>) outs(%x : tensor<3x5xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<3x5xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>) {
  // expected-error @+1 {{cannot work along dimension 2 of tensor<3x5xf32>}}
  %0 = tm_tensor.sort dimension(2) outs(%x : tensor<3x5xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<3x5xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>) {
  // expected-error @+1 {{needs results of type (tensor<3x5xf32>), but has ()}}
  tm_tensor.sort dimension(1) outs(%x : tensor<3x5xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  }
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>, %at: tensor<3x1xi32>) {
  // expected-error @+1 {{has neither an index nor a slice for dimension 0}}
  %0 = tm_tensor.scatter {dimension_map = array<i64: 1>} unique_indices(true) ins(%x, %at : tensor<3x5xf32>, tensor<3x1xi32>) outs(%x : tensor<3x5xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<3x5xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>, %at: tensor<3x2xi32>) {
  // expected-error @+1 {{needs indices of shape [3, 1], but has tensor<3x2xi32>}}
  %0 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true) ins(%x, %at : tensor<3x5xf32>, tensor<3x2xi32>) outs(%x : tensor<3x5xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<3x5xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>, %at: tensor<3x1xi32>, %y: tensor<9x4xf32>) {
  // expected-error @+1 {{has slices in tensor<3x5xf32> that do not fit tensor<9x4xf32>}}
  %0 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true) ins(%x, %at : tensor<3x5xf32>, tensor<3x1xi32>) outs(%y : tensor<9x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<9x4xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>) {
  // expected-error @+1 {{needs integers as indices, not tensor<3x5xf32>}}
  %0:2 = tm_tensor.topk dimension(1) ins(%x : tensor<3x5xf32>) outs(%x, %x : tensor<3x5xf32>, tensor<3x5xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<3x5xf32>, tensor<3x5xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>) {
  // expected-error @+1 {{needs a mask of shape [3, 3], but has tensor<3x5xf32>}}
  %0 = tm_tensor.attention ins(%x, %x, %x, %x : tensor<3x5xf32>, tensor<3x5xf32>, tensor<3x5xf32>, tensor<3x5xf32>) outs(%x : tensor<3x5xf32>) -> tensor<3x5xf32>
  return
}

// -----

func.func @main(%x: tensor<3x5xf32>, %k: tensor<5xf32>) {
  // expected-error @+1 {{needs a key of shape [?, 5], but has tensor<5xf32>}}
  %0 = tm_tensor.attention ins(%x, %k, %x : tensor<3x5xf32>, tensor<5xf32>, tensor<3x5xf32>) outs(%x : tensor<3x5xf32>) -> tensor<3x5xf32>
  return
}
