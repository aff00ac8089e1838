// Windows that overlap are combined in order. The coordinates come as (column, row).
// INPUTS: updates=(9, 2, 3), at=((9, 2), range(4))
// INPUTS: updates=(0, 2, 3), at=((0, 2), range(4))
// FAILS: "out of range in dimension 1", updates=(1, 2, 3), at=[[4, 0]]
// FAILS: "out of range in dimension 0", updates=(1, 2, 3), at=[[0, -1]]
// FAILS: "dimension 0 of %at", updates=(2, 2, 3), at=[[0, 0]]
func.func @main(%updates: tensor<?x2x3xf32>, %at: tensor<?x2xi32>, %image: tensor<5x6xf32>) -> tensor<5x6xf32> {
  %painted = tm_tensor.scatter {dimension_map = array<i64: 1, 0>} unique_indices(false)
      ins(%updates, %at : tensor<?x2x3xf32>, tensor<?x2xi32>) outs(%image : tensor<5x6xf32>) {
  ^bb0(%update: f32, %old: f32):
    %new = arith.subf %update, %old : f32
    tm_tensor.yield %new : f32
  } -> tensor<5x6xf32>
  return %painted : tensor<5x6xf32>
}
