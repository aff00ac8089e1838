// INPUTS: a=(0, 0)
// INPUTS: a=(1, 1)
// INPUTS: a=(19, 19)
func.func @main(%a: tensor<?x?xf64>) -> (tensor<?x?xf64>, tensor<?x?xf64>) {
  %p = linalg.matmul ins(%a, %a : tensor<?x?xf64>, tensor<?x?xf64>) outs(%a : tensor<?x?xf64>) -> tensor<?x?xf64>
  %t = linalg.transpose ins(%p : tensor<?x?xf64>) outs(%p : tensor<?x?xf64>) permutation = [1, 0]
  %q = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>] ins(%a, %t : tensor<?x?xf64>, tensor<?x?xf64>) outs(%p : tensor<?x?xf64>) -> tensor<?x?xf64>
  return %p, %q : tensor<?x?xf64>, tensor<?x?xf64>
}
