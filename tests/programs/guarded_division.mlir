// Only the division that is reached may fail.
// INPUTS: a=[7, -7, 9, -128], b=[2, 0, -4, -1], d=3
// FAILS: "division by zero", d=0
func.func @main(%a: memref<4xi8>, %b: memref<4xi8>, %d: i8) {
  %zero = arith.constant 0 : i8
  affine.for %i = 0 to 4 {
    %x = affine.load %a[%i] : memref<4xi8>
    %y = affine.load %b[%i] : memref<4xi8>
    %usable = arith.cmpi ne, %y, %zero : i8
    %q = scf.if %usable -> (i8) {
      %0 = arith.divsi %x, %y : i8
      scf.yield %0 : i8
    } else {
      scf.yield %x : i8
    }
    %r = arith.remsi %q, %d : i8
    affine.store %r, %a[%i] : memref<4xi8>
  }
  return
}
