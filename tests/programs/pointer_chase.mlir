// Each index is the reduction's running value, so its check cannot leave the stage.
// INPUTS: links=[2, 0, 3, 1]
// FAILS: "dimension 0 of 'links'", links=[2, 0, 4, 1]
func.func @main(%links: tensor<4xindex>) -> tensor<4xindex> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %ends = te.compute "ends" (%i) {
    %end = te.reduce (%k = %c0 to %c3) init(%at = %i : index) {
      %next = tensor.extract %links[%at] : tensor<4xindex>
      te.yield %next : index
    }
    te.yield %end : index
  } : tensor<4xindex>
  return %ends : tensor<4xindex>
}
