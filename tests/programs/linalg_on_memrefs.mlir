// INPUTS: a=(3, 4), b=(4, 5), c=(3, 5)
// FAILS: "", a=(3, 4), b=(5, 5), c=(3, 5)
func.func @main(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%one : f32) outs(%c : memref<?x?xf32>)
  affine.for %t = 0 to 2 {
    linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  }
  return
}
