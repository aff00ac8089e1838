func.func @main(%x: memref<100xf32>, %kept: memref<100xf32>, %last: memref<f32>) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %z = arith.constant 0.0 : f32
  %n = affine.for %i = 0 to 100 iter_args(%at = %c0) -> index {
    %v = affine.load %x[%i] : memref<100xf32>
    %p = arith.cmpf ogt, %v, %z : f32
    %next = scf.if %p -> index {
      memref.store %v, %kept[%at] : memref<100xf32>
      memref.store %v, %last[] : memref<f32>
      %up = arith.addi %at, %c1 : index
      scf.yield %up : index
    } else {
      scf.yield %at : index
    }
    affine.yield %next : index
  }
  return %n : index
}
