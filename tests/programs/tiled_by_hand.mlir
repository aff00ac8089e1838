// Steps, and bounds that are a maximum and a minimum, with and without a step.
// INPUTS: a=(11,)
// INPUTS: a=(0,)
#low = affine_map<(d0) -> (d0 - 1, 0)>
#high = affine_map<(d0)[s0] -> (d0 + 4, s0)>
func.func @main(%a: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xi32>
  affine.for %t = 0 to %n step 4 {
    affine.for %i = max #low(%t) to min #high(%t)[%n] {
      %x = affine.load %a[%i] : memref<?xi32>
      %k = arith.index_cast %i : index to i32
      %y = arith.addi %x, %k : i32
      affine.store %y, %a[%i] : memref<?xi32>
    }
    affine.for %i = max #low(%t) to min #high(%t)[%n] step 2 {
      %x = affine.load %a[%i] : memref<?xi32>
      %y = arith.addi %x, %x : i32
      affine.store %y, %a[%i] : memref<?xi32>
    }
  }
  return
}
