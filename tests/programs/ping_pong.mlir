// Two memrefs change places on every trip.
// INPUTS: steps=3
// INPUTS: steps=2
// INPUTS: steps=0
func.func @main(%a: memref<8xi32>, %b: memref<8xi32>, %steps: index) -> memref<8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %t = %c0 to %steps step %c1 iter_args(%from = %a, %to = %b) -> (memref<8xi32>, memref<8xi32>) {
    affine.for %i = 1 to 7 {
      %left = affine.load %from[%i - 1] : memref<8xi32>
      %right = affine.load %from[%i + 1] : memref<8xi32>
      %sum = arith.addi %left, %right : i32
      affine.store %sum, %to[%i] : memref<8xi32>
    }
    scf.yield %to, %from : memref<8xi32>, memref<8xi32>
  }
  return %r#0 : memref<8xi32>
}
