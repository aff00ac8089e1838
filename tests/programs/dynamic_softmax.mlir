// INPUTS: x=(0, 3, 2), m=(2, 0)
// INPUTS: x=(1, 1, 1), m=(1, 1)
// INPUTS: x=(3, 7, 19), m=(5, 20)
func.func @main(%x: tensor<?x?x?xf32>, %m: memref<?x?xf64>) -> tensor<?x?x?xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x?x?xf32>) outs(%x : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
  linalg.softmax dimension(1) ins(%m : memref<?x?xf64>) outs(%m : memref<?x?xf64>)
  return %y : tensor<?x?x?xf32>
}
