// INPUTS: x=(0, 3)
// INPUTS: x=(1, 1)
// INPUTS: x=(33, 18)
func.func @main(%x: tensor<?x?xf32>, %s: f16, %z: tensor<i1>) -> (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?xf32>, tensor<2xi8>, f16, tensor<i1>, tensor<0x4xf32>) {
  %n = arith.negf %x : tensor<?x?xf32>
  %flat = tensor.collapse_shape %n [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %k = arith.constant dense<[1, -2]> : tensor<2xi8>
  %e = tensor.empty() : tensor<0x4xf32>
  return %x, %n, %n, %flat, %k, %s, %z, %e : tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?xf32>, tensor<2xi8>, f16, tensor<i1>, tensor<0x4xf32>
}
