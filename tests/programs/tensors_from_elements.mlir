// INPUTS: at=7
// FAILS: "dimension 0 of 'many'", at=9
func.func @main(%m: memref<2xf32>, %a: f32, %at: index) -> (tensor<2x2xf32>, tensor<2xf32>, f32) {
  %c0 = arith.constant 0 : index
  %b = arith.negf %a : f32
  %few = tensor.from_elements %a, %b, %b, %a : tensor<2x2xf32>
  %old = memref.load %m[%c0] : memref<2xf32>
  %saved = tensor.from_elements %old, %a : tensor<2xf32>
  memref.store %a, %m[%c0] : memref<2xf32>
  %many = tensor.from_elements %a, %a, %a, %a, %a, %a, %a, %b, %old : tensor<9xf32>
  %x = tensor.extract %many[%at] : tensor<9xf32>
  return %few, %saved, %x : tensor<2x2xf32>, tensor<2xf32>, f32
}
