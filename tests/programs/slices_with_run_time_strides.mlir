// INPUTS: at=2, n=5, by=3
// INPUTS: at=30, n=19, by=-1
// INPUTS: at=0, n=0, by=1
// FAILS: "must lie within", at=2, n=20, by=3
func.func @main(%x: tensor<3x40xi16>, %at: index, %n: index, %by: index) -> (tensor<3x40xi16>, tensor<?xi16>) {
  %s = tensor.extract_slice %x[1, %at] [1, %n] [1, %by] : tensor<3x40xi16> to tensor<?xi16>
  %d = arith.muli %s, %s : tensor<?xi16>
  %y = tensor.insert_slice %d into %x[2, %at] [1, %n] [1, %by] : tensor<?xi16> into tensor<3x40xi16>
  %p = tensor.pad %d low[%at] high[%n] {
  ^bb0(%i: index):
    %v = arith.index_cast %i : index to i16
    tensor.yield %v : i16
  } : tensor<?xi16> to tensor<?xi16>
  return %y, %p : tensor<3x40xi16>, tensor<?xi16>
}
