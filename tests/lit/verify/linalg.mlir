// RUN: plait-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: memref<2x3xf32>) {
  // expected-error @+1 {{dimension 0 of operand 1 is 2, but dimension 1 of operand 0 is 3}}
  linalg.matmul ins(%a, %a : memref<2x3xf32>, memref<2x3xf32>) outs(%a : memref<2x3xf32>)
  return
}

// -----

func.func @main(%a: memref<4xf32>) {
  // expected-error @+1 {{needs operand 0 to have rank 2}}
  linalg.matvec ins(%a, %a : memref<4xf32>, memref<4xf32>) outs(%a : memref<4xf32>)
  return
}

// -----

func.func @main(%x: memref<5xf32>, %w: memref<3xf32>, %y: memref<4xf32>) {
  // expected-error @+1 {{reaches index 5 in dimension 0 of operand 0}}
  linalg.conv_1d ins(%x, %w : memref<5xf32>, memref<3xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @main(%a: memref<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{cannot mix tensors and memrefs}}
  linalg.copy ins(%b : tensor<4xf32>) outs(%a : memref<4xf32>)
  return
}

// -----

func.func @main(%a: memref<4x4xf32>) {
  // expected-error @+1 {{needs distinct dimensions below 2}}
  linalg.transpose ins(%a : memref<4x4xf32>) outs(%a : memref<4x4xf32>) permutation = [1, 1]
  return
}

// -----

func.func @main(%a: memref<4xf32>) {
  // expected-error @+1 {{has no operand that gives the extent of loop d1}}
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} outs(%a : memref<4xf32>) {
  ^bb0(%x: f32):
    linalg.yield %x : f32
  }
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{must stand directly in a structured linalg op}}
  %0 = linalg.index 0 : index
  return
}

// -----

func.func @main(%a: tensor<5xf32>, %p: tensor<3x2xf32>) {
  // expected-error @+1 {{needs a padding value, since 2 does not divide 5}}
  %0 = linalg.pack %a inner_dims_pos = [0] inner_tiles = [2] into %p : tensor<5xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @negative_loop(%t: tensor<4xindex>) -> tensor<4xindex> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%t : tensor<4xindex>) {
  ^bb0(%d: index):
    // expected-error @+1 {{asks for loop -1 of an op that has 1}}
    %i = linalg.index -1 : index
    linalg.yield %i : index
  } -> tensor<4xindex>
  return %r : tensor<4xindex>
}
