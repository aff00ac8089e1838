// Counts steps for each seed. The head passes on a value of its own.
// INPUTS: seeds=range(1, 30)
func.func @main(%seeds: memref<5xi32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %three = arith.constant 3 : i32
  affine.for %i = 0 to 5 {
    %seed = affine.load %seeds[%i] : memref<5xi32>
    %r:3 = scf.while (%n = %seed, %steps = %zero) : (i32, i32) -> (i32, i32, i32) {
      %more = arith.cmpi ne, %n, %one : i32
      %odd = arith.remui %n, %two : i32
      scf.condition(%more) %n, %steps, %odd : i32, i32, i32
    } do {
    ^bb0(%n: i32, %steps: i32, %odd: i32):
      %is_odd = arith.cmpi eq, %odd, %one : i32
      %next = scf.if %is_odd -> (i32) {
        %0 = arith.muli %n, %three : i32
        %1 = arith.addi %0, %one : i32
        scf.yield %1 : i32
      } else {
        %0 = arith.divsi %n, %two : i32
        scf.yield %0 : i32
      }
      %counted = arith.addi %steps, %one : i32
      scf.yield %next, %counted : i32, i32
    }
    %both = arith.addi %r#1, %r#2 : i32
    affine.store %both, %seeds[%i] : memref<5xi32>
  }
  return
}
