// INPUTS: n=7
// INPUTS: n=3
// FAILS: "negative", n=-1
memref.global "private" constant @table : memref<4xi32> = dense<[3, 1, 4, 1]>
memref.global "private" @counter : memref<i32> = dense<10>
func.func @main(%n: index) -> (i32, i32, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %table = memref.get_global @table : memref<4xi32>
  %counter = memref.get_global @counter : memref<i32>
  %before = memref.load %counter[] : memref<i32>
  %small = memref.alloc() : memref<4xi32>
  memref.copy %table, %small : memref<4xi32> to memref<4xi32>
  %grown = memref.realloc %small(%n) : memref<4xi32> to memref<?xi32>
  affine.for %i = 0 to 3 {
    %same = memref.get_global @counter : memref<i32>
    %0 = memref.load %same[] : memref<i32>
    %1 = memref.load %grown[%i] : memref<?xi32>
    %2 = arith.addi %0, %1 : i32
    memref.store %2, %same[] : memref<i32>
  }
  %after = memref.load %counter[] : memref<i32>
  %size = memref.dim %grown, %c0 : memref<?xi32>
  memref.dealloc %grown : memref<?xi32>
  return %before, %after, %size : i32, i32, index
}
