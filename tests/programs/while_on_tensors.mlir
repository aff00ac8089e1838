// Halves a tensor until its first element is small, and marks one element on each trip.
// INPUTS: x=[40.0, 3.0, -8.0, 1.0]
// INPUTS: x=[0.5, 3.0, -8.0, 1.0]
func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %half = arith.constant dense<0.5> : tensor<4xf32>
  %r:2 = scf.while (%t = %x) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    %first = tensor.extract %t[%c0] : tensor<4xf32>
    %large = arith.cmpf ogt, %first, %one : f32
    %halved = arith.mulf %t, %half : tensor<4xf32>
    scf.condition(%large) %t, %halved : tensor<4xf32>, tensor<4xf32>
  } do {
  ^bb0(%old: tensor<4xf32>, %new: tensor<4xf32>):
    %first = tensor.extract %old[%c0] : tensor<4xf32>
    %marked = tensor.insert %first into %new[%c1] : tensor<4xf32>
    scf.yield %marked : tensor<4xf32>
  }
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}
