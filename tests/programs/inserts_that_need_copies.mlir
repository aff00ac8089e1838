// The old value is used after each insert, by a later op or by a later trip.
func.func @main(%x: tensor<4xi32>, %v: i32) -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %a = tensor.insert %v into %x[%c0] : tensor<4xi32>
  %b = tensor.insert %v into %a[%c1] : tensor<4xi32>
  %seed = arith.addi %a, %b : tensor<4xi32>
  %base = tensor.insert %v into %seed[%c1] : tensor<4xi32>
  %r:3 = scf.for %i = %c0 to %c4 step %c1 iter_args(%p = %b, %q = %b, %sum = %x) -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) {
    %k = arith.index_cast %i : index to i32
    %fresh = tensor.insert %k into %base[%i] : tensor<4xi32>
    %more = arith.addi %sum, %fresh : tensor<4xi32>
    %changed = tensor.insert %k into %p[%i] : tensor<4xi32>
    scf.yield %q, %changed, %more : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
  }
  return %a, %b, %r#0, %r#1, %r#2 : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
}
