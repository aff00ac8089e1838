// The result's size is read from a tensor, and a shape is put together from scalars.
// INPUTS: n=[4], x=(3, 2)
// FAILS: "negative", n=[-2], x=(3, 2)
func.func @main(%n: tensor<1xi64>, %x: tensor<?x?xi32>) -> (tensor<?xindex>, tensor<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = tensor.extract %n[%c0] : tensor<1xi64>
  %size = arith.index_cast %0 : i64 to index
  %counted = tensor.generate %size {
  ^bb0(%i: index):
    %back = arith.subi %size, %i : index
    tensor.yield %back : index
  } : tensor<?xindex>
  %rows = tensor.dim %x, %c0 : tensor<?x?xi32>
  %columns = tensor.dim %x, %c1 : tensor<?x?xi32>
  %shape = tensor.from_elements %columns, %rows : tensor<2xindex>
  %turned = tensor.reshape %x(%shape) : (tensor<?x?xi32>, tensor<2xindex>) -> tensor<?x?xi32>
  return %counted, %turned : tensor<?xindex>, tensor<?x?xi32>
}
