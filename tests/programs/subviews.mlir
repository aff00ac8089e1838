// A strided, rank-reducing view, a reversed one, and a copy between overlapping ones.
// INPUTS: row=2, count=3
// INPUTS: row=9, count=0
// FAILS: "dimension 0 of 'a'", row=5, count=3
// FAILS: "dimension 1 of 'a'", row=1, count=5
// FAILS: "negative", row=1, count=-1
func.func @main(%a: memref<5x8xi32>, %row: index, %count: index, %out: memref<8xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %odd = memref.subview %a[%row, 1] [1, %count] [1, 2] : memref<5x8xi32> to memref<?xi32, strided<[2], offset: ?>>
  %back = memref.subview %out[7] [8] [-1] : memref<8xi32> to memref<8xi32, strided<[-1], offset: 7>>
  scf.for %i = %c0 to %count step %c1 {
    %x = memref.load %odd[%i] : memref<?xi32, strided<[2], offset: ?>>
    memref.store %x, %back[%i] : memref<8xi32, strided<[-1], offset: 7>>
  }
  %top = memref.subview %a[0, 0] [4, 8] [1, 1] : memref<5x8xi32> to memref<4x8xi32, strided<[8, 1]>>
  %bottom = memref.subview %a[1, 0] [4, 8] [1, 1] : memref<5x8xi32> to memref<4x8xi32, strided<[8, 1], offset: 8>>
  memref.copy %top, %bottom : memref<4x8xi32, strided<[8, 1]>> to memref<4x8xi32, strided<[8, 1], offset: 8>>
  return
}
