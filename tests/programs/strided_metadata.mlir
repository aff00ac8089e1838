// Takes a view apart and makes it again, and reads a diagonal through strides.
// INPUTS: count=4
// FAILS: "reaches outside 'a'", count=5
func.func @main(%a: memref<4x6xf32>, %count: index, %copy: memref<2x3xf32>) -> (index, index, index, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %aligned = memref.assume_alignment %a, 4 : memref<4x6xf32>
  %part = memref.subview %aligned[1, 1] [2, 3] [2, 2] : memref<4x6xf32> to memref<2x3xf32, strided<[12, 2], offset: 7>>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %part : memref<2x3xf32, strided<[12, 2], offset: 7>> -> memref<f32>, index, index, index, index, index
  %again = memref.reinterpret_cast %base to offset: [%offset], sizes: [2, 3], strides: [%strides#0, %strides#1] : memref<f32> to memref<2x3xf32, strided<[?, ?], offset: ?>>
  memref.copy %again, %copy : memref<2x3xf32, strided<[?, ?], offset: ?>> to memref<2x3xf32>
  %diagonal = memref.reinterpret_cast %a to offset: [0], sizes: [%count], strides: [7] : memref<4x6xf32> to memref<?xf32, strided<[7]>>
  %zero = arith.constant 0.0 : f32
  %trace = scf.for %i = %c0 to %count step %c1 iter_args(%sum = %zero) -> (f32) {
    %x = memref.load %diagonal[%i] : memref<?xf32, strided<[7]>>
    %more = arith.addf %sum, %x : f32
    scf.yield %more : f32
  }
  return %offset, %strides#0, %sizes#1, %trace : index, index, index, f32
}
