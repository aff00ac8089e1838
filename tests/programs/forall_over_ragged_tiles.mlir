// INPUTS: x=(10, 3)
// INPUTS: x=(0, 3)
func.func @main(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x3xf32>
  %y = scf.forall (%i) = (0) to (%n) step (4) shared_outs(%out = %x) -> (tensor<?x3xf32>) {
    %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
    %tile = tensor.extract_slice %out[%i, 0] [%size, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
    %squares = arith.mulf %tile, %tile : tensor<?x3xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %squares into %out[%i, 0] [%size, 3] [1, 1] : tensor<?x3xf32> into tensor<?x3xf32>
    }
  }
  return %y : tensor<?x3xf32>
}
