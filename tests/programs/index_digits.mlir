// INPUTS: width=4
// FAILS: "must be positive", width=0
func.func @main(%a: memref<2x3x4xi32>, %out: memref<24xi32>, %digits: memref<24xindex>, %width: index) {
  affine.for %n = 0 to 24 {
    %d:3 = affine.delinearize_index %n into (2, 3, 4) : index, index, index
    %x = memref.load %a[%d#0, %d#1, %d#2] : memref<2x3x4xi32>
    %at = affine.linearize_index [%d#2, %d#1, %d#0] by (4, 3, 2) : index
    memref.store %x, %out[%at] : memref<24xi32>
    %e:2 = affine.delinearize_index %n into (%width) : index, index
    %m = affine.min affine_map<(a, b)[s] -> (a mod s + 3, b * 2)>(%e#0, %e#1)[%width]
    affine.store %m, %digits[%n] : memref<24xindex>
  }
  return
}
