// The loops take their sizes from C and A, so the other accesses need checks at entry.
// INPUTS: C=(4, 5), A=(4, 3), B=(3, 5)
// INPUTS: C=(4, 5), A=(6, 3), B=(7, 9)
// INPUTS: C=(4, 0), A=(4, 3), B=(1, 1)
// FAILS: "dimension 1 of 'B'", C=(4, 5), A=(4, 3), B=(3, 4)
// FAILS: "dimension 0 of 'A'", C=(4, 5), A=(3, 3), B=(3, 5)
func.func @main(%alpha: f32, %C: memref<?x?xf32>, %A: memref<?x?xf32>, %B: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %ni = memref.dim %C, %c0 : memref<?x?xf32>
  %nj = memref.dim %C, %c1 : memref<?x?xf32>
  %nk = memref.dim %A, %c1 : memref<?x?xf32>
  affine.for %i = 0 to %ni {
    affine.for %k = 0 to %nk {
      %a = affine.load %A[%i, %k] : memref<?x?xf32>
      %scaled = arith.mulf %alpha, %a : f32
      affine.for %j = 0 to %nj {
        %b = affine.load %B[%k, %j] : memref<?x?xf32>
        %c = affine.load %C[%i, %j] : memref<?x?xf32>
        %product = arith.mulf %scaled, %b : f32
        %sum = arith.addf %c, %product : f32
        affine.store %sum, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}
