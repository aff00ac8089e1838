// Written as torch-mlir prints it, so it must come back unchanged, from the generic form too.
// RUN: grep -v '^//' %s > %t
// RUN: plait-opt %s | diff %t -
// RUN: plait-opt %s --mlir-print-op-generic | plait-opt | diff %t -
module {
  func.func @main(%x: tensor<3x5xf32>, %row: tensor<3xf32>, %at: tensor<3x1xi64>, %order: tensor<3x5xi32>, %m: memref<4xf32>, %mask: tensor<3x3xi1>) {
    %sums, %total = tm_tensor.scan dimension(1) inclusive(true) ins(%x : tensor<3x5xf32>) outs(%x, %row : tensor<3x5xf32>, tensor<3xf32>) {
    ^bb0(%a: f32, %b: f32):
      tm_tensor.yield %a : f32
    } -> tensor<3x5xf32>, tensor<3xf32>
    %put = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false) ins(%x, %at : tensor<3x5xf32>, tensor<3x1xi64>) outs(%x : tensor<3x5xf32>) {
    ^bb0(%a: f32, %b: f32):
      tm_tensor.yield %a : f32
    } -> tensor<3x5xf32>
    tm_tensor.sort dimension(0) outs(%m : memref<4xf32>) {
    ^bb0(%a: f32, %b: f32):
      %kept = arith.cmpf ole, %a, %b : f32
      tm_tensor.yield %kept : i1
    }
    %best, %where = tm_tensor.topk dimension(1) ins(%x : tensor<3x5xf32>) outs(%x, %order : tensor<3x5xf32>, tensor<3x5xi32>) {
    ^bb0(%a: f32, %b: f32):
      %better = arith.cmpf ogt, %a, %b : f32
      tm_tensor.yield %better : i1
    } -> tensor<3x5xf32>, tensor<3x5xi32>
    %y = tm_tensor.attention ins(%x, %x, %x, %mask : tensor<3x5xf32>, tensor<3x5xf32>, tensor<3x5xf32>, tensor<3x3xi1>) outs(%x : tensor<3x5xf32>) -> tensor<3x5xf32>
    return
  }
}
