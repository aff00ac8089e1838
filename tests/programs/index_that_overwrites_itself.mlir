// The store changes the element that its own index came from, so the second use needs a new check.
// INPUTS: next=[2, 0, 1, 3], value=1
// FAILS: "dimension 0 of 'next'", next=[0, 0, 1, 3], value=4
func.func @main(%next: memref<4xindex>, %value: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.for %i = %c0 to %c2 step %c1 {
    %at = memref.load %next[%i] : memref<4xindex>
    memref.store %value, %next[%at] : memref<4xindex>
    %again = memref.load %next[%i] : memref<4xindex>
    memref.store %at, %next[%again] : memref<4xindex>
  }
  return
}
