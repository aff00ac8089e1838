// INPUTS: n=0
// INPUTS: n=23
memref.global "private" constant @table : memref<4xf64> = dense<[0.5, -1.0, 2.0, 8.0]>
func.func @main(%n: index) -> memref<?x3xf64> {
  %t = memref.get_global @table : memref<4xf64>
  %r = memref.alloc(%n) {alignment = 64} : memref<?x3xf64>
  affine.for %i = 0 to %n {
    affine.for %j = 0 to 3 {
      %v = affine.load %t[(%i * 3 - %j) mod 4] : memref<4xf64>
      affine.store %v, %r[%i, %j] : memref<?x3xf64>
    }
  }
  return %r : memref<?x3xf64>
}
