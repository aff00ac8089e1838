// FAILS: "dimension 0 of 'a'"
func.func @main(%a: memref<4xf32>) {
  affine.for %i = 0 to 4 {
    %x = affine.load %a[%i + 1] : memref<4xf32>
    affine.store %x, %a[%i] : memref<4xf32>
  }
  return
}
