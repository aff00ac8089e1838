// The load in the head is out of range unless its lazy condition holds.
func.func @main(%a: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %false = arith.constant false
  %n = memref.dim %a, %c0 : memref<?xi32>
  scf.for %i = %c1 to %n step %c1 {
    %key = memref.load %a[%i] : memref<?xi32>
    %place = scf.while (%j = %i) : (index) -> index {
      %inside = arith.cmpi sgt, %j, %c0 : index
      %move = scf.if %inside -> (i1) {
        %left = arith.subi %j, %c1 : index
        %other = memref.load %a[%left] : memref<?xi32>
        %greater = arith.cmpi sgt, %other, %key : i32
        scf.yield %greater : i1
      } else {
        scf.yield %false : i1
      }
      scf.condition(%move) %j : index
    } do {
    ^bb0(%j: index):
      %left = arith.subi %j, %c1 : index
      %other = memref.load %a[%left] : memref<?xi32>
      memref.store %other, %a[%j] : memref<?xi32>
      scf.yield %left : index
    }
    memref.store %key, %a[%place] : memref<?xi32>
  }
  return
}
