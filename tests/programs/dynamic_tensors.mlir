// Sizes that must agree, a cast, and results that need copies.
// INPUTS: x=(4, 3), y=(4, 3)
// INPUTS: x=(0, 3), y=(0, 3)
// FAILS: "", x=(4, 3), y=(5, 3)
// FAILS: "cast", x=(4, 2), y=(4, 2)
func.func @main(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> (tensor<?x3xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<2xi32>, tensor<2xf32>) {
  %sum = arith.addf %y, %x : tensor<?x?xf32>
  %product = arith.mulf %x, %sum : tensor<?x?xf32>
  %narrow = tensor.cast %product : tensor<?x?xf32> to tensor<?x3xf32>
  %given = arith.constant dense<[4, 5]> : tensor<2xi32>
  %splat = arith.constant dense<2.5> : tensor<2xf32>
  return %narrow, %sum, %sum, %y, %given, %splat : tensor<?x3xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<2xi32>, tensor<2xf32>
}
