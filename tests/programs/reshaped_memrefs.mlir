// INPUTS: a=(3, 4), rows=2, shape=[6, 2]
// FAILS: "must multiply", a=(3, 4), rows=3, shape=[6, 2]
// FAILS: "number of elements", a=(3, 4), rows=2, shape=[5, 2]
func.func @main(%a: memref<?x?xi32>, %rows: index, %shape: memref<2xi32>) -> (memref<?x6xi32>, memref<?x?xi32>, i32, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %flat = memref.collapse_shape %a [[0, 1]] : memref<?x?xi32> into memref<?xi32>
  %wide = memref.expand_shape %flat [[0, 1]] output_shape [%rows, 6] : memref<?xi32> into memref<?x6xi32>
  %other = memref.reshape %a(%shape) : (memref<?x?xi32>, memref<2xi32>) -> memref<?x?xi32>
  %turned = memref.transpose %a (i, j) -> (j, i) : memref<?x?xi32> to memref<?x?xi32, strided<[1, ?]>>
  %x = memref.load %turned[%c1, %c0] : memref<?x?xi32, strided<[1, ?]>>
  memref.store %x, %wide[%c1, %c1] : memref<?x6xi32>
  %unranked = memref.cast %a : memref<?x?xi32> to memref<*xi32>
  %rank = memref.rank %unranked : memref<*xi32>
  return %wide, %other, %x, %rank : memref<?x6xi32>, memref<?x?xi32>, i32, index
}
