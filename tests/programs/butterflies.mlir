func.func @main(%a: memref<64xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %end = scf.while (%h = %c1) : (index) -> index {
    %more = arith.cmpi ult, %h, %c64 : index
    scf.condition(%more) %h : index
  } do {
  ^bb0(%h: index):
    %w = arith.shli %h, %c1 : index
    scf.for %i = %c0 to %c64 step %w {
      %e = arith.addi %i, %h : index
      scf.for %j = %i to %e step %c1 {
        %k = arith.addi %j, %h : index
        %x = memref.load %a[%j] : memref<64xi64>
        %y = memref.load %a[%k] : memref<64xi64>
        %s = arith.addi %x, %y : i64
        %d = arith.subi %x, %y : i64
        memref.store %s, %a[%j] : memref<64xi64>
        memref.store %d, %a[%k] : memref<64xi64>
      }
    }
    scf.yield %w : index
  }
  return
}
