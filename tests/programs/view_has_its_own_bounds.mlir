// The element exists in the base, but not in the view.
// INPUTS: at=2
// FAILS: "dimension 0 of 'part'", at=3
func.func @main(%a: memref<8xf32>, %at: index) -> f32 {
  %part = memref.subview %a[2] [3] [1] : memref<8xf32> to memref<3xf32, strided<[1], offset: 2>>
  %x = memref.load %part[%at] : memref<3xf32, strided<[1], offset: 2>>
  return %x : f32
}
