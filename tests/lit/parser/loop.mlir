// RUN: plait-opt %s | plait-opt | filecheck %s
// RUN: plait-opt %s --mlir-print-op-generic | plait-opt | filecheck %s

// CHECK: %t = loop.alloc [%n, 8] at [%y * 4, 0] holding [4, 8] {caches = "x"} : memref<4x8xf32>
// CHECK: loop.for vector "xy" (%p "t.p" = 0 to min(4, %n - %y * 4), %q = max(0, %y) to 8)
// CHECK: loop.stage pure copy_in "t" serial 7 within (%o "y" = %y) (%i = %y * 4 + %p, %j = %q)
// CHECK: loop.domain (0 <= %i, %j <= 3, 3 <= %j)
// CHECK: loop.guards (%p mod 2 <= 0)
// CHECK: loop.while (%trip) {
// CHECK: } test %flag do (%trip) {
// CHECK: loop.branch %flag {
// CHECK: } else {
func.func @forms(%x: tensor<?x8xf32>) attributes {loop.numerics = "strict"} {
  %n = loop.dim %x, 0
  loop.for parallel "y" (%y = 0 to %n ceildiv 4) {
    %t = loop.alloc [%n, 8] at [%y * 4, 0] holding [4, 8] {caches = "x"} : memref<4x8xf32>
    loop.for vector "xy" (%p "t.p" = 0 to min(4, %n - %y * 4), %q = max(0, %y) to 8) {
      loop.stage pure copy_in "t" serial 7 within (%o "y" = %y) (%i = %y * 4 + %p, %j = %q) {
        loop.domain (%i >= 0, %j == 3)
        loop.guards (%p mod 2 <= 0)
        %v = loop.load %x[%i, %j] : f32
        loop.store %v, %t[%i, %j]
      }
    }
  }
  %flag = loop.alloc [] : memref<i1>
  loop.while (%trip) {
  } test %flag do (%trip) {
    loop.branch %flag {
    } else {
    }
  }
  return
}
