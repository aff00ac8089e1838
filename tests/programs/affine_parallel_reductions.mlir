func.func @main(%a: memref<6x9xi32>, %b: memref<6x9xf32>) -> (i32, i32, f32) {
  %r:3 = affine.parallel (%i, %j) = (1, 0) to (6, 9) step (1, 2) reduce ("addi", "maxs", "mulf") -> (i32, i32, f32) {
    %x = affine.load %a[%i, %j] : memref<6x9xi32>
    %y = affine.load %b[%i, %j] : memref<6x9xf32>
    affine.prefetch %a[%i, %j + 8], read, locality<3>, data : memref<6x9xi32>
    affine.store %x, %a[%i - 1, %j] : memref<6x9xi32>
    affine.yield %x, %x, %y : i32, i32, f32
  }
  return %r#0, %r#1, %r#2 : i32, i32, f32
}
