func.func @main(%a: tensor<13x10xf32>, %b: tensor<10x21xf32>, %c: tensor<13x21xf32>) -> tensor<13x21xf32> {
  %z = arith.constant 0.0 : f32
  %ea = tensor.empty() : tensor<4x5x4x2xf32>
  %eb = tensor.empty() : tensor<3x5x8x2xf32>
  %ec = tensor.empty() : tensor<4x3x4x8xf32>
  %pa = linalg.pack %a padding_value(%z : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 2] into %ea : tensor<13x10xf32> -> tensor<4x5x4x2xf32>
  %pb = linalg.pack %b padding_value(%z : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [8, 2] into %eb : tensor<10x21xf32> -> tensor<3x5x8x2xf32>
  %pc = linalg.pack %c padding_value(%z : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %ec : tensor<13x21xf32> -> tensor<4x3x4x8xf32>
  %p = linalg.mmt4d ins(%pa, %pb : tensor<4x5x4x2xf32>, tensor<3x5x8x2xf32>) outs(%pc : tensor<4x3x4x8xf32>) -> tensor<4x3x4x8xf32>
  %r = linalg.unpack %p inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %c : tensor<4x3x4x8xf32> -> tensor<13x21xf32>
  return %r : tensor<13x21xf32>
}
