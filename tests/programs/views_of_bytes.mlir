// INPUTS: shift=8
// FAILS: "reaches outside 'bytes'", shift=20
func.func @main(%bytes: memref<40xi8>, %x: memref<2x3xf32>, %shift: index) -> (i16, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %floats = memref.view %bytes[%shift][] : memref<40xi8> to memref<2x3xf32>
  %shorts = memref.view %bytes[%c0][] : memref<40xi8> to memref<20xi16>
  memref.copy %x, %floats : memref<2x3xf32> to memref<2x3xf32>
  %c5 = arith.constant 5 : index
  %high = memref.load %shorts[%c5] : memref<20xi16>
  memref.store %high, %shorts[%c0] : memref<20xi16>
  %back = memref.load %floats[%c1, %c1] : memref<2x3xf32>
  return %high, %back : i16, f32
}
