// The reduction's bounds are read from a tensor.
// INPUTS: starts=[0, 3, 3, 7]
// FAILS: "dimension 0 of 'x'", starts=[0, 3, 3, 8]
func.func @main(%starts: tensor<4xindex>, %x: tensor<7xf32>) -> tensor<3xf32> {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %sums = te.compute "sums" (%s) {
    %next = arith.addi %s, %c1 : index
    %first = tensor.extract %starts[%s] : tensor<4xindex>
    %end = tensor.extract %starts[%next] : tensor<4xindex>
    %sum = te.reduce (%k = %first to %end) init(%acc = %zero : f32) {
      %v = tensor.extract %x[%k] : tensor<7xf32>
      %more = arith.addf %acc, %v : f32
      te.yield %more : f32
    }
    te.yield %sum : f32
  } : tensor<3xf32>
  return %sums : tensor<3xf32>
}
