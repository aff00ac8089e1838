// Values that depend on each other's old ones, a pure swap, and one that never changes.
// INPUTS: n=9
// INPUTS: n=0
// INPUTS: n=-3
func.func @main(%n: index, %p: i32, %q: i32) -> (i64, i64, i32, i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %r:5 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %zero, %b = %one, %x = %p, %y = %q, %same = %p) -> (i64, i64, i32, i32, i32) {
    %sum = arith.addi %a, %b : i64
    scf.yield %b, %sum, %y, %x, %same : i64, i64, i32, i32, i32
  }
  return %r#0, %r#1, %r#2, %r#3, %r#4 : i64, i64, i32, i32, i32
}
