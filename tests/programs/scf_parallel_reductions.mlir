func.func @main(%a: memref<?x5xf32>) -> (f32, i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %ten = arith.constant 10.0 : f32
  %none = arith.constant 0 : i64
  %n = memref.dim %a, %c0 : memref<?x5xf32>
  %r:2 = scf.parallel (%i, %j) = (%c0, %c0) to (%n, %c5) step (%c1, %c2) init (%ten, %none) -> (f32, i64) {
    %x = memref.load %a[%i, %j] : memref<?x5xf32>
    %k = arith.index_cast %j : index to i64
    scf.reduce(%x, %k : f32, i64) {
    ^bb0(%lhs: f32, %rhs: f32):
      %sum = arith.addf %lhs, %rhs : f32
      scf.reduce.return %sum : f32
    }, {
    ^bb0(%lhs: i64, %rhs: i64):
      %sum = arith.addi %lhs, %rhs : i64
      scf.reduce.return %sum : i64
    }
  }
  return %r#0, %r#1 : f32, i64
}
