// The second op merges more candidates, which bring their own indices, into the first one's list.
// INPUTS: x=((9, 2), range(4)), more=range(5), places=range(20)
// INPUTS: x=(0, 2)
func.func @main(%x: tensor<?x2xi16>, %more: tensor<4x2xi16>, %places: tensor<4x2xi32>) -> (tensor<3x2xi16>, tensor<3x2xi32>) {
  %least = arith.constant dense<-32768> : tensor<3x2xi16>
  %nowhere = arith.constant dense<2147483647> : tensor<3x2xi32>
  %top:2 = tm_tensor.topk dimension(0) ins(%x : tensor<?x2xi16>) outs(%least, %nowhere : tensor<3x2xi16>, tensor<3x2xi32>) {
  ^bb0(%a: i16, %b: i16):
    %better = arith.cmpi sgt, %a, %b : i16
    tm_tensor.yield %better : i1
  } -> tensor<3x2xi16>, tensor<3x2xi32>
  %all:2 = tm_tensor.topk dimension(0) ins(%more, %places : tensor<4x2xi16>, tensor<4x2xi32>) outs(%top#0, %top#1 : tensor<3x2xi16>, tensor<3x2xi32>) {
  ^bb0(%a: i16, %b: i16):
    %better = arith.cmpi sgt, %a, %b : i16
    tm_tensor.yield %better : i1
  } -> tensor<3x2xi16>, tensor<3x2xi32>
  return %all#0, %all#1 : tensor<3x2xi16>, tensor<3x2xi32>
}
