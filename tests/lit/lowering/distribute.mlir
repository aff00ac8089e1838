// RUN: plait-opt %s -p 'distribute-parallel{threads=4}' --split-input-file --verify-diagnostics | filecheck %s
// RUN: plait-opt %s -p 'distribute-parallel{threads=1}' --split-input-file --verify-diagnostics | filecheck %s --check-prefix=ONE

// Workers claim chunks from counters, and the inner parallel loop becomes serial.
// CHECK-LABEL: @claimed
// CHECK: %counters = memref.alloca() : memref<64xi64>
// CHECK: scf.parallel (%worker)
// CHECK: scf.while
// CHECK: memref.atomic_rmw addi %{{.*}}, %counters
// CHECK: scf.for %i
// CHECK-NEXT: scf.for %j
// CHECK-NEXT: memref.store
// CHECK: plait.workers = 4
// ONE-LABEL: @claimed
// ONE-NOT: scf.parallel
// ONE: scf.for %i = %c0 to %n step %c1
// ONE-NEXT: scf.for %j
func.func @claimed(%a: memref<?xindex>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    scf.parallel (%j) = (%c0) to (%c1) step (%c1) {
      memref.store %j, %a[%i] : memref<?xindex>
    }
  }
  return
}

// -----

// With fewer iterations than threads, each worker has one and there is nothing to claim.
// CHECK-LABEL: @few
// CHECK-NOT: memref.alloca
// CHECK: scf.parallel (%worker)
// CHECK-NOT: scf.while
// CHECK: plait.workers = 3
func.func @few(%a: memref<6xindex>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c6 = arith.constant 6 : index
  scf.parallel (%i) = (%c0) to (%c6) step (%c2) {
    memref.store %i, %a[%i] : memref<6xindex>
  }
  return
}

// -----

func.func @two_dimensions(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{it must have one dimension}}
  scf.parallel (%i, %j) = (%c0, %c0) to (%n, %n) step (%c1, %c1) {
  }
  return
}
