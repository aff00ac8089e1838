// A sparse matrix times a vector: loop bounds and columns come from memory.
// INPUTS: starts=[0, 2, 2, 5, 6], columns=range(5)
// FAILS: "dimension 0 of 'columns'", starts=[0, 2, 2, 5, 7], columns=range(5)
// FAILS: "dimension 0 of 'x'", starts=[0, 2, 2, 5, 6], columns=[0, 1, 2, 5, 0, 1]
func.func @main(%starts: memref<5xi32>, %columns: memref<6xi32>, %values: memref<6xf32>, %x: memref<5xf32>, %y: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  scf.for %row = %c0 to %c4 step %c1 {
    %below = arith.addi %row, %c1 : index
    %0 = memref.load %starts[%row] : memref<5xi32>
    %1 = memref.load %starts[%below] : memref<5xi32>
    %first = arith.index_cast %0 : i32 to index
    %end = arith.index_cast %1 : i32 to index
    %dot = scf.for %k = %first to %end step %c1 iter_args(%sum = %zero) -> (f32) {
      %2 = memref.load %columns[%k] : memref<6xi32>
      %column = arith.index_cast %2 : i32 to index
      %a = memref.load %values[%k] : memref<6xf32>
      %b = memref.load %x[%column] : memref<5xf32>
      %product = arith.mulf %a, %b : f32
      %more = arith.addf %sum, %product : f32
      scf.yield %more : f32
    }
    memref.store %dot, %y[%row] : memref<4xf32>
  }
  return
}
