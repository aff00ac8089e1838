// INPUTS: first=1, end=10, step=3
// INPUTS: first=7, end=2, step=1
// FAILS: "step must be positive", first=0, end=4, step=0
// FAILS: "dimension 0 of 'a'", first=2, end=13, step=5
func.func @main(%a: memref<10xf32>, %first: index, %end: index, %step: index) {
  scf.for %i = %first to %end step %step {
    %x = memref.load %a[%i] : memref<10xf32>
    %y = arith.negf %x : f32
    memref.store %y, %a[%i] : memref<10xf32>
  }
  return
}
