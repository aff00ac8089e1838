func.func @main(%x: tensor<19x40xi32>, %h: tensor<19xi32>) -> (tensor<19xi32>, tensor<19xi32>, tensor<19xi32>) {
  %c31 = arith.constant 31 : i32
  %r:3 = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%x : tensor<19x40xi32>) outs(%h, %h, %h : tensor<19xi32>, tensor<19xi32>, tensor<19xi32>) {
  ^bb0(%v: i32, %hash: i32, %sum: i32, %last: i32):
    %m = arith.muli %hash, %c31 : i32
    %n = arith.addi %m, %v : i32
    %s = arith.addi %sum, %last : i32
    linalg.yield %n, %s, %v : i32, i32, i32
  } -> (tensor<19xi32>, tensor<19xi32>, tensor<19xi32>)
  return %r#0, %r#1, %r#2 : tensor<19xi32>, tensor<19xi32>, tensor<19xi32>
}
