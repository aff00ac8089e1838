// A swap, a pivot that its own loop overwrites, and a value that outlives a conditional store.
// INPUTS: flag=1
// INPUTS: flag=0
func.func @main(%a: memref<8xi32>, %flag: i1) -> (i32, i32) {
  affine.for %i = 0 to 4 {
    %x = affine.load %a[%i] : memref<8xi32>
    %y = affine.load %a[7 - %i] : memref<8xi32>
    affine.store %y, %a[%i] : memref<8xi32>
    affine.store %x, %a[7 - %i] : memref<8xi32>
  }
  %pivot = affine.load %a[2] : memref<8xi32>
  affine.for %i = 0 to 8 {
    %x = affine.load %a[%i] : memref<8xi32>
    %less = arith.subi %x, %pivot : i32
    affine.store %less, %a[%i] : memref<8xi32>
  }
  %kept = affine.load %a[0] : memref<8xi32>
  scf.if %flag {
    affine.store %pivot, %a[0] : memref<8xi32>
  }
  %now = affine.load %a[0] : memref<8xi32>
  return %kept, %now : i32, i32
}
