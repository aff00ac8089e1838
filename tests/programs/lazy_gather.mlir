// A negative index means padding, and the first gather feeds the second.
// INPUTS: at=[0, -1, 3, -7], links=[1, 2, 0, 2]
// FAILS: "dimension 0 of 'links'", at=[0, -1, 4, 0], links=[1, 2, 0, 2]
// FAILS: "dimension 0 of 'x'", at=[0, -1, 3, 0], links=[1, 9, 0, 3]
func.func @main(%at: tensor<4xindex>, %links: tensor<4xindex>, %x: tensor<3xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %y = te.compute "y" (%i) {
    %j = tensor.extract %at[%i] : tensor<4xindex>
    %padding = arith.cmpi slt, %j, %c0 : index
    %v = scf.if %padding -> (f32) {
      scf.yield %zero : f32
    } else {
      %k = tensor.extract %links[%j] : tensor<4xindex>
      %0 = tensor.extract %x[%k] : tensor<3xf32>
      scf.yield %0 : f32
    }
    te.yield %v : f32
  } : tensor<4xf32>
  return %y : tensor<4xf32>
}
