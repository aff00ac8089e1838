// INPUTS: a=(3,), b=(5,), first=1, fresh=0
// INPUTS: a=(3,), b=(5,), first=0, fresh=1
// FAILS: "dimension 0 of 'either'", a=(1,), b=(5,), first=1, fresh=0
func.func @main(%a: memref<?xi32>, %b: memref<?xi32>, %first: i1, %fresh: i1, %c: memref<2xi32>) -> (index, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %either = arith.select %first, %a, %b : memref<?xi32>
  %x = memref.load %either[%c1] : memref<?xi32>
  %target = scf.if %fresh -> (memref<2xi32>) {
    %new = memref.alloc() : memref<2xi32>
    memref.copy %c, %new : memref<2xi32> to memref<2xi32>
    scf.yield %new : memref<2xi32>
  } else {
    scf.yield %c : memref<2xi32>
  }
  memref.store %x, %target[%c0] : memref<2xi32>
  %y = memref.load %target[%c1] : memref<2xi32>
  memref.store %y, %either[%c1] : memref<?xi32>
  %n = memref.dim %either, %c0 : memref<?xi32>
  return %n, %x : index, i32
}
