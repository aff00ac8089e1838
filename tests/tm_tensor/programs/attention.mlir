// With one key, about half of the rows are masked entirely, and give zeros.
// INPUTS: q=(2, 5, 4), k=(2, 7, 4), v=(2, 7, 3), mask=(2, 5, 7)
// INPUTS: q=(2, 5, 3), k=(2, 1, 3), v=(2, 1, 3), mask=(2, 5, 1)
// FAILS: "dimension 1 of %v", q=(2, 5, 4), k=(2, 7, 4), v=(2, 6, 3), mask=(2, 5, 7)
func.func @main(%q: tensor<2x5x?xf32>, %k: tensor<2x?x?xf32>, %v: tensor<2x?x3xf32>, %mask: tensor<2x5x?xi1>, %h: tensor<4x8xf16>, %bias: tensor<4x4xf16>)
    -> (tensor<2x5x3xf32>, tensor<4x8xf16>) {
  %empty = tensor.empty() : tensor<2x5x3xf32>
  %y = tm_tensor.attention ins(%q, %k, %v, %mask : tensor<2x5x?xf32>, tensor<2x?x?xf32>, tensor<2x?x3xf32>, tensor<2x5x?xi1>)
      outs(%empty : tensor<2x5x3xf32>) -> tensor<2x5x3xf32>
  %half = tm_tensor.attention ins(%h, %h, %h, %bias : tensor<4x8xf16>, tensor<4x8xf16>, tensor<4x8xf16>, tensor<4x4xf16>)
      outs(%h : tensor<4x8xf16>) -> tensor<4x8xf16>
  return %y, %half : tensor<2x5x3xf32>, tensor<4x8xf16>
}
