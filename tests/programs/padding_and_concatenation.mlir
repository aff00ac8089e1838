// INPUTS: x=(3, 4), y=(2, 6), low=1
// INPUTS: x=(0, 4), y=(2, 6), low=3
func.func @main(%x: tensor<?x4xf32>, %y: tensor<?x6xf32>, %low: index) -> tensor<?x6xf32> {
  %nine = arith.constant 9.0 : f32
  %padded = tensor.pad %x low[%low, 1] high[2, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %nine : f32
  } : tensor<?x4xf32> to tensor<?x6xf32>
  %joined = tensor.concat dim(0) %y, %padded, %y : (tensor<?x6xf32>, tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
  return %joined : tensor<?x6xf32>
}
