// Forward substitution, with a running value in the inner loop.
#id = affine_map<(d0) -> (d0)>
func.func @main(%L: memref<7x7xf64>, %b: memref<7xf64>) {
  affine.for %i = 0 to 7 {
    %first = affine.load %b[%i] : memref<7xf64>
    %rest = affine.for %j = 0 to #id(%i) iter_args(%left = %first) -> (f64) {
      %l = affine.load %L[%i, %j] : memref<7x7xf64>
      %x = affine.load %b[%j] : memref<7xf64>
      %product = arith.mulf %l, %x : f64
      %less = arith.subf %left, %product : f64
      affine.yield %less : f64
    }
    %pivot = affine.load %L[%i, %i] : memref<7x7xf64>
    %ratio = arith.divf %rest, %pivot : f64
    affine.store %ratio, %b[%i] : memref<7xf64>
  }
  return
}
