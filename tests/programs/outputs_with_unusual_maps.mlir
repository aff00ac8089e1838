func.func @main(%x: tensor<20xi32>, %w: tensor<5xi32>, %full: tensor<24xi32>, %square: tensor<20x20xi32>) -> (tensor<24xi32>, tensor<20x20xi32>) {
  %spread = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i + k)>], iterator_types = ["reduction", "reduction"]} ins(%x, %w : tensor<20xi32>, tensor<5xi32>) outs(%full : tensor<24xi32>) {
  ^bb0(%a: i32, %b: i32, %c: i32):
    %p = arith.muli %a, %b : i32
    %s = arith.addi %c, %p : i32
    linalg.yield %s : i32
  } -> tensor<24xi32>
  %diagonal = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]} ins(%x : tensor<20xi32>) outs(%square : tensor<20x20xi32>) {
  ^bb0(%a: i32, %c: i32):
    linalg.yield %a : i32
  } -> tensor<20x20xi32>
  return %spread, %diagonal : tensor<24xi32>, tensor<20x20xi32>
}
