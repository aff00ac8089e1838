// The inner loop's bound is read from memory, and only where the condition holds.
// INPUTS: counts=range(5)
#late = affine_set<(i) : (i - 2 >= 0)>
func.func @main(%counts: memref<4xi32>, %out: memref<6xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to 6 {
    affine.if #late(%i) {
      %count = affine.load %counts[%i - 2] : memref<4xi32>
      %n = arith.index_cast %count : i32 to index
      scf.for %j = %c0 to %n step %c1 {
        %x = memref.load %out[%j] : memref<6xi32>
        %y = arith.addi %x, %count : i32
        memref.store %y, %out[%i] : memref<6xi32>
      }
    }
  }
  return
}
