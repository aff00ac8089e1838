// Stages inside a loop read the carried state, and rows are written into the output.
// INPUTS: xs=(5, 3)
func.func @main(%xs: tensor<?x3xf32>, %w: tensor<3x3xf32>, %h0: tensor<3xf32>) -> (tensor<3xf32>, tensor<?x3xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %xs, %c0 : tensor<?x3xf32>
  %none = tensor.empty(%n) : tensor<?x3xf32>
  %r:2 = scf.for %t = %c0 to %n step %c1 iter_args(%h = %h0, %all = %none) -> (tensor<3xf32>, tensor<?x3xf32>) {
    %x = tensor.extract_slice %xs[%t, 0] [1, 3] [1, 1] : tensor<?x3xf32> to tensor<3xf32>
    %mixed = linalg.matvec ins(%w, %h : tensor<3x3xf32>, tensor<3xf32>) outs(%x : tensor<3xf32>) -> tensor<3xf32>
    %next = math.tanh %mixed : tensor<3xf32>
    %more = tensor.insert_slice %next into %all[%t, 0] [1, 3] [1, 1] : tensor<3xf32> into tensor<?x3xf32>
    scf.yield %next, %more : tensor<3xf32>, tensor<?x3xf32>
  }
  return %r#0, %r#1 : tensor<3xf32>, tensor<?x3xf32>
}
