// INPUTS: at=range(4)
// FAILS: "dimension 0 of 'bins'", at=[0, 1, -1, 2, 3, 0]
func.func @main(%at: memref<?xindex>, %bins: memref<4xi32>, %peaks: memref<4xf32>, %x: memref<?xf32>, %tickets: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %n = memref.dim %at, %c0 : memref<?xindex>
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %bin = memref.load %at[%i] : memref<?xindex>
    %old = memref.atomic_rmw addi %one, %bins[%bin] : (i32, memref<4xi32>) -> i32
    memref.store %old, %tickets[%i] : memref<?xi32>
    %v = memref.load %x[%i] : memref<?xf32>
    %0 = memref.atomic_rmw maximumf %v, %peaks[%bin] : (f32, memref<4xf32>) -> f32
    %1 = memref.generic_atomic_rmw %peaks[%c0] : memref<4xf32> {
    ^bb0(%current: f32):
      %sum = arith.addf %current, %v : f32
      memref.atomic_yield %sum : f32
    }
    scf.reduce
  }
  return
}
