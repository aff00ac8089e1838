// The counter is an i32, and the indices are computed in i32.
// INPUTS: n=9
// FAILS: "dimension 0 of 'a'", n=10
func.func @main(%a: memref<10xi32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %k = %zero to %n step %one : i32 {
    %next = arith.addi %k, %one : i32
    %i = arith.index_cast %k : i32 to index
    %j = arith.index_cast %next : i32 to index
    %x = memref.load %a[%j] : memref<10xi32>
    %y = arith.muli %x, %k : i32
    memref.store %y, %a[%i] : memref<10xi32>
  }
  return
}
